//! Where an image starts and ends, and how a worker gets to its start.

use std::sync::atomic::{AtomicUsize, Ordering};

use backspool_replay_engine::protocol::{BatchId, Command, Goal, Halt, Restoration, Run};
use backspool_trace_format::file::{Image, Snapshot, Trace};
use backspool_trace_format::{ImageId, Origin, Position};

use crate::worker::Worker;
use crate::{Control, Error, Result, WorkerFault, events};

/// How many images this process has begun to replay, from any trace.
pub static IMAGES_STARTED: AtomicUsize = AtomicUsize::new(0);

/// The image that forked this one, if the trace has it.
pub fn forking_parent<'a>(trace: &'a Trace, image: &Image) -> Option<&'a Image> {
    match image.start.origin {
        Origin::Fork(parent) if parent < image.id && !image.is_shortened() => {
            trace.image(parent).ok()
        }
        _ => None,
    }
}

/// The command that loads one of an image's snapshots.
pub fn restoration(image: &Image, index: usize) -> Command {
    let place = image.snapshots[index].place;
    let batch = image.batch_of(place.next_event);
    Command::Restore(Restoration {
        snapshot: BatchId { image: image.id, snapshot: Some(index as u32), index: 0 },
        ticks: place.position.ticks,
        batch: BatchId {
            image: image.id,
            snapshot: None,
            index: batch.unwrap_or(image.batches.len()) as u32,
        },
        first_frame: batch.map_or(place.next_event, |batch| image.batches[batch].frames().start),
        next_frame: place.next_event,
        last_event_ticks: place.last_event_ticks,
    })
}

/// The command that starts an image that has no [`forking_parent`].
pub fn beginning(image: &Image) -> Result<Command> {
    let has_first_event = image.batches.first().is_some_and(|batch| batch.frames().start == 0);
    if has_first_event && !image.is_shortened() && !matches!(image.start.origin, Origin::Fork(_)) {
        Ok(Command::Begin(image.id))
    } else if image.snapshots.is_empty() {
        Err(Error::MissingStart(image.id))
    } else {
        Ok(restoration(image, 0))
    }
}

/// A fork of `blank` at the start of an image, having replayed each ancestor up to its fork.
pub fn start(
    blank: &Worker,
    id: ImageId,
    use_snapshots: bool,
    control: Option<&Control>,
) -> Result<Worker> {
    let trace = blank.trace();
    let mut forked = Vec::new();
    let mut ancestor = trace.image(id)?;
    let first_command = loop {
        let Some(parent) = forking_parent(trace, ancestor) else { break beginning(ancestor)? };
        forked.push(ancestor.id);
        let is_before_fork =
            |it: &Snapshot| it.place.position.ticks < ancestor.first_position.ticks;
        match parent.snapshots.iter().rposition(is_before_fork).filter(|_| use_snapshots) {
            Some(index) => break restoration(parent, index),
            None => ancestor = parent,
        }
    };
    IMAGES_STARTED.fetch_add(1 + forked.len(), Ordering::Relaxed);
    let mut worker = blank.fork()?;
    worker.load(&first_command, control)?;
    let run = Run { goal: Goal::Fork, limit: None, hit_at_start: false, send_output: false };
    let control = control.cloned().unwrap_or_default();
    for &child in forked.iter().rev() {
        loop {
            match worker.run(run, &control, &mut drop)?.halt {
                Halt::Fork(next) if next == child => break,
                Halt::Over => return Err(Error::MissingStart(child)),
                _ if control.is_cancelled() => return Err(WorkerFault::Abandoned.into()),
                _ => {}
            }
        }
        worker.load(&Command::EnterChild, None)?;
    }
    Ok(worker)
}

/// The last position of an image. One that was killed ends at its last note or event.
pub fn end(trace: &Trace, image: &Image) -> Result<Position> {
    if image.ending.is_some() {
        return Ok(image.last_position);
    }
    let mut events = events::positioned(trace, image, image.snapshots.last().map(|it| it.place));
    events.try_fold(image.last_position, |end, event| Ok(end.max(event?.position)))
}
