//! `backspool explain`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use backspool_debugger::dump::is_dump;
use backspool_debugger::explain::{Options, explain};
use backspool_recorder::credentials::Redactor;
use backspool_trace_format::file::{Status, Trace};

use super::places::Places;
use super::record::parse_duration;
use super::wording::{self, print, print_json};

/// Name the race, deadlock or input that made a run fail
///
/// It runs the end of the recording again under other schedules, in the replay's sandbox, to find
/// the last moment at which the failure could have been avoided.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool explain flaky.spool")]
pub struct Arguments {
    /// A trace, the zip around one, or `latest`
    trace: PathBuf,
    /// A run of the same command that passed [default: NAME.passing.spool, if it is beside the trace]
    #[arg(long, value_name = "FILE")]
    passing: Option<PathBuf>,
    /// The process, by id or name [default: the one that made the run fail]
    #[arg(long, value_name = "ID")]
    process: Option<String>,
    /// Stop after this long, and say what has been found
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    places: Places,
}

fn open(path: &Path) -> anyhow::Result<Arc<Trace>> {
    ensure!(
        !is_dump(path),
        "{path:?} is a crash dump, which holds one moment; try `backspool report`"
    );
    Trace::open(path).map(Arc::new).with_context(|| format!("cannot open {path:?}"))
}

fn has_passed(trace: &Trace) -> bool {
    trace.outcome().is_some_and(|outcome| outcome.status == Status::Exited(0))
}

/// The passing run that `hunt` left beside the trace at `path`.
pub fn passing_beside(path: &Path, trace: &Trace) -> Option<Arc<Trace>> {
    let passing = open(&path.with_extension("passing.spool")).ok()?;
    let is_alike = passing.description().command == trace.description().command;
    (is_alike && has_passed(&passing)).then_some(passing)
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let trace = open(&arguments.trace)?;
    let passing = match &arguments.passing {
        Some(path) => {
            let passing = open(path)?;
            ensure!(
                has_passed(&passing),
                "the run of {path:?} did not pass: it {}",
                wording::outcome(&passing)
            );
            Some(passing)
        }
        None => passing_beside(&arguments.trace, &trace),
    };
    let redactor = Redactor::default();
    let options = Options {
        process: arguments.process.as_deref(),
        passing,
        locator: arguments.places.locator(),
        time_limit: arguments.timeout,
        redact: &|text| wording::text(&redactor, text.as_bytes()),
    };
    let explanation = explain(&trace, &options)?;
    if arguments.json {
        print_json(&explanation)?;
    } else {
        print(|out| write!(out, "{explanation}"))?;
    }
    Ok(ExitCode::SUCCESS)
}
