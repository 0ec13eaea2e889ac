//! Builds [bundles](Source) of translated code for later processes, on a thread of its own.
//!
//! What processes had to translate gathers in a list beside the bundle. The bundle is built once the
//! list shows that this will pay, which it never does for a program that runs once. Like the rest
//! of the cache this only saves time, so any failure is ignored.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use backspool_host_embedded::bundle_path;
use backspool_runtime::{Source, Start};
use tempfile::NamedTempFile;

use super::{Version, cache};

/// The least recently used bundles and lists go when their folder is larger.
const CAPACITY: u64 = 512 << 20;
/// Reports are dropped when this many wait.
const BACKLOG: usize = 64;
const LARGEST_REPORT: u64 = 4 << 20;
const LARGEST_SOURCE: u64 = 512 << 20;
/// Ends each report in a list.
const END: u32 = u32::MAX;
/// To translate anything at all, a process sets up tables that cost as much as this many units.
const SET_UP_UNITS: usize = 500;
/// A bundle is built again once one unit has been translated in vain for each so many of its bytes.
const BYTES_PER_MISS: usize = 400;
/// Every report reads the list, so one with more starts than this is built in any case.
const LONGEST_LIST: usize = 1 << 15;

struct Report {
    source: Source,
    path: PathBuf,
    starts: File,
}

pub struct Bundler {
    folder: Option<PathBuf>,
    worker: Option<(SyncSender<Report>, JoinHandle<()>)>,
}

impl Bundler {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, worker: None }
    }

    /// Takes the starts that a process reports for a source, whose file is at `path`.
    pub fn report(&mut self, source: Source, path: &Path, starts: OwnedFd) {
        if let Some(folder) = self.folder.take().filter(|folder| cache::is_private(folder)) {
            let (queue, reports) = mpsc::sync_channel(BACKLOG);
            let work = move || {
                let grown = reports.iter().filter(|report| take(&folder, report).unwrap_or(false));
                if grown.count() > 0 {
                    cache::trim(&folder, CAPACITY);
                }
            };
            self.worker = thread::Builder::new().spawn(work).ok().map(|worker| (queue, worker));
        }
        if let Some((queue, _)) = &self.worker {
            let _ = queue.try_send(Report { source, path: path.to_owned(), starts: starts.into() });
        }
    }

    /// Waits until every report is dealt with.
    pub fn finish(self) {
        if let Some((queue, worker)) = self.worker {
            drop(queue);
            let _ = worker.join();
        }
    }
}

/// Returns whether the folder has a new file.
fn take(folder: &Path, report: &Report) -> io::Result<bool> {
    let bundle = bundle_path(folder, &Source::name(report.source.key()));
    let mut starts = vec![0; report.starts.metadata()?.len().min(LARGEST_REPORT) as usize & !3];
    report.starts.read_exact_at(&mut starts, 0)?;
    starts.extend(END.to_le_bytes());

    let list_path = bundle.with_extension("new");
    let mut list = File::options().create(true).append(true).mode(0o600).open(&list_path)?;
    list.write_all(&starts)?;
    // Whoever holds the lock is building.
    list.try_lock()?;
    let listed = fs::read(&list_path)?;
    let is_first = listed.len() == starts.len();
    let listed: Vec<u32> =
        listed.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let size = bundle.metadata().map_or(0, |status| status.len() as usize);
    if is_first || avoidable_units(&listed) * BYTES_PER_MISS <= size && listed.len() < LONGEST_LIST
    {
        return Ok(is_first);
    }
    let built =
        build(folder, &bundle, report, listed.into_iter().filter(|&word| word != END).map(Start));
    // A file that is still too new to trust is worth the wait.
    if !built.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
        fs::remove_file(list_path)?;
    }
    built.map(|()| true)
}

/// The work that was done in vain, since an earlier report had it too. Each test of a suite runs
/// some code of its own, which no bundle could have spared it.
fn avoidable_units(listed: &[u32]) -> usize {
    let mut seen = HashSet::new();
    let in_vain = |report: &[u32]| {
        let repeats = report.iter().filter(|&&start| !seen.insert(start)).count();
        repeats + if repeats > 0 && repeats == report.len() { SET_UP_UNITS } else { 0 }
    };
    listed.split(|&word| word == END).map(in_vain).sum()
}

fn build(
    folder: &Path,
    bundle: &Path,
    report: &Report,
    new: impl Iterator<Item = Start>,
) -> io::Result<()> {
    let mut starts = report.source.starts_in(&fs::read(bundle).unwrap_or_default());
    let known = starts.len();
    starts.extend(new);
    starts.sort_unstable();
    starts.dedup();
    if starts.len() == known {
        return Ok(());
    }
    let bytes =
        report.source.build(&read_code(report)?, starts).ok_or(io::ErrorKind::FileTooLarge)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&bytes)?;
    file.persist(bundle).map(drop).map_err(|error| error.error)
}

/// The source's bytes, provided that its file is still the version that was mapped.
fn read_code(Report { source, path, .. }: &Report) -> io::Result<Vec<u8>> {
    let check = |version: Version| match version {
        _ if version.id() != source.place.file => Err(io::ErrorKind::NotFound),
        _ if !version.is_settled() => Err(io::ErrorKind::WouldBlock),
        _ => Ok(version.size),
    };
    let size = check(Version::of(&path.metadata()?))?;
    let length = size.saturating_sub(source.place.offset).min(source.span.length);
    let (file, mut code) = (File::open(path)?, vec![0; length.min(LARGEST_SOURCE) as usize]);
    file.read_exact_at(&mut code, source.place.offset)?;
    check(Version::of(&file.metadata()?))?;
    Ok(code)
}
