//! Reading an image's events in the controller, for people.

use std::collections::VecDeque;

use backspool_trace_format::file::{self, Image, SnapshotPlace, Trace};
use backspool_trace_format::frame::decode;
use backspool_trace_format::{Event, EventKind, Position, Ticks};

use crate::Result;

/// One event, with its place.
#[derive(Debug)]
pub struct NearbyEvent {
    /// The number of its frame.
    pub frame: u64,
    /// Its position.
    pub position: Position,
    /// What it is.
    pub kind: EventKind,
}

/// The events from frame `first` on, with their frame numbers.
pub fn numbered<'a>(
    trace: &'a Trace,
    image: &'a Image,
    first: u64,
) -> impl Iterator<Item = Result<(u64, Event)>> + 'a {
    let batches = &image.batches[image.batch_of(first).unwrap_or(image.batches.len())..];
    batches.iter().flat_map(move |batch| {
        let malformed =
            || file::Error::Damaged { offset: batch.offset(), cause: "an event is malformed" };
        match trace.read_batch(batch) {
            Ok(frames) => (batch.frames().zip(frames.iter()))
                .filter(|(number, _)| *number >= first)
                .map(|(number, frame)| Ok((number, decode(frame.record).map_err(|_| malformed())?)))
                .collect(),
            Err(error) => vec![Err(error.into())],
        }
    })
}

/// The events that have positions, from a snapshot or else the start.
pub fn positioned<'a>(
    trace: &'a Trace,
    image: &'a Image,
    from: Option<SnapshotPlace>,
) -> impl Iterator<Item = Result<NearbyEvent>> + 'a {
    let (first, mut ticks) = from.map_or((0, 0), |it| (it.next_event, it.last_event_ticks.0));
    let events = numbered(trace, image, first).map(move |entry| {
        let (frame, event) = entry?;
        ticks = ticks.saturating_add(event.ticks_since_last);
        Ok(NearbyEvent {
            frame,
            position: Position { ticks: Ticks(ticks), pc: event.pc },
            kind: event.kind,
        })
    });
    events.filter(|event| !event.as_ref().is_ok_and(|it| it.kind == EventKind::Prelude))
}

/// Up to `count` system calls, signals and switches before `position`, and as many from it on.
pub fn around(
    trace: &Trace,
    image: &Image,
    position: Position,
    count: usize,
) -> Result<Vec<NearbyEvent>> {
    let places = image.snapshots.iter().map(|it| it.place).filter(|it| it.position <= position);
    let whole = (!image.is_shortened()).then_some(None);
    let mut found = VecDeque::new();
    // A later snapshot saves reading, unless too little lies between it and the position.
    for from in places.rev().map(Some).chain(whole) {
        found.clear();
        let mut before = 0;
        for event in positioned(trace, image, from) {
            let event = event?;
            use EventKind::{End, Signal, Switch, Syscall};
            if !matches!(event.kind, Syscall { .. } | Signal(_) | Switch { .. } | End(_)) {
                continue;
            }
            if event.position >= position && found.len() - before == count {
                break;
            }
            before += usize::from(event.position < position);
            found.push_back(event);
            if before > count {
                found.pop_front();
                before -= 1;
            }
        }
        if before == count {
            break;
        }
    }
    Ok(found.into())
}
