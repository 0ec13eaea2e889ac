//! What went wrong, and when.

mod choose;
mod rethrow;
mod stripped_go;
mod test_output;

use std::fmt;

use backspool_trace_format::file::Topics;
use backspool_trace_format::{Ending, Mark, Note, NoteKind, Position, ThreadId};

use super::{Result, Timeline, View, Written};
use crate::dump::{Crash, CrashKind, Signal};
use crate::target::Address;
use crate::values;

/// The most bytes of an assertion's text that are shown.
const ASSERTION_LIMIT: usize = 4096;
/// An abort is no further than this from its cause.
const WITNESS_DEPTH: usize = 64;

/// SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGALRM and SIGTERM: the ways in which a hang is ended.
const TIMEOUT_SIGNALS: [u8; 6] = [1, 2, 3, 9, 14, 15];
/// How the functions with which Rust runs its tests begin.
const TEST_HARNESS: &str = "test::test_main";

/// The moment at which a process failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Where it is in the recording. A dump has no positions.
    pub position: Option<Position>,
    /// The thread that failed.
    pub thread: ThreadId,
    /// What happened.
    pub exception: Exception,
}

/// The ways in which a program leaves its normal course.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionKind {
    /// A Rust or Go panic.
    Panic,
    /// A C++ exception.
    Throw,
    /// A failed `assert`.
    Assertion,
    /// A call of `abort`.
    Abort,
    /// A signal.
    Signal,
}

impl ExceptionKind {
    /// The topics of the notes that can tell of one.
    pub const TOPICS: Topics = Topics::MARKS.union(Topics::SIGNALS).union(Topics::LIFE);

    /// The kind of exception that a note tells of, if it tells of one.
    pub fn of(note: &Note) -> Option<Self> {
        Some(match note.kind {
            NoteKind::Mark(Mark::Panic | Mark::GoPanic) => Self::Panic,
            NoteKind::Mark(Mark::Throw) => Self::Throw,
            NoteKind::Mark(Mark::Assertion) => Self::Assertion,
            NoteKind::Mark(Mark::Abort) => Self::Abort,
            _ => signal_of(note).map(|_| Self::Signal)?,
        })
    }
}

fn signal_of(note: &Note) -> Option<Signal> {
    let (NoteKind::SignalHandled(signal) | NoteKind::Ended(Ending::Signalled(signal))) = note.kind
    else {
        return None;
    };
    let signal = Signal::from_parts(signal.number.into(), signal.code, signal.address.0)?;
    // A note does not say who sent it.
    Some(Signal { sender: None, ..signal })
}

/// One panic, throw, failed assertion, abort or signal.
#[derive(Clone, Debug)]
pub struct Exception {
    /// Which of those.
    pub kind: ExceptionKind,
    /// The type that was thrown.
    pub type_name: Option<String>,
    /// The panic's message, `what()`, the asserted expression, or what the signal means.
    pub message: Option<String>,
    /// The signal that it is, or that it led to in a dump.
    pub signal: Option<Signal>,
    /// Whether it made the process fail.
    pub is_failure: bool,
}

impl Exception {
    /// What a note says of an exception, which is all that is known without a replay.
    pub fn of(note: &Note) -> Option<Self> {
        let (kind, signal) = (ExceptionKind::of(note)?, signal_of(note));
        let message = signal.as_ref().map(Signal::to_string);
        Some(Self { kind, type_name: None, message, signal, is_failure: false })
    }

    /// What ended the process of a dump, unless it was alive.
    pub(super) fn of_crash(crash: &Crash) -> Option<Self> {
        let kind = match crash.kind {
            CrashKind::None => return None,
            CrashKind::Panic => ExceptionKind::Panic,
            CrashKind::UncaughtException => ExceptionKind::Throw,
            CrashKind::Assertion => ExceptionKind::Assertion,
            CrashKind::Abort => ExceptionKind::Abort,
            _ => ExceptionKind::Signal,
        };
        let message = if kind == ExceptionKind::Signal {
            Some(crash.to_string())
        } else {
            crash.message.clone()
        };
        let signal = crash.handled_fault.clone().or(crash.signal.clone());
        Some(Self { kind, type_name: None, message, signal, is_failure: true })
    }

    fn name_as(&mut self, thrown: Option<values::Exception>) {
        (self.type_name, self.message) =
            thrown.map(|it| (Some(it.type_name), it.what)).unwrap_or_default();
    }

    /// A short name, such as `panic`, `std::logic_error` or `SIGSEGV`.
    pub fn name(&self) -> String {
        match self.kind {
            ExceptionKind::Panic => "panic".to_owned(),
            ExceptionKind::Throw => {
                self.type_name.clone().unwrap_or_else(|| "exception".to_owned())
            }
            ExceptionKind::Assertion => "assertion failed".to_owned(),
            ExceptionKind::Abort => "abort".to_owned(),
            ExceptionKind::Signal => {
                self.signal.as_ref().map_or_else(|| "signal".to_owned(), Signal::name)
            }
        }
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) if self.kind == ExceptionKind::Signal => out.write_str(message),
            Some(message) => write!(out, "{}: {message}", self.name()),
            None => out.write_str(&self.name()),
        }
    }
}

impl View<'_> {
    /// Reads the exception of `note`, which is at this moment.
    fn exception(&self, note: &Note) -> Option<Exception> {
        let mut exception = Exception::of(note)?;
        let Ok(registers) = self.target.registers(note.thread) else { return Some(exception) };
        match note.kind {
            NoteKind::Mark(Mark::Panic) => {
                exception.message = self.inspector().panic_message(&registers)
            }
            NoteKind::Mark(Mark::Throw) => {
                exception.name_as(self.inspector().thrown_exception(&registers));
            }
            NoteKind::Mark(Mark::Assertion) => {
                let argument = registers.get(self.target.architecture().argument_registers()[0]);
                let text =
                    argument.map(|at| self.target.read_c_string(Address(at), ASSERTION_LIMIT));
                exception.message = text.map(String::from_utf8_lossy_owned);
            }
            NoteKind::Ended(_) => {
                let crash = Crash::diagnose(
                    self.target,
                    self.modules,
                    note.thread,
                    exception.signal.clone(),
                );
                return Exception::of_crash(&crash).or(Some(exception));
            }
            _ => {}
        }
        Some(exception)
    }
}

impl choose::Witness for Timeline {
    fn output_before(&mut self, note: &Note) -> Vec<Written> {
        Timeline::output_before(self, note.position).unwrap_or_default()
    }

    fn panic_message(&mut self, mark: &Note) -> Option<String> {
        self.seek(mark.position).ok()?;
        self.view().exception(mark)?.message
    }

    fn stack_has(&mut self, note: &Note, parts: &[&str]) -> bool {
        let stack =
            self.seek(note.position).and_then(|()| self.view().focused_stack(note.thread, None));
        stack.is_ok_and(|mut stack| {
            let frames = (0..WITNESS_DEPTH).map_while(|index| stack.frame(self.view(), index));
            frames
                .map(|frame| frame.name())
                .any(|name| parts.iter().any(|part| name.contains(part)))
        })
    }
}

impl Timeline {
    /// The note of the failure. It is chosen when first asked for, since that may take a replay,
    /// which leaves the timeline anywhere.
    pub(super) fn failure_note(&mut self) -> Result<Option<Note>> {
        if self.failure_note.is_none() {
            let history = self.target.history.clone();
            let note = choose::choose(&history, self).cloned().or_else(|| self.unmarked_go_panic());
            self.check_cancelled()?;
            self.failure_note = Some(note);
        }
        Ok(self.failure_note.clone().flatten())
    }

    /// The thread to show for the exception of `note`, where the timeline stands. A timeout's signal
    /// goes to any thread, and the one that hangs is one that runs the user's code.
    pub(super) fn thread_to_blame(&self, note: &Note) -> ThreadId {
        let NoteKind::Ended(Ending::Signalled(signal)) = note.kind else { return note.thread };
        let view = self.view();
        let is_users = |thread: &ThreadId| {
            let Ok(mut stack) = view.focused_stack(*thread, None) else { return false };
            let Some((depth, _)) = stack.users_frame(view, 0) else { return false };
            let mut inner = (0..depth).map_while(|index| stack.frame(view, index));
            !inner.any(|frame| frame.name().starts_with(TEST_HARNESS))
        };
        let mut threads =
            std::iter::once(note.thread).chain(self.replay().threads().keys().copied());
        let blamed = TIMEOUT_SIGNALS.contains(&signal.number).then(|| threads.find(is_users));
        blamed.flatten().unwrap_or(note.thread)
    }

    /// Reads the exception that `note` tells of, where the timeline stands.
    pub(super) fn exception_of(&mut self, note: &Note) -> Option<Exception> {
        let mut exception = self.view().exception(note)?;
        if note.kind == NoteKind::Mark(Mark::Throw) && exception.type_name.is_none() {
            let thrown = self.rethrown(note.thread);
            self.return_to(note.position).ok()?;
            exception.name_as(thrown);
        }
        if note.kind == NoteKind::Mark(Mark::GoPanic) {
            exception.message = test_output::go_panic_message(self.history(), note);
        }
        if self.failure_note.as_ref().is_some_and(|failure| failure.as_ref() == Some(note)) {
            exception.is_failure = true;
            let position = Some(note.position);
            self.failure = Some(Failure {
                position,
                thread: self.thread_to_blame(note),
                exception: exception.clone(),
            });
        }
        Some(exception)
    }
}
