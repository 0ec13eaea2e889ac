//! What notes are about. A chunk's header says which topics it lacks, so a reader can pass it by.

use crate::{Mark, Note, NoteKind};

bitflags::bitflags! {
    /// A set of topics. The bits are part of the format.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Topics: u32 {
        /// [`NoteKind::Heartbeat`].
        const HEARTBEATS = 1;
        /// The start and the ending of the image.
        const LIFE = 1 << 1;
        /// Threads that start, end or are named.
        const THREADS = 1 << 2;
        /// Child processes.
        const CHILDREN = 1 << 3;
        /// [`NoteKind::Mark`].
        const MARKS = 1 << 4;
        /// Those marks that are panics, of Rust or Go.
        const PANICS = 1 << 5;
        /// [`NoteKind::SignalHandled`].
        const SIGNALS = 1 << 6;
        /// [`NoteKind::Output`].
        const OUTPUT = 1 << 7;
        /// Output whose note holds its text.
        const TEXT = 1 << 8;
        /// Files that are opened or used.
        const FILES = 1 << 9;
        /// Waits and wakes.
        const FUTEXES = 1 << 10;
        /// [`NoteKind::Warning`].
        const WARNINGS = 1 << 11;
        /// [`NoteKind::StaleLoad`].
        const STALE_LOADS = 1 << 12;
    }
}

impl Topics {
    /// Those of one note.
    pub fn of(note: &Note) -> Self {
        match &note.kind {
            NoteKind::Heartbeat => Self::HEARTBEATS,
            NoteKind::Started(_) | NoteKind::Ended(_) => Self::LIFE,
            NoteKind::ThreadStarted { .. }
            | NoteKind::ThreadEnded
            | NoteKind::ThreadNamed { .. } => Self::THREADS,
            NoteKind::Spawned(_) | NoteKind::Reaped { .. } => Self::CHILDREN,
            NoteKind::Mark(Mark::Panic | Mark::GoPanic) => Self::MARKS | Self::PANICS,
            NoteKind::Mark(_) => Self::MARKS,
            NoteKind::SignalHandled(_) => Self::SIGNALS,
            NoteKind::Output { text, .. } if text.is_empty() => Self::OUTPUT,
            NoteKind::Output { .. } => Self::OUTPUT | Self::TEXT,
            NoteKind::FileOpened { .. } | NoteKind::FileUsed { .. } => Self::FILES,
            NoteKind::Wait(_) | NoteKind::Wake(_) => Self::FUTEXES,
            NoteKind::Warning(_) => Self::WARNINGS,
            NoteKind::StaleLoad(_) => Self::STALE_LOADS,
        }
    }

    /// Whether the note is about any of these.
    pub fn cover(self, note: &Note) -> bool {
        self.intersects(Self::of(note))
    }
}
