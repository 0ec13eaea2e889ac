//! Running forwards through one image, leaving checkpoints on the way.
//!
//! A long run leaves one now and then, seldom enough that forking costs a small part of its time.
//! A run to a known place also leaves a ladder: rungs at four times the distance from it each. The
//! next step back is then a short replay, and walking back over any distance costs the logarithm
//! of it in replays of each part. The near rungs are no checkpoints but *anchors*, which the worker
//! can rewind to by itself. Such a worker is kept as a spare, so most steps back need no fork.

mod sources;
mod usage;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use backspool_replay_engine::protocol::{
    ANCHOR_REACH, Command, Footprint, Found, Goal, Halt, Output, Progress, Run,
};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, ImageId, PAGE_SIZE, Position, Ticks};

use crate::checkpoints::{Checkpoints, Maker};
use crate::index::Index;
use crate::worker::{Memory, Worker};
use crate::{Control, Error, Result, Settings, WorkerFault, lock, origin};

/// The distance of the nearest rung, in ticks.
const NEAREST_RUNG: u64 = 1 << 13;
/// What a fork costs, with its end: this, and more for each MiB of memory.
const FORK_TIME: Duration = Duration::from_micros(500);
const FORK_TIME_PER_MIB: Duration = Duration::from_micros(12);
/// The least time between the checkpoints of a long run.
const USUAL_INTERVAL: Duration = Duration::from_millis(80);
/// Someone waits for a run that leaves a ladder, so between its rungs they are so many times as rare.
const BETWEEN_RUNGS: u32 = 3;
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// A long run replays this many times as long as its checkpoints take.
const REPLAYING_PER_FORKING: u32 = 6;
const PAGE_COPY_TIME: Duration = Duration::from_micros(2);
/// Measuring takes as long as a fork, so fewer copied bytes than this are only estimated.
const WORTH_MEASURING: u64 = 2 << 20;
/// Work in the background stays within this share of the budget, so a motion seldom has to evict.
const BACKGROUND_SHARE: f64 = 0.93;

/// The first position with so many ticks, whatever its pc turns out to be.
pub fn at_ticks(ticks: u64) -> Position {
    Position { ticks: Ticks(ticks), pc: Address(0) }
}

/// A worker that is free to run, and what it has done since its last checkpoint.
pub struct Runner {
    /// The worker.
    pub worker: Worker,
    /// CPU time, so that a busy machine does not make for more checkpoints.
    replayed: Duration,
    /// Its footprint at that checkpoint.
    before: Footprint,
}

impl Runner {
    /// One that has replayed nothing yet.
    pub fn new(worker: Worker) -> Self {
        let before = Footprint { touched: 0, ..worker.footprint() };
        Self { worker, replayed: Duration::ZERO, before }
    }

    /// Where it stands.
    pub fn position(&self) -> Position {
        self.worker.position()
    }

    fn copied(&self) -> u64 {
        self.worker.footprint().touched.saturating_sub(self.before.touched)
    }

    fn is_anchored(&self) -> bool {
        self.worker.anchor_for(self.position()).is_some()
    }

    fn fork_time(&self) -> Duration {
        FORK_TIME + FORK_TIME_PER_MIB * (self.worker.footprint().resident >> 20) as u32
    }

    /// Whether getting here again would take longer than forking.
    fn is_worth_keeping(&self) -> bool {
        !self.is_anchored() && self.replayed >= self.fork_time()
    }

    /// Whether a rung here should be a checkpoint. Anchors that save much memory are soon lost.
    fn needs_solid_rung(&self) -> bool {
        self.is_worth_keeping() || self.is_checkpoint_due(Duration::ZERO)
    }

    /// Whether it has replayed for `least`, and for long enough to pay for a checkpoint.
    pub fn is_checkpoint_due(&self, least: Duration) -> bool {
        // New pages would have faulted with no checkpoint too.
        let growth = self.worker.footprint().resident.saturating_sub(self.before.resident);
        let pages =
            u32::try_from(self.copied().saturating_sub(growth) / PAGE_SIZE).unwrap_or(u32::MAX);
        let cost = self.fork_time() + PAGE_COPY_TIME * pages;
        self.replayed >= (cost * REPLAYING_PER_FORKING).min(LONGEST_INTERVAL).max(least)
    }

    fn memory(&self) -> Memory {
        let estimate = Memory { private: self.copied(), resident: self.worker.resident_size() };
        let measured = (estimate.private >= WORTH_MEASURING).then(|| self.worker.measure_memory());
        measured.flatten().unwrap_or(estimate)
    }
}

/// A run of any length.
pub struct Journey<'a> {
    /// What to look for.
    pub goal: Goal,
    /// Where to stop at the latest.
    pub limit: Position,
    /// Whether a breakpoint can hit where it begins.
    pub hit_at_start: bool,
    /// The position to leave a ladder up to.
    pub ladder: Option<Position>,
    /// Takes the output that is passed.
    pub output: Option<&'a mut dyn FnMut(Output)>,
    /// Sees each slice, and says whether to end the journey there as done.
    pub is_enough: Option<&'a mut dyn FnMut(&Progress) -> bool>,
    /// Says when the result is no longer wanted.
    pub is_moot: &'a dyn Fn() -> bool,
}

impl Journey<'_> {
    /// A run that passes over output and leaves no ladder.
    pub fn new(goal: Goal, limit: Position) -> Self {
        let (ladder, output, is_enough) = (None, None, None);
        Self { goal, limit, hit_at_start: false, ladder, output, is_enough, is_moot: &|| false }
    }
}

/// How a [`Journey`] ended.
pub enum Arrival {
    /// With the last thing that its goal looks for, if there was any.
    Done(Option<Found>),
    /// It was cancelled or became moot.
    Interrupted,
}

/// The history of one image: all that its replays and their threads share.
pub struct Timeline {
    /// The image.
    pub image: ImageId,
    /// Its first position.
    pub start: Position,
    /// Its last position.
    pub end: Position,
    /// What it may use.
    pub settings: Settings,
    /// The ticks that have been replayed for motions and counts, over all workers.
    pub ticks_replayed: AtomicU64,
    /// The workers that have been forked.
    pub forks: AtomicU64,
    trace: Arc<Trace>,
    /// A worker with no image, whose forks load one.
    blank: Mutex<Arc<Worker>>,
    checkpoints: Mutex<Checkpoints>,
    /// Runners that have anchors, the latest at the back.
    spares: Mutex<Vec<Runner>>,
    /// The snapshots that can be loaded, each with a lock for whoever does that.
    loading: Vec<Mutex<()>>,
    evicting: Mutex<()>,
    most_searchers: AtomicUsize,
    /// The ticks just after the latest journey's last change of mappings. Every anchor before that
    /// is lost there, so the next ladder gets a rung for it.
    clearing: AtomicU64,
    index: Mutex<Index>,
}

impl Timeline {
    /// Starts a sandbox, and finds the ends of the image.
    pub fn open(trace: Arc<Trace>, id: ImageId, settings: Settings) -> Result<Self> {
        let blank = Worker::launch(Arc::clone(&trace))?;
        let image = trace.image(id)?;
        // Loading a large snapshot waits until something needs it.
        let (start, first) = match image.snapshots.first().filter(|_| image.is_shortened()) {
            Some(snapshot) => (snapshot.place.position, None),
            None => {
                let first = Runner::new(origin::start(&blank, id, settings.use_snapshots, None)?);
                (first.position(), Some(first))
            }
        };
        let end = origin::end(&trace, image)?.max(start);
        let snapshots = if settings.use_snapshots { image.snapshots.len() } else { 0 };
        let timeline = Self {
            image: id,
            start,
            end,
            ticks_replayed: AtomicU64::new(0),
            forks: AtomicU64::new(0),
            trace,
            blank: Mutex::new(Arc::new(blank)),
            checkpoints: Mutex::new(Checkpoints::new(end, settings.memory_budget)),
            spares: Mutex::default(),
            loading: (0..snapshots).map(|_| Mutex::default()).collect(),
            evicting: Mutex::default(),
            most_searchers: AtomicUsize::new(usize::MAX),
            clearing: AtomicU64::new(0),
            index: Mutex::default(),
            settings,
        };
        if let Some(first) = first {
            timeline.park(first);
        }
        Ok(timeline)
    }

    /// The trace.
    pub fn trace(&self) -> &Arc<Trace> {
        &self.trace
    }

    /// The checkpoints.
    pub fn checkpoints(&self) -> MutexGuard<'_, Checkpoints> {
        lock(&self.checkpoints)
    }

    /// The history index.
    pub fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    /// Drops whatever `error` shows to be in doubt.
    pub fn learn_from(&self, error: &Error) {
        if let Error::Diverged(divergence) = error {
            let last_agreed = divergence.failure.last_agreed.max(self.start);
            self.checkpoints().discard_after(last_agreed);
            lock(&self.spares).clear();
        }
    }

    /// Leaves a checkpoint where the runner stands.
    pub fn checkpoint(&self, runner: &mut Runner) -> Result<()> {
        self.checkpoint_beyond_budget(runner, Maker::Motion).inspect(|()| self.evict(1.0))
    }

    /// [`Self::checkpoint`] for a caller that makes room itself.
    pub fn checkpoint_beyond_budget(&self, runner: &mut Runner, maker: Maker) -> Result<()> {
        if self.parked_before(runner.position()) != Some(runner.position()) {
            let memory = runner.memory();
            let copy = runner.worker.fork()?;
            self.forks.fetch_add(1, Ordering::Relaxed);
            self.checkpoints().park(copy, memory, maker);
            runner.before = runner.worker.footprint();
        }
        runner.replayed = Duration::ZERO;
        Ok(())
    }

    fn park(&self, runner: Runner) {
        let memory = runner.memory();
        self.checkpoints().park(runner.worker, memory, Maker::Motion);
        self.evict(1.0);
    }

    /// Makes room for some more checkpoints behind `pass`: by packing them, for as long as `goes_on`
    /// says so, and only then by giving some up.
    pub fn make_room(&self, pass: &Runner, goes_on: &dyn Fn() -> bool) {
        self.checkpoints().frontier = pass.position();
        self.checkpoints().discard_redundant_lines(BACKGROUND_SHARE);
        while goes_on() {
            let Some(worker) = self.checkpoints().take_turn_to_pack(BACKGROUND_SHARE) else {
                break;
            };
            // One that has died is given up when it is next needed.
            if let Ok(saved) = worker.pack(goes_on) {
                self.checkpoints().credit(&worker, saved);
            }
        }
        self.evict(BACKGROUND_SHARE);
    }

    /// Gives up checkpoints until they fill no more than `share` of the budget, unless another
    /// thread is doing that.
    pub fn evict(&self, share: f64) {
        let Ok(_turn) = self.evicting.try_lock() else { return };
        self.checkpoints().discard_redundant_lines(share);
        loop {
            let Some(surplus) = self.checkpoints().take_surplus(share) else { return };
            let freed = surplus.worker.measure_memory().map_or(0, |memory| memory.private);
            let freed = freed + surplus.worker.packed_size();
            self.checkpoints().bequeath(&surplus, freed);
            // Until it is gone, the pages that it shares would not count as the next one's own.
            if Arc::strong_count(&surplus.worker) == 1 {
                surplus.worker.kill_and_wait();
            }
        }
    }

    /// Leaves a checkpoint if getting here again would take longer than forking.
    pub fn checkpoint_if_worthwhile(&self, runner: &mut Runner) -> Result<()> {
        if runner.is_worth_keeping() { self.checkpoint(runner) } else { Ok(()) }
    }

    /// Keeps a runner that is no longer needed, if it has an anchor or has come far enough.
    pub fn retire(&self, runner: Runner) {
        if runner.is_worth_keeping() { self.park(runner) } else { self.keep_if_anchored(runner) }
    }

    /// A runner at the first position at or after `target`, with a ladder up to `top`.
    pub fn reach(
        &self,
        target: Position,
        top: Position,
        control: &Control,
        is_moot: &dyn Fn() -> bool,
    ) -> Result<Option<Runner>> {
        let mut runner = self.runner_before(target, control)?;
        if is_within_reach(runner.position(), top) && !runner.is_anchored() {
            runner.worker.load(&Command::Anchor, Some(control))?;
        }
        let journey = Journey { ladder: Some(top), is_moot, ..Journey::new(Goal::Limit, target) };
        Ok(matches!(self.travel(&mut runner, journey, control)?, Arrival::Done(_))
            .then_some(runner))
    }

    /// Runs one slice.
    pub fn run_slice(
        &self,
        runner: &mut Runner,
        run: Run,
        control: &Control,
        output: &mut dyn FnMut(Output),
    ) -> Result<Progress> {
        let progress = runner.worker.run(run, control, output)?;
        runner.replayed += Duration::from_micros(progress.cpu_time.into());
        control.reach(progress.position.ticks);
        match progress.halt {
            Halt::Limit if run.limit > Some(progress.position) => Err(WorkerFault::Protocol.into()),
            Halt::Fork(_) => Err(WorkerFault::Protocol.into()),
            _ => Ok(progress),
        }
    }

    /// Runs slice after slice.
    pub fn travel(
        &self,
        runner: &mut Runner,
        mut journey: Journey<'_>,
        control: &Control,
    ) -> Result<Arrival> {
        let mut found = None;
        let clearing = at_ticks(self.clearing.load(Ordering::Relaxed));
        while runner.position() < journey.limit || journey.hit_at_start {
            if control.is_cancelled() || (journey.is_moot)() {
                return Ok(Arrival::Interrupted);
            }
            let from = runner.position();
            let rung = journey.ladder.and_then(|top| next_rung(from, top, clearing));
            let run = Run {
                goal: journey.goal,
                limit: Some(rung.map_or(journey.limit, |rung| rung.min(journey.limit))),
                hit_at_start: std::mem::take(&mut journey.hit_at_start),
                send_output: journey.output.is_some(),
            };
            let mut output = |piece| journey.output.as_mut().map_or((), |output| output(piece));
            let progress = self.run_slice(runner, run, control, &mut output)?;
            self.ticks_replayed
                .fetch_add(progress.position.ticks.0 - from.ticks.0, Ordering::Relaxed);
            self.clearing.store(progress.last_irreversible.saturating_add(1), Ordering::Relaxed);
            let is_rung = rung.is_some_and(|rung| progress.position >= rung);
            let least = USUAL_INTERVAL * if rung.is_some() { BETWEEN_RUNGS } else { 1 };
            if runner.is_checkpoint_due(least) || is_rung && runner.needs_solid_rung() {
                self.checkpoint(runner)?;
            }
            if rung
                .zip(journey.ladder)
                .is_some_and(|(rung, top)| is_rung && is_within_reach(rung, top))
            {
                runner.worker.load(&Command::Anchor, Some(control))?;
            }
            let is_enough =
                journey.is_enough.as_mut().is_some_and(|is_enough| is_enough(&progress));
            found = progress.found.or(found);
            if is_enough || matches!(progress.halt, Halt::Found | Halt::Over) {
                break;
            }
        }
        Ok(Arrival::Done(found))
    }
}

fn is_within_reach(position: Position, top: Position) -> bool {
    top.ticks.0.saturating_sub(position.ticks.0) <= ANCHOR_REACH
}

/// The first rung after `from` of the ladder up to `top`, which has one more at `extra` if that is near.
fn next_rung(from: Position, top: Position, extra: Position) -> Option<Position> {
    let left = top.ticks.0.saturating_sub(from.ticks.0);
    let distances = std::iter::successors(Some(NEAREST_RUNG), |distance| distance.checked_mul(4));
    let distance = distances.take_while(|&distance| distance < left).last();
    let extra = Some(extra).filter(|&it| from < it && it < top && is_within_reach(it, top));
    distance.map(|distance| at_ticks(top.ticks.0 - distance)).into_iter().chain(extra).min()
}
