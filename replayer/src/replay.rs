//! One image, standing at one position, that can move both ways.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use backspool_replay_engine::protocol::{Found, Goal};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, ImageId, Mapping, Position, Registers, ThreadId};

use crate::memory::PageCache;
use crate::timeline::{Arrival, Journey, Runner, Timeline};
use crate::{
    Control, Direction, Error, Hit, Output, Probes, Result, Settings, Stop, WorkerFault, lock,
    search,
};

/// A seek forwards by fewer ticks than this needs no second worker, since it is over at once.
const SHORT_SEEK: u64 = 1 << 16;
/// Output that nobody takes is dropped, oldest first, beyond so many bytes.
const MAX_KEPT_OUTPUT: usize = 8 << 20;

/// One image of a trace, standing at one position. It is `Send` and `Sync`.
///
/// After an error it stands where the motion began, and can move again.
pub struct Replay {
    timeline: Timeline,
    current: Runner,
    view: View,
    output: KeptOutput,
}

/// What is known of the position where the current worker stands.
struct View {
    position: Position,
    running: ThreadId,
    threads: BTreeMap<ThreadId, Registers>,
    mappings: Vec<Mapping>,
    pages: Mutex<PageCache>,
}

impl View {
    fn of(runner: &Runner) -> Result<Self> {
        let state = runner.worker.describe()?;
        Ok(Self {
            position: runner.position(),
            running: state.running,
            threads: state.threads.into_iter().collect(),
            mappings: state.mappings,
            pages: Mutex::default(),
        })
    }
}

#[derive(Default)]
struct KeptOutput {
    pieces: VecDeque<Output>,
    size: usize,
}

impl KeptOutput {
    fn push(&mut self, piece: Output) {
        let size = |piece: &Output| piece.bytes.len() + size_of::<Output>();
        self.size += size(&piece);
        self.pieces.push_back(piece);
        while self.size > MAX_KEPT_OUTPUT {
            self.size -= self.pieces.pop_front().map_or(self.size, |oldest| size(&oldest));
        }
    }
}

/// What a [`Replay`] holds and has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistics {
    /// The workers that are parked.
    pub checkpoints: usize,
    /// About how many bytes they take, one copy of the program's memory included.
    pub checkpoint_memory: u64,
    /// The stretches of time in the history index.
    pub indexed_stretches: usize,
    /// The ticks that have been replayed, over all workers.
    pub ticks_replayed: u64,
}

impl Replay {
    /// Opens an image at its start. A forked image starts at the fork.
    pub fn open(trace: Arc<Trace>, image: ImageId) -> Result<Self> {
        Self::open_with(trace, image, Settings::default())
    }

    /// [`Self::open`] with other settings.
    pub fn open_with(trace: Arc<Trace>, image: ImageId, settings: Settings) -> Result<Self> {
        let (timeline, current) = Timeline::open(trace, image, settings)?;
        Ok(Self { view: View::of(&current)?, timeline, current, output: KeptOutput::default() })
    }

    /// The trace, which holds the stored files that [`Self::mappings`] name.
    pub fn trace(&self) -> &Arc<Trace> {
        self.timeline.trace()
    }

    /// The image.
    pub fn image(&self) -> ImageId {
        self.timeline.image
    }

    /// The first position.
    pub fn start(&self) -> Position {
        self.timeline.start
    }

    /// The last position.
    pub fn end(&self) -> Position {
        self.timeline.end
    }

    /// Where it stands.
    pub fn position(&self) -> Position {
        self.view.position
    }

    /// The thread whose pc is that of the position.
    pub fn running_thread(&self) -> ThreadId {
        self.view.running
    }

    /// Every live thread. One in a blocking system call stands before its `syscall` instruction.
    pub fn threads(&self) -> &BTreeMap<ThreadId, Registers> {
        &self.view.threads
    }

    /// The mappings, in order of address.
    pub fn mappings(&self) -> &[Mapping] {
        &self.view.mappings
    }

    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    pub fn read_memory(&self, address: Address, bytes: &mut [u8]) -> Result<usize> {
        lock(&self.view.pages).read(&self.current.worker, address, bytes)
    }

    /// The output that forward runs and steps have passed since the last call, or its last 8 MiB.
    /// Seeks add none.
    pub fn take_output(&mut self) -> Vec<Output> {
        mem::take(&mut self.output).pieces.into()
    }

    /// What it holds and has done.
    pub fn statistics(&self) -> Statistics {
        let checkpoints = self.timeline.checkpoints();
        Statistics {
            checkpoints: checkpoints.len(),
            checkpoint_memory: checkpoints.memory(),
            indexed_stretches: self.timeline.index().len(),
            ticks_replayed: self.timeline.ticks_replayed.load(Ordering::Relaxed),
        }
    }

    /// Goes to the first position at or after `target`, or else the end. Gives
    /// [`Stop::Arrived`] or [`Stop::Cancelled`].
    pub fn seek(&mut self, target: Position, control: &Control) -> Result<Stop> {
        self.perform(|replay| replay.go_to(target, Stop::Arrived, control))
    }

    /// Runs to the nearest hit, or else to `limit` or an end of the recording.
    ///
    /// A breakpoint does not hit at the position where the run begins. It does at the limit.
    pub fn run(
        &mut self,
        direction: Direction,
        probes: &Probes,
        limit: Option<Position>,
        control: &Control,
    ) -> Result<Stop> {
        self.perform(|replay| match direction {
            Direction::Forward => {
                replay.current.worker.set_probes(probes)?;
                replay.forward(Goal::FirstHit, limit, control)
            }
            Direction::Backward => replay.backward(Goal::LastHit, probes, limit, control),
        })
    }

    /// Does or undoes one instruction of `thread`, passing whatever other threads do in between.
    ///
    /// Entering a signal handler counts as an instruction, and so do the thread's creation and its
    /// exit. But for those two, the thread is the running one on [`Stop::Arrived`].
    pub fn step_instruction(
        &mut self,
        direction: Direction,
        thread: ThreadId,
        control: &Control,
    ) -> Result<Stop> {
        self.perform(|replay| match direction {
            Direction::Forward => replay.forward(Goal::FirstMove(thread), None, control),
            Direction::Backward => {
                replay.backward(Goal::LastMove(Some(thread)), &Probes::default(), None, control)
            }
        })
    }

    /// Stands at each hit in `range` in turn, earliest first, and calls `visit` there.
    ///
    /// It gives [`Stop::Hit`] if `visit` broke off, and stays wherever it stopped. It keeps no output.
    pub fn visit_hits(
        &mut self,
        range: RangeInclusive<Position>,
        probes: &Probes,
        control: &Control,
        mut visit: impl FnMut(&Self, &Hit) -> ControlFlow<()>,
    ) -> Result<Stop> {
        if self.seek(*range.start(), control)? == Stop::Cancelled {
            return Ok(Stop::Cancelled);
        }
        let mut hit_at_start = range.contains(&self.position());
        loop {
            let stop = self.perform(|replay| {
                replay.current.worker.set_probes(probes)?;
                let journey = Journey::new(Goal::FirstHit, replay.end().min(*range.end()));
                let journey = Journey { hit_at_start: mem::take(&mut hit_at_start), ..journey };
                let arrival = replay.timeline.travel(&mut replay.current, journey, control)?;
                Ok(replay.forward_stop(arrival, Some(*range.end())))
            })?;
            match &stop {
                Stop::Hit(hit) if visit(self, hit).is_continue() => {}
                _ => return Ok(stop),
            }
        }
    }

    /// Makes a motion, and then brings the view up to date or else puts things back.
    fn perform(&mut self, motion: impl FnOnce(&mut Self) -> Result<Stop>) -> Result<Stop> {
        let result = motion(self).and_then(|stop| {
            if self.current.position() != self.view.position {
                self.view = View::of(&self.current)?;
            }
            Ok(stop)
        });
        self.timeline.checkpoints().focus = self.view.position;
        let Err(error) = result else { return result };
        if let Error::Diverged(divergence) = &error {
            self.timeline.checkpoints().discard_after(divergence.failure.last_agreed);
        }
        let is_abandoned = matches!(error, Error::Worker(WorkerFault::Abandoned));
        if !self.current.worker.is_sound() || self.current.position() != self.view.position {
            let target = if is_abandoned { self.current.position() } else { self.view.position };
            let reached = self.timeline.reach(target, target, &Control::default(), &|| false)?;
            self.current = reached.ok_or(WorkerFault::Abandoned)?;
            self.view = View::of(&self.current)?;
        }
        if is_abandoned { Ok(Stop::Cancelled) } else { Err(error) }
    }

    /// Seeks, and gives `stop` unless it is cancelled.
    fn go_to(&mut self, target: Position, stop: Stop, control: &Control) -> Result<Stop> {
        let (here, target) = (self.current.position(), target.clamp(self.start(), self.end()));
        if control.is_cancelled() {
            return Ok(Stop::Cancelled);
        }
        self.timeline.checkpoints().focus = target;
        if here <= target && target.ticks.0 - here.ticks.0 < SHORT_SEEK {
            let journey = Journey::new(Goal::Limit, target);
            self.timeline.travel(&mut self.current, journey, &Control::default())?;
            return Ok(stop);
        }
        if here < target && self.timeline.base(target) < here {
            self.timeline.checkpoint(&mut self.current)?;
        }
        let Some(runner) = self.timeline.reach(target, target, control, &|| false)? else {
            return Ok(Stop::Cancelled);
        };
        self.timeline.retire(mem::replace(&mut self.current, runner));
        Ok(stop)
    }

    fn forward(&mut self, goal: Goal, limit: Option<Position>, control: &Control) -> Result<Stop> {
        let journey = Journey::new(goal, limit.map_or(self.end(), |limit| limit.min(self.end())));
        let journey = Journey { output: Some(&mut |piece| self.output.push(piece)), ..journey };
        let arrival = self.timeline.travel(&mut self.current, journey, control)?;
        Ok(self.forward_stop(arrival, limit))
    }

    fn forward_stop(&self, arrival: Arrival, limit: Option<Position>) -> Stop {
        match arrival {
            Arrival::Interrupted => Stop::Cancelled,
            Arrival::Done(Some(found)) => stop_at(found),
            Arrival::Done(None) if limit.is_some_and(|limit| limit <= self.current.position()) => {
                Stop::Arrived
            }
            Arrival::Done(None) => Stop::End,
        }
    }

    fn backward(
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
        let latest =
            |goal, end| search::latest(&self.timeline, goal, probes, earliest..end, control);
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
