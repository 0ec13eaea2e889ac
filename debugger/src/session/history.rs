//! What the notes of one image say, arranged for look-up. None of it needs a replay.

use std::collections::BTreeMap;

use backspool_trace_format::{
    Address, Ending, Mark, Note, NoteKind, Position, Sequence, Start, ThreadId,
};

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
    /// The futexes that it waited on, in order.
    waits: Vec<(Position, Address)>,
}

impl ThreadLife {
    pub(super) fn last_wait_before(&self, position: Position) -> Option<Address> {
        let earlier = &self.waits[..self.waits.partition_point(|(since, _)| *since <= position)];
        earlier.last().map(|(_, futex)| *futex)
    }

    pub(super) fn first_given_name(&self) -> Option<&str> {
        self.names.first().map(|(_, name)| name.as_str())
    }
}

/// The notes of one image.
#[derive(Default)]
pub struct History {
    notes: Vec<Note>,
    /// Indexes of the notes that are marks.
    marks: Vec<(usize, Mark)>,
    threads: BTreeMap<ThreadId, ThreadLife>,
}

impl History {
    /// Arranges `notes`, which are in the order written.
    pub fn new(notes: Vec<Note>) -> Self {
        let mut history = Self::default();
        for (index, note) in notes.iter().enumerate() {
            match &note.kind {
                NoteKind::Started(start) => history.life(note.thread).tid = Some(start.pid),
                NoteKind::ThreadStarted { thread, tid } => {
                    let life = history.life(*thread);
                    (life.tid, life.start) = (Some(*tid), note.position);
                    // Ids rise, which keeps the family tree of a forged trace free of cycles.
                    life.parent = Some(note.thread).filter(|parent| parent < thread);
                }
                NoteKind::ThreadEnded => history.life(note.thread).end = Some(note.position),
                NoteKind::ThreadNamed { thread, name } => {
                    let name = String::from_utf8_lossy(name).into_owned();
                    history.life(*thread).names.push((note.position, name));
                }
                NoteKind::Wait(futex) => {
                    history.life(note.thread).waits.push((note.position, *futex))
                }
                NoteKind::Mark(mark) => {
                    history.marks.push((index, *mark));
                    if *mark == Mark::Panic {
                        history.life(note.thread).last_panic = Some(note.sequence);
                    }
                }
                _ => {}
            }
        }
        Self { notes, ..history }
    }

    fn life(&mut self, id: ThreadId) -> &mut ThreadLife {
        self.threads.entry(id).or_insert_with(|| ThreadLife { id, ..ThreadLife::default() })
    }

    /// Every note, in order.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The notes from `from` up to, but not including, `to`.
    pub fn between(&self, from: Position, to: Position) -> &[Note] {
        let before = |position| self.notes.partition_point(|note| note.position < position);
        self.notes.get(before(from)..before(to)).unwrap_or_default()
    }

    /// How the image began.
    pub fn start(&self) -> Option<&Start> {
        match &self.notes.first()?.kind {
            NoteKind::Started(start) => Some(start),
            _ => None,
        }
    }

    /// How the image ended, unless it was cut off.
    pub fn ending(&self) -> Option<(&Note, Ending)> {
        self.notes.iter().rev().find_map(|note| match note.kind {
            NoteKind::Ended(ending) => Some((note, ending)),
            _ => None,
        })
    }

    /// The panics, throws, failed assertions and aborts, in order.
    pub fn marks(&self) -> impl DoubleEndedIterator<Item = (&Note, Mark)> {
        self.marks.iter().map(|&(index, mark)| (&self.notes[index], mark))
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
        let after = self.notes.partition_point(|note| note.position <= position);
        let earlier = self.notes.get(after.saturating_sub(1))?;
        let Some(later) = self.notes.get(after) else { return Some(earlier.time) };
        let ticks_to =
            |to: Position| u128::from(to.ticks.0.saturating_sub(earlier.position.ticks.0));
        let elapsed = u128::from(later.time.saturating_sub(earlier.time)) * ticks_to(position);
        let elapsed = elapsed.checked_div(ticks_to(later.position)).unwrap_or(0);
        Some(earlier.time.saturating_add(elapsed as u64))
    }
}
