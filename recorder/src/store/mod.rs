//! Compresses and writes what the supervisor has gathered, on threads of its own.
//!
//! One thread takes items in order, which keeps a file ahead of the events that map it. Another
//! stores debug files and sources, which nothing waits for until the end. The supervisor is held up
//! only when the backlog is large, and then the guests wait for the disk as they would natively.
//!
//! With `--keep failed`, items are held in memory at first and the threads are not started, so that
//! a quick pass costs no work.

mod backlog;
pub(crate) mod bundles;
mod cache;
mod companions;
mod files;
mod sink;
mod snapshots;
mod version;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backspool_trace_format::file::{Encoder, Loss, Outcome, Role};
use backspool_trace_format::frame::Stream;
use backspool_trace_format::{FileId, ImageId};

use self::backlog::{Backlog, Share};
use self::cache::Cache;
use self::files::FileStore;
pub(crate) use self::sink::Sink;
pub(crate) use self::snapshots::Copy;
use self::snapshots::Snapshots;
pub(crate) use self::version::Version;
use crate::console::Console;
use crate::{Collector, Keep, Options};

/// After this long, a run that may be discarded is written all the same, in case we are killed.
const DEFERRAL_TIME: Duration = Duration::from_secs(5);
const DEFERRAL_SIZE: usize = 64 << 20;
/// What an open file counts for in the backlog, which thereby bounds descriptors too.
const FILE_WEIGHT: usize = 512 << 10;

/// The sockets of guests that wait to write a file. Dropping it lets them go on.
#[derive(Debug, Default)]
pub(crate) struct Waiters(Mutex<Vec<OwnedFd>>);

impl Waiters {
    pub fn hold(&self, socket: OwnedFd) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(socket);
    }
}

pub(crate) struct MappedFile {
    pub id: FileId,
    pub path: PathBuf,
    pub file: File,
    /// As it was when the supervisor got it.
    pub version: Version,
    /// Held until nothing reads the file any more.
    pub _waiters: Arc<Waiters>,
}

pub(crate) enum Item {
    Frames {
        image: ImageId,
        stream: Stream,
        frames: Vec<u8>,
    },
    File(MappedFile),
    /// The copies of one image, the most wanted first, and the time for those that are not needed.
    Snapshots {
        copies: Vec<Copy>,
        allowance: Duration,
    },
    Loss(ImageId, Loss),
    Warning(String),
}

impl Item {
    fn weight(&self) -> usize {
        match self {
            Self::Frames { frames, .. } => frames.len(),
            Self::File(_) => FILE_WEIGHT,
            Self::Snapshots { copies, .. } => {
                copies.iter().map(|copy| copy.frozen.resident.min(1 << 30) as usize / 8).sum()
            }
            _ => size_of::<Self>(),
        }
    }
}

/// Items, and the room that they take until they are written.
type Load = (Vec<Item>, Share);

struct Deferred {
    items: Vec<Item>,
    weight: usize,
    since: Instant,
}

pub(crate) struct Store {
    files: Arc<FileStore>,
    backlog: Arc<Backlog>,
    deferred: Option<Deferred>,
    collector: Option<Collector>,
    console: Console,
    writer: Option<(Sender<Load>, JoinHandle<()>)>,
}

impl Store {
    pub fn start(sink: Sink, cache: Option<PathBuf>, options: &Options, console: Console) -> Self {
        let mut store = Self {
            files: Arc::new(FileStore { sink, cache: Cache::open(cache) }),
            backlog: Arc::default(),
            deferred: Some(Deferred { items: Vec::new(), weight: 0, since: Instant::now() }),
            collector: options.collector,
            console,
            writer: None,
        };
        if options.keep == Keep::Always {
            store.stop_deferring();
        }
        store
    }

    fn start_threads(&self) -> io::Result<(Sender<Load>, JoinHandle<()>)> {
        let (queue, items) = mpsc::channel();
        let companions = self.collector.map(|collector| companions::start(collector, &self.files));
        let worker = Worker {
            files: Arc::clone(&self.files),
            encoder: Encoder::new()?,
            companions: companions.transpose()?,
            console: self.console.clone(),
            snapshots: Snapshots::default(),
            warnings: Vec::new(),
        };
        Ok((queue, thread::Builder::new().spawn(move || worker.run(&items))?))
    }

    pub fn submit(&mut self, items: impl IntoIterator<Item = Item>) {
        let items: Vec<Item> = items.into_iter().collect();
        let weight = items.iter().map(Item::weight).sum();
        if let Some(deferred) = &mut self.deferred {
            deferred.items.extend(items);
            deferred.weight += weight;
            if deferred.weight > DEFERRAL_SIZE || deferred.since.elapsed() > DEFERRAL_TIME {
                self.stop_deferring();
            }
        } else if let Some((queue, _)) = self.writer.as_ref().filter(|_| !items.is_empty()) {
            // If the thread has panicked, joining it will say so.
            let _ = queue.send((items, self.backlog.reserve(weight)));
        }
    }

    pub fn stop_deferring(&mut self) {
        if let Some(deferred) = self.deferred.take() {
            match self.start_threads() {
                Ok(writer) => self.writer = Some(writer),
                Err(error) => self.fail(format!("cannot start to write it: {error}")),
            }
            self.submit(deferred.items);
        }
    }

    /// Notes that something is missing from the trace. The rest is still written.
    pub fn fail(&self, cause: String) {
        self.files.sink.note_gap(cause);
    }

    /// Writes all that is left. Fails with the reason if the trace is not whole.
    pub fn finish(&mut self, outcome: Outcome) -> Result<(), String> {
        self.stop_deferring();
        if let Some((queue, thread)) = self.writer.take() {
            drop(queue);
            if thread.join().is_err() {
                self.fail("the thread that writes it crashed".to_owned());
            }
        }
        self.files.sink.finish(outcome)
    }

    /// Writes no more, and does not wait for the threads.
    pub fn abandon(&mut self) {
        self.files.sink.abandon();
        (self.deferred, self.writer) = (None, None);
    }

    /// Work that can wait until the command is gone.
    pub fn tidy(&self) {
        self.files.cache.trim();
    }

    /// The warning for a mapped file that was changed from outside.
    pub fn changed(path: &Path) -> String {
        format!("{} changed after it was mapped, so a replay may diverge", path.display())
    }
}

struct Worker {
    files: Arc<FileStore>,
    encoder: Encoder,
    companions: Option<companions::Queue>,
    console: Console,
    snapshots: Snapshots,
    warnings: Vec<String>,
}

impl Worker {
    fn run(mut self, queue: &Receiver<Load>) {
        for (items, _share) in queue {
            items.into_iter().for_each(|item| self.write(item));
            self.files.sink.write(|writer| writer.flush());
        }
        if let Some(companions) = self.companions {
            companions.finish();
        }
    }

    fn write(&mut self, item: Item) {
        let sink = &self.files.sink;
        match item {
            Item::Frames { image, stream, frames } => {
                sink.look_for_secrets(&frames, Some(image));
                sink.write(|writer| writer.frames(image, stream, &frames));
            }
            Item::File(mapped) if sink.is_open() => self.store(mapped),
            Item::File(_) => {}
            Item::Snapshots { copies, allowance } => self.snapshots.write(sink, copies, allowance),
            Item::Loss(image, loss) => sink.write(|writer| writer.loss(image, loss)),
            Item::Warning(text) if self.warnings.contains(&text) => {}
            Item::Warning(text) => {
                sink.write(|writer| writer.warning(&text));
                self.console.say(&text);
                self.warnings.push(text);
            }
        }
    }

    fn store(&mut self, mapped: MappedFile) {
        let MappedFile { id, ref path, ref file, version, .. } = mapped;
        match self.files.store(&mut self.encoder, Role::Mapped(id), path, file, version) {
            Ok(after) if after.is_rewrite_of(version) || version.was_written_since(id) => {
                self.write(Item::Warning(Store::changed(path)));
            }
            Ok(_) => {}
            Err(error) => {
                self.files.sink.note_gap(format!("cannot store {}: {error}", path.display()));
            }
        }
        if let Some(companions) = &self.companions {
            companions.add(mapped);
        }
    }
}
