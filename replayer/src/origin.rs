//! Where an image starts and ends, and how a worker gets to its start.

use backspool_replay_engine::protocol::{BatchId, Command, Goal, Halt, Restoration, Run};
use backspool_trace_format::file::{self, Image, Trace};
use backspool_trace_format::frame::decode;
use backspool_trace_format::{Event, EventKind, ImageId, Origin, Position, Ticks};

use crate::worker::Worker;
use crate::{Control, Error, Result};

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
pub fn start(blank: &Worker, id: ImageId) -> Result<Worker> {
    let trace = blank.trace();
    let mut forked = Vec::new();
    let mut ancestor = trace.image(id)?;
    while let Some(parent) = forking_parent(trace, ancestor) {
        forked.push(ancestor.id);
        ancestor = parent;
    }
    let mut worker = blank.fork()?;
    worker.load(&beginning(ancestor)?, None)?;
    let run = Run { goal: Goal::Fork, limit: None, hit_at_start: false, send_output: false };
    for &child in forked.iter().rev() {
        loop {
            match worker.run(run, &Control::default(), &mut drop)?.halt {
                Halt::Fork(next) if next == child => break,
                Halt::Over => return Err(Error::MissingStart(child)),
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
    let (first_frame, mut ticks) = image
        .snapshots
        .last()
        .map_or((0, 0), |snapshot| (snapshot.place.next_event, snapshot.place.last_event_ticks.0));
    let mut end = image.last_position;
    for batch in image.batches.iter().filter(|batch| batch.frames().end > first_frame) {
        let frames = trace.read_batch(batch)?;
        for (_, frame) in batch.frames().zip(frames.iter()).filter(|(n, _)| *n >= first_frame) {
            let event: Event = decode(frame.record).map_err(|_| file::Error::Damaged {
                offset: batch.offset(),
                cause: "an event is malformed",
            })?;
            ticks = ticks.saturating_add(event.ticks_since_last);
            if event.kind != EventKind::Prelude {
                end = end.max(Position { ticks: Ticks(ticks), pc: event.pc });
            }
        }
    }
    Ok(end)
}
