//! The notes of one image, read a batch at a time as they are asked for.
//!
//! A long recording has millions, and opening it needs a few. A damaged batch counts as empty: the
//! damage is reported by `verify`.

use std::sync::{Arc, OnceLock};

use backspool_trace_format::file::{NoteBatch, Topics, Trace};
use backspool_trace_format::{ImageId, Note, Position, Sequence};

/// The place before a note: the index of its batch, and its index there.
type Cursor = (usize, usize);

const START: Cursor = (0, 0);
const END: Cursor = (usize::MAX, 0);
/// A sample is about as large as the smaller of these.
const SAMPLED_BATCHES: usize = 400;
const SAMPLED_NOTES: usize = 200_000;

/// Each query gives the notes that are about any of its topics, in order.
pub struct Notes {
    trace: Arc<Trace>,
    image: ImageId,
    read: Vec<OnceLock<Box<[Note]>>>,
}

impl Notes {
    pub(super) fn new(trace: Arc<Trace>, image: ImageId) -> Self {
        let count = trace.image(image).map_or(0, |image| image.notes.len());
        Self { trace, image, read: vec![OnceLock::new(); count] }
    }

    /// Those of the whole image.
    pub fn about(&self, topics: Topics) -> impl DoubleEndedIterator<Item = &Note> + Clone {
        self.run(topics, START, END)
    }

    /// Those from `from` up to, but not including, `to`.
    pub fn between(
        &self,
        topics: Topics,
        from: Position,
        to: Position,
    ) -> impl DoubleEndedIterator<Item = &Note> + Clone {
        let [from, to] = [from, to].map(|limit| self.past(|note| note.position < limit));
        self.run(topics, from, to)
    }

    /// Those that came after the note with this number.
    pub fn after(&self, topics: Topics, sequence: Sequence) -> impl Iterator<Item = &Note> {
        self.run(topics, self.past(|note| note.sequence <= sequence), END)
    }

    /// The last note at or before `position`, and the first one after it.
    pub fn around(&self, position: Position) -> (Option<&Note>, Option<&Note>) {
        let (here, all) = (self.past(|note| note.position <= position), Topics::all());
        (self.run(all, START, here).next_back(), self.run(all, here, END).next())
    }

    /// All the notes of batches that are evenly spread, and of those that cover `topics`.
    pub fn sample(&self, topics: Topics) -> impl Iterator<Item = &Note> {
        let count: usize = self.batches().iter().map(NoteBatch::count).sum();
        let stride = (self.read.len() / SAMPLED_BATCHES).max(count / SAMPLED_NOTES).max(1);
        let batches = self.batches().iter().enumerate();
        let chosen = batches.filter(move |(index, it)| index % stride == 0 || it.may_cover(topics));
        chosen.flat_map(|(index, _)| self.batch(index))
    }

    /// Those in or next to a batch that covers `landmarks`.
    pub fn near(&self, topics: Topics, landmarks: Topics) -> impl Iterator<Item = &Note> + Clone {
        let batches = self.batches();
        let is_near = move |&index: &usize| {
            let around = &batches[index.saturating_sub(1)..batches.len().min(index + 2)];
            around.iter().any(|batch| batch.may_cover(landmarks))
        };
        let near = (0..batches.len()).filter(is_near);
        near.flat_map(move |index| self.run(topics, (index, 0), (index, batches[index].count())))
    }

    fn batches(&self) -> &[NoteBatch] {
        self.trace.image(self.image).map_or(&[], |image| &image.notes)
    }

    fn batch(&self, index: usize) -> &[Note] {
        let read = || self.trace.read_notes(&self.batches()[index]).unwrap_or_default().into();
        self.read[index].get_or_init(read)
    }

    /// The place after the notes that are early, which must all come first.
    fn past(&self, is_early: impl Fn(&Note) -> bool) -> Cursor {
        let index = self.read.partition_point(|batch| {
            let index = self.read.element_offset(batch).unwrap_or_default();
            (0..=index).rev().find_map(|index| self.batch(index).last()).is_none_or(&is_early)
        });
        if index < self.read.len() {
            (index, self.batch(index).partition_point(is_early))
        } else {
            END
        }
    }

    fn run(
        &self,
        topics: Topics,
        from: Cursor,
        to: Cursor,
    ) -> impl DoubleEndedIterator<Item = &Note> + Clone {
        let batches = self.batches();
        let indexes = from.0..batches.len().min(to.0.saturating_add(1));
        let notes =
            indexes.filter(move |&index| batches[index].may_cover(topics)).flat_map(move |index| {
                let notes = self.batch(index);
                let start = if index == from.0 { from.1 } else { 0 };
                let end = if index == to.0 { to.1 } else { notes.len() };
                notes.get(start..end).unwrap_or_default()
            });
        notes.filter(move |note| topics.cover(note))
    }
}

#[cfg(test)]
mod tests {
    use backspool_trace_format::file::{Description, Writer, append_frame};
    use backspool_trace_format::frame::Stream;
    use backspool_trace_format::{Address, Mark, NoteKind, Origin, Start, ThreadId, Ticks};

    use super::*;

    fn at(ticks: u64) -> Position {
        Position { ticks: Ticks(ticks), pc: Address(1) }
    }

    /// Three notes share each position, across the edges of batches too.
    fn written(count: u64) -> (Vec<Note>, Notes) {
        let start = Start {
            origin: Origin::Command,
            pid: 1,
            executable: Vec::new(),
            arguments: Vec::new(),
            directory: Vec::new(),
            auxiliary: Vec::new(),
        };
        let all = Vec::from_iter((0..count).map(|number| Note {
            sequence: Sequence(number),
            time: number,
            position: at(number / 3 * 2 + 1),
            thread: ThreadId::FIRST,
            kind: match number % 17 {
                _ if number == 0 => NoteKind::Started(start.clone().into()),
                0 => NoteKind::Mark(Mark::Throw),
                _ => NoteKind::Heartbeat,
            },
        }));
        let mut writer = Writer::new(Vec::new(), &Description::default()).unwrap();
        for batch in all.chunks(4) {
            let mut frames = Vec::new();
            batch.iter().for_each(|it| append_frame(&mut frames, Stream::Notes, it, &[]).unwrap());
            writer.frames(ImageId::ROOT, Stream::Notes, &frames).unwrap();
        }
        let trace = Trace::from_bytes(writer.finish(None).unwrap()).unwrap();
        (all, Notes::new(Arc::new(trace), ImageId::ROOT))
    }

    #[test]
    fn queries_agree_with_a_scan_of_every_note() {
        let (all, notes) = written(50);
        for topics in [Topics::all(), Topics::MARKS] {
            let about = || all.iter().filter(|note| topics.cover(note));
            for (from, to) in (0..36).flat_map(|from| (0..36).map(move |to| (at(from), at(to)))) {
                let between = about().filter(|note| (from..to).contains(&note.position));
                assert!(notes.between(topics, from, to).eq(between), "{from} {to}");
            }
            for sequence in (0..52).map(Sequence) {
                let after = about().filter(|note| note.sequence > sequence);
                assert!(notes.after(topics, sequence).eq(after), "{sequence}");
            }
        }
        for here in (0..36).map(at) {
            let earlier = all.iter().rfind(|note| note.position <= here);
            assert_eq!(notes.around(here), (earlier, all.iter().find(|note| note.position > here)));
        }
    }

    #[test]
    fn a_look_up_reads_few_batches() {
        let (_, notes) = written(4096);
        assert_eq!(notes.around(at(1001)).0.unwrap().position, at(1001));
        assert_eq!(notes.about(Topics::LIFE).count(), 1);
        assert_eq!(notes.near(Topics::HEARTBEATS, Topics::LIFE).count(), 7);
        assert!(notes.read.iter().filter_map(OnceLock::get).count() < 16);
    }
}
