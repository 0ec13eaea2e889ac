//! The history index of one image, kept between sessions in an SQLite file.
//!
//! The file is named by a cryptographic hash of all that the replay depends on. So whatever a hostile
//! trace makes its worker say, it can mislead no search but one of that same trace. SQLite does not
//! notice a changed byte in a value, so each row has a keyed hash too.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, ImageId, Position, Ticks};
use rusqlite::{Connection, params};

use super::{AddressSet, Index, Stretch};
use crate::origin::forking_parent;
use crate::{Control, Result};

/// The files that were used last are kept, up to so many bytes.
const MAX_FOLDER_SIZE: u64 = 1 << 30;
const SCHEMA: &str = "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;
    CREATE TABLE IF NOT EXISTS stretches
    (number INTEGER PRIMARY KEY, head BLOB, code BLOB, written BLOB, hash BLOB)";

/// `backspool/index` in the user's cache folder.
pub fn default_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("backspool/index"))
}

/// An open cache file.
pub struct Cache {
    connection: Connection,
    key: [u8; 32],
}

/// `None` if it is cancelled.
fn key_of(trace: &Trace, id: ImageId, control: &Control) -> Result<Option<[u8; 32]>> {
    let mut hasher =
        blake3::Hasher::new_derive_key(concat!("backspool index ", env!("CARGO_PKG_VERSION")));
    for file in trace.files() {
        hasher.update(format!("{:?}{:?}", file.role, file.contents).as_bytes());
    }
    for image in std::iter::successors(Some(trace.image(id)?), |it| forking_parent(trace, it)) {
        hasher.update(format!("{}{}", image.id, image.last_position).as_bytes());
        for batch in &image.batches {
            if control.is_cancelled() {
                return Ok(None);
            }
            hasher.update(trace.batch_chunk(batch)?.as_bytes());
        }
    }
    Ok(Some(hasher.finalize().into()))
}

impl Cache {
    /// Opens or makes the file of an image, and gives the stretches that it has.
    ///
    /// A damaged file is made anew. `None` if that fails too, since the cache only saves time.
    pub fn open(
        folder: &Path,
        trace: &Trace,
        image: ImageId,
        control: &Control,
    ) -> Option<(Self, Index)> {
        let key = key_of(trace, image, control).ok()??;
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        let path = folder.join(format!("{}.sqlite", blake3::Hash::from(key)));
        let opened = Self::load(&path, key).or_else(|_| {
            let _ = fs::remove_file(&path);
            Self::load(&path, key)
        });
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        prune(folder);
        opened.ok()
    }

    fn load(path: &Path, key: [u8; 32]) -> rusqlite::Result<(Self, Index)> {
        let cache = Self { connection: Connection::open(path)?, key };
        cache.connection.execute_batch(SCHEMA)?;
        let mut index = Index::default();
        let query = "SELECT head, code, written, hash FROM stretches ORDER BY number";
        let mut statement = cache.connection.prepare(query)?;
        let rows = statement
            .query_map([], |row| <([u8; 40], Vec<u8>, Vec<u8>, [u8; 32])>::try_from(row))?;
        for row in rows {
            let (head, code, written, hash) = row?;
            let word = |index: usize| u64::from_le_bytes(head.as_chunks().0[index]);
            let at = |index| Position { ticks: Ticks(word(index)), pc: Address(word(index + 1)) };
            let is_intact = hash == cache.hash(index.len(), [&head, &code, &written]);
            let [code, written] = [code, written].map(|bytes| AddressSet::from_bytes(&bytes));
            if !is_intact
                || !index.push(Stretch {
                    range: at(0)..at(2),
                    code,
                    written,
                    has_output: word(4) != 0,
                })
            {
                break;
            }
        }
        drop(statement);
        Ok((cache, index))
    }

    fn hash(&self, number: usize, columns: [&[u8]; 3]) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new_keyed(&self.key);
        hasher.update(&number.to_le_bytes());
        for column in columns {
            hasher.update(&column.len().to_le_bytes()).update(column);
        }
        hasher.finalize().into()
    }

    /// Stores the stretch that has `number` others before it.
    pub fn store(&self, number: usize, stretch: &Stretch) -> rusqlite::Result<()> {
        let ends = [stretch.range.start, stretch.range.end].map(|it| [it.ticks.0, it.pc.0]);
        let words = ends.into_iter().flatten().chain([stretch.has_output.into()]);
        let head: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let (code, written) = (stretch.code.to_bytes(), stretch.written.to_bytes());
        let hash = self.hash(number, [&head, &code, &written]);
        let row = params![number as i64, head, code, written, hash];
        self.connection.execute("REPLACE INTO stretches VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }
}

fn prune(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| entry.path().extension().is_some_and(|it| it == "sqlite"))
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .collect();
    files.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut size = 0;
    for (metadata, path) in files {
        size += metadata.len();
        if size > MAX_FOLDER_SIZE {
            let _ = fs::remove_file(path);
        }
    }
}
