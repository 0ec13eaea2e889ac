//! `backspool hunt`: records a command again and again, each time under another schedule.
//!
//! The first two runs go alone and are kept. If both wrote to the same file, runs side by side would
//! spoil each other, so the rest go one at a time too.

mod run;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use backspool_recorder::printable;
use indicatif::ProgressBar;
use serde::Serialize;

use self::run::{Failure, Runner};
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
    outcome: Option<String>,
    jobs: usize,
    seconds: f64,
}

struct Hunt<'a> {
    runner: &'a Runner<'a>,
    first_seed: u64,
    limit: u64,
    /// How many runs have begun.
    runs: AtomicU64,
    progress: ProgressBar,
    /// What stopped the hunt: a failure of the command's, or one of backspool's.
    stop: OnceLock<anyhow::Result<Failure>>,
}

impl Hunt<'_> {
    /// Makes one more run, if one is wanted. Returns its seed if it passed.
    fn step(&self, keep_pass: bool) -> Option<u64> {
        let next = |runs| (runs < self.limit && self.stop.get().is_none()).then_some(runs + 1);
        let number = self.runs.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()?;
        let seed = self.first_seed.wrapping_add(number);
        let stop = self.runner.run(seed, keep_pass).transpose();
        self.progress.inc(1);
        stop.map_or(Some(seed), |stop| {
            self.stop.get_or_init(|| stop);
            None
        })
    }

    /// A file that each of the first two runs opens for writing.
    fn shared_file(&self) -> Option<PathBuf> {
        let first = self.runner.files_written(self.step(true)?);
        self.runner.files_written(self.step(true)?).into_iter().find(|file| first.contains(file))
    }
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (runner, start) = (Runner::new(&arguments)?, Instant::now());
    let hunt = Hunt {
        runner: &runner,
        first_seed: arguments.seed.unwrap_or_else(random_seed),
        limit: arguments.runs.get(),
        runs: AtomicU64::new(0),
        progress: ProgressBar::new(arguments.runs.get()),
        stop: OnceLock::new(),
    };
    let mut jobs = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
    if let Some(file) = (jobs > 1).then(|| hunt.shared_file()).flatten() {
        jobs = 1;
        let file = printable(file.display().to_string());
        hunt.progress.suspend(|| {
            eprintln!("backspool: every run writes {file}, so they go one at a time (--jobs 1)");
        });
    }
    thread::scope(|scope| {
        for _ in 0..hunt.limit.min(jobs as u64) {
            scope.spawn(|| while hunt.step(false).is_some() {});
        }
    });
    hunt.progress.finish_and_clear();

    let failure = hunt.stop.into_inner().transpose()?;
    let trace = failure.as_ref().map(|failure| runner.keep(failure)).transpose()?;
    let findings = Findings {
        found: failure.is_some(),
        runs: hunt.runs.into_inner(),
        seed: failure.as_ref().map_or(hunt.first_seed, |failure| failure.seed),
        trace: trace.as_deref().map(Path::to_string_lossy).map(String::from),
        outcome: failure.as_ref().map(|failure| failure.outcome.clone()),
        jobs,
        seconds: start.elapsed().as_secs_f64(),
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
        let Self { runs, seed, seconds, .. } = self;
        let effort = format!("{runs} run{} in {seconds:.1} s", if *runs == 1 { "" } else { "s" });
        match self.outcome.as_ref().zip(self.trace.as_ref()) {
            Some((outcome, trace)) => {
                format!("The run with seed {seed} failed ({outcome}), after {effort}.\nTrace: {trace}")
            }
            None => format!("No failure in {effort}, from seed {seed}."),
        }
    }
}
