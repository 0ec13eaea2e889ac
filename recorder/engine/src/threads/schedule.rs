//! When the token changes hands, and what is logged when it does.
//!
//! Giving the token up logs nothing and leaves the thread's registers in the machine. The switch is
//! logged by the next holder, and only if that is another thread. So a call that blocks while
//! nobody else wants to run costs no event.

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{Result, Sysno};
use backspool_trace_format::{EventKind, ImageId, NoteKind, Ticks};

use super::token;
use crate::image::Running;
use crate::kernel;
use crate::protocol::Settings;
use crate::trace::Channel;

/// The ticks between two looks at signals, the clock and waiting threads: about 50 µs.
const BUDGET: u64 = 1 << 14;
/// What a system call takes off the budget, since it lasts far longer than its one tick.
const CALL_COST: u64 = 256;
/// How long a thread runs while others wait, in nanoseconds.
const TURN: u64 = 2_000_000;
const HEARTBEAT: u64 = 10_000_000;

pub struct Schedule {
    pub next_look: Ticks,
    /// When the running thread was first seen to keep another waiting.
    contended_since: Option<u64>,
    last_heartbeat: u64,
    chaos: Option<Chaos>,
}

/// A seeded source of hostile choices.
struct Chaos(u64);

impl Chaos {
    /// SplitMix64, scaled.
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (u128::from(mixed ^ mixed >> 31) * u128::from(bound) >> 64) as u64
    }

    /// Turns of every order of magnitude are about as likely.
    fn budget(&mut self) -> u64 {
        let magnitude = self.below(u64::from(BUDGET.ilog2()) + 1);
        1 + self.below(1 << magnitude)
    }
}

impl Schedule {
    pub fn new(settings: Settings, image: ImageId, now: u64) -> Self {
        let chaos =
            (settings.chaos != 0).then_some(Chaos(settings.seed ^ u64::from(image.0) << 32));
        Self { next_look: Ticks(0), contended_since: None, last_heartbeat: now, chaos }
    }

    pub fn charge_for_call(&mut self) {
        self.next_look.0 = self.next_look.0.saturating_sub(CALL_COST);
    }

    fn renew_budget(&mut self, now: Ticks) {
        self.next_look.0 = now.0 + self.chaos.as_mut().map_or(BUDGET, Chaos::budget);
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
        image.machine.rest(&mut image.threads[image.current].resting);
        if let Some(chaos) = &mut self.schedule.chaos {
            token::rotate(chaos.below(token::waiting().into()) as u32);
        }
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
        image.schedule.contended_since = None;
        image.schedule.renew_budget(image.machine.ticks);
    }

    /// Whether another thread is ready to run.
    pub fn is_contended(&self) -> bool {
        token::waiting() > 0
    }

    /// What the running thread does each time its budget is spent.
    pub fn look_around(&mut self) {
        let (now, ticks) = (self.clock.now(), self.machine.ticks);
        self.schedule.renew_budget(ticks);
        if now - self.schedule.last_heartbeat >= HEARTBEAT {
            self.schedule.last_heartbeat = now;
            self.note(NoteKind::Heartbeat);
            self.publish_features();
        }
        self.snapshot_if_due(now);
        if !self.is_contended() {
            return;
        }
        if let Some(chaos) = &mut self.schedule.chaos {
            // A budget always ends at a tick, and a race may need a switch between two.
            let stop = chaos.below(64);
            let stop = self.machine.pc + stop;
            match self.machine.walk_to(stop) {
                backspool_runtime::Exit::Arrived => self.blocking(|| ()),
                exit => self.handle(exit),
            }
        } else if now - *self.schedule.contended_since.get_or_insert(now) >= TURN {
            self.blocking(|| ());
        }
    }

    pub fn sched_yield(&mut self) -> Result {
        if self.is_contended() {
            self.blocking(|| Ok(0))
        } else {
            kernel::plain(Sysno::sched_yield, [])
        }
    }
}
