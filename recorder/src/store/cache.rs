//! Compressed files and lists of companions from earlier recordings, by [`FileId`].
//!
//! The cache only ever saves time. An entry is written under another name and then renamed, its
//! chunks are checked as they are copied, and any failure means that the work is done again.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backspool_trace_format::FileId;
use backspool_trace_format::file::{Chunk, VERSION};
use nix::unistd::geteuid;
use tempfile::NamedTempFile;

use super::Version;
use crate::folders;

/// The least recently used entries go when the cache is larger.
const CAPACITY: u64 = 2 << 30;
/// Smaller files are compressed as quickly as they are looked up, and larger ones would evict the rest.
const WORTHWHILE_SIZES: std::ops::Range<u64> = 32 << 10..CAPACITY / 2;
/// A list of companions is made again after this long, to notice debug packages installed since.
const LIST_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// Smaller entries count as this large, which bounds their number and so the time to trim.
const LEAST_WEIGHT: u64 = 64 << 10;
/// Stands for an offset after the last piece of an entry.
const END: u64 = u64::MAX;

pub struct Cache {
    folder: Option<PathBuf>,
    has_grown: AtomicBool,
}

/// An entry that is being written. Dropping it leaves no file.
pub struct NewEntry {
    file: NamedTempFile,
    path: PathBuf,
}

/// Binds an offset to the chunk after it, whose checksums do not cover the offset.
fn seal(offset: u64) -> [u8; 16] {
    (u128::from(offset) | u128::from(!offset) << 64).to_le_bytes()
}

impl NewEntry {
    pub fn add(mut self, offset: u64, chunk: &Chunk) -> Option<Self> {
        self.file.write_all(&seal(offset)).ok()?;
        self.file.write_all(chunk.as_bytes()).ok()?;
        Some(self)
    }
}

impl Cache {
    /// A cache that does nothing unless the folder is the user's alone.
    pub fn open(folder: Option<PathBuf>) -> Self {
        Self {
            folder: folder.filter(|folder| is_private(folder)),
            has_grown: AtomicBool::new(false),
        }
    }

    fn path(&self, id: FileId, kind: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{id}.{kind}{VERSION}")))
    }

    fn create(&self, id: FileId, kind: &str) -> Option<NewEntry> {
        let file = NamedTempFile::new_in(self.folder.as_ref()?).ok()?;
        Some(NewEntry { file, path: self.path(id, kind)? })
    }

    fn persist(&self, entry: NewEntry) {
        self.has_grown.fetch_or(entry.file.persist(entry.path).is_ok(), Ordering::Relaxed);
    }

    /// The offset and chunk of each piece of a file, in any order.
    pub fn pieces(
        &self,
        version: Version,
    ) -> Option<impl Iterator<Item = io::Result<(u64, Chunk)>>> {
        let path =
            self.path(version.id(), "pieces").filter(|_| WORTHWHILE_SIZES.contains(&version.size));
        let mut reader = BufReader::new(File::open(path?).ok()?);
        let mut next = move || {
            let mut sealed = [0; 16];
            reader.read_exact(&mut sealed)?;
            match u128::from_le_bytes(sealed) as u64 {
                offset if seal(offset) != sealed => Err(io::ErrorKind::InvalidData.into()),
                END => Ok(None),
                offset => Ok(Some((offset, Chunk::read_from(&mut reader)?))),
            }
        };
        Some(std::iter::from_fn(move || next().transpose()))
    }

    /// Only programs and libraries are kept. Data is seldom mapped twice, and may be private.
    pub fn new_entry(&self, version: Version, file: &File) -> Option<NewEntry> {
        let worthwhile = WORTHWHILE_SIZES.contains(&version.size) && version.is_settled();
        (worthwhile && super::companions::is_elf(file))
            .then(|| self.create(version.id(), "pieces"))?
    }

    pub fn commit(&self, mut entry: NewEntry) {
        if entry.file.write_all(&seal(END)).is_ok() {
            self.persist(entry);
        }
    }

    /// What [`Self::save_list`] was given lately.
    pub fn list(&self, id: FileId) -> Option<Vec<u8>> {
        let path = self.path(id, "list")?;
        let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        fs::read(path).ok().filter(|_| age < LIST_LIFETIME)
    }

    pub fn save_list(&self, id: FileId, bytes: &[u8]) {
        let entry = self.create(id, "list");
        if let Some(entry) = entry.filter(|entry| entry.file.as_file().write_all(bytes).is_ok()) {
            self.persist(entry);
        }
    }

    pub fn trim(&self) {
        if let Some(folder) =
            self.folder.as_ref().filter(|_| self.has_grown.load(Ordering::Relaxed))
        {
            trim(folder, CAPACITY);
        }
    }
}

/// Makes the folder if need be, and says whether it is the user's alone.
pub fn is_private(folder: &Path) -> bool {
    let metadata = folders::create_private(folder).and_then(|()| folder.metadata());
    metadata.is_ok_and(|status| status.uid() == geteuid().as_raw() && status.mode() & 0o77 == 0)
}

pub fn trim(folder: &Path, capacity: u64) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let status = entry.metadata().ok()?;
        Some((
            status.atime().max(status.mtime()),
            (status.blocks() * 512).max(LEAST_WEIGHT),
            entry.path(),
        ))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_unstable();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > capacity {
            // Another supervisor may have been first.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{FileTimes, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        for (name, used) in [("old", 1), ("new", 3), ("middle", 2)] {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(&[1; 64 << 10]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(used);
            file.set_times(FileTimes::new().set_accessed(time).set_modified(time)).unwrap();
        }
        trim(folder.path(), 160 << 10);
        let kept = ["old", "middle", "new"].map(|name| folder.path().join(name).exists());
        assert_eq!(kept, [false, true, true]);
    }

    #[test]
    fn a_folder_that_others_can_reach_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        for (mode, expected) in [(0o777, None), (0o700, Some(b"list".to_vec()))] {
            fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
            let cache = Cache::open(Some(folder.path().to_owned()));
            cache.save_list(FileId(1), b"list");
            assert_eq!(cache.list(FileId(1)), expected);
        }
    }
}
