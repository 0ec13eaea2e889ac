//! `backspool hunt`: records a command again and again, each time under another schedule.
//!
//! The first two runs go alone. If both changed the same file or bound the same port, runs side by
//! side would spoil each other, so the rest go one at a time too.

mod learning;
mod run;
mod suspicion;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use backspool_recorder::printable;
use indicatif::ProgressBar;
use serde::Serialize;

use self::learning::Learner;
use self::run::{Failure, Run, Runner};
use super::record::{parse_duration, random_seed};
use super::wording::{print, print_json};

/// Repeat a command under varied schedules until it fails, and keep that trace
///
/// Exits with 1 if a run failed, and with 0 if none did.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool hunt -o flaky.spool -- ./flaky-test")]
pub struct Arguments {
    /// The trace to write, or a folder to write it in [default: a new file under XDG_DATA_HOME]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give up after this many runs
    #[arg(long, value_name = "N", default_value = "1000")]
    runs: NonZero<u64>,
    /// How many runs go side by side [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The seed of the first run; the others count up from it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A run that takes longer has failed [default: 10s more than 20 times the slowest pass]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Let this variable through although it looks like a credential; '*' lets all through
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<OsString>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Findings {
    found: bool,
    runs: u64,
    /// Of the run that failed, or else of the first.
    seed: u64,
    trace: Option<String>,
    /// A run that passed, for comparison.
    passing: Option<String>,
    /// How many of the runs switched and held threads at different places.
    schedules: usize,
    /// How many instructions and calls were seen to touch what others do.
    sites: usize,
    outcome: Option<String>,
    jobs: usize,
    seconds: f64,
}

struct Hunt<'a> {
    runner: &'a Runner<'a>,
    learner: Mutex<Learner>,
    first_seed: u64,
    limit: u64,
    /// How many runs have begun.
    runs: AtomicU64,
    progress: ProgressBar,
    /// What stopped the hunt: a failure of the command's, or one of backspool's.
    stop: OnceLock<anyhow::Result<Failure>>,
}

impl Hunt<'_> {
    fn learner(&self) -> MutexGuard<'_, Learner> {
        self.learner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one more run, if one is wanted. Returns its claims if it passed.
    fn step(&self) -> Option<Vec<Vec<u8>>> {
        let next = |runs| (runs < self.limit && self.stop.get().is_none()).then_some(runs + 1);
        let number = self.runs.try_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()?;
        let seed = self.first_seed.wrapping_add(number);
        let strategy = self.learner().choose(number, seed);
        let run = self.runner.run(seed, strategy, false);
        self.progress.inc(1);
        let stop = match run {
            Ok(Run { failure, mut findings, time }) => {
                let claims = std::mem::take(&mut findings.claims);
                self.learner().learn(findings, time);
                let Some(failure) = failure else { return Some(claims) };
                Ok(failure)
            }
            Err(error) => Err(error),
        };
        self.stop.get_or_init(|| stop);
        None
    }

    /// A file that each of the first two runs changes, or a port that each binds.
    fn shared_claim(&self) -> Option<Vec<u8>> {
        let first: HashSet<Vec<u8>> = self.step()?.into_iter().collect();
        self.step()?.into_iter().find(|claim| {
            let path = Path::new(OsStr::from_bytes(claim));
            let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
            // A folder that is still there was only made sure of, or named by an `O_TMPFILE` open.
            first.contains(claim) && !is_device && !path.starts_with("/proc") && !path.is_dir()
        })
    }
}

/// Keeps a run that passes beside the trace of `failure`, as much like it as may be.
fn keep_passing(
    runner: &Runner<'_>,
    failure: &Failure,
    trace: &Path,
) -> anyhow::Result<Option<PathBuf>> {
    const TRIES: u64 = 3;
    let path = trace.with_extension("passing.spool");
    for seed in (0..TRIES).map(|tries| failure.seed.wrapping_add(tries)) {
        if runner.run(seed, learning::calm(), true)?.failure.is_none() {
            let path = runner.keep(seed, Some(path))?;
            // `latest` must still name the failure.
            let earlier = trace.metadata()?.modified()? - Duration::from_secs(1);
            File::open(&path)?.set_modified(earlier)?;
            return Ok(Some(path));
        }
    }
    // One that is there went with the trace that this one has replaced.
    let _ = fs::remove_file(path);
    Ok(None)
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (runner, start) = (Runner::new(&arguments)?, Instant::now());
    let hunt = Hunt {
        runner: &runner,
        learner: Mutex::default(),
        first_seed: arguments.seed.unwrap_or_else(random_seed),
        limit: arguments.runs.get(),
        runs: AtomicU64::new(0),
        progress: ProgressBar::new(arguments.runs.get()),
        stop: OnceLock::new(),
    };
    let mut jobs = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
    if let Some(claim) = hunt.shared_claim().filter(|_| jobs > 1) {
        jobs = 1;
        let claim = printable(claim);
        hunt.progress.suspend(|| {
            eprintln!("backspool: every run uses {claim}, so they go one at a time (--jobs 1)");
        });
    }
    thread::scope(|scope| {
        for _ in 0..hunt.limit.min(jobs as u64) {
            scope.spawn(|| while hunt.step().is_some() {});
        }
    });
    hunt.progress.finish_and_clear();

    let (seconds, learner) = (start.elapsed().as_secs_f64(), std::mem::take(&mut *hunt.learner()));
    let failure = hunt.stop.into_inner().transpose()?;
    let trace = failure.as_ref().map(|failure| runner.keep(failure.seed, None)).transpose()?;
    let passing = failure.as_ref().zip(trace.as_ref()).and_then(|(failure, trace)| {
        let kept = keep_passing(&runner, failure, trace);
        kept.inspect_err(|error| eprintln!("backspool: no passing run was kept: {error:#}")).ok()?
    });
    let findings = Findings {
        found: failure.is_some(),
        runs: hunt.runs.into_inner(),
        seed: failure.as_ref().map_or(hunt.first_seed, |failure| failure.seed),
        trace: trace.as_deref().map(Path::to_string_lossy).map(String::from),
        outcome: failure.as_ref().map(|failure| failure.outcome.clone()),
        jobs,
        passing: passing.as_deref().map(Path::to_string_lossy).map(String::from),
        schedules: learner.schedules(),
        sites: learner.sites(),
        seconds,
    };
    for line in failure.iter().flat_map(|failure| failure.last_output.lines()) {
        eprintln!("{}", printable(line.replace('\t', "    ")));
    }
    if arguments.json {
        print_json(&findings)?;
    } else {
        print(|out| writeln!(out, "{}", findings.sentence()))?;
    }
    Ok(ExitCode::from(u8::from(findings.found)))
}

impl Findings {
    fn sentence(&self) -> String {
        let Self { runs, seed, seconds, schedules, sites, .. } = self;
        let effort = format!("{runs} run{} in {seconds:.1} s", if *runs == 1 { "" } else { "s" });
        match self.outcome.as_ref().zip(self.trace.as_ref()) {
            Some((outcome, trace)) => {
                let passing = self
                    .passing
                    .as_ref()
                    .map(|path| format!("\nA passing run: {path}"))
                    .unwrap_or_default();
                format!(
                    "The run with seed {seed} failed ({outcome}), after {effort}.\nTrace: {trace}{passing}"
                )
            }
            None => format!(
                "No failure in {effort}, from seed {seed}.\nDistinct schedules: {schedules}. Places where threads or processes meet: {sites}."
            ),
        }
    }
}
