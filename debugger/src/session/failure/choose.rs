//! Which moment is the failure?
//!
//! A run has many marks that are not its failure: panics that a test expects, exceptions that are
//! caught, and the panics that follow from the first one. So the choice starts from how the image
//! ended, and works back.
//!
//! - A signal is the failure, unless it is the `abort` that an assertion, an uncaught throw or a
//!   panic led to.
//! - After a bad exit status, the thread to blame is the one that ran the failed test, or else the
//!   main thread. Its last panic is the one that nothing caught.
//! - If that panic only passes on the death of another thread, such as `join().unwrap()` does, the
//!   choice moves to the thread that died.

use backspool_trace_format::file::Topics;
use backspool_trace_format::{Ending, Mark, Note, NoteKind, ThreadId};

use super::test_output::{FailedTest, first_failed_test};
use crate::session::{History, Written};

/// The status of a Rust program whose main thread panicked, or whose tests failed.
const PANIC_STATUS: u8 = 101;
/// The status of a Go program that panicked.
const GO_PANIC_STATUS: u8 = 2;
/// SIGILL, SIGTRAP and SIGABRT: the ways in which a runtime gives up.
const ABORT_SIGNALS: [u8; 3] = [4, 5, 6];

/// Parts of the message of a panic that only reports another thread's.
const PASSED_ON: [&str; 7] = [
    "Any { .. }",
    "a scoped thread panicked",
    "PoisonError",
    "RecvError",
    "SendError",
    ": Disconnected",
    "JoinError::Panic",
];

/// What only a replay can tell.
pub(in crate::session) trait Witness {
    /// What was printed shortly before `note`.
    fn output_before(&mut self, note: &Note) -> Vec<Written>;
    /// The message of the panic at `mark`.
    fn panic_message(&mut self, mark: &Note) -> Option<String>;
    /// Whether the name of a function on the stack at `note` has any of these parts.
    fn stack_has(&mut self, note: &Note, parts: &[&str]) -> bool;
}

/// The note of the failure: a mark, or the ending itself if a signal is to blame.
pub(in crate::session) fn choose<'a>(
    history: &'a History,
    witness: &mut dyn Witness,
) -> Option<&'a Note> {
    let (last, ending) = history.ending()?;
    let culprit = match ending {
        Ending::Signalled(signal) if ABORT_SIGNALS.contains(&signal.number) => {
            cause_of_abort(history, last, witness).unwrap_or(last)
        }
        Ending::Signalled(_) => last,
        Ending::Exited(0) | Ending::Executed(_) | Ending::ExecutedUnrecorded => return None,
        Ending::Exited(PANIC_STATUS) => {
            match first_failed_test(history.notes(), &witness.output_before(last)) {
                Some(test) => panic_of_test(history, &test)?,
                None => panics(history)
                    .rfind(|note| note.thread == last.thread)
                    .or_else(|| panics(history).rfind(|note| ended_its_thread(history, note)))?,
            }
        }
        Ending::Exited(status) => match history.panics(Mark::GoPanic).next_back() {
            Some(note) if status == GO_PANIC_STATUS => note,
            _ => panics(history).find(|note| ended_its_thread(history, note))?,
        },
    };
    Some(first_cause(history, culprit, witness))
}

fn panics(history: &History) -> impl DoubleEndedIterator<Item = &Note> {
    history.panics(Mark::Panic)
}

/// Whether `panic` was the last one of a thread that then ended.
fn ended_its_thread(history: &History, panic: &Note) -> bool {
    history
        .thread(panic.thread)
        .is_some_and(|thread| thread.end.is_some() && thread.last_panic == Some(panic.sequence))
}

fn cause_of_abort<'a>(
    history: &'a History,
    last: &Note,
    witness: &mut dyn Witness,
) -> Option<&'a Note> {
    // The handler of `std::terminate` throws the exception again, to print its message.
    let (note, mark) = history.marks().rfind(|(note, mark)| {
        note.thread == last.thread
            && *mark != Mark::Abort
            && !(*mark == Mark::Throw
                && witness.stack_has(note, &["std::terminate", "std::__terminate"]))
    })?;
    let mut stack_has = |parts: &[&str]| witness.stack_has(last, parts);
    let said = |words: &str| {
        history.notes().after(Topics::TEXT, note.sequence).any(|other| {
            matches!(&other.kind, NoteKind::Output { text, .. }
                if String::from_utf8_lossy(text).contains(words))
        })
    };
    let is_cause = match mark {
        Mark::Throw => {
            said("after throwing")
                || said("uncaught")
                || stack_has(&["__cxa_throw", "__cxa_rethrow", "call_terminate", "_Unwind_"])
        }
        Mark::Panic => {
            stack_has(&["__rust_start_panic", "__rust_abort", "cannot_unwind", "panic_in_cleanup"])
        }
        Mark::Assertion | Mark::GoPanic | Mark::Abort => true,
    };
    is_cause.then_some(note)
}

fn panic_of_test<'a>(history: &'a History, test: &FailedTest) -> Option<&'a Note> {
    let candidates = || {
        panics(history).filter(|note| test.reported.is_none_or(|reported| note.sequence < reported))
    };
    let threads = || history.threads().filter(|thread| thread.parent == Some(ThreadId::FIRST));
    let kernel_name = String::from_utf8_lossy(&test.name.as_bytes()[..test.name.len().min(15)]);
    let mut own: Vec<ThreadId> = threads()
        .filter(|thread| test.tid.is_some() && thread.tid == test.tid)
        .map(|thread| thread.id)
        .collect();
    if own.is_empty() {
        let named = threads().filter(|thread| thread.first_given_name() == Some(&kernel_name));
        own.extend(named.map(|thread| thread.id));
    }
    if !own.is_empty() {
        // Of tests whose names are cut alike, the failed one is the last to end before its report.
        return candidates().rfind(|note| own.contains(&note.thread));
    }
    candidates().rfind(|note| {
        note.thread == ThreadId::FIRST && test.announced.is_none_or(|start| start < note.sequence)
    })
}

fn first_cause<'a>(
    history: &'a History,
    mut note: &'a Note,
    witness: &mut dyn Witness,
) -> &'a Note {
    while note.kind == NoteKind::Mark(Mark::Panic) {
        let family = history.test_thread_of(note.thread);
        let mut earlier = panics(history).filter(|other| {
            other.sequence < note.sequence
                && other.thread != note.thread
                && history.descends_from(other.thread, family)
        });
        let last_words = earlier.find(|other| {
            history.thread(other.thread).and_then(|it| it.last_panic) == Some(other.sequence)
        });
        let caught_here = panics(history)
            .rfind(|other| other.thread == note.thread && other.sequence < note.sequence);
        if last_words.is_none() && caught_here.is_none() {
            break;
        }
        let is_resumed = witness.stack_has(note, &["resume_unwind"]);
        let cause = match witness.panic_message(note) {
            _ if is_resumed => caught_here.or(last_words),
            Some(text) if PASSED_ON.iter().any(|part| text.contains(part)) => {
                last_words.or(caught_here.filter(|_| text.contains(PASSED_ON[0])))
            }
            _ => None,
        };
        let Some(cause) = cause else { break };
        note = cause;
    }
    note
}
