//! One run of a hunt, and where its trace goes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backspool_recorder::{Error, folders};
use backspool_trace_format::NoteKind;
use backspool_trace_format::file::{Status, Trace};
use tempfile::TempDir;

use super::Arguments;
use crate::commands::wording;

/// How long a run may take before any has passed, unless the user says.
const FIRST_TIMEOUT: Duration = Duration::from_secs(120);
const SHOWN_OUTPUT: u64 = 4096;

pub struct Failure {
    pub seed: u64,
    pub outcome: String,
    /// The end of what it wrote to stdout and stderr.
    pub last_output: String,
}

pub struct Runner<'a> {
    arguments: &'a Arguments,
    backspool: PathBuf,
    folder: PathBuf,
    /// The name that the user gave the trace.
    file: Option<PathBuf>,
    /// In the temporary folder, where a hunt that is interrupted leaves nothing in the way.
    scratch: TempDir,
    /// In microseconds, and zero before the first.
    slowest_pass: AtomicU64,
}

impl<'a> Runner<'a> {
    pub fn new(arguments: &'a Arguments) -> anyhow::Result<Self> {
        let (folder, file) = match &arguments.output {
            Some(path) if !folders::names_folder(path) => {
                let file = path::absolute(path)?;
                anyhow::ensure!(file.is_file() || !file.exists(), "{path:?} is not a regular file");
                (file.parent().unwrap_or(&file).to_owned(), Some(path.clone()))
            }
            output => {
                let folder = output.clone().or_else(folders::traces).ok_or(Error::NoDataFolder)?;
                folders::create_private(&folder).with_context(|| format!("cannot make {folder:?}"))?;
                (path::absolute(folder)?, None)
            }
        };
        tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {folder:?}"))?;
let scratch = TempDir::with_prefix("backspool-hunt-").context("cannot make a temporary folder")?;
        let (backspool, slowest_pass) = (std::env::current_exe()?, AtomicU64::new(0));
        Ok(Self { arguments, backspool, folder, file, scratch, slowest_pass })
    }

    fn trace(&self, seed: u64) -> PathBuf {
        self.scratch.path().join(format!("{seed}.spool"))
    }

    fn timeout(&self) -> Duration {
        self.arguments.timeout.unwrap_or(match self.slowest_pass.load(Ordering::Relaxed) {
            0 => FIRST_TIMEOUT,
            slowest => Duration::from_secs(10) + 20 * Duration::from_micros(slowest),
        })
    }

    pub fn run(&self, seed: u64, keep_pass: bool) -> anyhow::Result<Option<Failure>> {
        let output = tempfile::tempfile_in(self.scratch.path())?;
        let mut command = Command::new(&self.backspool);
        command.args(["record", "--chaos", "--keep", if keep_pass { "always" } else { "failed" }]);
        command.arg(format!("--seed={seed}")).arg("-o").arg(self.trace(seed));
        command.arg(format!("--timeout={}", self.timeout().as_secs_f64()));
        for name in &self.arguments.pass_env {
            command.arg("--pass-env").arg(name);
        }
        command.arg("--").args(&self.arguments.command);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let start = Instant::now();
        let status = command.status().context("cannot start a run")?;
        if status.success() {
            self.slowest_pass.fetch_max(start.elapsed().as_micros() as u64, Ordering::Relaxed);
            return Ok(None);
        }
        let last_output = tail(output)?;
        // The command may exit with backspool's own statuses, so the trace says who failed.
        let trace = Trace::open(self.trace(seed)).ok().filter(|trace| {
            let recorded = trace.outcome().map(|outcome| outcome.status);
recorded.map_or(status.code().is_none(), |recorded| recorded != Status::Exited(0))
        });
        let Some(trace) = trace else {
            let cause = last_output.lines().last().map(|line| line.trim_start_matches("backspool: "));
            bail!("{}", cause.map_or(format!("a run ended with {status}"), backspool_recorder::printable));
        };
        Ok(Some(Failure { seed, outcome: wording::outcome(&trace), last_output }))
    }

    /// The files that a kept run opened for writing, other than devices.
    pub fn files_written(&self, seed: u64) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        let Ok(trace) = Trace::open(self.trace(seed)) else { return files };
        for image in trace.images() {
            let directory = Path::new(OsStr::from_bytes(&image.start.directory));
            files.extend(trace.notes(image.id).flatten().filter_map(|note| match note.kind {
                NoteKind::FileOpened { path, writable: true } => {
                    Some(directory.join(OsStr::from_bytes(&path)))
                }
                _ => None,
            }));
        }
        // An `O_TMPFILE` open names a folder.
        files.retain(|file| {
            let is_device = file.starts_with("/dev") && !file.starts_with("/dev/shm");
            !is_device && !file.starts_with("/proc") && !file.is_dir()
        });
        files
    }

    /// Copies a failure's trace to where the user wants it.
    pub fn keep(&self, failure: &Failure) -> anyhow::Result<PathBuf> {
let (mut copy, name) = folders::create_trace(&self.folder, &self.arguments.command[0])?;
let path = self.file.clone().unwrap_or_else(|| name.clone());
let mut original = File::open(self.trace(failure.seed))?;
// The supervisor of a run that was killed may still be writing. Without locks, what is there serves.
let _ = original.lock_shared();
std::io::copy(&mut original, &mut copy).and_then(|_| fs::rename(name, &path))
   .with_context(|| format!("cannot create {path:?}"))?;
Ok(path)
}
}

fn tail(mut file: File) -> std::io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_OUTPUT)))?;
    let mut bytes = Vec::new();
    file.take(SHOWN_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
