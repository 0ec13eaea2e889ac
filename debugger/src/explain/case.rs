//! The failure under examination, and all that its trials share.

use std::collections::BTreeMap;
use std::time::Instant;

use backspool_replayer::{Breakpoint, Direction, ProbeId, Probes, Stop};
use backspool_trace_format::file::{Status, Topics};
use backspool_trace_format::{Address, Ending, Gpr, NoteKind, Position, ThreadId};
use syscalls::Sysno;

use super::script::{Script, TERMINATORS};
use super::trial::Birth;
use crate::session::{ExceptionKind, Result, Timeline};
use crate::stack::Stack;

/// How a failure shows when it happens again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// The thread comes to the function that panics, throws or aborts, with the same stack pointer.
    Mark { pc: Address, stack: u64 },
    /// A signal or a bad exit status ends the process.
    Ending,
    /// It does not end.
    Hang,
}

pub struct Case {
    pub script: Script,
    /// Of the same program in a run that passed.
    pub passing: Option<Script>,
    pub symptom: Symptom,
    /// Where it failed, or else the end.
    pub position: Position,
    pub thread: ThreadId,
    pub pid: u32,
    /// The pc and `rax` of each thread at the end, which tell a call that never came back.
    pub last_calls: BTreeMap<ThreadId, (Address, u64)>,
    /// For each thread that the script's threads started: where, by whom, and its id in the kernel.
    pub births: BTreeMap<ThreadId, (Position, ThreadId, u32)>,
    /// The word that the kernel clears when a thread ends. It takes a replay, so it is read on demand.
    tid_words: std::cell::RefCell<BTreeMap<ThreadId, Option<Address>>>,
    /// When trials must stop.
    pub deadline: Option<Instant>,
}

/// Whether the process was ended from outside, as one that hangs is.
pub fn was_cut_short(timeline: &Timeline) -> bool {
    let has_timed_out = timeline.trace().outcome().is_some_and(|it| it.status == Status::TimedOut);
    match timeline.history().ending() {
        Some((_, Ending::Signalled(signal))) => TERMINATORS.contains(&signal.number.into()),
        Some(_) => has_timed_out && timeline.failure().is_none(),
        None => true,
    }
}

/// Goes back to before the hook of the Rust panic that `thread` is in, if it is in one. Printing a
/// backtrace can take a hundred times as long as the test, and no trial should pay for that.
fn back_to_panic_hook(timeline: &mut Timeline, thread: ThreadId) -> Result<Position> {
    const DEPTH: usize = 8;
    let (view, panic) = (timeline.view(), timeline.position());
    let mut stack = Stack::new(view.target, view.modules, thread)?;
    let entry = stack.frames(view.target, DEPTH).iter().find_map(|frame| {
        let symbol = frame.symbol().filter(|it| it.name.contains("panic_with_hook"))?;
        Some(frame.module()?.address(symbol.address))
    });
    let Some(entry) = entry else { return Ok(panic) };
    let breakpoint = Breakpoint { thread: Some(thread), ..Breakpoint::new(ProbeId(0), entry) };
    let probes = Probes { breakpoints: vec![breakpoint], ..Probes::default() };
    let stop = timeline.drive(|it, control| it.run(Direction::Backward, &probes, None, control))?;
    if !matches!(stop, Stop::Hit(_)) {
        timeline.seek(panic)?;
    }
    Ok(timeline.position())
}

impl Case {
    /// `timeline` stands at the failure.
    pub fn new(
        timeline: &mut Timeline,
        passing: Option<Script>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let (mut position, thread) = (timeline.position(), timeline.stop().thread);
        let symptom = match timeline.failure().map(|failure| failure.exception.kind) {
            _ if was_cut_short(timeline) => Symptom::Hang,
            None | Some(ExceptionKind::Signal) => Symptom::Ending,
            Some(_) => {
                position = back_to_panic_hook(timeline, thread)?;
                let stack = timeline.replay().threads().get(&thread).map_or(0, |it| it[Gpr::Rsp]);
                Symptom::Mark { pc: position.pc, stack }
            }
        };
        let mut script = Script::read(timeline)?;
        let mut end = timeline.replay().end();
        if symptom == Symptom::Hang {
            end = script.leave_out_termination().unwrap_or(end);
            position = end;
        }
        timeline.seek(end)?;
        let threads = timeline.replay().threads().iter();
        let last_calls = threads.map(|(&id, it)| (id, (it.pc, it[Gpr::Rax]))).collect();
        let births =
            timeline.history().notes().about(Topics::THREADS).filter_map(|note| match note.kind {
                NoteKind::ThreadStarted { thread, tid } => {
                    Some((thread, (note.position, note.thread, tid)))
                }
                _ => None,
            });
        Ok(Self {
            births: births.collect(),
            pid: timeline.history().start().map_or(1, |start| start.pid),
            script,
            last_calls,
            passing,
            symptom,
            position,
            thread,
            tid_words: Default::default(),
            deadline,
        })
    }

    pub fn tid(&self, thread: ThreadId) -> u32 {
        self.births.get(&thread).map_or(self.pid, |birth| birth.2)
    }

    /// The word that is cleared when `thread` ends, as far as [`Self::learn_threads`] has found it.
    pub fn tid_word(&self, thread: ThreadId) -> Option<Address> {
        self.tid_words.borrow().get(&thread).copied().flatten()
    }

    /// Looks at how the threads that are alive at `position` were started, and stands there.
    pub fn learn_threads(&self, timeline: &mut Timeline, position: Position) -> Result<()> {
        timeline.seek(position)?;
        let threads: Vec<_> = timeline.replay().threads().keys().copied().collect();
        for thread in threads {
            let Some(&(born, parent, _)) = self.births.get(&thread) else { continue };
            if !self.tid_words.borrow().contains_key(&thread) {
                timeline.seek(born)?;
                let word = timeline.replay().threads().get(&parent).and_then(|registers| {
                    let name = Sysno::new(registers[Gpr::Rax] as usize)?;
                    let read = |at| timeline.view().target.read_u64(at).ok();
                    Birth::of(name, &super::trial::arguments(&registers.general), read)?.cleared
                });
                self.tid_words.borrow_mut().insert(thread, word);
            }
        }
        timeline.seek(position)
    }
}
