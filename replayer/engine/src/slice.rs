//! One slice of a run: the loop that takes the image from position to position.
//!
//! Each turn either applies the event that is due here or lets the machine run towards it. System
//! calls and inputs stop the machine by themselves, so it runs to those at full speed. Anything else
//! needs an exact stop: run to the tick, then walk to the pc. The goal is weighed only on arriving
//! at a new position, once the image has settled there.

use alloc::collections::BTreeMap;

use backspool_trace_format::{Address, EventKind, Position, Ticks};

use crate::image::{Checked, Image};
use crate::probes::{Hit, ProbeId};
use crate::protocol::{Found, Goal, Halt, Run};

/// About 10 ms. It bounds how long cancelling takes, and has no bearing on any result.
const SLICE_CYCLES: u64 = 25_000_000;
/// The machine runs no more ticks than this at a time, and the clock is read after as many.
const TICKS_PER_CLOCK_READ: u64 = 1 << 15;
/// What a turn counts as, since it may move much data in few ticks.
const TICKS_PER_TURN: u64 = 1 << 10;

fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// What one turn did.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// It went from its position to the very next.
    Single {
        /// Whether the goal's thread did that.
        is_move: bool,
    },
    /// It ran any number of instructions.
    Many,
}

struct Slice<'a> {
    image: &'a mut Image,
    run: Run,
    found: Option<Found>,
    hits: BTreeMap<ProbeId, u64>,
    began: u64,
    ticks_until_clock_read: u64,
}

/// What a slice came to.
pub struct Outcome {
    pub halt: Halt,
    pub found: Option<Found>,
    pub hits: BTreeMap<ProbeId, u64>,
}

impl From<Halt> for Outcome {
    fn from(halt: Halt) -> Self {
        Self { halt, found: None, hits: BTreeMap::new() }
    }
}

/// Runs a slice. `resumes_fork` says that the last one stopped at the fork that is still due.
pub fn run(image: &mut Image, run: Run, resumes_fork: bool) -> Checked<Outcome> {
    if image.has_ended {
        return Ok(Halt::Over.into());
    }
    image.outbox.is_wanted = run.send_output;
    let uses_probes = matches!(run.goal, Goal::FirstHit | Goal::LastHit | Goal::CountHits);
    image.prober.arm(&mut image.machine, uses_probes);
    image.surveyor.set_surveying(&mut image.machine, run.goal == Goal::Survey);
    let mut slice = Slice {
        image,
        run,
        found: None,
        hits: BTreeMap::new(),
        began: cycles(),
        ticks_until_clock_read: TICKS_PER_CLOCK_READ,
    };
    let halt = slice.run(resumes_fork)?;
    slice.image.check_before_showing()?;
    Ok(Outcome { halt, found: slice.found, hits: slice.hits })
}

impl Slice<'_> {
    fn run(&mut self, mut resumes_fork: bool) -> Checked<Halt> {
        if self.run.goal == Goal::FirstHit && self.run.hit_at_start && self.note_breakpoints() {
            return Ok(Halt::Found);
        }
        loop {
            let origin = self.image.position();
            if self.run.limit.is_some_and(|limit| origin >= limit) {
                return Ok(Halt::Limit);
            }
            if matches!(self.run.goal, Goal::LastHit | Goal::CountHits) {
                self.note_breakpoints();
            }
            // A fault, and a probe that has been weighed already, leave the position as it was.
            let mut turn = Turn::Many;
            while self.image.position() == origin {
                if let Some(halt) = self.halt_before_event(core::mem::take(&mut resumes_fork))? {
                    return Ok(halt);
                }
                turn = if self.image.event_here().is_some() {
                    self.apply_event()?
                } else {
                    self.execute()?
                };
                self.image.settle()?;
            }
            if self.arrive(origin, turn) {
                return Ok(Halt::Found);
            }
            if self.is_time_up(origin) {
                return Ok(Halt::Paused);
            }
        }
    }

    fn halt_before_event(&mut self, resumes_fork: bool) -> Checked<Option<Halt>> {
        Ok(match self.image.event_here() {
            None => (self.image.next.is_none() && self.run.limit.is_none()).then_some(Halt::Over),
            Some(EventKind::End(_)) => {
                self.image.finish()?;
                Some(Halt::Over)
            }
            Some(EventKind::Syscall { .. }) if self.run.goal == Goal::Fork && !resumes_fork => {
                let child = self.image.next_fork();
                if child.is_some() {
                    self.image.check_event()?;
                }
                child.map(Halt::Fork)
            }
            Some(_) => None,
        })
    }

    /// Whether the goal is about the moves of the thread that runs.
    fn follows_running_thread(&self) -> bool {
        match self.run.goal {
            Goal::FirstMove(thread) | Goal::LastMove(Some(thread)) => thread == self.image.thread(),
            Goal::LastMove(None) => true,
            _ => false,
        }
    }

    fn apply_event(&mut self) -> Checked<Turn> {
        let (Goal::FirstMove(thread) | Goal::LastMove(Some(thread))) = self.run.goal else {
            self.image.apply_event()?;
            return Ok(Turn::Single { is_move: self.run.goal == Goal::LastMove(None) });
        };
        let is_switch = matches!(self.image.event_here(), Some(EventKind::Switch { .. }));
        let acts = self.follows_running_thread() && !is_switch;
        let existed = self.image.has_thread(thread);
        self.image.apply_event()?;
        Ok(Turn::Single { is_move: acts || existed != self.image.has_thread(thread) })
    }

    /// Lets the machine run towards the next event or the limit.
    fn execute(&mut self) -> Checked<Turn> {
        const NEVER: Position = Position { ticks: Ticks(u64::MAX), pc: Address(u64::MAX) };
        let limit = self.run.limit.unwrap_or(NEVER);
        let (stop, exits_by_itself) = match &self.image.next {
            Some(entry) if entry.position < limit => {
                use EventKind::{Input, SignalReturn, Syscall};
                let exits = matches!(entry.event.kind, Syscall { .. } | SignalReturn | Input(_));
                (entry.position, exits)
            }
            _ => (limit, false),
        };
        let Image { hurry, machine, .. } = self.image;
        let exits_by_itself =
            hurry.aim(machine, (stop < limit).then_some(stop.pc), exits_by_itself);
        let is_followed = self.follows_running_thread();
        // The last move before an exact stop is found by stepping through the last two ticks.
        let is_trailing = is_followed && !exits_by_itself;
        let ticks = self.image.machine.ticks.0;
        let last_free_tick = match (exits_by_itself, is_trailing) {
            (true, _) => stop.ticks.0.saturating_add(1),
            (_, true) => stop.ticks.0.saturating_sub(1),
            _ => stop.ticks.0,
        };
        let must_step = is_followed && matches!(self.run.goal, Goal::FirstMove(_))
            || is_trailing && ticks >= last_free_tick
            || self.image.prober.is_watched(&mut self.image.machine);
        self.image.prober.prepare(&self.image.machine, self.image.thread());
        let (exit, turn) = if must_step {
            (self.image.step(), Turn::Single { is_move: is_followed })
        } else if ticks < last_free_tick {
            let until = last_free_tick.min(ticks.saturating_add(TICKS_PER_CLOCK_READ));
            (self.image.machine.run_until(Ticks(until)), Turn::Many)
        } else {
            (self.image.machine.walk_to(stop.pc), Turn::Many)
        };
        self.image.stopped(exit)?;
        Ok(turn)
    }

    /// Notes the breakpoints that hit here, and returns whether there are any.
    fn note_breakpoints(&mut self) -> bool {
        let image = &*self.image;
        let mut hits = image.prober.breakpoints(&image.machine, image.thread()).peekable();
        if hits.peek().is_none() || !image.is_attempt_next() {
            return false;
        }
        // A search can pass millions of hits, so the list is used again.
        let found = self.found.get_or_insert_default();
        (found.position, found.just_before) = (image.position(), false);
        found.hit.accesses.clear();
        found.hit.breakpoints.clear();
        found.hit.breakpoints.extend(hits);
        for &id in &found.hit.breakpoints {
            *self.hits.entry(id).or_default() += 1;
        }
        true
    }

    /// Weighs the goal on coming from `origin`, and returns whether the run is over.
    fn arrive(&mut self, origin: Position, turn: Turn) -> bool {
        let position = self.image.position();
        let accesses = self.image.prober.take_accesses(&self.image.machine);
        for access in &accesses {
            *self.hits.entry(access.id).or_default() += 1;
        }
        let is_move = turn == Turn::Single { is_move: true };
        match self.run.goal {
            Goal::FirstHit => {
                if !self.note_breakpoints() && accesses.is_empty() {
                    return false;
                }
                let found = self.found.get_or_insert_default();
                (found.position, found.hit.accesses) = (position, accesses);
                return true;
            }
            Goal::LastHit if !accesses.is_empty() => {
                let just_before = turn == Turn::Many;
                let here = self
                    .found
                    .take()
                    .filter(|found| !just_before && found.position == origin && !found.just_before);
                let breakpoints = here.map(|found| found.hit.breakpoints).unwrap_or_default();
                let position = if just_before { position } else { origin };
                self.found =
                    Some(Found { position, just_before, hit: Hit { breakpoints, accesses } });
            }
            Goal::FirstMove(_) if is_move => {
                self.found = Some(Found { position, ..Found::default() });
                return true;
            }
            Goal::LastMove(_) if is_move => {
                self.found = Some(Found { position: origin, ..Found::default() });
            }
            _ => {}
        }
        false
    }

    fn is_time_up(&mut self, origin: Position) -> bool {
        let spent = self.image.machine.ticks.0.wrapping_sub(origin.ticks.0).max(TICKS_PER_TURN);
        self.ticks_until_clock_read = self.ticks_until_clock_read.saturating_sub(spent);
        if self.ticks_until_clock_read > 0 {
            return false;
        }
        self.ticks_until_clock_read = TICKS_PER_CLOCK_READ;
        self.image.leave_distant_anchors();
        cycles().wrapping_sub(self.began) >= SLICE_CYCLES
    }
}
