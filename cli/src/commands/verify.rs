//! `backspool verify`.

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use backspool_replayer::replay_tree;
use backspool_trace_format::file::{Condition, Status, Trace};

/// Replay every process silently. Exit with 0 if the trace is whole and faithful, else with 1.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool verify test.spool")]
pub struct Arguments {
    /// The trace, or the zip that holds it.
    trace: PathBuf,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let name = arguments.trace.display();
    let reject = |fault: &dyn Display| {
        eprintln!("backspool: {name}: {fault}");
        ExitCode::FAILURE
    };
    let trace = match Trace::open_checked(&arguments.trace) {
        Err(error) if error.is_damage() => return Ok(reject(&error)),
        result => Arc::new(result.with_context(|| name.to_string())?),
    };
    let mut verdict = ExitCode::SUCCESS;
    if trace.condition() != Condition::Whole {
        verdict = reject(&format_args!("the trace is {}", trace.condition()));
    } else if trace.outcome().is_some_and(|outcome| outcome.status == Status::Killed) {
        let killed = trace.images().find(|image| image.ending.is_none());
        let place =
            killed.map(|image| format!(" at {} of process {}", image.last_position, image.id));
        let place = place.unwrap_or_default();
        verdict = reject(&format_args!("the trace is cut short{place}: the command was killed"));
    }
    match super::progress::during("Replaying", || replay_tree(trace, None)) {
        Err(error) if error.is_unfaithful() => Ok(reject(&error)),
        result => result.map(|()| verdict).with_context(|| name.to_string()),
    }
}
