//! One image, standing at one position, that can move both ways.

mod memory;
mod moving;
mod walking;

use std::collections::BTreeMap;
use std::fs::File;
use std::mem;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use backspool_replay_engine::protocol::Goal;
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, FileId, ImageId, Mapping, Position, Registers, ThreadId};

use crate::background::Background;
use crate::detour::Detour;
use crate::error::despite_kills;
use crate::output::KeptOutput;
use crate::timeline::{Journey, Runner, Timeline};
use crate::view::View;
use crate::worker::Worker;
use crate::{
    Control, Direction, Error, Hit, NearbyEvent, Output, ProbeId, Probes, Result, Settings, Stop,
    WorkerFault, count, events, lock,
};

/// One image of a trace, standing at one position. It is `Send` and `Sync`.
///
/// After an error it stands where the motion began, and can move again.
pub struct Replay {
    background: Arc<Background>,
    timeline: Arc<Timeline>,
    /// Between motions it stands at the view, if it is there at all. It is made when it is needed.
    current: Mutex<Option<Runner>>,
    view: Arc<View>,
    /// Where the last seek ended, if it left no ladder.
    without_ladder: Option<Position>,
    output: KeptOutput,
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
    /// Whether the pass that builds the index and leaves checkpoints is still going on.
    pub is_indexing: bool,
    /// The ticks that have been replayed over all workers, that pass aside.
    pub ticks_replayed: u64,
    /// The workers that have been forked.
    pub forks: u64,
    /// The images that this whole process has begun to replay.
    pub images_started: usize,
}

impl Replay {
    /// Opens an image at its start. A forked image starts at the fork.
    pub fn open(trace: Arc<Trace>, image: ImageId) -> Result<Self> {
        Self::open_with(trace, image, Settings::default())
    }

    /// [`Self::open`] with other settings.
    pub fn open_with(trace: Arc<Trace>, image: ImageId, settings: Settings) -> Result<Self> {
        let open = || Timeline::open(Arc::clone(&trace), image, settings.clone());
        let timeline = Arc::new(despite_kills(open)?);
        let (view, current) = despite_kills(|| {
            moving::look_at(&timeline, timeline.start, timeline.start, &Control::default())
        })?;
        Ok(Self {
            background: Arc::new(Background::start(Arc::clone(&timeline))?),
            timeline,
            current: Mutex::new(current),
            view: Arc::new(view),
            without_ladder: None,
            output: KeptOutput::default(),
        })
    }

    /// Another replay that stands here and moves by itself, with the same checkpoints, index and
    /// budget. Making it costs nothing.
    pub fn sibling(&self) -> Self {
        Self {
            background: Arc::clone(&self.background),
            timeline: Arc::clone(&self.timeline),
            current: Mutex::default(),
            view: Arc::clone(&self.view),
            without_ladder: None,
            output: KeptOutput::default(),
        }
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

    /// A file that the program mapped, to be mapped privately. It is the one that the workers use,
    /// so a large program is unpacked once.
    pub fn mapped_file(&self, id: FileId) -> Result<File> {
        self.timeline.mapped_file(id)
    }

    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    pub fn read_memory(&self, address: Address, bytes: &mut [u8]) -> Result<usize> {
        self.view.read(self.trace(), address, bytes, |span| self.ask_worker(|it| it.read(span)))
    }

    /// How much of a snapshot must be loaded before anything can run from here.
    pub fn bytes_to_load(&self) -> u64 {
        if lock(&self.current).is_some() { 0 } else { self.view.snapshot_size() }
    }

    /// A copy of this moment that leaves the trace.
    pub fn detour(&self) -> Result<Detour> {
        self.ask_worker(Worker::fork).map(Detour)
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
            is_indexing: self.background.is_indexing(),
            images_started: crate::origin::IMAGES_STARTED.load(Ordering::Relaxed),
            forks: self.timeline.forks.load(Ordering::Relaxed),
            ticks_replayed: self.timeline.ticks_replayed.load(Ordering::Relaxed),
        }
    }

    /// Changes [`Settings::memory_budget`], for its siblings too.
    pub fn set_memory_budget(&self, bytes: u64) {
        self.timeline.checkpoints().budget = bytes;
        self.timeline.evict(1.0);
    }

    /// How often each probe hits in the whole recording, or `None` if that is cancelled. It does
    /// not move, so a [sibling](Self::sibling) can do this on another thread.
    pub fn count_hits(
        &self,
        probes: &Probes,
        control: &Control,
    ) -> Result<Option<BTreeMap<ProbeId, u64>>> {
        self.count_hits_between([self.start(), self.end()], probes, control)
    }

    /// [`Self::count_hits`] from one position to just before another.
    pub fn count_hits_between(
        &self,
        bounds: [Position; 2],
        probes: &Probes,
        control: &Control,
    ) -> Result<Option<BTreeMap<ProbeId, u64>>> {
        match despite_kills(|| count::hits(&self.timeline, probes, bounds, control)) {
            Err(Error::Worker(WorkerFault::Abandoned)) => Ok(None),
            result => result,
        }
    }

    /// Up to `count` system calls, signals and thread switches before `position`, and as many from
    /// it on.
    pub fn events_around(&self, position: Position, count: usize) -> Result<Vec<NearbyEvent>> {
        events::around(self.trace(), self.trace().image(self.image())?, position, count)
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
            Direction::Forward => replay.forward(Goal::FirstHit, probes, limit, control),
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
            Direction::Forward => {
                replay.forward(Goal::FirstMove(thread), &Probes::default(), None, control)
            }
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
                let journey = Journey::new(Goal::FirstHit, replay.end().min(*range.end()));
                let journey = Journey { hit_at_start, ..journey };
                replay.travel(journey, probes, Some(*range.end()), control)
            })?;
            hit_at_start = false;
            match &stop {
                Stop::Hit(hit) if visit(self, hit).is_continue() => {}
                _ => return Ok(stop),
            }
        }
    }
}
