//! Holds threads at the sites that a hunt has chosen.

use core::sync::atomic::Ordering;

use backspool_runtime::Exit;
use backspool_trace_format::Address;

use super::hold::Reason;
use crate::image::{Image, Running};
use crate::strategy::Trap;

/// A hold that ends because nobody else can run has cost nothing, so the trap is set again.
const MOST_HOLDS: u32 = 6;
/// Other callers of a busy function stop at its breakpoint too, which slows them.
const MOST_MISSES: u32 = 1 << 20;

/// How far one trap has got.
#[derive(Default)]
pub struct Armed {
    arrivals: u32,
    misses: u32,
    /// How often, and for how long in all, threads were held at the site and at its partner.
    holds: [(u32, u64); 2],
}

impl Armed {
    fn time_left(&self, role: usize, patience: u64) -> Option<u64> {
        let (count, time) = self.holds[role];
        patience.checked_sub(time).filter(|_| count < MOST_HOLDS && self.misses < MOST_MISSES)
    }
}

impl Image {
    /// Sets the breakpoints of the traps. Mapping code removes those that lie in it.
    pub fn place_traps(&mut self) {
        let Some(chaos) = &self.chaos else { return };
        for site in chaos.strategy.traps.iter().flat_map(|trap| [trap.site, trap.partner]) {
            if site.pc != Address(0) && site.program == chaos.program {
                self.machine.add_breakpoint(site.pc);
            }
        }
    }
}

impl Running {
    /// Called at every breakpoint.
    pub fn spring_traps(&mut self) {
        if self.chaos.is_none() || self.was_just_resumed() {
            return;
        }
        let (site, strategy, mut is_wanted) = (self.site(), self.chaos().strategy, false);
        for (index, trap) in strategy.traps.into_iter().enumerate() {
            let is_caught = self.journal.tree().caught[index].load(Ordering::Relaxed) != 0;
            let armed = &mut self.chaos().traps[index];
            let Some(time) = armed.time_left(0, strategy.patience) else { continue };
            is_wanted |= [trap.site.pc, trap.partner.pc].contains(&site.pc);
            if site == trap.site && !is_caught {
                armed.arrivals += 1;
                if armed.arrivals > trap.skip {
                    return self.catch(index, trap, time);
                }
            } else if site == trap.partner && !is_caught {
                let Some(time) = armed.time_left(1, strategy.patience) else { continue };
                let held =
                    self.hold(Reason::Partner { trap: index, is_external: trap.is_external }, time);
                return self.count_hold(index, 1, held);
            } else {
                armed.misses += 1;
            }
        }
        if !is_wanted && !self.marks.has(site.pc) {
            self.machine.remove_breakpoints(|address| address == site.pc);
        }
    }

    fn count_hold(&mut self, index: usize, role: usize, held: u64) {
        let (count, time) = &mut self.chaos().traps[index].holds[role];
        (*count, *time) = (*count + 1, *time + held);
    }

    fn catch(&mut self, index: usize, trap: Trap, time: u64) {
        if trap.is_after {
            let image = self.journal.image();
            match self.machine.step() {
                Exit::Arrived => {}
                exit => self.handle(exit),
            }
            // The instruction was a fork, and this is its child.
            if self.journal.image() != image {
                return;
            }
        }
        let caught = &self.journal.tree().caught[index];
        caught.store(1, Ordering::Relaxed);
        let held = self.pause_after_load(|running| {
            running.hold(Reason::Caught { is_external: trap.is_external }, time)
        });
        caught.store(0, Ordering::Relaxed);
        self.count_hold(index, 0, held);
    }
}
