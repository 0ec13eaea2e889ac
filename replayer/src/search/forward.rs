//! The first hit after a position.
//!
//! While the runner makes one leg, *scouts* make the next ones from the checkpoints there. Their
//! results are taken in order, so it is as if the runner had gone all the way by itself.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use backspool_replay_engine::protocol::Goal;
use backspool_trace_format::Position;

use super::{ALONE, WORTH_A_FORK};
use crate::output::KeptOutput;
use crate::timeline::{Arrival, Journey, Runner, Timeline, at_ticks};
use crate::{Control, Probes, Result};

/// Legs grow to the distance searched over this, so as to fork less.
const GROWTH_FRACTION: u64 = 4;

#[derive(Clone, Copy)]
struct Leg {
    start: Position,
    end: Position,
    /// Whether no earlier leg ends there, and so has looked for a hit there.
    hit_at_start: bool,
}

/// A leg that a scout has made, or a part of it.
struct Scouted {
    runner: Runner,
    output: KeptOutput,
    arrival: Arrival,
}

struct Search<'a> {
    timeline: &'a Timeline,
    probes: &'a Probes,
    control: &'a Control,
    origin: Position,
    limit: Position,
    wants_output: bool,
}

/// Makes `journey`, but jumps over stretches in which it can meet nothing.
pub fn first_hit(
    timeline: &Timeline,
    runner: &mut Runner,
    probes: &Probes,
    mut journey: Journey<'_>,
    control: &Control,
) -> Result<Arrival> {
    let (origin, limit, wants_output) =
        (runner.position(), journey.limit, journey.output.is_some());
    let search = Search { timeline, probes, control, origin, limit, wants_output };
    let began = Instant::now();
    loop {
        let quiet = search.quiet_until(runner.position());
        if timeline.base(quiet).ticks.0 > runner.position().ticks.0.saturating_add(WORTH_A_FORK) {
            let Some(ahead) = timeline.reach(quiet, limit, control, &|| false)? else {
                return Ok(Arrival::Interrupted);
            };
            timeline.retire(mem::replace(runner, ahead));
            journey.hit_at_start = true;
        }
        let scouts = if began.elapsed() < ALONE { 0 } else { timeline.searchers() - 1 };
        let (end, arrival) = search.round(runner, &mut journey, scouts)?;
        if !search.goes_on(&arrival, runner, end) {
            return Ok(arrival);
        }
    }
}

impl Search<'_> {
    fn quiet_until(&self, start: Position) -> Position {
        self.timeline.index().quiet_until(start, self.probes, self.wants_output).min(self.limit)
    }

    /// Whether there is more to search after a leg that was to end at `end`.
    fn goes_on(&self, arrival: &Arrival, runner: &Runner, end: Position) -> bool {
        matches!(arrival, Arrival::Done(None)) && (end..self.limit).contains(&runner.position())
    }

    /// A checkpoint some way after `start`, or else the limit.
    fn end_of_leg(&self, start: Position) -> Position {
        let next = |from: Position| {
            let beyond = at_ticks(from.ticks.0.saturating_add(WORTH_A_FORK));
            self.timeline.checkpoints().after(beyond).unwrap_or(self.limit).min(self.limit)
        };
        let least = start.ticks.0.saturating_sub(self.origin.ticks.0) / GROWTH_FRACTION;
        let mut end = next(start);
        while end < self.limit
            && end.ticks.0 - start.ticks.0 < least
            && self.quiet_until(end) == end
        {
            end = next(end);
        }
        end
    }

    /// The leg after one that ends at a checkpoint.
    fn leg_after(&self, previous: Position) -> Option<Leg> {
        let parked = self.timeline.parked_before(self.quiet_until(previous));
        let start = parked.map_or(previous, |parked| parked.max(previous));
        let leg = || Leg { start, end: self.end_of_leg(start), hit_at_start: start > previous };
        (start < self.limit).then(leg)
    }

    fn scout(&self, leg: Leg, is_moot: &dyn Fn() -> bool) -> Result<Option<Scouted>> {
        let reached = self.timeline.reach(leg.start, self.limit, self.control, is_moot)?;
        let Some(mut runner) = reached else { return Ok(None) };
        runner.worker.set_probes(self.probes)?;
        let mut output = KeptOutput::default();
        let mut keep = |piece| output.push(piece);
        let journey = Journey {
            hit_at_start: leg.hit_at_start,
            output: self.wants_output.then_some(&mut keep),
            is_moot,
            ..Journey::new(Goal::FirstHit, leg.end)
        };
        let arrival = self.timeline.travel(&mut runner, journey, self.control)?;
        Ok(Some(Scouted { runner, output, arrival }))
    }

    /// Makes one leg and up to `scouts` more. Gives where the last that counts was to end, and how it did.
    fn round(
        &self,
        runner: &mut Runner,
        journey: &mut Journey<'_>,
        scouts: usize,
    ) -> Result<(Position, Arrival)> {
        let mut end = self.end_of_leg(runner.position());
        let first = (scouts > 0).then(|| self.leg_after(end)).flatten();
        let legs = std::iter::successors(first, |leg| self.leg_after(leg.end));
        let legs = Vec::from_iter(legs.take(scouts));
        if legs.is_empty() {
            // What follows this stretch may be skipped by way of a snapshot.
            end = self
                .timeline
                .index()
                .end_of_stretch(runner.position())
                .map_or(end, |it| it.min(end));
        }
        let is_over = AtomicBool::new(false);
        let is_moot = &|| is_over.load(Ordering::Relaxed);
        runner.worker.set_probes(self.probes)?;
        thread::scope(|scope| {
            let send = |leg: Leg| (leg, scope.spawn(move || self.scout(leg, is_moot)));
            let scouts = Vec::from_iter(legs.into_iter().map(send));
            let own = Journey {
                hit_at_start: mem::take(&mut journey.hit_at_start),
                output: journey.output.as_mut().map(|output| &mut **output as _),
                ..Journey::new(Goal::FirstHit, end)
            };
            let result = self.timeline.travel(runner, own, self.control).and_then(|mut arrival| {
                for (leg, scout) in scouts {
                    if !self.goes_on(&arrival, runner, end) {
                        break;
                    }
                    let Some(scouted) = scout.join().expect("a scout does not panic")? else {
                        return Ok((end, Arrival::Interrupted));
                    };
                    if let Some(output) = &mut journey.output {
                        scouted.output.pieces.into_iter().for_each(output);
                    }
                    (*runner, end, arrival) = (scouted.runner, leg.end, scouted.arrival);
                }
                Ok((end, arrival))
            });
            is_over.store(true, Ordering::Relaxed);
            result
        })
    }
}
