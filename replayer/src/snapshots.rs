//! How the snapshots that were taken while recording relate to a replay.

use backspool_trace_format::file::{Image, SnapshotPlace, Trace};
use backspool_trace_format::{Address, EventKind, PAGE_SIZE, Span};

use crate::view::View;
use crate::worker::Worker;
use crate::{Error, Result, events};

/// The kind of the event that follows a snapshot at its very position.
pub fn next_event_there(
    trace: &Trace,
    image: &Image,
    place: SnapshotPlace,
) -> Result<Option<EventKind>> {
    let next = events::positioned(trace, image, Some(place)).next().transpose()?;
    Ok(next.filter(|event| event.position == place.position).map(|event| event.kind))
}

/// Checks a snapshot's threads, mappings and stored pages against a worker that has replayed up to it.
pub fn check(worker: &Worker, image: &Image, index: usize) -> Result<()> {
    let (trace, place) = (worker.trace(), image.snapshots[index].place);
    // A worker has had such effects already. A snapshot has what a faulting instruction got done.
    if matches!(next_event_there(trace, image, place)?, Some(EventKind::Effects | EventKind::Fault))
    {
        return Ok(());
    }
    let snapshot = worker.snapshot(image.id, index)?;
    let (stored, replayed) =
        (View::of_snapshot(snapshot.clone(), place.position), View::of_worker(worker)?);
    let differs = |part: String| {
        Err(Error::WrongSnapshot { image: image.id, position: place.position, part })
    };
    if (stored.position, stored.running, &stored.threads)
        != (replayed.position, replayed.running, &replayed.threads)
    {
        return differs("its threads".into());
    }
    if stored.mappings != replayed.mappings {
        return differs("its mappings".into());
    }
    let first_difference = |span: Span, bytes: &[u8]| -> Result<Option<Address>> {
        let replayed = worker.read(span)?;
        let page = PAGE_SIZE as usize;
        let index =
            replayed.chunks(page).zip(bytes.chunks(page)).position(|(one, other)| one != other);
        Ok(index.map(|index| span.start + index as u64 * PAGE_SIZE))
    };
    for run in snapshot.stored_pages(trace) {
        let (span, bytes) = run?;
        if let Some(address) = first_difference(span, &bytes)? {
            return differs(format!("the page at {address}"));
        }
    }
    Ok(())
}
