//! Questions that the notes answer, with no replay.

use backspool_trace_format::{Ending, Note, NoteKind, OutputStream};

use super::Moment;
use crate::session::{Exception, Timeline};

/// How many events are listed on each side of the present.
const NEARBY_EVENTS: usize = 20;

impl Timeline {
    pub(super) fn nearby_events(&self) -> Vec<Moment> {
        let notes = self.history().notes();
        let (past, future) =
            notes.split_at(notes.partition_point(|it| it.position < self.position()));
        let mut moments: Vec<_> =
            past.iter().rev().filter_map(|it| self.event(it)).take(NEARBY_EVENTS).collect();
        moments.reverse();
        moments.extend(future.iter().filter_map(|it| self.event(it)).take(NEARBY_EVENTS));
        moments
    }

    fn event(&self, note: &Note) -> Option<Moment> {
        Some(self.bare_moment(note.position, note.thread, in_words(note)?))
    }

    /// A line's moment is that of the write that holds its first byte.
    pub(super) fn output_lines(&self, wanted: &str) -> Vec<Moment> {
        let mut lines: Vec<(&Note, Vec<u8>)> = Vec::new();
        let mut unfinished = [None; 2];
        for note in self.history().notes() {
            let NoteKind::Output { stream, text, .. } = &note.kind else { continue };
            let unfinished = &mut unfinished[usize::from(*stream == OutputStream::Stderr)];
            for piece in text.split_inclusive(|&byte| byte == b'\n') {
                let index = *unfinished.get_or_insert_with(|| {
                    lines.push((note, Vec::new()));
                    lines.len() - 1
                });
                lines[index].1.extend(piece);
                unfinished.take_if(|_| piece.ends_with(b"\n"));
            }
        }
        let lines = lines.iter().map(|(note, line)| {
            self.bare_moment(
                note.position,
                note.thread,
                String::from_utf8_lossy(line).trim_end().into(),
            )
        });
        lines.filter(|moment| moment.text.contains(wanted)).collect()
    }
}

/// A note in words, unless it is of no interest.
fn in_words(note: &Note) -> Option<String> {
    let text = String::from_utf8_lossy;
    let words = match &note.kind {
        NoteKind::Started(start) => format!("starts {}", text(&start.executable)),
        NoteKind::ThreadStarted { thread, .. } => format!("starts thread {thread}"),
        NoteKind::ThreadEnded => "ends".to_owned(),
        NoteKind::Spawned(image) => format!("starts process {image}"),
        NoteKind::Reaped { pid, .. } => format!("has waited for pid {pid}"),
        NoteKind::Output { text: bytes, .. } => {
            format!("prints {:.80?}", text(&bytes[..bytes.len().min(80)]))
        }
        NoteKind::FileOpened { path, .. } => format!("opens {}", text(path)),
        NoteKind::Wait(address) => format!("waits on the futex at {address}"),
        NoteKind::Wake(thread) => format!("wakes thread {thread}"),
        NoteKind::Ended(Ending::Exited(status)) => format!("exits with {status}"),
        _ => Exception::of(note)?.to_string(),
    };
    Some(words)
}
