//! Questions about what the recording holds as it is: output and events.

use std::ops::ControlFlow;

use backspool_trace_format::file::Topics;
use backspool_trace_format::{EventKind, Note, NoteKind, OutputStream, Position, ThreadId};

use super::{MOST_MOMENTS, Moment};
use crate::session::{Exception, Result, Timeline};

/// How many events are listed on each side of the present.
const NEARBY_EVENTS: usize = 20;

impl Timeline {
    /// The events of the trace, with what the notes among them add.
    pub(super) fn nearby_events(&mut self) -> Result<Vec<Moment>> {
        let events = self.replay().events_around(self.position(), NEARBY_EVENTS)?;
        let (Some(first), Some(last)) = (events.first(), events.last()) else {
            return Ok(Vec::new());
        };
        self.seek(first.position)?;
        let (mut moments, mut thread) = (Vec::new(), self.running_thread());
        for note in self.history().notes().between(Topics::all(), first.position, last.position) {
            moments.extend(
                in_words(note).map(|text| self.bare_moment(note.position, note.thread, text)),
            );
        }
        for event in &events {
            moments.push(self.bare_moment(event.position, thread, event.to_string()));
            if let EventKind::Switch { to, .. } = event.kind {
                thread = to;
            }
        }
        moments.sort_by_key(|moment| moment.position.position);
        Ok(moments)
    }

    /// A line's moment is that of the write that holds its first byte.
    pub(super) fn output_lines<'a>(
        &mut self,
        notes: impl Iterator<Item = &'a Note> + Clone,
        wanted: &str,
    ) -> Result<Vec<Moment>> {
        let (mut found, mut unfinished) = (Vec::new(), [None, None]);
        let mut finish = |(position, thread, line): (Position, ThreadId, Vec<u8>)| {
            let line = String::from_utf8_lossy(&line);
            found.extend(
                line.contains(wanted).then(|| (position, thread, line.trim_end().to_owned())),
            );
            if found.len() > MOST_MOMENTS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        self.visit_output(notes, |note, written| {
            let line = &mut unfinished[usize::from(written.stream == OutputStream::Stderr)];
            for piece in written.bytes.split_inclusive(|&byte| byte == b'\n') {
                line.get_or_insert_with(|| (note.position, note.thread, Vec::new()))
                    .2
                    .extend(piece);
                line.take_if(|_| piece.ends_with(b"\n")).into_iter().try_for_each(&mut finish)?;
            }
            ControlFlow::Continue(())
        })?;
        let _ = unfinished.into_iter().flatten().try_for_each(finish);
        found.sort_by_key(|(position, ..)| *position);
        Ok(found
            .into_iter()
            .map(|(position, thread, line)| self.bare_moment(position, thread, line))
            .collect())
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
        NoteKind::Output { text: bytes, .. } if !bytes.is_empty() => {
            format!("prints {:.80?}", text(&bytes[..bytes.len().min(80)]))
        }
        NoteKind::FileOpened { path, .. } => format!("opens {}", text(path)),
        NoteKind::Wait(address) => format!("waits on the futex at {address}"),
        NoteKind::Wake(thread) => format!("wakes thread {thread}"),
        NoteKind::SignalHandled(_) => return None,
        _ => Exception::of(note)?.to_string(),
    };
    Some(words)
}
