//! The chaotic scheduler, which looks for the orders that a program does not expect.
//!
//! The ready thread with the highest of random priorities runs. At a *point* it may fall to the
//! lowest, or be *held*: left out altogether, while others sleep and wake. The points are system
//! calls, the ends of random budgets, and the atomic and shared accesses that a survey sees.
//!
//! All that it does is delay threads and choose among waiters, which Linux is free to do too.

mod callers;
mod calls;
mod files;
mod hold;
mod random;
mod splitting;
mod survey;
mod traps;

use alloc::boxed::Box;
use core::sync::atomic::Ordering;

use backspool_runtime::stacks::Slot;
use backspool_runtime::{Exit, layout};
use backspool_trace_format::{Gpr, PAGE_SIZE, Position, Span};
pub use random::Random;
use xxhash_rust::xxh3::xxh3_64;

use self::hold::Reason;
use crate::image::{Image, Running};
use crate::strategy::{Site, Strategy};
use crate::threads::token;

/// Stacks of goroutines are aligned no further.
const CONTEXT_BITS: u64 = 0x7ff;
/// No process is held at random more often, so that a long run is not slowed without end.
const MOST_RANDOM_HOLDS: u32 = 3;

pub struct Chaos {
    pub random: Random,
    strategy: Strategy,
    program: u32,
    /// Below every thread's.
    lowest_priority: i64,
    /// How long a thread runs while others are ready, in nanoseconds.
    turn: u64,
    random_holds: u32,
    traps: [traps::Armed; 2],
    survey: survey::Survey,
    /// Where a thread was last let go on. The machine reports a probe there again after a switch.
    resumed_at: Position,
    /// A digest of the switches and holds so far.
    history: u64,
}

/// What the scheduler knows of one thread.
#[derive(Default)]
pub struct ThreadChaos {
    priority: i64,
    held: Option<Reason>,
    /// When the call that it is in will time out, if nothing outside the recording can end it sooner.
    wakes_at: Option<u64>,
    /// How many signal handlers it is inside.
    pub handlers: u32,
    order: survey::Order,
}

/// What a process does when no hunt has told it.
fn improvise(random: &mut Random) -> Strategy {
    Strategy {
        patience: 200_000 * random.magnitude(128),
        outlasts_timeouts: random.one_in(2),
        switch_odds: 1 + random.magnitude(256) as u32,
        hold_odds: 4 * random.magnitude(128) as u32,
        survey_length: 20_000 * random.magnitude(4),
        survey_delay: if random.one_in(4) { random.magnitude(1 << 24) } else { 0 },
        ..Strategy::default()
    }
}

impl Image {
    /// Turns chaos on if it was asked for, in an image that has just been loaded or forked.
    pub fn start_chaos(&mut self) {
        let settings = self.journal.tree().settings;
        if settings.chaos == 0 {
            return;
        }
        let mut random = Random::new(settings.seed, self.journal.image().0.into());
        let strategy = if settings.strategy.patience == 0 {
            improvise(&mut random)
        } else {
            settings.strategy
        };
        self.thread_mut().chaos =
            ThreadChaos { priority: random.below(1 << 32) as i64, ..ThreadChaos::default() };
        self.machine.set_watches(&[]);
        self.chaos = Some(Box::new(Chaos {
            turn: 50_000 * random.magnitude(64),
            random,
            strategy,
            program: xxh3_64(self.identity.executable()) as u32,
            lowest_priority: 0,
            random_holds: 0,
            traps: Default::default(),
            survey: Default::default(),
            resumed_at: Position::default(),
            history: 0,
        }));
        self.place_traps();
    }

    /// Moves the heap and the mappings to come. Code stays put, so that sites do.
    pub fn vary_addresses(&mut self) {
        let Some(chaos) = &mut self.chaos else { return };
        let [heap, mappings] = [(); 2].map(|()| chaos.random.below(4096) * PAGE_SIZE);
        self.memory.heap.start = self.memory.heap.start + heap;
        self.machine.memory.avoid(Span::new(layout::MAPPINGS.end() - mappings, mappings));
    }

    fn chaos(&mut self) -> &mut Chaos {
        self.chaos.as_mut().expect("chaos is on")
    }

    fn site(&mut self) -> Site {
        Site {
            pc: self.machine.pc,
            context: (self.machine[Gpr::Rsp] & CONTEXT_BITS) as u32,
            program: self.chaos().program,
        }
    }

    /// Adds to the digest by which a hunt counts distinct schedules.
    pub fn note_choice(&mut self, choice: u64) {
        let (tree, pc) = (self.journal.tree(), self.machine.pc);
        let Some(chaos) = &mut self.chaos else { return };
        let digest = Random::new(chaos.history ^ pc.0, choice).below(u64::MAX);
        tree.schedule.fetch_add(
            digest.wrapping_sub(core::mem::replace(&mut chaos.history, digest)),
            Ordering::Relaxed,
        );
    }

    /// Gives a thread that is about to be made its place in the order.
    pub fn prepare_thread(&mut self, slot: Slot) {
        let Some(chaos) = &mut self.chaos else { return };
        self.threads[slot].chaos.priority = chaos.random.below(1 << 32) as i64;
        let id = self.thread().id;
        self.threads[slot].chaos.order = self.thread_mut().chaos.order.spawn(id);
    }

    /// Decides who runs next, as the running thread is about to give up the token.
    pub fn choose_successor(&mut self) {
        if self.chaos.is_some() {
            self.release_if_all_wait();
            token::promote(|slot| self.threads[slot].chaos.priority);
        }
    }

    /// How long a thread may keep others waiting, if chaos has a view.
    pub fn chaotic_turn(&self) -> Option<u64> {
        self.chaos.as_ref().map(|chaos| chaos.turn)
    }

    pub fn lower_priority(&mut self) {
        let Some(chaos) = &mut self.chaos else { return };
        chaos.lowest_priority -= 1;
        self.threads[self.current].chaos.priority = chaos.lowest_priority;
    }
}

impl Running {
    /// A place where the running thread may be switched or held.
    fn point(&mut self) {
        let has_others = !self.threads.is_single();
        let has_strangers = self.has_strangers();
        let chaos = self.chaos();
        let Strategy { switch_odds, hold_odds, patience, .. } = chaos.strategy;
        if (has_others || has_strangers)
            && chaos.random_holds < MOST_RANDOM_HOLDS
            && chaos.random.one_in(hold_odds)
        {
            chaos.random_holds += 1;
            let is_external = has_strangers && (!has_others || chaos.random.one_in(2));
            self.hold(Reason::Caught { is_external }, patience);
        } else if has_others && chaos.random.one_in(switch_odds) {
            self.lower_priority();
        }
        self.yield_to_priority();
    }

    fn yield_to_priority(&mut self) {
        let own = self.thread().chaos.priority;
        if token::promote(|slot| self.threads[slot].chaos.priority) > Some(own) {
            token::enqueue(self.current);
            self.blocking(|| ());
            self.chaos().resumed_at = self.machine.position();
        }
    }

    /// Delays a process that has just begun, or has just made another.
    pub fn maybe_delay_process(&mut self) {
        let Some(chaos) = &mut self.chaos else { return };
        if chaos.strategy.hold_odds != 0
            && chaos.random_holds < MOST_RANDOM_HOLDS
            && chaos.random.one_in(4)
        {
            chaos.random_holds += 1;
            let time = chaos.strategy.patience / chaos.random.magnitude(8);
            self.hold(Reason::Caught { is_external: true }, time);
        }
    }

    /// What the running thread does under chaos each time its budget is spent.
    pub fn chaotic_look(&mut self) {
        self.survey_if_due();
        if self.threads.is_single() || self.chaos().strategy.switch_odds == 0 {
            return self.yield_to_priority();
        }
        // A budget always ends at a tick, and a race may need a switch between two.
        let stop = self.machine.pc + self.chaos().random.below(64);
        match self.machine.walk_to(stop) {
            Exit::Arrived => self.point(),
            exit => self.handle(exit),
        }
    }

    fn was_just_resumed(&mut self) -> bool {
        self.machine.position() == self.chaos().resumed_at
    }
}
