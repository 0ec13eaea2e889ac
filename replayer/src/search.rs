//! Finding the latest hit or move before a position.
//!
//! Time is cut into intervals that begin at checkpoints, and each is replayed with the worker noting
//! the last thing that it finds. They are handed out latest first, and the latest that finds
//! anything decides. The first are short and run on one thread, since a step back ends there. A
//! search that goes on is spread over the cores.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use backspool_replay_engine::protocol::{Found, Goal};
use backspool_trace_format::Position;

use crate::timeline::{Arrival, Journey, Timeline, at_ticks};
use crate::{Control, Probes, Result, WorkerFault, lock};

/// How long a search runs before it takes more cores.
const ALONE: Duration = Duration::from_millis(20);
/// Intervals grow with the distance searched, so as to fork less, up to so many ticks.
const WORTH_A_FORK: u64 = 1 << 22;
/// Probes can slow a run a lot, so an interval is no longer than so many ticks...
const LONGEST_FIRST_INTERVAL: u64 = 1 << 15;
/// ...or than this many times the distance searched.
const GREATEST_GROWTH: u64 = 8;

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
    progress: Mutex<Progress>,
}

/// The last thing in `range` that `goal` looks for.
pub fn latest(
    timeline: &Timeline,
    goal: Goal,
    probes: &Probes,
    range: Range<Position>,
    control: &Control,
) -> Result<Arrival> {
    let progress = Mutex::new(Progress { unsearched_end: range.end, decisive: None });
    let search = Search { timeline, goal, probes, range, control, progress };
    let began = Instant::now();
    let mut more = search.next_interval();
    while more && began.elapsed() < ALONE {
        more = search.next_interval();
    }
    if more {
        thread::scope(|scope| {
            for _ in 1..timeline.settings.parallelism {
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
        let longest = searched.saturating_mul(GREATEST_GROWTH).max(LONGEST_FIRST_INTERVAL);
        let base = self.timeline.base(ticks_back(searched.clamp(1, WORTH_A_FORK)));
        progress.unsearched_end = base.max(ticks_back(longest)).max(self.range.start);
        Some(progress.unsearched_end..end)
    }

    fn search(&self, interval: &Range<Position>) -> Result<Arrival> {
        let is_moot =
            &|| lock(&self.progress).decisive.as_ref().is_some_and(|(end, _)| *end > interval.end);
        let reached = self.timeline.reach(interval.start, interval.end, self.control, is_moot)?;
        let Some(mut runner) = reached else { return Ok(Arrival::Interrupted) };
        self.timeline.checkpoint_if_worthwhile(&mut runner)?;
        if self.goal == Goal::LastHit {
            runner.worker.set_probes(self.probes)?;
        }
        let journey = Journey { is_moot, ..Journey::new(self.goal, interval.end) };
        let arrival = self.timeline.travel(&mut runner, journey, self.control)?;
        if let Arrival::Done(Some(Found { position, just_before, .. })) = &arrival {
            let last = if *just_before { runner.position() } else { interval.end };
            if *position < interval.start || *position > last || *position == last && !just_before {
                return Err(WorkerFault::Protocol.into());
            }
        }
        Ok(arrival)
    }
}
