//! A cursor over an image's events, which holds one batch and asks for the next.

use core::ops::Range;

use backspool_trace_format::frame::{Frame, decode};
use backspool_trace_format::{Event, EventKind, ImageId, Position, Ticks};
use rkyv::util::AlignedVec;

use crate::link::Link;
use crate::protocol::{BatchId, Command, Invalid, Reply};

/// A place between two frames.
#[derive(Clone, Copy)]
pub struct Place {
    pub batch: BatchId,
    offset: usize,
    /// The number of the next frame.
    pub frame: u64,
    /// The ticks that the next event counts from.
    pub ticks: Ticks,
}

impl Place {
    /// The start of a batch, whose first frame has this number.
    pub fn new(batch: BatchId, frame: u64) -> Self {
        Self { batch, offset: 0, frame, ticks: Ticks(0) }
    }

    /// The start of an image's stream.
    pub fn start_of(image: ImageId) -> Self {
        Self::new(BatchId { image, snapshot: None, index: 0 }, 0)
    }
}

/// An event that has been read.
#[derive(Clone)]
pub struct Entry {
    pub event: Event,
    pub position: Position,
    /// The number of its frame.
    pub frame: u64,
    /// Where its first prelude is, if [`Events::next_with_preludes`] skipped any.
    pub preludes: Option<Place>,
    payload: Range<usize>,
}

impl Entry {
    /// An event that is in no stream, and writes nothing.
    pub fn unplaced(event: Event) -> Self {
        Self { event, position: Position::default(), frame: 0, preludes: None, payload: 0..0 }
    }
}

pub struct Events {
    pub place: Place,
    loaded: Option<BatchId>,
    bytes: AlignedVec,
}

impl Events {
    pub fn new(place: Place) -> Self {
        Self { place, loaded: None, bytes: AlignedVec::new() }
    }

    /// The payload of the entry that was read last.
    pub fn payload(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.payload.clone()]
    }

    fn load(&mut self, link: &Link) {
        if self.loaded != Some(self.place.batch) {
            link.send(&Reply::NeedBatch(self.place.batch));
            let (Command::Batch(size), _) = link.receive() else { panic!("a batch was due") };
            link.receive_bytes(&mut self.bytes, size as usize);
            self.loaded = Some(self.place.batch);
        }
    }

    /// Goes back to a place, and makes the payload of the entry before it readable again.
    pub fn return_to(&mut self, place: Place, link: &Link) {
        self.place = place;
        self.load(link);
    }

    /// The next frame's event, unless the stream is over.
    pub fn next(&mut self, link: &Link) -> Result<Option<Entry>, Invalid> {
        self.load(link);
        while self.place.offset >= self.bytes.len() {
            if self.bytes.is_empty() {
                return Ok(None);
            }
            (self.place.batch.index, self.place.offset) = (self.place.batch.index + 1, 0);
            self.load(link);
        }
        let place = &mut self.place;
        let frame = Frame::parse(&self.bytes[place.offset..]).map_err(|_| Invalid::Record)?;
        let event: Event = decode(frame.record).map_err(|_| Invalid::Record)?;
        let payload = place.offset + frame.header.payload_offset();
        place.offset += frame.header.frame_size();
        place.ticks.0 = place.ticks.0.saturating_add(event.ticks_since_last);
        place.frame += 1;
        Ok(Some(Entry {
            position: Position { ticks: place.ticks, pc: event.pc },
            event,
            frame: place.frame - 1,
            preludes: None,
            payload: payload..payload + frame.payload.len(),
        }))
    }

    /// The next event that has a position.
    ///
    /// Its preludes can hold gigabytes, so they are skipped now and read again when it is applied.
    pub fn next_with_preludes(&mut self, link: &Link) -> Result<Option<Entry>, Invalid> {
        let (first, mut preludes) = (self.place, None);
        loop {
            match self.next(link)? {
                Some(entry) if entry.event.kind == EventKind::Prelude => preludes = Some(first),
                entry => return Ok(entry.map(|entry| Entry { preludes, ..entry })),
            }
        }
    }
}
