//! Where a runner comes from: a spare, a checkpoint, a snapshot or the start.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backspool_replay_engine::protocol::Goal;
use backspool_trace_format::file::{OpenSnapshot, Snapshot};
use backspool_trace_format::{EventKind, FileId, Position};

use super::{Arrival, Journey, Runner, Timeline};
use crate::worker::Worker;
use crate::{Control, Error, Result, WorkerFault, lock, origin, snapshots};

/// One for a search, and one for the jump to what it finds.
const MAX_SPARES: usize = 2;
/// Loading so many bytes of a snapshot takes about as long as replaying one tick.
const SNAPSHOT_BYTES_PER_TICK: u64 = 1;
/// So many ticks are replayed at once, so nothing is gained by showing a snapshot instead.
const QUICK_REPLAY: u64 = 1 << 22;

fn ticks_between(from: Position, to: Position) -> u64 {
    to.ticks.0.saturating_sub(from.ticks.0)
}

impl Timeline {
    /// The position that a runner for `target` would start from.
    pub fn base(&self, target: Position) -> Position {
        let spares = lock(&self.spares);
        let anchor = spares.iter().filter_map(|spare| spare.worker.anchor_for(target)).max();
        drop(spares);
        anchor.unwrap_or_else(|| {
            let parked = self.parked_before(target).unwrap_or(self.start);
            self.better_snapshot(parked, target)
                .map_or(parked, |it| self.snapshots()[it].place.position)
        })
    }

    /// The position of the latest checkpoint at or before `target`.
    pub fn parked_before(&self, target: Position) -> Option<Position> {
        self.checkpoints().before(target).map(|worker| worker.position())
    }

    fn blank(&self) -> Result<Arc<Worker>> {
        let mut blank = lock(&self.blank);
        if !blank.is_alive() {
            *blank = Arc::new(Worker::launch(Arc::clone(&self.trace))?);
        }
        Ok(Arc::clone(&blank))
    }

    /// A file that the program mapped.
    pub fn mapped_file(&self, id: FileId) -> Result<File> {
        self.blank()?.mapped_file(id)
    }

    fn snapshots(&self) -> &[Snapshot] {
        self.trace().image(self.image).map_or(&[], |image| &image.snapshots[..self.loading.len()])
    }

    /// The latest snapshot up to `target`, if loading it is quicker than replaying from `parked`.
    fn better_snapshot(&self, parked: Position, target: Position) -> Option<usize> {
        let index = self.snapshots().iter().rposition(|it| it.place.position <= target)?;
        let snapshot = &self.snapshots()[index];
        let saved = ticks_between(parked, snapshot.place.position);
        (saved > snapshot.size / SNAPSHOT_BYTES_PER_TICK).then_some(index)
    }

    /// A snapshot that shows `target` sooner than a worker could get there.
    pub fn snapshot_at(&self, target: Position) -> Result<Option<Arc<OpenSnapshot>>> {
        let is_near =
            self.parked_before(target).is_some_and(|it| ticks_between(it, target) < QUICK_REPLAY);
        let index = self.snapshots().iter().rposition(|it| it.place.position == target);
        let Some(index) = index.filter(|_| !is_near) else { return Ok(None) };
        let place = self.snapshots()[index].place;
        let image = self.trace().image(self.image)?;
        // Such an event is a part of the state at its position.
        if snapshots::next_event_there(self.trace(), image, place)? == Some(EventKind::Effects) {
            return Ok(None);
        }
        self.blank()?.snapshot(self.image, index).map(Some)
    }

    /// Keeps a runner as a spare, if it has an anchor.
    pub fn keep_if_anchored(&self, runner: Runner) {
        if runner.is_anchored() && runner.worker.is_sound() {
            let mut spares = lock(&self.spares);
            spares.push(runner);
            if spares.len() > MAX_SPARES {
                spares.remove(0);
            }
        }
    }

    /// The spare with the nearest anchor, and that anchor.
    fn take_spare(&self, target: Position) -> Option<(Runner, Position)> {
        let mut spares = lock(&self.spares);
        spares.retain(|spare| spare.worker.is_alive());
        let usable = |index: usize| Some((spares[index].worker.anchor_for(target)?, index));
        let (anchor, best) = (0..spares.len()).filter_map(usable).max()?;
        Some((spares.remove(best), anchor))
    }

    /// A runner at or before `target`, and no earlier than [`Self::base`].
    pub(super) fn runner_before(&self, target: Position, control: &Control) -> Result<Runner> {
        if let Some((mut spare, anchor)) = self.take_spare(target) {
            if spare.position() > target {
                spare.worker.rewind(anchor)?;
            }
            spare.replayed = Duration::ZERO;
            return Ok(spare);
        }
        let wanted =
            || self.better_snapshot(self.parked_before(target).unwrap_or(self.start), target);
        while let Some(index) = wanted() {
            // Whoever is loading it already leaves a checkpoint there.
            let Ok(_turn) = self.loading[index].try_lock() else {
                if control.is_cancelled() {
                    return Err(WorkerFault::Abandoned.into());
                }
                std::thread::sleep(Duration::from_millis(2));
                continue;
            };
            let image = self.trace().image(self.image)?;
            let mut runner = Runner::new(self.blank()?.fork()?);
            runner.worker.load(&origin::restoration(image, index), Some(control))?;
            return self.first_of_its_line(runner, image.snapshots[index].place.position);
        }
        self.fork_of_checkpoint(target, control)
    }

    fn fork_of_checkpoint(&self, target: Position, control: &Control) -> Result<Runner> {
        loop {
            let Some(parked) = self.checkpoints().before(target).cloned() else {
                let use_snapshots = self.settings.use_snapshots;
                let worker =
                    origin::start(&*self.blank()?, self.image, use_snapshots, Some(control))?;
                return self.first_of_its_line(Runner::new(worker), self.start);
            };
            self.forks.fetch_add(1, Ordering::Relaxed);
            match parked.fork_unless_cancelled(control) {
                Err(Error::Worker(WorkerFault::Abandoned)) => {
                    return Err(WorkerFault::Abandoned.into());
                }
                // Short of memory, the kernel kills workers first. An earlier one will do.
                Err(Error::Worker(_)) => self.checkpoints().discard(parked.position()),
                result => return result.map(Runner::new),
            }
        }
    }

    fn first_of_its_line(&self, mut runner: Runner, expected: Position) -> Result<Runner> {
        if runner.position() != expected {
            return Err(WorkerFault::Protocol.into());
        }
        self.checkpoint(&mut runner)?;
        Ok(runner)
    }

    /// A runner at `target` that shares its pages with the checkpoints before it.
    pub fn reach_without_snapshots(&self, target: Position, control: &Control) -> Result<Runner> {
        let mut runner = self.fork_of_checkpoint(target, control)?;
        match self.travel(&mut runner, Journey::new(Goal::Limit, target), control)? {
            Arrival::Done(_) => Ok(runner),
            Arrival::Interrupted => Err(WorkerFault::Abandoned.into()),
        }
    }
}
