//! Stores the separate debug files of mapped programs, and those sources that are the project's own.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use backspool_trace_format::FileId;
use backspool_trace_format::file::{Encoder, Role};
use backspool_trace_format::frame::decode;
use nix::libc::O_NONBLOCK;
use rkyv::rancor::Failure;
use rkyv::util::AlignedVec;

use super::files::FileStore;
use super::{MappedFile, Version};
use crate::{Collector, Companions};

/// A larger file is generated data, and no source that anyone steps through.
const MAX_SOURCE_SIZE: u64 = 32 << 20;
/// Each file that waits holds a descriptor.
const QUEUE_LENGTH: usize = 256;

pub fn is_elf(file: &File) -> bool {
    let mut start = [0; 4];
    file.read_exact_at(&mut start, 0).is_ok() && start == *b"\x7fELF"
}

pub struct Queue {
    sender: SyncSender<MappedFile>,
    thread: JoinHandle<()>,
    files: Arc<FileStore>,
}

impl Queue {
    /// A guest that wants to write the file goes on waiting, since a collector may map it.
    pub fn add(&self, mapped: MappedFile) {
        // If the thread has panicked, `finish` says so.
        let _ = self.sender.send(mapped);
    }

    pub fn finish(self) {
        drop(self.sender);
        if self.thread.join().is_err() {
            let text = "some sources and debug files could not be collected";
            self.files.sink.write(|writer| writer.warning(text));
        }
    }
}

pub fn start(collector: Collector, files: &Arc<FileStore>) -> io::Result<Queue> {
    let (sender, receiver) = mpsc::sync_channel::<MappedFile>(QUEUE_LENGTH);
    let (encoder, shared) = (Encoder::new()?, Arc::clone(files));
    let thread = thread::Builder::new().spawn(move || {
        let (project, seen) = (crate::folders::project().ok(), HashSet::new());
        let mut gatherer = Gatherer { collector, files: shared, encoder, project, seen };
        for mapped in receiver {
            if is_elf(&mapped.file) && gatherer.files.sink.is_open() {
                gatherer.gather(mapped.id, &mapped.path, &mapped.file);
            }
        }
    })?;
    Ok(Queue { sender, thread, files: Arc::clone(files) })
}

struct Gatherer {
    collector: Collector,
    files: Arc<FileStore>,
    encoder: Encoder,
    project: Option<PathBuf>,
    seen: HashSet<PathBuf>,
}

impl Gatherer {
    fn gather(&mut self, id: FileId, path: &Path, file: &File) {
        let companions = self.files.cache.list(id).and_then(|bytes| from_bytes(&bytes));
        let companions = companions.unwrap_or_else(|| {
            let mut found = (self.collector)(file, path);
            // System libraries name thousands of sources on the machine that built them.
            found.sources.retain(|source| source.is_absolute() && source.exists());
            if let Some(bytes) = to_bytes(&found) {
                self.files.cache.save_list(id, &bytes);
            }
            found
        });
        for [name, path] in &companions.debug_files {
            self.store(Role::Debug(id), name, path, u64::MAX);
        }
        for source in companions.sources {
            if self.seen.insert(source.clone()) && self.is_in_project(&source) {
                self.store(Role::Source, &source, &source, MAX_SOURCE_SIZE);
            }
        }
        self.files.sink.write(|writer| writer.flush());
    }

    /// Where a path leads is what counts, so that no link or `..` brings in a file from outside.
    fn is_in_project(&self, source: &Path) -> bool {
        let (Some(project), Ok(real)) = (&self.project, source.canonicalize()) else {
            return false;
        };
        let is_git = |part: Component<'_>| part.as_os_str() == ".git";
        real.strip_prefix(project).is_ok_and(|inside| !inside.components().any(is_git))
    }

    /// A companion that cannot be read is left out, as one that is missing is.
    fn store(&mut self, role: Role, name: &Path, path: &Path, max_size: u64) -> Option<Version> {
        let file = OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(path).ok()?;
        let metadata = file.metadata().ok().filter(|it| it.is_file() && it.len() <= max_size)?;
        self.files.store(&mut self.encoder, role, name, &file, Version::of(&metadata)).ok()
    }
}

fn to_bytes(companions: &Companions) -> Option<AlignedVec> {
    let lists = [companions.debug_files.as_flattened(), &companions.sources]
        .map(|paths| paths.iter().map(|path| path.as_os_str().as_bytes().to_vec()).collect());
    rkyv::to_bytes::<Failure>(&lists as &[Vec<Vec<u8>>; 2]).ok()
}

fn from_bytes(bytes: &[u8]) -> Option<Companions> {
    let mut aligned = AlignedVec::<16>::new();
    aligned.extend_from_slice(bytes);
    let lists: [Vec<Vec<u8>>; 2] = decode(&aligned).ok()?;
    let [debug_files, sources]: [Vec<PathBuf>; 2] =
        lists.map(|paths| paths.iter().map(|path| OsStr::from_bytes(path).into()).collect());
    Some(Companions { debug_files: debug_files.as_chunks().0.to_vec(), sources })
}
