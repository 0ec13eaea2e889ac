//! The parts of a trace that workers ask for: batches of events, and stored files.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Mutex};

use backspool_replay_engine::protocol::BatchId;
use backspool_trace_format::file::{Frames, OpenSnapshot, Trace};
use backspool_trace_format::{FileId, ImageId};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::local;
use crate::{Error, Result, lock};

/// Stepping back replays the same few batches again and again.
const KEPT_BATCHES: usize = 8;
/// A file stays in memory while any worker maps it, so this only bounds descriptors.
const KEPT_FILES: usize = 128;
const KEPT_SNAPSHOTS: usize = 4;

/// The values that were used last, the latest at the back.
struct Recent<Key, Value> {
    entries: VecDeque<(Key, Arc<Value>)>,
    capacity: usize,
}

impl<Key: PartialEq, Value> Recent<Key, Value> {
    fn new(capacity: usize) -> Mutex<Self> {
        Mutex::new(Self { entries: VecDeque::new(), capacity })
    }

    fn get(&mut self, key: Key, make: impl FnOnce() -> Result<Value>) -> Result<Arc<Value>> {
        let index = self.entries.iter().rposition(|(known, _)| *known == key);
        let value = match index.and_then(|index| self.entries.remove(index)) {
            Some((_, value)) => value,
            None => Arc::new(make()?),
        };
        if self.entries.len() == self.capacity {
            self.entries.pop_front();
        }
        self.entries.push_back((key, Arc::clone(&value)));
        Ok(value)
    }
}

/// What a family of workers is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Going anywhere, with probes.
    Debugging,
    /// Running every image once from start to end, for its output.
    Replaying,
    /// The same, to check the trace. Nothing of this machine's stands in for a part of it.
    Verifying,
}

/// A stored file, which no worker can change for the others.
pub struct Supplied {
    /// Its contents.
    pub file: File,
    /// Whether it is this machine's own, and not the trace's copy.
    is_local: bool,
}

/// Reads a trace for workers, from any number of threads.
pub struct Supply {
    /// The trace.
    pub trace: Arc<Trace>,
    /// What the workers are for.
    pub purpose: Purpose,
    batches: Mutex<Recent<BatchId, Frames>>,
    snapshots: Mutex<Recent<(ImageId, usize), OpenSnapshot>>,
    files: Mutex<Recent<FileId, Supplied>>,
}

impl Supply {
    /// Nothing is read until it is asked for.
    pub fn new(trace: Arc<Trace>, purpose: Purpose) -> Self {
        Self {
            trace,
            purpose,
            batches: Recent::new(KEPT_BATCHES),
            snapshots: Recent::new(KEPT_SNAPSHOTS),
            files: Recent::new(KEPT_FILES),
        }
    }

    /// A batch, which is empty past the last.
    pub fn batch(&self, id: BatchId) -> Result<Arc<Frames>> {
        let image = self.trace.image(id.image)?;
        if let Some(index) = id.snapshot {
            let events =
                self.snapshot(id.image, index as usize)?.events(&self.trace, id.index as usize)?;
            return Ok(Arc::new(events.unwrap_or_default()));
        }
        match image.batches.get(id.index as usize) {
            Some(batch) => lock(&self.batches).get(id, || Ok(self.trace.read_batch(batch)?)),
            None => Ok(Arc::default()),
        }
    }

    /// One of an image's snapshots.
    pub fn snapshot(&self, image: ImageId, index: usize) -> Result<Arc<OpenSnapshot>> {
        let snapshot =
            self.trace.image(image)?.snapshots.get(index).ok_or(Error::MissingStart(image))?;
        lock(&self.snapshots).get((image, index), || Ok(OpenSnapshot::new(&self.trace, snapshot)?))
    }

    /// One of the trace's files.
    pub fn file(&self, id: FileId) -> Result<Arc<Supplied>> {
        lock(&self.files).get(id, || {
            let stored = self.trace.file(id).ok_or(Error::MissingFile(id))?;
            let may_borrow = self.purpose != Purpose::Verifying;
            if may_borrow && let Some(file) = local::system_file(id, &stored.path) {
                return Ok(Supplied { file, is_local: true });
            }
            let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
            let file = File::from(memfd_create(c"backspool-stored-file", flags)?);
            self.trace.fill_file(stored, &file)?;
            let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_WRITE;
            fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
            Ok(Supplied { file, is_local: false })
        })
    }

    /// A bundle for a mapping of a file, and its size. It was not made from the trace's copy.
    pub fn bundle(&self, id: FileId, key: u64) -> Option<(File, u64)> {
        self.file(id).ok().filter(|it| it.is_local).and_then(|_| local::bundle(key))
    }
}
