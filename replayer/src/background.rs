//! What is done while the user reads: getting ready for the first step back, and one pass over the
//! whole recording that builds the history index and leaves checkpoints.
//!
//! It stands still while any motion runs. Lowering its priority would not do, since its checkpoints
//! would inherit that for good.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backspool_replay_engine::protocol::{Goal, Halt, Run};
use backspool_trace_format::Position;
use backspool_trace_format::file::Topics;

use crate::checkpoints::{MAX_CHECKPOINTS, Maker, process_overhead};
use crate::error::despite_kills;
use crate::index::{Cache, Stretch};
use crate::timeline::{Runner, Timeline, at_ticks};
use crate::{Control, Result, WorkerFault, lock};

/// A step is made of several motions, so work goes on only after this long without one.
const QUIET: Duration = Duration::from_millis(20);
/// The recorder notes a heartbeat after running this long.
const HEARTBEAT: Duration = Duration::from_millis(10);
const FEWEST_HEARTBEATS_IN_A_LEG: usize = 8;
/// It leaves the rest of the checkpoints to follow the user.
const MOST_LEGS: usize = MAX_CHECKPOINTS / 4 * 3;
/// What a worker writes in a leg, beside the program's memory.
const WORKERS_OWN_PAGES: u64 = 640 << 10;
/// The share of the budget that may go on that and on page tables.
const OVERHEAD_SHARE: f64 = 0.4;
/// A leg with too few heartbeats ends when it has taken this many times as long as it should.
/// A survey alone can make it six times as slow, and extra legs would overrun the budget.
const SLOWEST_LEG: u32 = 16;
/// A recording with fewer legs is indexed again in no time.
const LEGS_WORTH_CACHING: usize = 3;

struct Agenda {
    motions: usize,
    last_motion: Instant,
    /// A position that is shown with no ladder up to it.
    unprepared: Option<Position>,
    is_indexing: bool,
}

struct Shared {
    timeline: Arc<Timeline>,
    control: Control,
    agenda: Mutex<Agenda>,
    changed: Condvar,
}

/// The thread that does it, which ends when this is dropped.
pub struct Background {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Starts it, if the settings of `timeline` ask for any of its work.
    pub fn start(timeline: Arc<Timeline>) -> Result<Self> {
        let is_indexing = timeline.settings.use_index;
        let agenda =
            Agenda { motions: 0, last_motion: Instant::now(), unprepared: None, is_indexing };
        let (control, changed) = Default::default();
        let shared = Arc::new(Shared { timeline, control, agenda: Mutex::new(agenda), changed });
        let theirs = Arc::clone(&shared);
        let builder = thread::Builder::new().name("backspool-index".into());
        let thread = is_indexing.then(|| builder.spawn(move || theirs.work())).transpose()?;
        Ok(Self { shared, thread })
    }

    /// Holds the work back while `motion` runs.
    pub fn pause_for<T>(&self, motion: impl FnOnce() -> T) -> T {
        self.shared
            .change(|agenda| (agenda.motions, agenda.unprepared) = (agenda.motions + 1, None));
        let result = motion();
        self.shared.change(|agenda| {
            (agenda.motions, agenda.last_motion) = (agenda.motions - 1, Instant::now())
        });
        result
    }

    /// Has it leave checkpoints up to `position`, before anything else.
    pub fn prepare(&self, position: Position) {
        self.shared.change(|agenda| agenda.unprepared = Some(position));
    }

    /// Whether the pass over the recording is still going on.
    pub fn is_indexing(&self) -> bool {
        lock(&self.shared.agenda).is_indexing
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.shared.change(|_| self.shared.control.cancel());
        self.thread.take().map(JoinHandle::join);
    }
}

/// The pass over the recording.
struct Pass {
    /// Where the recording had run for another leg's time, latest first.
    milestones: Vec<Position>,
    leg_time: Duration,
    cache: Option<Cache>,
    /// The end of the last leg.
    frontier: Position,
}

/// The heartbeats at which legs end, latest first.
///
/// Neither measure of a replay's time is right alone: a busy machine stretches heartbeats, and ticks
/// differ in cost. So a leg is `leg_ticks` long, but has no more than a quarter above its share of heartbeats.
fn milestones(heartbeats: &[Position], in_a_leg: usize, leg_ticks: u64) -> Vec<Position> {
    let (mut milestones, mut rest) = (Vec::new(), heartbeats);
    while let Some(&last) = rest.last() {
        milestones.push(last);
        let within = rest.len()
            - rest.partition_point(|it| it.ticks.0 < last.ticks.0.saturating_sub(leg_ticks));
        let count = within.clamp(FEWEST_HEARTBEATS_IN_A_LEG, in_a_leg + in_a_leg / 4);
        rest = &rest[..rest.len().saturating_sub(count)];
    }
    milestones
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut Agenda)) {
        change(&mut lock(&self.agenda));
        self.changed.notify_all();
    }

    fn work(&self) {
        if self.await_turn().is_ok() {
            let mut pass = self.plan();
            let mut frontier = None;
            // Kills are held against it only while it gets no further.
            while frontier.replace(pass.frontier) < Some(pass.frontier) {
                // Whatever is wrong with the trace is reported by the motion that gets there.
                let Err(error) = despite_kills(|| self.index(&mut pass)) else { break };
                self.timeline.learn_from(&error);
            }
        }
        self.timeline.checkpoints().frontier = self.timeline.end;
        self.change(|agenda| agenda.is_indexing = false);
        while self.await_turn().is_ok() {
            let is_idle = |it: &mut Agenda| it.unprepared.is_none() && !self.control.is_cancelled();
            drop(self.changed.wait_while(lock(&self.agenda), is_idle));
        }
    }

    /// Waits until no motion runs, and prepares what there is to prepare.
    fn await_turn(&self) -> Result<()> {
        let mut agenda = lock(&self.agenda);
        while agenda.motions > 0 || agenda.last_motion.elapsed() < QUIET {
            if self.control.is_cancelled() {
                break;
            }
            agenda =
                self.changed.wait_timeout(agenda, QUIET).unwrap_or_else(PoisonError::into_inner).0;
        }
        if self.control.is_cancelled() {
            return Err(WorkerFault::Abandoned.into());
        }
        if let Some(position) = agenda.unprepared.take() {
            drop(agenda);
            let target = at_ticks(position.ticks.0.saturating_sub(1)).max(self.timeline.start);
            let is_moot = &|| lock(&self.agenda).motions > 0;
            if let Ok(Some(runner)) = self.timeline.reach(target, position, &self.control, is_moot)
            {
                self.timeline.retire(runner);
            }
        }
        Ok(())
    }

    /// Thinning leaves uneven gaps, so what checkpoints cost whatever they hold must fit from the start.
    fn affordable_legs(&self) -> usize {
        let image = self.timeline.trace().image(self.timeline.image);
        let size = image.iter().flat_map(|image| &image.snapshots).map(|it| it.size).max();
        let each = process_overhead(size.unwrap_or(0)) + WORKERS_OWN_PAGES;
        let legs = self.timeline.settings.memory_budget as f64 * OVERHEAD_SHARE / each as f64;
        (legs as usize).clamp(MOST_LEGS / 3, MOST_LEGS)
    }

    fn plan(&self) -> Pass {
        let Timeline { image, start, end, settings, .. } = &*self.timeline;
        let trace = self.timeline.trace();
        let notes = trace.notes_about(*image, Topics::HEARTBEATS);
        let notes = notes.take_while(|_| self.await_turn().is_ok());
        let heartbeats: Vec<Position> = (notes.map_while(|note| note.ok()))
            .filter(|note| note.position > *start)
            .map(|note| note.position)
            .collect();
        let legs = self.affordable_legs();
        let in_a_leg = heartbeats.len().div_ceil(legs).max(FEWEST_HEARTBEATS_IN_A_LEG);
        let leg_ticks = (end.ticks.0 - start.ticks.0) / legs as u64;
        let milestones = milestones(&heartbeats, in_a_leg, leg_ticks);
        let folder =
            settings.index_folder.as_ref().filter(|_| milestones.len() >= LEGS_WORTH_CACHING);
        let cache = folder.and_then(|folder| Cache::open(folder, trace, *image, &self.control));
        let cache = cache.map(|(cache, index)| {
            *self.timeline.index() = index;
            cache
        });
        Pass { milestones, leg_time: HEARTBEAT * in_a_leg as u32, cache, frontier: *start }
    }

    fn index(&self, pass: &mut Pass) -> Result<()> {
        let timeline = &self.timeline;
        let mut runner = timeline.reach_without_snapshots(pass.frontier, &self.control)?;
        while pass.frontier < timeline.end {
            let (known_end, has_room) = {
                let index = timeline.index();
                (index.end_of_stretch(pass.frontier), index.has_room())
            };
            let goal = if known_end.is_none() && has_room { Goal::Survey } else { Goal::Limit };
            let is_over = self.run_leg(pass, &mut runner, goal, known_end)?;
            if goal == Goal::Survey {
                let stretch =
                    Stretch::new(pass.frontier..runner.position(), &runner.worker.survey()?);
                let number = timeline.index().len();
                pass.cache.take_if(|cache| cache.store(number, &stretch).is_err());
                timeline.index().push(stretch);
            }
            pass.frontier = if is_over { timeline.end } else { runner.position() };
            if !is_over {
                timeline.checkpoint_beyond_budget(&mut runner, Maker::Pass)?;
            }
            timeline.make_room(&runner, &|| self.await_turn().is_ok());
        }
        Ok(())
    }

    /// Runs to `known_end`, or else for a leg's time. Returns whether the image is over.
    fn run_leg(
        &self,
        pass: &mut Pass,
        runner: &mut Runner,
        goal: Goal,
        known_end: Option<Position>,
    ) -> Result<bool> {
        let limit = Some(known_end.unwrap_or(self.timeline.end));
        let run = Run { goal, limit, hit_at_start: false, send_output: false };
        while pass.milestones.pop_if(|milestone| *milestone <= pass.frontier).is_some() {}
        loop {
            self.await_turn()?;
            match self.timeline.run_slice(runner, run, &self.control, &mut drop)?.halt {
                Halt::Paused => {}
                halt => return Ok(halt != Halt::Limit || runner.position() <= pass.frontier),
            }
            let has_passed = pass.milestones.last().is_some_and(|it| *it <= runner.position());
            let least = if has_passed { Duration::ZERO } else { pass.leg_time * SLOWEST_LEG };
            if known_end.is_none() && runner.is_checkpoint_due(least) {
                return Ok(false);
            }
        }
    }
}
