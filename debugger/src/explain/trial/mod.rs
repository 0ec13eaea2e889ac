//! One run of what might have been: from a position of the recording, under another schedule.
//!
//! The program runs on a [`Detour`], in the replay's sandbox, and this module stands in for the
//! kernel. Threads, futexes, clocks and anonymous memory are modelled, since those are what a
//! schedule changes. Every other call gets the answer that it got in the recording. Time passes only
//! when no thread can run, so a trial never really sleeps, and it is the same every time.

mod calls;
mod clock;
mod memory;
mod recorded;
mod signals;
mod threads;

use std::collections::BTreeMap;
use std::mem;
use std::time::Instant;

use backspool_replayer::detour::{Detour, Invented, Leg, LegEnd, Pause, Reach, Traps};
use backspool_trace_format::{Address, EventKind, Gpr, Position, ThreadId};
use syscalls::Sysno;

pub use self::calls::arguments;
use self::clock::Clock;
use self::memory::Memory;
use self::recorded::Answers;
pub use self::threads::Birth;
use self::threads::{State, Thread};
use super::case::{Case, Symptom};
use crate::session::{Error, History, Result, Timeline};

/// What a trial may take beyond a multiple of what the recording took from there.
const SPARE_TICKS: u64 = 40_000_000;
const SPARE_LEGS: usize = 4000;
/// A thread that runs this much longer than the recording did is taken to spin, and gives way.
const SPARE_TURN: u64 = 1 << 18;
/// A hang may have spun for any time, which says nothing of how long a pass takes.
const LONGEST_HANG: u64 = 1 << 25;
/// Keeps a leg short enough that the deadline is met.
const LONGEST_LEG: u64 = 1 << 23;

/// How a trial differs from the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The thread that runs whenever it can.
    pub first: Option<ThreadId>,
    /// The thread that runs only when no other can.
    pub last: Option<ThreadId>,
    /// How many of the others' sleeps and timeouts may run out while `last` could run.
    pub patience: u32,
    pub twist: Option<Twist>,
}

/// Other input than the recording had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twist {
    /// What the passing run got.
    Passing,
    /// Other random bytes and another time of day, made from this number.
    Chance(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    /// It came to no end, perhaps at a call that the recording has no answer to.
    Undecided(Option<Sysno>),
}

/// What came of letting one thread run.
pub enum Turn {
    /// If it stopped at a system call, that has been dealt with.
    Ran(ThreadId, Box<LegEnd>),
    Over(Verdict),
}

pub struct Trial<'a> {
    case: &'a Case,
    pub detour: Detour,
    kernel: Kernel,
}

/// All of a trial that is outside its worker.
#[derive(Clone)]
struct Kernel {
    plan: Plan,
    start: Position,
    /// The thread whose registers the worker has loaded.
    current: ThreadId,
    threads: BTreeMap<ThreadId, Thread>,
    /// The live threads, by falling priority.
    order: Vec<ThreadId>,
    clock: Clock,
    memory: Memory,
    answers: Answers,
    /// The lines of the signals that are still to come, and when each is due.
    signals: Vec<(usize, u64)>,
    /// What the next leg begins with.
    events: Vec<Invented>,
    traps: Option<Traps>,
    /// The ticks that the recording took from the start to the failure.
    distance: u64,
    ticks_left: u64,
    legs_left: usize,
    /// Whether an exit has waited for the thread that failed.
    has_lingered: bool,
    verdict: Option<Verdict>,
}

impl<'a> Trial<'a> {
    /// Begins at `start`, where it leaves the timeline.
    pub fn new(
        case: &'a Case,
        timeline: &mut Timeline,
        start: Position,
        plan: Plan,
    ) -> Result<Self> {
        case.learn_threads(timeline, start)?;
        let (replay, start) = (timeline.replay(), timeline.position());
        let line = case.script.index_at(start);
        let mut distance = case.position.ticks.0.saturating_sub(start.ticks.0);
        if case.symptom == Symptom::Hang {
            distance = distance.min(LONGEST_HANG);
        }
        let mut order: Vec<_> = replay.threads().keys().copied().collect();
        order.sort_by_key(|&id| (Some(id) != plan.first, Some(id) == plan.last));
        let history: &History = timeline.history();
        let since_start = |position| {
            history
                .time_at(position)
                .unwrap_or(0)
                .saturating_sub(history.time_at(start).unwrap_or(0))
        };
        let kernel = Kernel {
            plan,
            start,
            current: replay.running_thread(),
            threads: order
                .iter()
                .map(|&id| (id, Thread::new(case.tid(id), case.tid_word(id))))
                .collect(),
            order,
            clock: Clock::new(case, line, plan.twist),
            memory: Memory::new(&case.script, line, replay.mappings()),
            answers: Answers::new(case, line, since_start),
            signals: signals::coming(&case.script, line, since_start),
            events: Vec::new(),
            traps: None,
            distance,
            ticks_left: distance.saturating_mul(4).saturating_add(SPARE_TICKS),
            legs_left: 2 * (case.script.lines.len() - line) + SPARE_LEGS,
            has_lingered: false,
            verdict: None,
        };
        let mut trial = Self { case, detour: replay.detour()?, kernel };
        trial.watch(Traps::default());
        for (&thread, registers) in replay.threads() {
            trial.resume_wait(thread, registers)?;
        }
        Ok(trial)
    }

    /// A copy that goes its own way.
    pub fn fork(&self) -> Result<Self> {
        Ok(Self { case: self.case, detour: self.detour.fork()?, kernel: self.kernel.clone() })
    }

    /// Has turns end before these uses of memory.
    pub fn watch(&mut self, traps: Traps) {
        let code = match self.case.symptom {
            Symptom::Mark { pc, .. } => vec![pc],
            _ => Vec::new(),
        };
        self.kernel.traps = Some(Traps { code, ..traps });
    }

    /// Runs to the end.
    pub fn finish(mut self) -> Result<Verdict> {
        loop {
            if let Turn::Over(verdict) = self.turn(|_| None)? {
                return Ok(verdict);
            }
        }
    }

    /// Lets the next thread run. `steps` says if it is to be logged, and for how many instructions.
    pub fn turn(&mut self, steps: impl FnOnce(ThreadId) -> Option<u16>) -> Result<Turn> {
        if self.case.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::Cancelled);
        }
        let thread = match self.kernel.verdict {
            Some(verdict) => return Ok(Turn::Over(verdict)),
            None if self.kernel.ticks_left == 0 || self.kernel.legs_left == 0 => None,
            None => self.choose(),
        };
        let Some(thread) = thread else { return Ok(Turn::Over(self.judge())) };
        self.switch_to(thread);
        let kernel = &mut self.kernel;
        let turn = kernel.distance.saturating_add(SPARE_TURN);
        let ticks = turn.saturating_sub(kernel.threads[&thread].turn).clamp(1, LONGEST_LEG);
        let reach = steps(thread).map_or(Reach::Ticks(ticks as u32), Reach::Steps);
        let events = mem::take(&mut kernel.events);
        let end = self.detour.go(Leg { events, traps: kernel.traps.take(), reach })?;
        kernel.legs_left -= 1;
        kernel.ticks_left = kernel.ticks_left.saturating_sub(end.length.into());
        self.thread().turn += u64::from(end.length);
        self.thread().ticks += u64::from(end.length);
        match end.pause {
            Pause::Arrived if self.thread().turn >= turn => self.give_way(true),
            Pause::Arrived | Pause::Memory => {}
            Pause::Syscall => self.system_call(&end)?,
            Pause::Input => self.read_machine(end.pc),
            Pause::Code => {
                let here = Symptom::Mark { pc: end.pc, stack: end.general[Gpr::Rsp as usize] };
                if thread == self.case.thread && here == self.case.symptom {
                    self.kernel.verdict = Some(Verdict::Failed);
                }
            }
            Pause::Fault => self.kernel.verdict = Some(Verdict::Failed),
            Pause::Refused => self.kernel.verdict = Some(Verdict::Undecided(None)),
        }
        Ok(Turn::Ran(thread, Box::new(end)))
    }

    /// The verdict on a trial that cannot go on, though its process has not ended.
    fn judge(&self) -> Verdict {
        let (kernel, case) = (&self.kernel, self.case);
        let stranded = kernel.threads.iter().find_map(|(&id, thread)| match thread.state {
            State::Stranded(name) => Some((id, name)),
            _ => None,
        });
        // A thread that has made all its recorded calls, and wants more, is further than it ever got.
        let is_past = |thread| kernel.answers.are_used_up(case, thread);
        let is_spent = kernel.ticks_left == 0 || kernel.legs_left == 0;
        let has_passed = match (case.symptom, kernel.threads.get(&case.thread)) {
            (Symptom::Hang, _) => stranded.is_some_and(|(thread, _)| is_past(thread)),
            _ if stranded.is_none() && !is_spent => false,
            (Symptom::Mark { .. }, Some(thread)) if thread.state == State::Ended => true,
            (_, Some(thread)) => {
                is_past(case.thread)
                    && (matches!(thread.state, State::Stranded(_))
                        || thread.ticks > kernel.distance + SPARE_TICKS / 2)
            }
            (_, None) => false,
        };
        match stranded {
            _ if has_passed => Verdict::Passed,
            Some((_, name)) => Verdict::Undecided(name),
            None if is_spent && case.symptom != Symptom::Hang => Verdict::Undecided(None),
            None => Verdict::Failed,
        }
    }

    /// The thread that runs.
    fn thread(&mut self) -> &mut Thread {
        self.kernel.threads.get_mut(&self.kernel.current).expect("threads are never removed")
    }

    fn read_u64(&self, address: Address) -> Option<u64> {
        self.read(address).map(u64::from_le_bytes)
    }

    /// A worker that has broken shows at its next leg.
    fn read<const N: usize>(&self, address: Address) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.detour.read_memory(address, &mut bytes).ok()? == N).then_some(bytes)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        if address != 0 {
            let writes = vec![(Address(address), bytes.to_vec())];
            self.kernel.events.push(Invented { writes, ..Invented::default() });
        }
    }

    fn happen(&mut self, kind: EventKind) {
        self.kernel.events.push(Invented { kind, ..Invented::default() });
    }

    /// Ends the running thread's system call.
    fn retire(&mut self, result: i64) {
        let flags = self.thread().context.1 as u16;
        self.happen(EventKind::Syscall { flags, number: 0, result });
    }
}
