//! Running forwards through one image, leaving checkpoints on the way.
//!
//! A long run leaves one now and then, seldom enough that forking costs a small part of its time.
//! A run to a known place also leaves a ladder: rungs at four times the distance from it each. The
//! next step back is then a short replay, and walking back over any distance costs the logarithm
//! of it in replays of each part.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use backspool_replay_engine::protocol::{Found, Goal, Halt, Output, Run};
use backspool_trace_format::file::{Image, Trace};
use backspool_trace_format::{Address, ImageId, PAGE_SIZE, Position, Ticks};

use crate::checkpoints::Checkpoints;
use crate::index::{Index, Stretch};
use crate::worker::Worker;
use crate::{Control, Error, Result, Settings, WorkerFault, lock, origin};

/// The distance of the nearest rung, in ticks.
const NEAREST_RUNG: u64 = 1 << 13;
/// A rung that saves less replaying than this is not worth a process.
const LEAST_SAVING: Duration = Duration::from_micros(500);
/// The least time between the checkpoints of a long run.
const USUAL_INTERVAL: Duration = Duration::from_millis(80);
/// Indexing a stretch costs a few milliseconds, as the next must translate its code again.
const WORTH_INDEXING: Duration = Duration::from_millis(30);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// A long run replays this many times as long as its checkpoints take.
const REPLAYING_PER_FORKING: u32 = 6;
const PAGE_COPY_TIME: Duration = Duration::from_micros(2);
/// Loading so many bytes of a snapshot takes about as long as replaying one tick.
const SNAPSHOT_BYTES_PER_TICK: u64 = 2;

/// The first position with so many ticks, whatever its pc turns out to be.
pub fn at_ticks(ticks: u64) -> Position {
    Position { ticks: Ticks(ticks), pc: Address(0) }
}

/// A worker that is free to run, and what it has done since its last checkpoint.
pub struct Runner {
    /// The worker.
    pub worker: Worker,
    /// Where it last forked, or was forked.
    forked_at: Position,
    replayed: Duration,
    touched_before: u64,
}

impl Runner {
    fn new(worker: Worker) -> Self {
        let (forked_at, touched_before) = (worker.position(), worker.footprint().touched);
        Self { forked_at, touched_before, worker, replayed: Duration::ZERO }
    }

    /// Where it stands.
    pub fn position(&self) -> Position {
        self.worker.position()
    }

    fn copied(&self) -> u64 {
        self.worker.footprint().touched.saturating_sub(self.touched_before)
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
    /// Says when the result is no longer wanted.
    pub is_moot: &'a dyn Fn() -> bool,
}

impl Journey<'_> {
    /// A run that passes over output and leaves no ladder.
    pub fn new(goal: Goal, limit: Position) -> Self {
        Self { goal, limit, hit_at_start: false, ladder: None, output: None, is_moot: &|| false }
    }
}

/// How a [`Journey`] ended.
pub enum Arrival {
    /// With the last thing that its goal looks for, if there was any.
    Done(Option<Found>),
    /// It was cancelled or became moot.
    Interrupted,
}

/// The history of one image: all that the threads of a search share.
pub struct Timeline {
    /// The image.
    pub image: ImageId,
    /// Its first position.
    pub start: Position,
    /// Its last position.
    pub end: Position,
    /// What it may use.
    pub settings: Settings,
    /// The ticks that have been replayed, over all workers.
    pub ticks_replayed: AtomicU64,
    blank: Worker,
    checkpoints: Mutex<Checkpoints>,
    index: Mutex<Index>,
    /// How long the latest fork took, in nanoseconds.
    fork_time: AtomicU64,
}

impl Timeline {
    /// Starts a sandbox, and brings a runner to the start of the image.
    pub fn open(trace: Arc<Trace>, image: ImageId, settings: Settings) -> Result<(Self, Runner)> {
        let end = origin::end(&trace, trace.image(image)?)?;
        let blank = Worker::launch(trace)?;
        let first = origin::start(&blank, image)?;
        let (start, end) = (first.position(), end.max(first.position()));
        let checkpoints = Checkpoints::new(first.fork()?, end, settings.memory_budget);
        let timeline = Self {
            image,
            start,
            end,
            settings,
            ticks_replayed: AtomicU64::new(0),
            blank,
            checkpoints: Mutex::new(checkpoints),
            index: Mutex::default(),
            fork_time: AtomicU64::new(0),
        };
        Ok((timeline, Runner::new(first)))
    }

    /// The trace.
    pub fn trace(&self) -> &Arc<Trace> {
        self.blank.trace()
    }

    /// The checkpoints.
    pub fn checkpoints(&self) -> MutexGuard<'_, Checkpoints> {
        lock(&self.checkpoints)
    }

    /// The history index.
    pub fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    /// The position that a runner for `target` would start from.
    pub fn base(&self, target: Position) -> Position {
        let parked = self.checkpoints().before(target).position();
        self.better_snapshot(parked, target)
            .map_or(parked, |(image, index)| image.snapshots[index].place.position)
    }

    /// The latest snapshot up to `target`, if loading it is quicker than replaying from `parked`.
    fn better_snapshot(&self, parked: Position, target: Position) -> Option<(&Image, usize)> {
        let image = self.trace().image(self.image).ok().filter(|_| self.settings.use_snapshots)?;
        let index =
            image.snapshots.iter().rposition(|snapshot| snapshot.place.position <= target)?;
        let snapshot = &image.snapshots[index];
        let saved = snapshot.place.position.ticks.0.saturating_sub(parked.ticks.0);
        (saved > snapshot.size / SNAPSHOT_BYTES_PER_TICK).then_some((image, index))
    }

    /// A new runner at [`Self::base`].
    fn runner_before(&self, target: Position, control: &Control) -> Result<Runner> {
        loop {
            let parked = Arc::clone(self.checkpoints().before(target));
            if let Some((image, index)) = self.better_snapshot(parked.position(), target) {
                let mut worker = self.blank.fork()?;
                worker.load(&origin::restoration(image, index), Some(control))?;
                if worker.position() != image.snapshots[index].place.position {
                    return Err(WorkerFault::Protocol.into());
                }
                let mut runner = Runner { touched_before: 0, ..Runner::new(worker) };
                self.checkpoint(&mut runner)?;
                return Ok(runner);
            }
            match self.fork(&parked) {
                // Short of memory, the kernel kills workers first. An earlier one will do.
                Err(Error::Worker(_)) if self.checkpoints().discard(parked.position()) => {}
                result => return result.map(Runner::new),
            }
        }
    }

    fn fork(&self, worker: &Worker) -> Result<Worker> {
        let began = Instant::now();
        let copy = worker.fork()?;
        self.fork_time.store(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
        Ok(copy)
    }

    fn fork_time(&self) -> Duration {
        Duration::from_nanos(self.fork_time.load(Ordering::Relaxed))
    }

    /// Leaves a checkpoint where the runner stands.
    pub fn checkpoint(&self, runner: &mut Runner) -> Result<()> {
        if self.checkpoints().before(runner.position()).position() != runner.position() {
            let range = runner.forked_at..runner.position();
            if self.settings.use_index
                && runner.replayed >= WORTH_INDEXING
                && self.index().wants(&range)
            {
                let (survey, page_map) = runner.worker.survey()?;
                let stretch = Stretch::new(range, survey, page_map);
                self.index().add(stretch);
            }
            runner.forked_at = runner.position();
            let copy = self.fork(&runner.worker)?;
            self.checkpoints().park(copy, runner.copied());
            runner.touched_before = runner.worker.footprint().touched;
        }
        runner.replayed = Duration::ZERO;
        Ok(())
    }

    /// Leaves a checkpoint if getting here again would take longer than forking.
    pub fn checkpoint_if_worthwhile(&self, runner: &mut Runner) -> Result<()> {
        if self.is_worth_keeping(runner) { self.checkpoint(runner) } else { Ok(()) }
    }

    fn is_worth_keeping(&self, runner: &Runner) -> bool {
        runner.replayed >= LEAST_SAVING.max(self.fork_time())
    }

    fn is_checkpoint_due(&self, runner: &Runner) -> bool {
        let pages = u32::try_from(runner.copied() / PAGE_SIZE).unwrap_or(u32::MAX);
        let cost = self.fork_time() + PAGE_COPY_TIME * pages;
        runner.replayed >= (cost * REPLAYING_PER_FORKING).clamp(USUAL_INTERVAL, LONGEST_INTERVAL)
    }

    /// Keeps a runner that is no longer needed as a checkpoint, if it has come far enough.
    pub fn retire(&self, runner: Runner) {
        if self.is_worth_keeping(&runner) {
            let copied = runner.copied();
            self.checkpoints().park(runner.worker, copied);
        }
    }

    /// A new runner at the first position at or after `target`, with a ladder up to `ladder`.
    pub fn reach(
        &self,
        target: Position,
        ladder: Position,
        control: &Control,
        is_moot: &dyn Fn() -> bool,
    ) -> Result<Option<Runner>> {
        let mut runner = self.runner_before(target, control)?;
        let journey =
            Journey { ladder: Some(ladder), is_moot, ..Journey::new(Goal::Limit, target) };
        Ok(match self.travel(&mut runner, journey, control)? {
            Arrival::Done(_) => Some(runner),
            Arrival::Interrupted => None,
        })
    }

    /// Runs slice after slice.
    pub fn travel(
        &self,
        runner: &mut Runner,
        mut journey: Journey<'_>,
        control: &Control,
    ) -> Result<Arrival> {
        let mut found = None;
        while runner.position() < journey.limit || journey.hit_at_start {
            if control.is_cancelled() || (journey.is_moot)() {
                return Ok(Arrival::Interrupted);
            }
            let from = runner.position();
            let rung = journey.ladder.and_then(|top| next_rung(from, top));
            let run = Run {
                goal: journey.goal,
                limit: Some(rung.map_or(journey.limit, |rung| rung.min(journey.limit))),
                hit_at_start: std::mem::take(&mut journey.hit_at_start),
                send_output: journey.output.is_some(),
            };
            let began = Instant::now();
            let mut output = |piece| journey.output.as_mut().map_or((), |output| output(piece));
            let progress = runner.worker.run(run, control, &mut output)?;
            runner.replayed += began.elapsed();
            self.ticks_replayed
                .fetch_add(progress.position.ticks.0 - from.ticks.0, Ordering::Relaxed);
            control.reach(progress.position.ticks);
            found = progress.found.or(found);
            let is_rung = rung.is_some_and(|rung| progress.position >= rung);
            if self.is_checkpoint_due(runner) || is_rung && self.is_worth_keeping(runner) {
                self.checkpoint(runner)?;
            }
            match progress.halt {
                Halt::Paused => {}
                Halt::Limit if run.limit <= Some(progress.position) => {}
                Halt::Found | Halt::Over => break,
                Halt::Limit | Halt::Fork(_) => return Err(WorkerFault::Protocol.into()),
            }
        }
        Ok(Arrival::Done(found))
    }
}

/// The first rung after `from` of the ladder up to `top`.
fn next_rung(from: Position, top: Position) -> Option<Position> {
    let left = top.ticks.0.saturating_sub(from.ticks.0);
    let distances = std::iter::successors(Some(NEAREST_RUNG), |distance| distance.checked_mul(4));
    Some(at_ticks(top.ticks.0 - distances.take_while(|&distance| distance < left).last()?))
}
