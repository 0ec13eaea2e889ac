//! Files that are mapped privately, and must hold still for as long as they are.
//!
//! The supervisor stores each from the guest's own descriptor, later. A program that is likely to
//! change meanwhile is copied here first, and the copy is what the guest maps. Data that anyone
//! might change is not stored at all: it is recorded as shared memory is.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering};

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{
    Backing, FileId, FileOffset, Mapping, Mark, PAGE_SIZE, Span, is_installed_path,
};
use linux_raw_sys::general::{
    CLOCK_REALTIME, F_GETFL, O_ACCMODE, O_PATH, O_RDONLY, O_RDWR, O_WRONLY, S_IFREG, stat,
};

use crate::clock::NANOSECONDS;
use crate::image::Image;
use crate::kernel::{self, File};
use crate::launch::busy;
use crate::marks;
use crate::protocol::Message;

/// A larger file is not copied. If it does change, the supervisor reports that.
const LARGEST_COPY: i64 = 1 << 30;
/// File times can be as coarse as this, in nanoseconds. A younger file may change and keep its id.
const TIME_STEP: i64 = 10_000_000;
/// An installed file that changed this shortly before the recording may be the program's own data.
const RECENT: i64 = 10 * NANOSECONDS;
/// How the files start that tools replace and never rewrite: archives, Rust's metadata and caches,
/// precompiled headers, LLVM's bitcode, PE images, and git's packs and indices. Many processes map
/// them, and each would log its own reads where one stored copy serves all.
const BUILT: [&[u8]; 10] = [
    b"!<arch>\n",
    b"rust\0",
    b"RSIC",
    b"gpch",
    b"CPCH",
    b"BC\xc0\xde",
    b"MZ\x90\0",
    b"PACK\0",
    b"\xfftOc",
    b"DIRC\0",
];
/// A file of up to this size costs little either way.
const SMALL: i64 = 64 << 10;

/// A version of a file that the supervisor has been sent.
pub struct MappedFile {
    /// The device and inode that the mappings still depend on.
    inode: Option<(u64, u64)>,
    /// What the guest should see in `/proc/self/maps`, if it maps a copy.
    pub(super) copied_from: Option<Vec<u8>>,
}

/// A file that is ready to be mapped.
pub struct Source {
    id: FileId,
    size: u64,
    original: i32,
    copy: Option<File>,
}

impl Source {
    pub fn descriptor(&self) -> i32 {
        self.copy.as_ref().map_or(self.original, |copy| copy.0)
    }

    pub fn backing(&self, offset: u64) -> Backing {
        Backing::File(FileOffset { file: self.id, offset })
    }

    pub fn marks(&self) -> Vec<(u64, Mark)> {
        marks::find_in_file(self.descriptor(), self.size)
    }
}

fn id_of(status: &stat) -> FileId {
    let modified = (status.st_mtime as i64, status.st_mtime_nsec as i64);
    let changed = (status.st_ctime as i64, status.st_ctime_nsec as i64);
    FileId::of(status.st_dev, status.st_ino, status.st_size as u64, modified, changed)
}

fn copy_of(descriptor: i32) -> Result<File> {
    let (copy, mut offset) = (File::in_memory(c"backspool-copy")?, 0u64);
    loop {
        let arguments = [copy.0 as u64, descriptor as u64, sys::output(&mut offset), 1 << 30];
        // SAFETY: the kernel writes only the offset.
        match kernel::past_size_limit(|| unsafe { sys::call(Sysno::sendfile, arguments) }) {
            Ok(0) => return Ok(copy),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return Err(Errno::ENOMEM),
        }
    }
}

/// Whether the file is one that a package manager put there.
pub fn is_installed(descriptor: i32) -> bool {
    is_installed_path(&kernel::path_of(descriptor))
}

impl Image {
    /// The word and bit that say whether any process of the recording may have mapped this file.
    fn mapped_bit(&self, status: &stat) -> (&'static AtomicU64, u64) {
        let filter = self.journal.tree().mapped_files.as_flattened();
        let hash = (status.st_ino ^ status.st_dev << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (&filter[(hash >> 6) as usize % filter.len()], 1 << (hash & 63))
    }

    /// The nanoseconds since the file last changed.
    fn age(&self, status: &stat) -> i64 {
        let [seconds, nanoseconds] = self.clock.read(CLOCK_REALTIME).unwrap_or_default();
        (seconds - status.st_ctime as i64)
            .saturating_mul(NANOSECONDS)
            .saturating_add(nanoseconds - status.st_ctime_nsec as i64)
    }

    fn may_change(&self, status: &stat, mode: u32) -> bool {
        mode & O_ACCMODE != O_RDONLY || (0..TIME_STEP).contains(&self.age(status))
    }

    /// Whether a private mapping should follow its file as it does natively, at the cost of shared
    /// memory. Nothing can warn us of every writer, so all do but those that nobody rewrites.
    pub(super) fn is_volatile_data(&self, descriptor: i32, status: &stat) -> bool {
        let mut start = [0; 8];
        if kernel::read_at(descriptor, 0, &mut start).is_err() || start.starts_with(b"\x7fELF") {
            return false;
        }
        let mode = kernel::control(descriptor, F_GETFL, 0).unwrap_or_default() as u32;
        let is_built = status.st_size > SMALL && BUILT.iter().any(|magic| start.starts_with(magic));
        let elapsed = self.clock.now().saturating_sub(self.journal.tree().start_time);
        let is_old = self.age(status) > elapsed as i64 + RECENT;
        mode & O_ACCMODE == O_RDWR || !(is_built || is_old && is_installed(descriptor))
    }

    /// Has the supervisor store a file that is about to be mapped.
    pub fn offer_file(&mut self, descriptor: i32, status: &stat) -> Result<Source> {
        let mode = kernel::control(descriptor, F_GETFL, 0)? as u32;
        if mode & O_PATH != 0 {
            return Err(Errno::EBADF);
        }
        if mode & O_ACCMODE == O_WRONLY {
            return Err(Errno::EACCES);
        }
        // Such as those under `/proc`, which the kernel will not map either.
        if status.st_blksize <= 1024 && status.st_size == 0 {
            return Err(Errno::ENODEV);
        }
        let is_copied = status.st_size <= LARGEST_COPY && self.may_change(status, mode);
        let copy = is_copied.then(|| copy_of(descriptor)).transpose()?;
        let mapped = copy.as_ref().map_or(Ok(*status), |copy| kernel::status(copy.0))?;
        let source =
            Source { id: id_of(&mapped), size: mapped.st_size as u64, original: descriptor, copy };
        if !self.memory.files.contains_key(&source.id) {
            let path = kernel::path_of(descriptor);
            let inode = (!is_copied).then_some((status.st_dev, status.st_ino));
            self.forget_unmapped_files();
            self.memory.files.insert(
                source.id,
                MappedFile { inode, copied_from: is_copied.then(|| path.clone()) },
            );
            if !is_copied {
                let (word, bit) = self.mapped_bit(status);
                word.fetch_or(bit, Ordering::Relaxed);
            }
            if let Some(channel) = self.journal.channel() {
                let _ =
                    channel.send(&Message::File { id: source.id, path }, &[source.descriptor()]);
            }
        }
        Ok(source)
    }

    /// Keeps the list of files from growing with every one that was ever mapped.
    fn forget_unmapped_files(&mut self) {
        let count = self.memory.files.len();
        if count >= 1024 && count.is_power_of_two() {
            let mapped: hashbrown::HashSet<FileId> =
                self.file_mappings().map(|(_, place)| place.file).collect();
            self.memory.files.retain(|id, _| mapped.contains(id));
        }
    }

    fn file_mappings(&self) -> impl Iterator<Item = (Mapping, FileOffset)> {
        self.machine.memory.mappings().filter_map(|mapping| match mapping.backing {
            Backing::File(place) => Some((mapping, place)),
            _ => None,
        })
    }

    /// Readies a file for the guest to change, or fails if it may not. `open` opens it for reading.
    pub fn before_writing(&mut self, status: &stat, open: impl Fn() -> Result<File>) -> Result<()> {
        busy::check_not_running(status, &open).map(|()| self.let_go_of(status, open))
    }

    fn let_go_of(&mut self, status: &stat, open: impl FnOnce() -> Result<File>) {
        let (word, bit) = self.mapped_bit(status);
        if kernel::file_type(status) != S_IFREG || word.load(Ordering::Relaxed) & bit == 0 {
            return;
        }
        if let Some(channel) = self.journal.channel() {
            let _ =
                channel.ask(&Message::BeforeWrite { device: status.st_dev, inode: status.st_ino });
        }
        let inode = Some((status.st_dev, status.st_ino));
        let depends = |place: &FileOffset| {
            self.memory.files.get(&place.file).is_some_and(|file| file.inode == inode)
        };
        let mappings: Vec<_> = self.file_mappings().filter(|(_, place)| depends(place)).collect();
        if mappings.is_empty() {
            return;
        }
        let Ok((copy, path)) =
            open().and_then(|file| Ok((copy_of(file.0)?, kernel::path_of(file.0))))
        else {
            return;
        };
        for (mapping, place) in mappings {
            let _ = self.move_to_copy(mapping, &copy);
            self.memory
                .files
                .insert(place.file, MappedFile { inode: None, copied_from: Some(path.clone()) });
        }
    }

    /// Backs a mapping with `copy`. The guest sees no change, so none is logged.
    fn move_to_copy(&mut self, mapping: Mapping, copy: &File) -> Result<()> {
        self.machine.memory.set_unprotected(mapping.span, true)?;
        let contents = self.read_as_replayed(mapping.span);
        self.machine.memory.map(mapping, Some(copy.0))?;
        for (index, page) in contents.chunks(PAGE_SIZE as usize).enumerate() {
            let span = Span::new(mapping.span.start + index as u64 * PAGE_SIZE, PAGE_SIZE);
            if self.read_as_replayed(span) != page {
                self.machine.memory.write(span.start, page)?;
            }
        }
        Ok(())
    }
}
