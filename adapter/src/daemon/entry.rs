//! One open trace or dump. It has a session that nobody moves, and every client gets a sibling of that.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use backspool_debugger::session::{self, Control, Options, Session, StopAt, Timeline};

use super::ledger::{Account, most_searchers};
use super::lock;
use crate::dap::Library;

/// What a worker is taken to need, beyond the program's snapshots, until a larger one is seen.
const LEAST_WORKER_SIZE: u64 = 16 << 20;

/// All that decides what opening a file gives.
#[derive(PartialEq)]
pub struct Key {
    path: PathBuf,
    version: [i64; 4],
    process: Option<String>,
    places: [Vec<PathBuf>; 4],
}

fn version(path: &Path) -> Option<[i64; 4]> {
    let file = path.metadata().ok()?;
    Some([file.ino().cast_signed(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()])
}

impl Key {
    pub fn of(path: &Path, options: &Options) -> Option<Self> {
        let Options { process, program, stop_at, locator, .. } = options;
        let placed = if let StopAt::Place(place) = stop_at { place.image } else { None };
        Some(Self {
            path: path.canonicalize().ok()?,
            version: version(path)?,
            process: process.clone().or(placed.map(|image| image.to_string())),
            places: [
                Vec::from_iter(program.clone()),
                Vec::from_iter(locator.sysroot.clone()),
                locator.debug_directories.clone(),
                locator.source_map.iter().cloned().flat_map(<[_; 2]>::from).collect(),
            ],
        })
    }
}

pub struct Entry {
    pub key: Key,
    /// Held by the client that is opening the file, so that the others wait for it.
    opening: Mutex<()>,
    original: OnceLock<Mutex<Session>>,
    /// The clients whose turn it is. It changes only under the pool's lock.
    pub turns: AtomicU64,
    /// The largest so far, and 0 for a dump.
    worker_size: AtomicU64,
}

fn first_worker_size(timeline: &Timeline) -> u64 {
    let snapshots =
        timeline.trace().image(timeline.image()).into_iter().flat_map(|it| &it.snapshots);
    LEAST_WORKER_SIZE.saturating_add(snapshots.map(|it| it.size).max().unwrap_or(0))
}

impl Entry {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            opening: Mutex::default(),
            original: OnceLock::new(),
            turns: AtomicU64::new(0),
            worker_size: AtomicU64::new(LEAST_WORKER_SIZE),
        }
    }

    /// A session of its own for a client.
    pub fn open(
        &self,
        library: &dyn Library,
        path: &Path,
        options: &Options,
    ) -> session::Result<Session> {
        let _opening = lock(&self.opening);
        if let Some(original) = self.original.get() {
            return Ok(lock(original).sibling(options.control.clone()));
        }
        let session = library.open(path, options)?;
        self.worker_size.store(session.timeline().map_or(0, first_worker_size), Relaxed);
        // What was missing may be there next time.
        if session.view().modules.problems().is_empty() || session.timeline().is_ok() {
            self.original.get_or_init(|| Mutex::new(session.sibling(Control::default())));
        }
        Ok(session)
    }

    pub fn is_open(&self) -> bool {
        self.original.get().is_some()
    }

    pub fn needs_workers(&self) -> bool {
        self.worker_size.load(Relaxed) > 0
    }

    /// Whether no later client could be given what it holds.
    pub fn is_useless(&self) -> bool {
        !self.is_open() || version(&self.key.path) != Some(self.key.version)
    }

    /// Does something with the recording, if it is one and is open.
    pub fn with_timeline<T>(&self, action: impl FnOnce(&Timeline) -> T) -> Option<T> {
        lock(self.original.get()?).timeline().ok().map(action)
    }

    /// Measures it, and fits its searches to `budget`.
    pub fn account(&self, budget: u64, has_clients: bool) -> Account {
        let unopened = Account {
            is_active: has_clients && self.needs_workers(),
            turns: self.turns.load(Relaxed),
            worker_size: self.worker_size.load(Relaxed),
            searchers: 1,
            ..Account::default()
        };
        let measured = self.with_timeline(|timeline| {
            let replay = timeline.replay();
            let (usage, is_indexing) = (replay.usage(), replay.statistics().is_indexing);
            let worker_size = unopened.worker_size.max(usage.largest_runner);
            self.worker_size.fetch_max(worker_size, Relaxed);
            Account {
                is_active: has_clients || is_indexing,
                is_indexing,
                searchers: replay.limit_searchers(most_searchers(budget, worker_size)) as u64,
                worker_size,
                runners: usage.runners,
                sandboxes: usage.sandboxes,
                checkpoints: usage.checkpoints,
                ..unopened
            }
        });
        measured.unwrap_or(unopened)
    }
}
