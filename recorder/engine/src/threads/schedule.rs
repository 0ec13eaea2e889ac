//! When the token changes hands, and what is logged when it does.
//!
//! Giving the token up logs nothing and leaves the thread's registers in the machine. The switch is
//! logged by the next holder, and only if that is another thread. So a call that blocks while
//! nobody else wants to run costs no event.

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{Result, Sysno};
use backspool_trace_format::{EventKind, NoteKind, Ticks};

use super::spinning::Looks;
use super::token;
use crate::Random;
use crate::image::{Image, Running};
use crate::kernel;
use crate::trace::Channel;

/// The ticks between two looks at signals, the clock and waiting threads: about 50 µs.
const BUDGET: u64 = 1 << 14;
/// The budget at the start of a turn, for a thread whose last one ended in a spin.
const SPINNERS_BUDGET: u64 = 1 << 8;
/// What a system call takes off the budget, since it lasts far longer than its one tick.
const CALL_COST: u64 = 256;
/// How long a thread runs while others wait, in nanoseconds.
const TURN: u64 = 1_000_000;
/// Each turn has a new budget, so brief ones never spend it. After so many, one begins with a look.
const TURNS_WITHOUT_LOOK: u32 = 32;
const HEARTBEAT: u64 = 10_000_000;

pub struct Schedule {
    pub next_look: Ticks,
    /// When the running thread was first seen to keep another waiting.
    contended_since: Option<u64>,
    last_heartbeat: u64,
    looks: Looks,
    turns_since_look: u32,
    calls: u64,
    random: Random,
}

impl Schedule {
    pub fn new(now: u64) -> Self {
        let (looks, random) = (Looks::default(), Random::new(now, 0));
        Self {
            next_look: Ticks(0),
            contended_since: None,
            last_heartbeat: now,
            looks,
            turns_since_look: 0,
            calls: 0,
            random,
        }
    }

    pub fn charge_for_call(&mut self) {
        self.calls += 1;
        self.next_look.0 = self.next_look.0.saturating_sub(CALL_COST);
    }
}

impl Image {
    /// Whether another thread is ready to run.
    pub fn is_contended(&self) -> bool {
        token::waiting() > 0
    }

    fn renew_budget(&mut self) {
        let is_suspect =
            self.thread().has_spun && !self.schedule.looks.are_enough() && self.is_contended();
        let usual = if is_suspect { SPINNERS_BUDGET } else { BUDGET };
        let budget =
            self.chaos.as_mut().map_or(usual, |chaos| 16 * chaos.random.magnitude(BUDGET / 16));
        self.schedule.next_look.0 = self.machine.ticks.0 + budget;
    }
}

impl Running {
    /// Runs `wait` without the token. It may touch nothing of the image, and may not allocate.
    pub fn blocking<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        self.release();
        let result = wait();
        self.acquire();
        result
    }

    pub(super) fn release(&mut self) {
        self.commit_effects();
        self.publish_position();
        let image = &mut **self;
        image.thread_mut().has_spun &= image.thread().is_preempted;
        image.machine.rest(&mut image.threads[image.current].resting);
        self.choose_successor();
        token::release();
    }

    pub(super) fn acquire(&mut self) {
        token::acquire();
        while self.threads[Slot::current()].tracing.is_stopped() {
            self.wait_for_tracer();
        }
        self.become_current();
    }

    fn become_current(&mut self) {
        let (image, slot) = (&mut **self, Slot::current());
        if image.current == slot {
            return;
        }
        let exited = image.thread().has_ended;
        image.journal.set_channel(Channel(image.threads[slot].descriptors().reserved.socket));
        image.commit(EventKind::Switch { to: image.threads[slot].id, exited });
        image.machine.tick();
        if exited {
            image.threads.remove(image.current);
        } else {
            image.threads[image.current].parked = image.machine.park();
        }
        image.current = slot;
        match image.threads[slot].first_registers.take() {
            Some(registers) => image.machine.load_registers(&registers),
            None => image.machine.unpark(&image.threads[slot].parked),
        }
        (image.schedule.contended_since, image.schedule.looks) = Default::default();
        image.renew_budget();
        image.schedule.turns_since_look += 1;
        if image.schedule.turns_since_look >= TURNS_WITHOUT_LOOK {
            image.schedule.next_look = Ticks(0);
        }
        image.note_choice(image.thread().id.0.into());
    }

    /// What the running thread does each time its budget is spent.
    pub fn look_around(&mut self) {
        let now = self.clock.now();
        self.renew_budget();
        if now - self.schedule.last_heartbeat >= HEARTBEAT {
            self.schedule.last_heartbeat = now;
            self.note(NoteKind::Heartbeat);
            self.publish_features();
        }
        self.snapshot_if_due(now);
        if core::mem::take(&mut self.schedule.turns_since_look) >= TURNS_WITHOUT_LOOK {
            // The turn has only just begun.
            return;
        }
        let turn = self.chaotic_turn().unwrap_or(TURN);
        let image = &mut **self;
        let is_contended = image.is_contended();
        let spins = is_contended
            && image.chaos.is_none()
            && image.schedule.looks.show_spin(&image.machine, image.schedule.calls);
        if spins || is_contended && now - *self.schedule.contended_since.get_or_insert(now) >= turn
        {
            self.thread_mut().has_spun = spins;
            self.preempt();
        } else if self.chaos.is_some() {
            self.chaotic_look();
        }
    }

    /// Ends a turn. A thread that has slept goes next, since it is likely to be brief. Busy ones are
    /// drawn by lot: in a fixed order, one would always find that another had taken its work.
    fn preempt(&mut self) {
        self.lower_priority();
        let image = &mut **self;
        if image.chaos.is_none() {
            token::promote(|slot| match image.threads[slot].is_preempted {
                true => image.schedule.random.below(u32::MAX.into()) as i64,
                false => i64::MAX,
            });
        }
        self.thread_mut().is_preempted = true;
        self.give_way();
        self.thread_mut().is_preempted = false;
    }

    /// Lets the threads that wait for the token have it first.
    pub fn give_way(&mut self) {
        // The next thread may take this one's core at once, and must still see that it waits.
        if self.chaos.is_none() {
            token::enqueue(self.current);
        }
        self.blocking(|| ());
    }

    pub fn sched_yield(&mut self) -> Result {
        self.lower_priority();
        if self.is_contended() {
            self.give_way();
            Ok(0)
        } else {
            kernel::plain(Sysno::sched_yield, [])
        }
    }
}
