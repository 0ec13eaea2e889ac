//! `backspool replay`.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use backspool_replayer::{Error, Output, replay_tree};
use backspool_trace_format::OutputStream;
use backspool_trace_format::file::{Condition, Status, Trace};

/// A shell shows death by a signal as this plus the signal's number.
const SIGNALLED: u8 = 128;
const SIGKILL: u8 = 9;
const SIGPIPE: u8 = 13;
const TIMED_OUT: u8 = 124;

/// Execute a recording again, print its output and exit with its status.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool replay test.spool")]
pub struct Arguments {
    /// The trace, or the zip that holds it.
    trace: PathBuf,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let name = arguments.trace.display();
    let trace = Arc::new(Trace::open_checked(&arguments.trace).with_context(|| name.to_string())?);
    // Rust's stdout would hold back a partial line, and let stderr overtake it.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut print = |output: &Output| match output.stream {
        OutputStream::Stdout => stdout.write_all(&output.bytes),
        OutputStream::Stderr => io::stderr().write_all(&output.bytes),
    };
    let result = replay_tree(Arc::clone(&trace), Some(&mut print));
    if matches!(&result, Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe) {
        return Ok(ExitCode::from(SIGNALLED + SIGPIPE));
    }
    let condition = trace.condition();
    if condition != Condition::Whole {
        result.with_context(|| format!("{name}: the trace is {condition}"))?;
        bail!("{name}: the trace is {condition}, so the replay ends here");
    }
    result.with_context(|| name.to_string())?;
    Ok(ExitCode::from(match trace.outcome().map(|outcome| outcome.status) {
        Some(Status::Exited(status)) => status,
        Some(Status::Signalled(signal)) => SIGNALLED.wrapping_add(signal),
        Some(Status::Killed) => SIGNALLED + SIGKILL,
        Some(Status::TimedOut) => TIMED_OUT,
        Some(Status::Unrecorded) | None => {
            bail!("{name}: the command went on unrecorded, so the trace has no exit status")
        }
    }))
}
