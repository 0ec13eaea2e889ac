//! What the notes of one image say, arranged for look-up. None of it needs a replay.

use std::collections::BTreeMap;

use backspool_trace_format::file::Topics;
use backspool_trace_format::{Ending, Mark, Note, NoteKind, Position, Sequence, Start, ThreadId};

use super::Notes;

/// The life of one thread.
#[derive(Clone, Debug, Default)]
pub struct ThreadLife {
    /// The trace's id for it.
    pub id: ThreadId,
    /// Its id in the kernel.
    pub tid: Option<u32>,
    /// The thread that made it.
    pub parent: Option<ThreadId>,
    /// Where it was made.
    pub start: Position,
    /// Where it ended, unless it lasted as long as the image.
    pub end: Option<Position>,
    /// Its last panic.
    pub last_panic: Option<Sequence>,
    /// The names that it was given, in order.
    names: Vec<(Position, String)>,
}

impl ThreadLife {
    pub(super) fn first_given_name(&self) -> Option<&str> {
        self.names.first().map(|(_, name)| name.as_str())
    }
}

/// The notes of one image.
pub struct History {
    notes: Notes,
    threads: BTreeMap<ThreadId, ThreadLife>,
}

impl History {
    pub(super) fn new(notes: Notes) -> Self {
        fn life(threads: &mut BTreeMap<ThreadId, ThreadLife>, id: ThreadId) -> &mut ThreadLife {
            threads.entry(id).or_insert_with(|| ThreadLife { id, ..ThreadLife::default() })
        }
        let mut threads = BTreeMap::new();
        for note in notes.about(Topics::LIFE | Topics::THREADS | Topics::PANICS) {
            match &note.kind {
                NoteKind::Started(start) => life(&mut threads, note.thread).tid = Some(start.pid),
                NoteKind::ThreadStarted { thread, tid } => {
                    let life = life(&mut threads, *thread);
                    (life.tid, life.start) = (Some(*tid), note.position);
                    // Ids rise, which keeps the family tree of a forged trace free of cycles.
                    life.parent = Some(note.thread).filter(|parent| parent < thread);
                }
                NoteKind::ThreadEnded => life(&mut threads, note.thread).end = Some(note.position),
                NoteKind::ThreadNamed { thread, name } => {
                    let name = String::from_utf8_lossy(name).into_owned();
                    life(&mut threads, *thread).names.push((note.position, name));
                }
                NoteKind::Mark(Mark::Panic) => {
                    life(&mut threads, note.thread).last_panic = Some(note.sequence);
                }
                _ => {}
            }
        }
        Self { notes, threads }
    }

    /// The notes themselves.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// How the image began.
    pub fn start(&self) -> Option<&Start> {
        match &self.notes.about(Topics::LIFE).next()?.kind {
            NoteKind::Started(start) => Some(start),
            _ => None,
        }
    }

    /// How the image ended, unless it was cut off.
    pub fn ending(&self) -> Option<(&Note, Ending)> {
        let last = self.notes.about(Topics::LIFE).next_back()?;
        let NoteKind::Ended(ending) = last.kind else { return None };
        Some((last, ending))
    }

    /// The panics, throws, failed assertions and aborts, in order.
    pub fn marks(&self) -> impl DoubleEndedIterator<Item = (&Note, Mark)> {
        self.notes.about(Topics::MARKS).filter_map(|note| match note.kind {
            NoteKind::Mark(mark) => Some((note, mark)),
            _ => None,
        })
    }

    /// The panics with this mark, in order.
    pub fn panics(&self, mark: Mark) -> impl DoubleEndedIterator<Item = &Note> {
        self.notes.about(Topics::PANICS).filter(move |note| note.kind == NoteKind::Mark(mark))
    }

    /// Every thread that ever ran.
    pub fn threads(&self) -> impl Iterator<Item = &ThreadLife> {
        self.threads.values()
    }

    /// The thread with this id.
    pub fn thread(&self, id: ThreadId) -> Option<&ThreadLife> {
        self.threads.get(&id)
    }

    /// The name that a thread had at `position`: its own, or the one that it inherited.
    pub fn thread_name(&self, id: ThreadId, mut position: Position) -> Option<&str> {
        self.lineage(id).find_map(|thread| {
            let given = thread.names.iter().rfind(|(since, _)| *since <= position);
            position = thread.start;
            given.map(|(_, name)| name.as_str())
        })
    }

    /// A thread, the one that made it, and so on.
    fn lineage(&self, id: ThreadId) -> impl Iterator<Item = &ThreadLife> {
        std::iter::successors(self.thread(id), |thread| self.thread(thread.parent?))
    }

    pub(super) fn descends_from(&self, id: ThreadId, ancestor: ThreadId) -> bool {
        id == ancestor || self.lineage(id).any(|thread| thread.id == ancestor)
    }

    /// The child of the main thread that `id` descends from, or the main thread itself. In a test
    /// binary, that is the thread of its test.
    pub(super) fn test_thread_of(&self, id: ThreadId) -> ThreadId {
        self.lineage(id).filter(|thread| thread.parent.is_some()).last().map_or(id, |it| it.id)
    }

    /// Nanoseconds into the recording at `position`, judged by the notes on either side.
    pub fn time_at(&self, position: Position) -> Option<u64> {
        let (earlier, later) = match self.notes.around(position) {
            (Some(earlier), Some(later)) => (earlier, later),
            (earlier, later) => return Some(earlier.or(later)?.time),
        };
        let ticks_to =
            |to: Position| u128::from(to.ticks.0.saturating_sub(earlier.position.ticks.0));
        let elapsed = u128::from(later.time.saturating_sub(earlier.time)) * ticks_to(position);
        let elapsed = elapsed.checked_div(ticks_to(later.position)).unwrap_or(0);
        Some(earlier.time.saturating_add(elapsed as u64))
    }
}
