//! The report of a replay that parted from its trace.

use std::fmt;

use backspool_replay_engine::protocol::{Behaviour, Failure, Mismatch};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Ending, EventKind, Position, Ticks};
use nix::sys::signal::Signal;
use syscalls::Sysno;

use crate::events::{self, NearbyEvent};

const EVENTS_BEFORE: u64 = 5;
const EVENTS_AFTER: u64 = 2;
const REGISTER_NAMES: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

/// Where and how a replay parted from its trace. It displays as several lines.
#[derive(Debug, thiserror::Error)]
pub struct Divergence {
    /// What the worker found.
    pub failure: Failure,
    /// The events around the one that was due.
    pub nearby: Vec<NearbyEvent>,
}

impl fmt::Display for NearbyEvent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&describe(&self.kind))
    }
}

impl Divergence {
    pub(crate) fn new(trace: &Trace, failure: Failure) -> Self {
        let first = failure.frame.saturating_sub(EVENTS_BEFORE);
        let last = failure.frame.saturating_add(EVENTS_AFTER);
        let events = trace
            .image(failure.image)
            .into_iter()
            .flat_map(|image| events::numbered(trace, image, first));
        let events: Vec<_> =
            events.map_while(Result::ok).take_while(|(frame, _)| *frame <= last).collect();
        // Events hold only differences in ticks, so count from one whose position is known.
        let (known_frame, known) = match failure.expected {
            Some(position) => (failure.frame, position),
            None => (failure.frame.saturating_sub(1), failure.last_agreed),
        };
        let up_to_known = events.iter().take_while(|(frame, _)| *frame <= known_frame);
        let mut ticks = up_to_known
            .fold(known.ticks.0, |ticks, (_, event)| ticks.wrapping_sub(event.ticks_since_last));
        let nearby = events.into_iter().map(|(frame, event)| {
            ticks = ticks.wrapping_add(event.ticks_since_last);
            let position = Position { ticks: Ticks(ticks), pc: event.pc };
            NearbyEvent { frame, position, kind: event.kind }
        });
        Self { nearby: nearby.collect(), failure }
    }
}

fn syscall_name(number: u64) -> String {
    let known = usize::try_from(number).ok().and_then(Sysno::new);
    known.map_or_else(|| format!("system call {number}"), |call| format!("system call {call}"))
}

fn signal_name(number: u8) -> String {
    Signal::try_from(i32::from(number))
        .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

fn describe(kind: &EventKind) -> String {
    match kind {
        EventKind::Effects | EventKind::Prelude => "a change from outside".into(),
        EventKind::Fault => "a fault".into(),
        EventKind::Syscall { number, result, .. } => {
            let name = syscall_name((*number).into());
            match *result {
                -4095..0 => {
                    format!("{name} = -1 {:?}", nix::errno::Errno::from_raw(-result as i32))
                }
                // No count is so large, so it is an address.
                0x1_0000_0000.. => format!("{name} = {result:#x}"),
                _ => format!("{name} = {result}"),
            }
        }
        EventKind::SignalReturn => "a return from a signal handler".into(),
        EventKind::Input(_) => "an instruction that reads the machine".into(),
        EventKind::Signal(delivery) => format!("the handler of {}", signal_name(delivery.info[0])),
        EventKind::Switch { to, .. } => format!("a switch to thread {to}"),
        EventKind::End(Ending::Exited(status)) => format!("exit with status {status}"),
        EventKind::End(Ending::Signalled(signal)) => {
            format!("death by {}", signal_name(signal.number))
        }
        EventKind::End(Ending::Executed(_) | Ending::ExecutedUnrecorded) => "an exec".into(),
        EventKind::Resume(thread) => format!("the start of thread {thread}"),
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { image, frame, expected, actual, thread, last_agreed, mismatch } =
            &self.failure;
        writeln!(out, "process {image} diverged at {actual}, in thread {thread}")?;
        let due = self.nearby.iter().find(|event| event.frame == *frame);
        let due = match (due, expected) {
            (Some(event), Some(position)) => format!("{} at {position}", describe(&event.kind)),
            (None, Some(position)) => format!("an event at {position}"),
            (_, None) => "no more events".into(),
        };
        let (expected, actual) = match mismatch {
            Mismatch::Passed => (due, format!("the replay went past it, to {actual}")),
            Mismatch::Instruction(behaviour) => {
                let did = match behaviour {
                    Behaviour::Retired => "an ordinary instruction".into(),
                    Behaviour::Syscall(number) => syscall_name(*number),
                    Behaviour::Input => "an instruction that reads the machine".into(),
                    Behaviour::Fault { signal, address } => {
                        format!("{} for address {address}", signal_name(*signal))
                    }
                };
                (due, format!("{did} at {actual}"))
            }
            Mismatch::Registers { expected, actual, general } => {
                let values = REGISTER_NAMES.iter().zip(general.iter());
                let values: String =
                    values.map(|(name, value)| format!(" {name}={value:#x}")).collect();
                (
                    format!("registers with digest {expected:08x}, for {due}"),
                    format!("digest {actual:08x}, of{values}"),
                )
            }
            Mismatch::Memory { span, expected, actual }
            | Mismatch::Output { span, expected, actual } => {
                let what =
                    if matches!(mismatch, Mismatch::Output { .. }) { "output" } else { "memory" };
                let bytes = format!("{} bytes of {what} at {}", span.length, span.start);
                (format!("digest {expected:x} of the {bytes}"), format!("digest {actual:x}"))
            }
            Mismatch::Invalid(cause) => {
                (format!("event {frame} to be valid"), format!("it is not, as {cause}"))
            }
        };
        writeln!(out, "  expected: {expected}")?;
        writeln!(out, "  actual:   {actual}")?;
        write!(out, "  it last agreed with the trace at {last_agreed}; the events nearby:")?;
        for event in &self.nearby {
            let marker = if event.frame == *frame { '>' } else { ' ' };
            write!(out, "\n  {marker} {:>8}  ", event.frame)?;
            if event.kind != EventKind::Prelude {
                write!(out, "{}  ", event.position)?;
            }
            write!(out, "{}", describe(&event.kind))?;
        }
        Ok(())
    }
}
