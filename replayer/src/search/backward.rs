//! The latest hit or move before a position.
//!
//! Time is cut into intervals that begin at checkpoints, and each is replayed with the worker noting
//! the last thing that it finds. They are handed out latest first, and the latest that finds
//! anything decides. The first are short. A search that goes on takes each gap between checkpoints
//! in one pass.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use backspool_replay_engine::protocol::{self, Found, Goal};
use backspool_trace_format::Position;

use super::{ALONE, WORTH_A_FORK};
use crate::timeline::{Arrival, Journey, Timeline, at_ticks};
use crate::{Control, Probes, Result, WorkerFault, lock};

/// Probes can slow a run a lot, so until it is worth a fork an interval is no longer than so many ticks...
const LONGEST_FIRST_INTERVAL: u64 = 1 << 11;
/// ...or than this many times the distance searched.
const GREATEST_GROWTH: u64 = 8;
/// With so many hits in a slice, it is quicker to run on without probes and search back from there.
const HITS_THAT_SLOW_A_SLICE: u64 = 8000;

struct Progress {
    /// Everything from here on has been handed out.
    unsearched_end: Position,
    /// The latest interval that found something or failed, by its end.
    decisive: Option<(Position, Result<Arrival>)>,
}

struct Search<'a> {
    timeline: &'a Timeline,
    goal: Goal,
    probes: &'a Probes,
    range: Range<Position>,
    control: &'a Control,
    is_moot: &'a (dyn Fn() -> bool + Sync),
    progress: Mutex<Progress>,
}

/// The last thing in `range` that `goal` looks for.
pub fn latest(
    timeline: &Timeline,
    goal: Goal,
    probes: &Probes,
    range: Range<Position>,
    control: &Control,
    is_moot: &(dyn Fn() -> bool + Sync),
) -> Result<Arrival> {
    let progress = Mutex::new(Progress { unsearched_end: range.end, decisive: None });
    let search = Search { timeline, goal, probes, range, control, is_moot, progress };
    let began = Instant::now();
    let mut more = search.next_interval();
    while more && began.elapsed() < ALONE {
        more = search.next_interval();
    }
    if more {
        thread::scope(|scope| {
            for _ in 1..timeline.searchers() {
                scope.spawn(|| while search.next_interval() {});
            }
            while search.next_interval() {}
        });
    }
    let decisive = lock(&search.progress).decisive.take();
    decisive.map_or(Ok(Arrival::Done(None)), |(_, result)| result)
}

impl Search<'_> {
    /// Searches one more interval. Returns false if there is no need for another.
    fn next_interval(&self) -> bool {
        let Some(interval) = self.claim() else { return false };
        let result = self.search(&interval);
        let mut progress = lock(&self.progress);
        let is_superseded = progress.decisive.as_ref().is_some_and(|(end, _)| *end > interval.end);
        if !is_superseded && !matches!(result, Ok(Arrival::Done(None))) {
            progress.decisive = Some((interval.end, result));
        }
        progress.decisive.is_none() && progress.unsearched_end > self.range.start
    }

    fn claim(&self) -> Option<Range<Position>> {
        let mut progress = lock(&self.progress);
        let end = match self.goal {
            Goal::LastHit => {
                self.timeline.index().quiet_since(progress.unsearched_end, self.probes)
            }
            _ => progress.unsearched_end,
        };
        if progress.decisive.is_some() || end <= self.range.start {
            return None;
        }
        let searched = self.range.end.ticks.0 - end.ticks.0;
        let ticks_back = |ticks: u64| at_ticks(end.ticks.0.saturating_sub(ticks));
        let longest = match searched {
            ..WORTH_A_FORK => (searched * GREATEST_GROWTH).max(LONGEST_FIRST_INTERVAL),
            _ => u64::MAX,
        };
        let base =
            self.timeline.base(ticks_back(searched.clamp(1, WORTH_A_FORK)).max(self.range.start));
        progress.unsearched_end = base.max(ticks_back(longest)).max(self.range.start);
        Some(progress.unsearched_end..end)
    }

    fn search(&self, interval: &Range<Position>) -> Result<Arrival> {
        let is_moot = &|| {
            (self.is_moot)()
                || lock(&self.progress)
                    .decisive
                    .as_ref()
                    .is_some_and(|(end, _)| *end > interval.end)
        };
        let reached = self.timeline.reach(interval.start, interval.end, self.control, is_moot)?;
        let Some(mut runner) = reached else { return Ok(Arrival::Interrupted) };
        self.timeline.checkpoint_if_worthwhile(&mut runner)?;
        if self.goal == Goal::LastHit {
            runner.worker.set_probes(self.probes)?;
        }
        let mut is_slowed = false;
        let mut gives_up = |slice: &protocol::Progress| {
            let hits = slice.hits.iter().fold(0u64, |sum, (_, hits)| sum.saturating_add(*hits));
            let left = interval.end.ticks.0.saturating_sub(slice.position.ticks.0);
            is_slowed = hits >= HITS_THAT_SLOW_A_SLICE && left > WORTH_A_FORK;
            is_slowed
        };
        let journey = Journey {
            is_moot,
            is_enough: Some(&mut gives_up),
            ..Journey::new(self.goal, interval.end)
        };
        let arrival = self.timeline.travel(&mut runner, journey, self.control)?;
        if let Arrival::Done(Some(Found { position, just_before, .. })) = &arrival {
            let last = if *just_before { runner.position() } else { interval.end };
            if *position < interval.start || *position > last || *position == last && !just_before {
                return Err(WorkerFault::Protocol.into());
            }
        }
        if !is_slowed {
            self.timeline.keep_if_anchored(runner);
            return Ok(arrival);
        }
        let rest = runner.position()..interval.end;
        self.timeline.retire(runner);
        match latest(self.timeline, self.goal, self.probes, rest, self.control, is_moot)? {
            Arrival::Done(None) => Ok(arrival),
            later => Ok(later),
        }
    }
}
