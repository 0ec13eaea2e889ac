//! Copies a trace, or the part of it that one process needs.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use super::{
    Batch, Description, Error, Image, Loss, OpenSnapshot, Outcome, Role, Snapshot, Status, Trace,
    Writer, append_frame,
};
use crate::frame::{MAX_FRAME_SIZE, Stream, decode};
use crate::{
    Backing, Effect, Ending, Event, EventKind, FileId, ImageId, Mapping, NoteKind, Origin,
};

/// An image that is copied.
struct Part<'a> {
    image: &'a Image,
    /// The child for whose sake alone it is kept.
    until_fork_of: Option<&'a Image>,
}

/// Writes a copy of `trace` to `out`.
///
/// With a `process`, the copy is a trace of that image and of those that it became by exec. If it
/// was forked, it also has its ancestors as far as the forks. Other mapped files are left out.
pub fn pack(trace: &Trace, process: Option<ImageId>, out: impl Write) -> Result<(), Error> {
    let mut description = trace.description().clone();
    let (parts, outcome) = match process {
        Some(id) => select(trace, id, &mut description)?,
        None => {
            let parts = trace.images().map(|image| (image.id, Part { image, until_fork_of: None }));
            (parts.collect(), trace.outcome())
        }
    };
    let mut mapped = HashSet::new();
    let counts = parts.values().map(|part| survey(trace, part, &mut mapped));
    let counts: Vec<u64> = counts.collect::<Result<_, _>>()?;

    let mut writer = Writer::new(out, &description)?;
    trace.warnings().iter().try_for_each(|text| writer.warning(text))?;
    trace.exposures().iter().try_for_each(|exposure| writer.exposure(exposure))?;
    for file in trace.files() {
        if let Role::Mapped(id) | Role::Debug(id) = file.role
            && process.is_some()
            && !mapped.contains(&id)
        {
            continue;
        }
        for piece in &file.contents.pieces {
            writer.append(&trace.piece_chunk(piece)?)?;
        }
        writer.file_record(file.clone())?;
    }
    let mut blocks = HashSet::new();
    for (part, count) in parts.values().zip(counts) {
        copy_events(trace, part.image, count, &mut writer)?;
        for snapshot in kept_snapshots(part.image, count) {
            copy_snapshot(trace, snapshot, &mut blocks, &mut writer)?;
        }
        copy_notes(trace, part, &mut writer)?;
    }
    writer.finish(outcome)?;
    Ok(())
}

/// The images that a process needs, and how it ended.
fn select<'a>(
    trace: &'a Trace,
    id: ImageId,
    description: &mut Description,
) -> Result<(BTreeMap<ImageId, Part<'a>>, Option<Outcome>), Error> {
    let first = trace.image(id)?;
    description.command.clone_from(&first.start.arguments);
    description.directory.clone_from(&first.start.directory);
    let mut parts = BTreeMap::from([(id, Part { image: first, until_fork_of: None })]);
    let mut child = first;
    while let (Origin::Fork(parent), false) = (child.start.origin, child.is_shortened()) {
        let image = trace.image(parent).map_err(|_| Error::NoFork(child.id))?;
        parts.insert(parent, Part { image, until_fork_of: Some(child) });
        child = image;
    }
    let mut last = first;
    while let Some(Ending::Executed(next)) = last.ending
        && let Some(image) = trace.image(next).ok().filter(|_| next > last.id)
    {
        parts.insert(next, Part { image, until_fork_of: None });
        last = image;
    }
    let status = match (last.loss, last.ending) {
        (Some(Loss::TimedOut), _) => Some(Status::TimedOut),
        (Some(Loss::Killed), _) => Some(Status::Killed),
        (_, Some(Ending::Exited(status))) => Some(Status::Exited(status)),
        (_, Some(Ending::Signalled(signal))) => Some(Status::Signalled(signal.number)),
        (_, Some(Ending::ExecutedUnrecorded)) => Some(Status::Unrecorded),
        _ => None,
    };
    let duration = last.last_time.saturating_sub(first.start_time);
    let features = trace.outcome().map(|outcome| outcome.features).unwrap_or_default();
    Ok((parts, status.map(|status| Outcome { status, duration, features })))
}

/// Calls `visit` with each event until it returns true, and gives the number of frames up to there.
fn find_event(
    trace: &Trace,
    batches: &[Batch],
    mut visit: impl FnMut(&Event) -> bool,
) -> Result<Option<u64>, Error> {
    for batch in batches {
        for (frame, number) in trace.read_batch(batch)?.iter().zip(batch.frames()) {
            let event =
                decode(frame.record).map_err(|_| batch.0.damaged("an event is malformed"))?;
            if visit(&event) {
                return Ok(Some(number + 1));
            }
        }
    }
    Ok(None)
}

/// Adds the files that a part maps to `mapped`, and returns how many of its events are kept.
fn survey(trace: &Trace, part: &Part<'_>, mapped: &mut HashSet<FileId>) -> Result<u64, Error> {
    let child = part.until_fork_of.map(|child| child.id);
    let mut add = |mapping: &Mapping| {
        if let Backing::File(place) = mapping.backing {
            mapped.insert(place.file);
        }
    };
    // Any other snapshot can only map what the events before it have.
    for snapshot in part.image.snapshots.iter().filter(|snapshot| snapshot.begins_image) {
        OpenSnapshot::new(trace, snapshot)?.contents().state.mappings.iter().for_each(&mut add);
    }
    let mut has_forked = false;
    let mut visit = |event: &Event| {
        for effect in &event.effects {
            match effect {
                Effect::Fork(forked) => has_forked |= Some(*forked) == child,
                Effect::Map(mapping) => add(mapping),
                _ => {}
            }
        }
        has_forked && event.kind != EventKind::Prelude
    };
    match (find_event(trace, &part.image.batches, &mut visit)?, child) {
        (Some(count), _) => Ok(count),
        (None, Some(child)) => Err(Error::NoFork(child)),
        (None, None) => Ok(part.image.event_count()),
    }
}

fn copy_events(
    trace: &Trace,
    image: &Image,
    count: u64,
    writer: &mut Writer<impl Write>,
) -> Result<(), Error> {
    for batch in image.batches.iter().take_while(|batch| batch.frames().start < count) {
        if batch.frames().end <= count {
            writer.append(&trace.batch_chunk(batch)?)?;
            continue;
        }
        let frames = trace.read_batch(batch)?;
        let kept = frames.iter().take((count - batch.frames().start) as usize);
        let length = kept.map(|frame| frame.header.frame_size()).sum();
        writer.frames(image.id, Stream::Events, &frames[..length])?;
    }
    Ok(())
}

fn kept_snapshots(image: &Image, count: u64) -> impl Iterator<Item = &Snapshot> {
    let is_whole = count == image.event_count();
    image.snapshots.iter().filter(move |it| is_whole || it.place.next_event < count)
}

/// `blocks` holds the numbers of those that have been copied.
fn copy_snapshot(
    trace: &Trace,
    snapshot: &Snapshot,
    blocks: &mut HashSet<u32>,
    writer: &mut Writer<impl Write>,
) -> Result<(), Error> {
    let open = OpenSnapshot::new(trace, snapshot)?;
    let numbers = open.contents().pages.iter().map(|run| run.block);
    for block in
        numbers.filter(|&number| blocks.insert(number)).filter_map(|number| trace.block(number))
    {
        writer.append(&trace.source().chunk(block)?)?;
    }
    let contents = trace.source().chunk(&snapshot.contents)?;
    Ok(writer.snapshot(&contents, snapshot.place, snapshot.size, snapshot.begins_image)?)
}

fn copy_notes(
    trace: &Trace,
    part: &Part<'_>,
    writer: &mut Writer<impl Write>,
) -> Result<(), Error> {
    let id = part.image.id;
    let mut frames = Vec::new();
    for (index, note) in trace.notes(id).enumerate() {
        let note = note?;
        let child = part.until_fork_of.filter(|_| index > 0);
        if child.is_some_and(|child| note.position > child.first_position) {
            break;
        }
        append_frame(&mut frames, Stream::Notes, &note, &[])?;
        if child.is_some_and(|child| note.kind == NoteKind::Spawned(child.id)) {
            break;
        }
        if frames.len() >= MAX_FRAME_SIZE / 2 {
            writer.frames(id, Stream::Notes, &std::mem::take(&mut frames))?;
        }
    }
    writer.frames(id, Stream::Notes, &frames)?;
    if let Some(loss) = part.until_fork_of.map(|_| Loss::Trimmed).or(part.image.loss) {
        writer.loss(id, loss)?;
    }
    Ok(())
}
