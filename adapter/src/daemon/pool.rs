//! The traces and dumps that are kept open, within one memory budget.
//!
//! Each has a session that nobody moves, and every client gets a sibling of that. Those that no
//! client has open go first, least recently used first. What the files of the rest leave of the
//! budget is shared equally among their checkpoints.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use backspool_debugger::session::{self, Control, Footprint, Options, Session, StopAt};

use super::lock;
use crate::dap::Library;

/// Each costs processes and descriptors, however small it is.
const MOST_IDLE: usize = 32;

/// All that decides what opening a file gives.
#[derive(PartialEq)]
struct Key {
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
    fn of(path: &Path, options: &Options) -> Option<Self> {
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
    key: Key,
    /// Held by the client that is opening the file, so that the others wait for it.
    opening: Mutex<()>,
    original: OnceLock<Mutex<Session>>,
}

impl Entry {
    fn footprint(&self) -> Footprint {
        self.original.get().map(|session| lock(session).footprint()).unwrap_or_default()
    }
}

/// While a client holds this, its file stays open.
pub type Lease = Arc<Entry>;

pub struct Pool {
    pub library: Arc<dyn Library>,
    budget: u64,
    /// The most recently used last.
    entries: Mutex<Vec<Lease>>,
}

impl Pool {
    pub fn new(library: Arc<dyn Library>, budget: u64) -> Self {
        // The rest is for spare workers, and for estimates that fall short.
        Self { library, budget: budget / 4 * 3, entries: Mutex::default() }
    }

    pub fn open(
        &self,
        path: &Path,
        options: &Options,
    ) -> session::Result<(Session, Option<Lease>)> {
        let Some(key) = Key::of(path, options) else {
            return Ok((self.library.open(path, options)?, None));
        };
        let entry = self.entry(key);
        let opening = lock(&entry.opening);
        let session = match entry.original.get() {
            Some(original) => lock(original).sibling(options.control.clone()),
            None => {
                let session = self.library.open(path, options)?;
                // What was missing may be there next time.
                if session.view().modules.problems().is_empty() || session.timeline().is_ok() {
                    entry.original.get_or_init(|| Mutex::new(session.sibling(Control::default())));
                    self.balance();
                }
                session
            }
        };
        drop(opening);
        Ok((session, Some(entry)))
    }

    fn entry(&self, key: Key) -> Lease {
        let mut entries = lock(&self.entries);
        let entry = match entries.iter().position(|entry| entry.key == key) {
            Some(index) => entries.remove(index),
            None => Arc::new(Entry { key, opening: Mutex::default(), original: OnceLock::new() }),
        };
        entries.push(entry.clone());
        entry
    }

    /// Closes what has to go, and shares out the budget.
    pub fn balance(&self) {
        let mut entries = lock(&self.entries);
        let is_idle = |entry: &Lease| Arc::strong_count(entry) == 1;
        let mut size: u64 = entries.iter().map(|entry| entry.footprint().total()).sum();
        let mut idle = entries.iter().filter(|entry| is_idle(entry)).count();
        let must_go = |entry: &mut Lease| {
            let is_useless = || {
                entry.original.get().is_none()
                    || version(&entry.key.path) != Some(entry.key.version)
            };
            let goes = is_idle(entry) && (size > self.budget || idle > MOST_IDLE || is_useless());
            if goes {
                (size, idle) =
                    (size.saturating_sub(entry.footprint().total()), idle.saturating_sub(1));
            }
            goes
        };
        let closed: Vec<_> = entries.extract_if(.., must_go).collect();
        let files: u64 = entries.iter().map(|entry| entry.footprint().files).sum();
        let share = self.budget.saturating_sub(files) / entries.len().max(1) as u64;
        for session in entries.iter().filter_map(|entry| entry.original.get()) {
            if let Ok(timeline) = lock(session).timeline() {
                timeline.replay().set_memory_budget(share);
            }
        }
        // Closing waits for workers to end, which no other client should.
        drop(entries);
        drop(closed);
    }
}
