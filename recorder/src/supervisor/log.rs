//! One image's log: frames come out of its ring, and are sorted into batches by stream.

use backspool_trace_format::file::append_frame;
use backspool_trace_format::frame::{Frame, Malformed, Stream, decode};
use backspool_trace_format::{Ending, ImageId, Note, NoteKind, Origin};
use rkyv::util::AlignedVec;

use super::shared::Ring;
use crate::store::Item;
use crate::system::Process;

/// A batch is closed at the first frame that takes it past this. A seek decompresses one batch.
const BATCH_SIZE: usize = 512 << 10;

#[derive(Default)]
struct Batches(Vec<Vec<u8>>);

impl Batches {
    fn push(&mut self, frame: &[u8]) {
        match self.0.last_mut() {
            Some(batch) if batch.len() < BATCH_SIZE => batch.extend_from_slice(frame),
            _ => self.0.push(frame.to_vec()),
        }
    }

    fn take(&mut self, image: ImageId, stream: Stream) -> impl Iterator<Item = Item> + use<> {
        let batches = std::mem::take(&mut self.0);
        batches.into_iter().map(move |frames| Item::Frames { image, stream, frames })
    }
}

/// What has been drained from a log and not yet passed on.
#[derive(Default)]
pub struct Pending {
    events: Batches,
    notes: Batches,
    /// Whether any of the notes is more than a heartbeat.
    pub has_news: bool,
}

impl Pending {
    /// Events go first, so that no prefix of the trace has a note without the events before it.
    pub fn take(&mut self, image: ImageId) -> impl Iterator<Item = Item> + use<> {
        self.take_events(image).chain(self.notes.take(image, Stream::Notes))
    }

    pub fn take_events(&mut self, image: ImageId) -> impl Iterator<Item = Item> + use<> {
        self.events.take(image, Stream::Events)
    }
}

pub struct Log {
    pub ring: Ring,
    pub process: Process,
    pub pending: Pending,
    pub has_started: bool,
    /// The time of its first note.
    pub began: u64,
    pub ending: Option<Ending>,
    /// Whether it was running when the time was up.
    pub timed_out: bool,
    id: ImageId,
    /// A heartbeat at the latest place that the image is known to have reached.
    progress: Option<Note>,
    is_overwritten: bool,
}

impl Log {
    pub fn new(id: ImageId, ring: Ring, process: Process, timed_out: bool) -> Self {
        let (pending, has_started, ending) = (Pending::default(), false, None);
        Self {
            ring,
            process,
            pending,
            has_started,
            began: 0,
            ending,
            timed_out,
            id,
            progress: None,
            is_overwritten: false,
        }
    }

    /// Empties the ring by way of `buffer`, and returns how many bytes it held.
    ///
    /// It fails once if the guest overwrote the log. From then on the ring is emptied unread.
    pub fn drain(
        &mut self,
        buffer: &mut Vec<u8>,
        warnings: &mut Vec<String>,
    ) -> Result<usize, Malformed> {
        if self.is_overwritten {
            self.ring.skip();
            return Ok(0);
        }
        let wait = self.ring.last_wait();
        let drained = self.ring.drain(buffer).map_err(|_| Malformed);
        let result = drained.and_then(|()| self.sort(buffer, warnings));
        self.is_overwritten = result.is_err();
        if let (Ok(()), Some(progress), Some((position, thread))) =
            (result, &mut self.progress, wait)
            && position > progress.position
        {
            (progress.position, progress.thread) = (position, thread);
        }
        result.map(|()| buffer.len())
    }

    /// Ends the notes of an image that could not do so itself, with where it was last seen.
    pub fn note_last_sight(&mut self, time: u64) {
        let mut frame = Vec::new();
        if let Some(note) = self.progress.take().filter(|_| self.ending.is_none())
            && append_frame(&mut frame, Stream::Notes, &Note { time, ..note }, &[]).is_ok()
        {
            self.pending.notes.push(&frame);
        }
    }

    fn sort(&mut self, mut bytes: &[u8], warnings: &mut Vec<String>) -> Result<(), Malformed> {
        let mut record = AlignedVec::<16>::new();
        while !bytes.is_empty() {
            let frame = Frame::parse(bytes)?;
            let whole;
            (whole, bytes) = bytes.split_at(frame.header.frame_size());
            match frame.header.stream {
                Stream::Events => self.pending.events.push(whole),
                // Readers take the last note for the ending.
                Stream::Notes if self.ending.is_some() => {}
                Stream::Notes => {
                    record.clear();
                    record.extend_from_slice(frame.record);
                    let note: Note = decode(&record)?;
                    self.pending.has_news |= note.kind != NoteKind::Heartbeat;
                    self.heed(note, warnings)?;
                    self.pending.notes.push(whole);
                }
            }
        }
        Ok(())
    }

    fn heed(&mut self, note: Note, warnings: &mut Vec<String>) -> Result<(), Malformed> {
        match note.kind {
            NoteKind::Started(start) => match start.origin {
                Origin::Exec(parent) | Origin::Fork(parent) if parent >= self.id => {
                    return Err(Malformed);
                }
                _ => (self.has_started, self.began) = (true, note.time),
            },
            _ if !self.has_started => return Err(Malformed),
            NoteKind::Ended(ending) => self.ending = Some(ending),
            NoteKind::Warning(text) => warnings.push(text),
            _ => {}
        }
        self.progress = Some(Note { kind: NoteKind::Heartbeat, ..note });
        Ok(())
    }
}
