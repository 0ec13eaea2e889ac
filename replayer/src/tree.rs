//! Replaying every image of a trace once, on all cores, with the output in its recorded order.
//!
//! An exec starts a worker of its own, and a fork forks its parent's. Each unfinished image has a
//! *floor*: a sequence number that none of its output still to come is below. Output is passed on
//! once it is at or below every floor. Images with low floors run first, and when too much output
//! or too many workers are waiting only the lowest runs, so memory stays bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::{io, thread};

use backspool_replay_engine::protocol::{Command, Goal, Halt, Run};
use backspool_trace_format::file::{Image, Trace};
use backspool_trace_format::{ImageId, NoteKind, Sequence};

use crate::origin::{beginning, forking_parent};
use crate::output::size_in_memory;
use crate::worker::{Purpose, Report, Worker};
use crate::{Error, Output, Result, Settings, lock, snapshots};

const MAX_WAITING_OUTPUT: usize = 8 << 20;
const MAX_WORKERS: usize = 64;

/// Takes the output of a whole tree, in order.
pub type OutputSink<'a> = &'a mut (dyn FnMut(&Output) -> io::Result<()> + Send);

/// An image with its floor, which sorts in the order that images should run in.
type Rank = (Sequence, ImageId);

/// What the notes say of a fork that has not been replayed yet.
struct Birth {
    parent: ImageId,
    /// The parent's floor once it has forked.
    parent_floor: Sequence,
    child_floor: Sequence,
}

struct Task {
    rank: Rank,
    worker: Option<Worker>,
    /// Whether the worker is in the middle of a slice.
    is_running: bool,
    /// Whether its events are over, and it is on its way to its last note.
    is_finishing: bool,
    /// How many of its snapshots it has passed.
    snapshots_passed: usize,
}

impl Task {
    fn new(rank: Rank, worker: Option<Worker>) -> Self {
        Self { rank, worker, is_running: false, is_finishing: false, snapshots_passed: 0 }
    }
}

/// What one turn of a task gave.
#[derive(Default)]
struct Turn {
    output: Vec<Output>,
    child: Option<Task>,
    is_over: bool,
}

#[derive(Default)]
struct Schedule<'a> {
    waiting: BTreeMap<Rank, Task>,
    taken: BTreeSet<Rank>,
    workers: usize,
    sink: Option<OutputSink<'a>>,
    /// By sequence, then by order of arrival.
    output: BTreeMap<(Sequence, u64), Output>,
    pieces_seen: u64,
    output_size: usize,
    /// The failure with the lowest floor. Nothing above that floor is run or passed on.
    failure: Option<(Rank, Error)>,
}

struct Tree<'a> {
    blank: Worker,
    send_output: bool,
    births: Mutex<HashMap<ImageId, Birth>>,
    schedule: Mutex<Schedule<'a>>,
    changed: Condvar,
}

/// Replays and checks every image, and gives `sink` the output up to the first failure.
///
/// With no sink it checks the snapshots too.
pub fn replay_tree(trace: Arc<Trace>, sink: Option<OutputSink<'_>>) -> Result<()> {
    let send_output = sink.is_some();
    let mut schedule = Schedule { sink, ..Schedule::default() };
    let mut births = HashMap::<ImageId, Birth>::new();
    // Children come first, so that a parent's notes find them.
    for image in trace.images().rev() {
        let mut notes = trace.notes(image.id);
        let floor = notes.next().transpose()?.map(|note| note.sequence).unwrap_or_default();
        if let Some(parent) = forking_parent(&trace, image) {
            let birth = Birth { parent: parent.id, parent_floor: Sequence(0), child_floor: floor };
            births.insert(image.id, birth);
        } else if !was_lost_at_once(image) {
            schedule.waiting.insert((floor, image.id), Task::new((floor, image.id), None));
        }
        for note in notes.take(if image.children.is_empty() { 0 } else { usize::MAX }) {
            let note = note?;
            if let NoteKind::Spawned(child) = note.kind
                && let Some(birth) = births.get_mut(&child)
            {
                birth.parent_floor = note.sequence;
            }
        }
    }
    let purpose = if send_output { Purpose::Replaying } else { Purpose::Verifying };
    let tree = Tree {
        blank: Worker::launch_for(Arc::clone(&trace), purpose)?,
        send_output,
        births: Mutex::new(births),
        schedule: Mutex::new(schedule),
        changed: Condvar::new(),
    };
    thread::scope(|scope| {
        for _ in 1..Settings::default().parallelism.min(trace.images().len()) {
            scope.spawn(|| tree.work());
        }
        tree.work();
    });
    if let Some((_, error)) = lock(&tree.schedule).failure.take() {
        return Err(error);
    }
    // A parent that was killed as it forked may have had no time to say so.
    let births = lock(&tree.births);
    let has_ended = |id| trace.image(id).is_ok_and(|parent| parent.ending.is_some());
    let orphans = births.iter().filter(|(_, birth)| !births.contains_key(&birth.parent));
    let orphan = orphans.filter(|(_, birth)| has_ended(birth.parent)).map(|(&id, _)| id).min();
    orphan.map_or(Ok(()), |id| Err(Error::MissingStart(id)))
}

/// Whether the image was killed or cut off before it logged anything to replay.
fn was_lost_at_once(image: &Image) -> bool {
    image.ending.is_none() && image.batches.is_empty() && image.snapshots.is_empty()
}

impl Tree<'_> {
    fn work(&self) {
        let mut schedule = lock(&self.schedule);
        loop {
            if let Some(mut task) = schedule.take() {
                drop(schedule);
                let rank = task.rank;
                let turn = self.turn(&mut task);
                schedule = lock(&self.schedule);
                schedule.put_back(rank, task, turn);
                self.changed.notify_all();
            } else if schedule.taken.is_empty() {
                return;
            } else {
                schedule = self.changed.wait(schedule).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Runs a task until it has something to say.
    fn turn(&self, task: &mut Task) -> Result<Turn> {
        let image = self.blank.trace().image(task.rank.1)?;
        let worker = match &mut task.worker {
            Some(worker) => worker,
            None => {
                let worker = task.worker.insert(self.blank.fork()?);
                match worker.load(&beginning(image)?, None) {
                    Err(error) if image.ending.is_none() && error.is_incomplete_snapshot() => {
                        return Ok(Turn { is_over: true, ..Turn::default() });
                    }
                    result => result.map(|()| worker)?,
                }
            }
        };
        let snapshot = image.snapshots.get(task.snapshots_passed).filter(|_| !self.send_output);
        if !task.is_running {
            let limit = snapshot
                .map(|it| it.place.position)
                .or(task.is_finishing.then_some(image.last_position));
            let run =
                Run { goal: Goal::Fork, limit, hit_at_start: false, send_output: self.send_output };
            worker.send(&Command::Run(run))?;
        }
        let report = worker.report(None)?;
        task.is_running = matches!(report, Report::Output(_));
        let mut turn = Turn::default();
        match report {
            Report::Output(output) => {
                task.rank.0 = output.iter().map(|piece| piece.sequence).fold(task.rank.0, Ord::max);
                turn.output = output;
            }
            Report::Progress(progress) => match progress.halt {
                Halt::Paused => {}
                Halt::Fork(child) => {
                    if let Some(birth) = self.claim_birth(image.id, child) {
                        task.rank.0 = task.rank.0.max(birth.parent_floor);
                        let mut copy = worker.fork()?;
                        copy.load(&Command::EnterChild, None)?;
                        turn.child = Some(Task::new((birth.child_floor, child), Some(copy)));
                    }
                }
                Halt::Limit if snapshot.is_some() => {
                    snapshots::check(worker, image, task.snapshots_passed)?;
                    task.snapshots_passed += 1;
                }
                Halt::Over if !task.is_finishing && image.ending.is_none() => {
                    task.is_finishing = true
                }
                Halt::Over | Halt::Limit | Halt::Found => turn.is_over = true,
            },
        }
        Ok(turn)
    }

    /// The trace may have been cut down to leave the child out.
    fn claim_birth(&self, parent: ImageId, child: ImageId) -> Option<Birth> {
        let mut births = lock(&self.births);
        births.get(&child).filter(|birth| birth.parent == parent)?;
        births.remove(&child)
    }
}

impl Schedule<'_> {
    fn take(&mut self) -> Option<Task> {
        let first = self.waiting.first_entry()?;
        let rank = *first.key();
        let is_lowest = self.taken.first().is_none_or(|&taken| rank < taken);
        let has_room = self.output_size < MAX_WAITING_OUTPUT && self.workers < MAX_WORKERS;
        let is_moot = self.failure.as_ref().is_some_and(|(failed, _)| *failed < rank);
        if is_moot || !(is_lowest || has_room) {
            return None;
        }
        let task = first.remove();
        self.workers += usize::from(task.worker.is_none());
        self.taken.insert(rank);
        Some(task)
    }

    fn put_back(&mut self, taken_as: Rank, task: Task, turn: Result<Turn>) {
        self.taken.remove(&taken_as);
        match turn {
            Err(error) => self.fail(taken_as, error),
            Ok(Turn { output, child, is_over }) => {
                self.workers = self.workers + usize::from(child.is_some()) - usize::from(is_over);
                for task in child.into_iter().chain((!is_over).then_some(task)) {
                    self.waiting.insert(task.rank, task);
                }
                for piece in output {
                    self.pieces_seen += 1;
                    self.output_size += size_in_memory(&piece);
                    self.output.insert((piece.sequence, self.pieces_seen), piece);
                }
            }
        }
        if let Err(error) = self.pass_output_on() {
            self.sink = None;
            self.fail((Sequence(0), ImageId(0)), Error::Output(error));
        }
    }

    fn fail(&mut self, rank: Rank, error: Error) {
        if self.failure.as_ref().is_none_or(|(failed, _)| rank < *failed) {
            self.failure = Some((rank, error));
        }
    }

    fn pass_output_on(&mut self) -> io::Result<()> {
        let failed = self.failure.as_ref().map(|(rank, _)| rank);
        let lowest = [self.waiting.keys().next(), self.taken.first(), failed].into_iter().flatten();
        let floor = lowest.min().map_or(Sequence(u64::MAX), |rank| rank.0);
        while let Some(entry) = self.output.first_entry().filter(|entry| entry.key().0 <= floor) {
            let piece = entry.remove();
            self.output_size -= size_in_memory(&piece);
            self.sink.as_mut().map_or(Ok(()), |sink| sink(&piece))?;
        }
        Ok(())
    }
}
