//! One run of a hunt, and where its trace goes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backspool_recorder::strategy::Strategy;
use backspool_recorder::{Error, Exchange, Findings, folders};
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

/// What one run gave.
pub struct Run {
    pub failure: Option<Failure>,
    pub findings: Findings,
    pub time: Duration,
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
                folders::create_private(&folder)
                    .with_context(|| format!("cannot make {folder:?}"))?;
                (path::absolute(folder)?, None)
            }
        };
        tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {folder:?}"))?;
        let scratch =
            TempDir::with_prefix("backspool-hunt-").context("cannot make a temporary folder")?;
        let (backspool, slowest_pass) = (std::env::current_exe()?, AtomicU64::new(0));
        Ok(Self { arguments, backspool, folder, file, scratch, slowest_pass })
    }

    fn trace(&self, seed: u64) -> PathBuf {
        self.scratch.path().join(format!("{seed}.spool"))
    }

    /// The time that a run may take, on top of what the strategy itself can cost it.
    fn timeout(&self, strategy: &Strategy) -> Duration {
        let own =
            self.arguments.timeout.unwrap_or(match self.slowest_pass.load(Ordering::Relaxed) {
                0 => FIRST_TIMEOUT,
                slowest => Duration::from_secs(10) + 20 * Duration::from_micros(slowest),
            });
        if own.is_zero() { own } else { own + Duration::from_nanos(strategy.longest_delay()) }
    }

    pub fn run(&self, seed: u64, strategy: Strategy, keep_pass: bool) -> anyhow::Result<Run> {
        let output = tempfile::tempfile_in(self.scratch.path())?;
        let exchange = self.scratch.path().join(format!("{seed}.exchange"));
        Exchange(&exchange).give(&strategy)?;
        let mut command = Command::new(&self.backspool);
        command.args(["record", "--chaos", "--keep", if keep_pass { "always" } else { "failed" }]);
        command.arg(format!("--seed={seed}")).arg("-o").arg(self.trace(seed));
        command.arg("--exchange").arg(&exchange);
        command.arg(format!("--timeout={}", self.timeout(&strategy).as_secs_f64()));
        for name in &self.arguments.pass_env {
            command.arg("--pass-env").arg(name);
        }
        command.arg("--").args(&self.arguments.command);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let start = Instant::now();
        let status = command.status().context("cannot start a run")?;
        let (time, findings) =
            (start.elapsed(), Exchange(&exchange).take_findings().unwrap_or_default());
        if status.success() {
            self.slowest_pass.fetch_max(time.as_micros() as u64, Ordering::Relaxed);
            return Ok(Run { failure: None, findings, time });
        }
        let last_output = tail(output)?;
        // The command may exit with backspool's own statuses, so the trace says who failed.
        let trace = Trace::open(self.trace(seed)).ok().filter(|trace| {
            let recorded = trace.outcome().map(|outcome| outcome.status);
            recorded.map_or(status.code().is_none(), |recorded| recorded != Status::Exited(0))
        });
        let Some(trace) = trace else {
            let cause =
                last_output.lines().last().map(|line| line.trim_start_matches("backspool: "));
            bail!(
                "{}",
                cause.map_or(format!("a run ended with {status}"), backspool_recorder::printable)
            );
        };
        let outcome = if findings.is_deadlock {
            "deadlocked, or would have timed out".to_owned()
        } else {
            wording::outcome(&trace)
        };
        Ok(Run { failure: Some(Failure { seed, outcome, last_output }), findings, time })
    }

    /// Copies the trace of a run to `path`, or else to where the user wants the failure's.
    pub fn keep(&self, seed: u64, path: Option<PathBuf>) -> anyhow::Result<PathBuf> {
        let (mut copy, name) = folders::create_trace(&self.folder, &self.arguments.command[0])?;
        let path = path.or(self.file.clone()).unwrap_or_else(|| name.clone());
        let mut original = File::open(self.trace(seed))?;
        // The supervisor of a run that was killed may still be writing. Without locks, what is there serves.
        let _ = original.lock_shared();
        std::io::copy(&mut original, &mut copy)
            .and_then(|_| fs::rename(name, &path))
            .with_context(|| format!("cannot create {path:?}"))?;
        Ok(path)
    }
}

fn tail(mut file: File) -> std::io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_OUTPUT)))?;
    let mut bytes = Vec::new();
    file.take(SHOWN_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy_owned(bytes))
}
