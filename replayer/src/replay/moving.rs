//! How a replay makes its motions, and stays whole when one fails.

use std::mem;
use std::sync::{Arc, PoisonError};

use backspool_replay_engine::protocol::{Found, Goal};
use backspool_trace_format::Position;

use super::Replay;
use crate::error::despite_kills;
use crate::output::KeptOutput;
use crate::timeline::{Arrival, Journey, Runner, Timeline, at_ticks};
use crate::view::View;
use crate::worker::Worker;
use crate::{Control, Error, Probes, Result, Stop, WorkerFault, lock, search};

/// A seek forwards by fewer ticks than this needs no second worker, since it is over at once.
const SHORT_SEEK: u64 = 1 << 16;
/// A seek by more ticks than this leaves its ladder to the background, since that can take longer
/// than getting there.
const FAR_SEEK: u64 = 1 << 26;

fn reach(timeline: &Timeline, target: Position, control: &Control) -> Result<Runner> {
    Ok(timeline.reach(target, target, control, &|| false)?.ok_or(WorkerFault::Abandoned)?)
}

/// The view of the first position at or after `target`, with the runner there if it took one. That
/// has left a ladder up to `top`.
pub fn look_at(
    timeline: &Timeline,
    target: Position,
    top: Position,
    control: &Control,
) -> Result<(View, Option<Runner>)> {
    if let Some(snapshot) = timeline.snapshot_at(target)? {
        return Ok((View::of_snapshot(snapshot, target), None));
    }
    let runner = timeline.reach(target, top, control, &|| false)?.ok_or(WorkerFault::Abandoned)?;
    Ok((View::of_worker(&runner.worker)?, Some(runner)))
}

impl Replay {
    fn current(&mut self) -> &mut Option<Runner> {
        self.current.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// The runner in `slot`, after putting one that stands at the view there if need be.
    pub(super) fn take_or_reach<'a>(
        &self,
        slot: &'a mut Option<Runner>,
        control: &Control,
    ) -> Result<&'a mut Runner> {
        let runner = match slot.take().filter(|runner| runner.worker.is_alive()) {
            Some(runner) => runner,
            None => reach(&self.timeline, self.position(), control)?,
        };
        Ok(slot.insert(runner))
    }

    /// Asks something of a worker that stands at the view.
    pub(super) fn ask_worker<T>(&self, mut ask: impl FnMut(&Worker) -> Result<T>) -> Result<T> {
        let mut current = lock(&self.current);
        despite_kills(|| {
            let result = ask(&self.take_or_reach(&mut current, &Control::default())?.worker);
            current.take_if(|_| result.is_err());
            result
        })
    }

    /// Makes a motion, and then brings the view up to date or else puts things back.
    pub(super) fn perform(
        &mut self,
        mut motion: impl FnMut(&mut Self) -> Result<Stop>,
    ) -> Result<Stop> {
        let background = Arc::clone(&self.background);
        let mut output = mem::take(&mut self.output);
        let result = background.pause_for(|| despite_kills(|| self.attempt(&mut motion)));
        mem::take(&mut self.output).pieces.into_iter().for_each(|piece| output.push(piece));
        self.output = output;
        let lacks_ladder = self.current().is_none() || self.without_ladder == Some(self.position());
        if result.is_ok() && lacks_ladder {
            background.prepare(self.position());
        }
        self.timeline.checkpoints().focus = self.position();
        result
    }

    fn attempt(&mut self, motion: impl FnOnce(&mut Self) -> Result<Stop>) -> Result<Stop> {
        self.current().take_if(|runner| !runner.worker.is_alive());
        self.output = KeptOutput::default();
        let result = match motion(self) {
            Err(Error::Worker(WorkerFault::Abandoned)) => Ok(Stop::Cancelled),
            result => result,
        };
        result.and_then(|stop| self.catch_up().map(|()| stop)).inspect_err(|error| {
            self.timeline.learn_from(error);
            *self.current() = None;
        })
    }

    /// Makes the view that of the current runner, which may have been abandoned in mid-slice.
    fn catch_up(&mut self) -> Result<()> {
        let Some(mut runner) = self.current().take() else { return Ok(()) };
        if runner.position() != self.position() {
            if !runner.worker.is_sound() {
                runner = reach(&self.timeline, runner.position(), &Control::default())?;
            }
            self.view = Arc::new(View::of_worker(&runner.worker)?);
        }
        *self.current() = runner.worker.is_sound().then_some(runner);
        Ok(())
    }

    /// Seeks, and gives `stop` unless it is cancelled.
    pub(super) fn go_to(
        &mut self,
        target: Position,
        stop: Stop,
        control: &Control,
    ) -> Result<Stop> {
        let (here, target) = (self.position(), target.clamp(self.start(), self.end()));
        if control.is_cancelled() {
            return Ok(Stop::Cancelled);
        }
        if target == here {
            return Ok(stop);
        }
        let timeline = Arc::clone(&self.timeline);
        timeline.checkpoints().focus = target;
        if let Some(current) = self.current().as_mut().filter(|_| here < target) {
            if target.ticks.0 - here.ticks.0 < SHORT_SEEK {
                timeline.travel(current, Journey::new(Goal::Limit, target), &Control::default())?;
                return Ok(stop);
            }
            if timeline.base(target) < here {
                timeline.checkpoint_if_worthwhile(current)?;
            }
        }
        let is_far =
            timeline.settings.use_index && target.ticks.0.abs_diff(here.ticks.0) > FAR_SEEK;
        let top = if is_far { at_ticks(u64::MAX) } else { target };
        let (view, runner) = look_at(&timeline, target, top, control)?;
        self.view = Arc::new(view);
        self.without_ladder = is_far.then(|| self.position());
        match mem::replace(self.current(), runner) {
            // As a checkpoint it would be the first to go, and making room for it takes time.
            Some(left) if is_far => timeline.keep_if_anchored(left),
            Some(left) => timeline.retire(left),
            None => {}
        }
        Ok(stop)
    }

    pub(super) fn forward(
        &mut self,
        goal: Goal,
        probes: &Probes,
        limit: Option<Position>,
        control: &Control,
    ) -> Result<Stop> {
        let mut output = mem::take(&mut self.output);
        let journey = Journey::new(goal, limit.map_or(self.end(), |limit| limit.min(self.end())));
        let journey = Journey { output: Some(&mut |piece| output.push(piece)), ..journey };
        let stop = self.travel(journey, probes, limit, control);
        self.output = output;
        stop
    }

    /// Runs forwards from here. `limit` is the one that the caller was given.
    pub(super) fn travel(
        &self,
        journey: Journey<'_>,
        probes: &Probes,
        limit: Option<Position>,
        control: &Control,
    ) -> Result<Stop> {
        let (mut arrival, mut position) = (Arrival::Done(None), self.position());
        if position < journey.limit || journey.hit_at_start {
            let mut current = lock(&self.current);
            let runner = self.take_or_reach(&mut current, control)?;
            arrival = match journey.goal {
                Goal::FirstHit => {
                    search::first_hit(&self.timeline, runner, probes, journey, control)?
                }
                _ => self.timeline.travel(runner, journey, control)?,
            };
            position = runner.position();
        }
        Ok(match arrival {
            Arrival::Interrupted => Stop::Cancelled,
            Arrival::Done(Some(found)) => stop_at(found),
            Arrival::Done(None) if limit.is_some_and(|limit| limit <= position) => Stop::Arrived,
            Arrival::Done(None) => Stop::End,
        })
    }

    pub(super) fn backward(
        &mut self,
        goal: Goal,
        probes: &Probes,
        limit: Option<Position>,
        control: &Control,
    ) -> Result<Stop> {
        let (earliest, otherwise) = match limit {
            Some(limit) if limit >= self.start() => (limit.min(self.position()), Stop::Arrived),
            _ => (self.start(), Stop::Start),
        };
        if goal == Goal::LastHit && *probes == Probes::default() {
            return self.go_to(earliest, otherwise, control);
        }
        let latest = |goal, end| {
            search::latest(&self.timeline, goal, probes, earliest..end, control, &|| false)
        };
        let mut arrival = latest(goal, self.position())?;
        if let Arrival::Done(Some(Found { position, just_before: true, hit })) = arrival {
            arrival = latest(Goal::LastMove(None), position)?;
            if let Arrival::Done(Some(found)) = &mut arrival {
                found.hit = hit;
            }
        }
        match arrival {
            Arrival::Interrupted => Ok(Stop::Cancelled),
            Arrival::Done(None) => self.go_to(earliest, otherwise, control),
            Arrival::Done(Some(found)) => self.go_to(found.position, stop_at(found), control),
        }
    }
}

fn stop_at(found: Found) -> Stop {
    if found.hit.is_empty() { Stop::Arrived } else { Stop::Hit(found.hit) }
}
