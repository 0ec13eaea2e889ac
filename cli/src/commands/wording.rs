//! How several commands put things into words, and print them.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use backspool_recorder::credentials::Redactor;
use backspool_trace_format::file::{Status, Trace};
use nix::sys::signal::Signal;

/// Prints to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(|out| writeln!(out, "{}", serde_json::to_string_pretty(value)?))
}

pub fn signal_name(number: u8) -> String {
    let signal = Signal::try_from(i32::from(number));
    signal.map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// How the command of a trace ended.
pub fn outcome(trace: &Trace) -> String {
    match trace.outcome().map(|outcome| outcome.status) {
        Some(Status::Exited(status)) => format!("exited with {status}"),
        Some(Status::Signalled(number)) if is_from_outside(number) => {
            format!("cut short by {}", signal_name(number))
        }
        Some(Status::Signalled(number)) => format!("died of {}", signal_name(number)),
        Some(Status::Killed) => "cut short: it was killed".into(),
        Some(Status::TimedOut) => "cut short: it timed out".into(),
        Some(Status::Unrecorded) => "went on as a program that cannot be recorded".into(),
        None => "not known".into(),
    }
}

fn is_from_outside(number: u8) -> bool {
    let signal = Signal::try_from(i32::from(number));
    matches!(signal, Ok(Signal::SIGHUP | Signal::SIGINT | Signal::SIGKILL | Signal::SIGTERM))
}

pub fn seconds(nanoseconds: u64) -> f64 {
    Duration::from_nanos(nanoseconds).as_secs_f64()
}

/// The time at which a trace was recorded.
pub fn start_time(trace: &Trace) -> jiff::Timestamp {
    let seconds = Duration::from_nanos(trace.description().started).as_secs();
    jiff::Timestamp::from_second(seconds.cast_signed()).unwrap_or_default()
}

/// Bytes from a trace as text. Listings end up in CI logs, so credentials are left out.
pub fn text(redactor: &Redactor, bytes: &[u8]) -> String {
    String::from_utf8_lossy(&redactor.redact(bytes)).into_owned()
}

/// Arguments on one line, quoted as for a shell and cut off at `width` characters.
pub fn command_line(arguments: &[String], width: usize) -> String {
    let quote = |argument: &String| {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
        if !argument.is_empty() && argument.chars().all(is_plain) {
            return argument.clone();
        }
        format!("'{}'", backspool_recorder::printable(argument).replace('\'', r"'\''"))
    };
    let line = arguments.iter().take(width).map(quote).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
