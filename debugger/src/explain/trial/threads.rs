//! A trial's threads: who runs next, futexes, starts and ends.

use std::mem;

use backspool_replayer::detour::Invented;
use backspool_trace_format::{Address, Effect, EventKind, Gpr, Registers, ThreadId};
use nix::libc::{self, EAGAIN, EFAULT, ETIMEDOUT};
use syscalls::Sysno;

use super::calls::{arguments, error};
use super::{Trial, Verdict};
use crate::explain::case::Symptom;
use crate::explain::script::FutexWait;
use crate::session::Result;

/// After so many yields in a row, a thread is taken to wait for something that needs time.
const IDLE_YIELDS: u32 = 64;
/// To a run that hung, a timeout longer than this is as good as none.
const ENDLESS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Futex(Address),
    /// It waits for its deadline or a signal.
    Asleep,
    /// It waits for an answer from the recording.
    Polling,
    /// It made a call that has no answer.
    Stranded(Option<Sysno>),
    Ended,
}

/// What is left to do for a blocked call, once its thread runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    Return(i64),
    /// Make the call again, and this time do not wait.
    Repeat,
}

#[derive(Clone)]
pub struct Thread {
    pub tid: u32,
    pub state: State,
    /// When its wait is over, on the trial's clock, and what follows then.
    pub deadline: Option<(u64, Sequel)>,
    pub sequel: Option<Sequel>,
    /// Whether anything that another thread sends ends its wait.
    pub is_in_event_loop: bool,
    /// The line of a signal that it takes when it next runs.
    pub signal: Option<usize>,
    pub signal_mask: u64,
    /// The masks that its handlers go back to.
    pub saved_masks: Vec<u64>,
    /// The mask of a `sigsuspend`.
    pub wait_mask: Option<u64>,
    /// Its stack pointer and flags at its last system call.
    pub context: (u64, u64),
    /// The ticks since it last gave way, and in all.
    pub turn: u64,
    pub ticks: u64,
    yields: u32,
    tid_word: Option<Address>,
}

impl Thread {
    pub fn new(tid: u32, tid_word: Option<Address>) -> Self {
        Self {
            tid,
            state: State::Ready,
            deadline: None,
            sequel: None,
            is_in_event_loop: false,
            signal: None,
            signal_mask: 0,
            saved_masks: Vec::new(),
            wait_mask: None,
            context: (0, 0),
            turn: 0,
            ticks: 0,
            yields: 0,
            tid_word,
        }
    }

    pub fn block(&mut self, state: State, deadline: Option<(u64, Sequel)>) {
        (self.state, self.deadline, self.turn) = (state, deadline, 0);
    }

    pub fn unblock(&mut self, sequel: Sequel) {
        (self.state, self.deadline, self.sequel) = (State::Ready, None, Some(sequel));
        self.is_in_event_loop = false;
    }
}

/// The arguments of a `clone` or `clone3` that makes a thread.
pub struct Birth {
    stack: u64,
    thread_pointer: Option<u64>,
    /// Where the new thread's id is stored.
    told: [Option<u64>; 2],
    /// The word that is cleared when it ends.
    pub cleared: Option<Address>,
}

impl Birth {
    pub fn of(
        name: Sysno,
        arguments: &[u64; 6],
        read: impl Fn(Address) -> Option<u64>,
    ) -> Option<Self> {
        let [flags, stack, parent_tid, child_tid, tls] = match name {
            Sysno::clone => *arguments.first_chunk()?,
            Sysno::clone3 => {
                let field = |index: u64| read(Address(arguments[0]) + 8 * index);
                [field(0)?, field(5)?.wrapping_add(field(6)?), field(3)?, field(2)?, field(7)?]
            }
            _ => return None,
        };
        let given = |flag: i32, value: u64| (flags & flag as u64 != 0).then_some(value);
        given(libc::CLONE_THREAD, 0).map(|_| Self {
            stack,
            thread_pointer: given(libc::CLONE_SETTLS, tls),
            told: [
                given(libc::CLONE_PARENT_SETTID, parent_tid),
                given(libc::CLONE_CHILD_SETTID, child_tid),
            ],
            cleared: given(libc::CLONE_CHILD_CLEARTID, child_tid).map(Address),
        })
    }
}

impl Trial<'_> {
    /// The thread to run next, letting time pass until there is one.
    pub(super) fn choose(&mut self) -> Option<ThreadId> {
        loop {
            let (ready, plan) =
                (self.kernel.order.iter().find(|&&id| self.is_ready(id)), self.kernel.plan);
            match ready.copied() {
                None if !self.pass_time() => return None,
                None => {}
                held if held == plan.last && plan.patience > 0 && self.pass_time() => {
                    self.kernel.plan.patience -= 1;
                }
                ready => return ready,
            }
        }
    }

    /// Moves the clock on to the next deadline or signal, if there is any.
    fn pass_time(&mut self) -> bool {
        let threads = self.kernel.threads.iter();
        let next = threads
            .filter_map(|(&id, thread)| Some((thread.deadline?, id)))
            .min_by_key(|it| it.0.0);
        if self.send_signal(next.map(|((deadline, _), _)| deadline)) {
            return true;
        }
        let Some(((deadline, sequel), id)) = next else { return false };
        self.kernel.clock.advance_to(deadline);
        self.kernel.threads.entry(id).and_modify(|thread| thread.unblock(sequel));
        true
    }

    pub(super) fn switch_to(&mut self, to: ThreadId) {
        if to != self.kernel.current {
            let exited = self.thread().state == State::Ended;
            self.happen(EventKind::Switch { to, exited });
            self.kernel.current = to;
        }
        if let Some(Sequel::Return(result)) = self.thread().sequel {
            self.thread().sequel = None;
            self.retire(result);
        }
        if let Some(line) = self.thread().signal.take() {
            self.enter_handler(line);
        }
    }

    /// Gives the running thread the lowest priority.
    pub(super) fn give_way(&mut self, has_spun: bool) {
        let thread = self.thread();
        (thread.turn, thread.yields) = (0, thread.yields + 1);
        if has_spun || thread.yields.is_multiple_of(IDLE_YIELDS) {
            self.pass_time();
        }
        let current = self.kernel.current;
        self.kernel.order.sort_by_key(|&id| id == current);
    }

    /// Whether `thread` could run now.
    pub(super) fn is_ready(&self, thread: ThreadId) -> bool {
        self.kernel.threads.get(&thread).is_some_and(|thread| thread.state == State::Ready)
    }

    /// Puts a thread back in the futex wait that it was in at the start.
    pub(super) fn resume_wait(&mut self, id: ThreadId, registers: &Registers) -> Result<()> {
        let arguments = arguments(&registers.general);
        let wait = self.case.script.futex_wait(id, self.kernel.start);
        let is_in_call = || {
            registers[Gpr::Rax] == Sysno::futex as u64
                && self.read(registers.pc) == Some([0x0f, 0x05])
        };
        let Some(wait) = wait.filter(|_| is_in_call()) else { return Ok(()) };
        let deadline = self.futex_deadline(&arguments);
        self.kernel.threads.entry(id).and_modify(|thread| {
            thread.context = (registers[Gpr::Rsp], registers.flags);
            match wait {
                FutexWait::Queued(word) => thread.block(State::Futex(word), deadline),
                FutexWait::Woken => thread.unblock(Sequel::Return(0)),
            }
        });
        Ok(())
    }

    fn futex_deadline(&self, &[_, operation, _, timeout, ..]: &[u64; 6]) -> Option<(u64, Sequel)> {
        let (operation, clock) = (operation as i32, &self.kernel.clock);
        let time = self.read_time(timeout)?;
        let deadline = match operation & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT => clock.after(time),
            _ => clock.at(time, operation & libc::FUTEX_CLOCK_REALTIME != 0),
        };
        let is_endless = self.case.symptom == Symptom::Hang && deadline > clock.after(ENDLESS);
        (!is_endless).then_some((deadline, Sequel::Return(error(ETIMEDOUT))))
    }

    fn wake(&mut self, word: Address, count: u64) -> i64 {
        let waiters = self.kernel.threads.values_mut().filter(|it| it.state == State::Futex(word));
        waiters.take((count as u32).max(1) as usize).map(|it| it.unblock(Sequel::Return(0))).count()
            as i64
    }

    pub(super) fn futex(&mut self, arguments: &[u64; 6]) {
        let &[word, operation, value, moves, target, _] = arguments;
        let word = Address(word);
        let result = match operation as i32 & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
                match self.read(word).map(u32::from_le_bytes) {
                    None => error(EFAULT),
                    Some(held) if held != value as u32 => error(EAGAIN),
                    Some(_) => {
                        let deadline = self.futex_deadline(arguments);
                        return self.thread().block(State::Futex(word), deadline);
                    }
                }
            }
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => self.wake(word, value),
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                let woken = if value as u32 == 0 { 0 } else { self.wake(word, value) };
                let rest =
                    self.kernel.threads.values_mut().filter(|it| it.state == State::Futex(word));
                let moved = rest.take(moves as u32 as usize);
                woken + moved.map(|it| it.state = State::Futex(Address(target))).count() as i64
            }
            _ => return self.thread().block(State::Stranded(Some(Sysno::futex)), None),
        };
        self.retire(result);
    }

    pub(super) fn start_thread(&mut self, birth: &Birth) -> Result<()> {
        let (case, kernel) = (self.case, &mut self.kernel);
        let parent = kernel.current;
        // It takes the place of the one that the recording has, so that it gets that one's answers.
        let recorded = case.births.iter().find(|(id, (born, by, _))| {
            *born >= kernel.start && *by == parent && !kernel.threads.contains_key(id)
        });
        let (id, tid) = recorded.map(|(&id, birth)| (id, birth.2)).unwrap_or_else(|| {
            let highest =
                case.births.keys().chain(kernel.threads.keys()).max().map_or(0, |id| id.0);
            (ThreadId(highest.wrapping_add(1)), highest.wrapping_add(1 << 22))
        });
        let mut threads = self.detour.threads()?.into_iter();
        let mut registers = threads.find(|it| it.0 == parent).map(|it| it.1).unwrap_or_default();
        registers.pc = registers.pc + 2;
        (registers[Gpr::Rax], registers[Gpr::Rsp]) = (0, birth.stack);
        registers.fs_base = birth.thread_pointer.unwrap_or(registers.fs_base);
        let effects = vec![Effect::SetThread(Box::new((id, registers)))];
        kernel.events.push(Invented { effects, ..Invented::default() });
        let signal_mask = kernel.threads[&parent].signal_mask;
        kernel.threads.insert(id, Thread { signal_mask, ..Thread::new(tid, birth.cleared) });
        let place = kernel.order.iter().position(|&other| Some(other) == kernel.plan.last);
        let place = if Some(id) == kernel.plan.first { Some(0) } else { place };
        kernel.order.insert(place.unwrap_or(kernel.order.len()), id);
        birth.told.into_iter().flatten().for_each(|word| self.write(word, &tid.to_le_bytes()));
        self.retire(tid.into());
        Ok(())
    }

    pub(super) fn end_thread(&mut self, status: u64) {
        self.thread().block(State::Ended, None);
        let current = self.kernel.current;
        self.kernel.order.retain(|&id| id != current);
        if self.kernel.order.is_empty() {
            self.end_process(status);
        } else if let Some(word) = mem::take(&mut self.thread().tid_word) {
            self.write(word.0, &[0; 4]);
            self.wake(word, 1);
        }
    }

    pub(super) fn end_process(&mut self, status: u64) {
        self.kernel.verdict =
            Some(if status as u8 == 0 { Verdict::Passed } else { Verdict::Failed });
    }
}
