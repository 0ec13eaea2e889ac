//! The frames of one image that `--last` may yet keep, compressed in memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use backspool_record_engine::protocol::Frozen;
use backspool_trace_format::file::{Loss, append_frame};
use backspool_trace_format::frame::{Frame, Stream, decode};
use backspool_trace_format::{Note, NoteKind, Origin, Position, ThreadId};
use rkyv::util::AlignedVec;

struct Batch {
    /// The number of the frame after its last.
    end: u64,
    compressed: Vec<u8>,
}

impl Batch {
    fn bytes(&self) -> Vec<u8> {
        zstd::decode_all(&self.compressed[..]).expect("it was compressed here")
    }
}

fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        Frame::parse(bytes).ok().inspect(|frame| bytes = &bytes[frame.header.frame_size()..])
    })
}

fn notes(bytes: &[u8]) -> impl Iterator<Item = Note> {
    let mut record = AlignedVec::<16>::new();
    frames(bytes).filter_map(move |frame| {
        record.clear();
        record.extend_from_slice(frame.record);
        decode(&record).ok()
    })
}

/// The notes of the dropped past that still hold.
#[derive(Default)]
struct Lasting {
    threads: BTreeMap<ThreadId, [Option<Note>; 2]>,
    others: Vec<Note>,
    files: BTreeSet<Vec<u8>>,
}

impl Lasting {
    fn add(&mut self, note: Note) {
        match note.kind {
            NoteKind::ThreadStarted { thread, .. } => {
                self.threads.entry(thread).or_default()[0] = Some(note)
            }
            NoteKind::ThreadNamed { thread, .. } => {
                self.threads.entry(thread).or_default()[1] = Some(note)
            }
            NoteKind::ThreadEnded => drop(self.threads.remove(&note.thread)),
            NoteKind::FileOpened { ref path, .. } if self.files.insert(path.clone()) => {
                self.others.push(note)
            }
            NoteKind::Started(_) | NoteKind::Warning(_) => self.others.push(note),
            _ => {}
        }
    }

    /// All of them, as if noted at the moment of `first`.
    fn into_notes(self, first: &Frozen) -> Vec<Note> {
        let all = self.others.into_iter().chain(self.threads.into_values().flatten().flatten());
        let mut notes: Vec<Note> =
            all.map(|note| Note { position: first.position, ..note }).collect();
        notes.sort_by_key(|note| note.sequence);
        notes
    }
}

#[derive(Default)]
pub struct Held {
    pub loss: Option<Loss>,
    start: Option<(Origin, Position)>,
    event_count: u64,
    events: VecDeque<Batch>,
    /// Each with the position of its last note.
    notes: VecDeque<(Position, Batch)>,
    lasting: Lasting,
}

impl Held {
    /// Where the image came from, and at which position.
    pub fn origin(&self) -> Option<(Origin, Position)> {
        self.start
    }

    pub fn add(&mut self, stream: Stream, bytes: &[u8]) {
        let compressed = zstd::bulk::compress(bytes, 1).expect("memory can be compressed");
        if stream == Stream::Events {
            self.event_count += frames(bytes).count() as u64;
            return self.events.push_back(Batch { end: self.event_count, compressed });
        }
        let mut last = Position::default();
        for note in notes(bytes) {
            if let NoteKind::Started(start) = &note.kind {
                self.start = Some((start.origin, note.position));
            }
            last = note.position;
        }
        self.notes.push_back((last, Batch { end: 0, compressed }));
    }

    /// Drops the batches that lie wholly before a copy.
    pub fn forget_before(&mut self, first: &Frozen) {
        while self.events.pop_front_if(|batch| batch.end <= first.next_event).is_some() {}
        while let Some((_, batch)) = self.notes.pop_front_if(|(last, _)| *last < first.position) {
            notes(&batch.bytes()).for_each(|note| self.lasting.add(note));
        }
    }

    /// The batches of events and of notes, from the moment of `first` if there is one.
    pub fn into_batches(mut self, first: Option<Frozen>) -> [Box<dyn Iterator<Item = Vec<u8>>>; 2] {
        let (mut first_events, mut first_notes) = (Vec::new(), Vec::new());
        if let Some(first) = first {
            self.forget_before(&first);
            if let Some(batch) = self.events.pop_front() {
                let bytes = batch.bytes();
                let dropped =
                    frames(&bytes).count().saturating_sub((batch.end - first.next_event) as usize);
                first_events.push(
                    bytes[frames(&bytes)
                        .take(dropped)
                        .map(|frame| frame.header.frame_size())
                        .sum()..]
                        .to_vec(),
                );
            }
            let straddling =
                self.notes.pop_front().map(|(_, batch)| batch.bytes()).unwrap_or_default();
            let is_past = |note: &Note| {
                note.position < first.position || matches!(note.kind, NoteKind::Started(_))
            };
            let (before, after): (Vec<_>, Vec<_>) = notes(&straddling).partition(is_past);
            before.into_iter().for_each(|note| self.lasting.add(note));
            let all = [self.lasting.into_notes(&first), after].concat();
            first_notes.extend(all.chunks(32).map(|notes| {
                let mut bytes = Vec::new();
                notes.iter().for_each(|note| {
                    append_frame(&mut bytes, Stream::Notes, note, &[])
                        .expect("it came from a frame")
                });
                bytes
            }));
        }
        [
            Box::new(
                first_events.into_iter().chain(self.events.into_iter().map(|batch| batch.bytes())),
            ),
            Box::new(
                first_notes
                    .into_iter()
                    .chain(self.notes.into_iter().map(|(_, batch)| batch.bytes())),
            ),
        ]
    }
}
