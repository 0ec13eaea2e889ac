//! What the program printed. Notes hold only the first part of it, and a replay has the rest.

use std::collections::HashMap;
use std::ops::ControlFlow;

use backspool_replayer::{Direction, Probes};
use backspool_trace_format::file::Topics;
use backspool_trace_format::{Note, NoteKind, OutputStream, Position, Sequence};

use super::{Result, Timeline};

/// So many bytes and writes are replayed at a time, which is well within what a replay keeps.
const BATCH_SIZE: u64 = 2 << 20;
const BATCH_WRITES: usize = 10_000;
/// The most bytes of recent output.
const RECENT_SIZE: u64 = 64 << 10;
/// Recent output is not replayed from more nanoseconds back than this.
const RECENT_TIME: u64 = 200_000_000;

/// One write to stdout or stderr.
pub struct Written {
    /// Which of the two.
    pub stream: OutputStream,
    /// What was written.
    pub bytes: Vec<u8>,
    pub(super) sequence: Sequence,
}

/// The length of a write, and whether its note lacks the text.
fn extent(note: &Note) -> Option<(u64, bool)> {
    let NoteKind::Output { length, text, .. } = &note.kind else { return None };
    Some((*length, (text.len() as u64) < *length))
}

impl Timeline {
    /// Visits the writes among `notes`, until `visit` breaks. The timeline is left anywhere.
    pub(super) fn visit_output<'a>(
        &mut self,
        mut notes: impl Iterator<Item = &'a Note> + Clone,
        mut visit: impl FnMut(&Note, Written) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut replayed = HashMap::new();
        while let Some(note) = notes.next() {
            let NoteKind::Output { stream, text, .. } = &note.kind else { continue };
            if extent(note).is_some_and(|(_, is_missing)| is_missing)
                && !replayed.contains_key(&note.sequence)
            {
                replayed = self.replay_output(note, notes.clone())?;
            }
            let bytes = replayed.remove(&note.sequence).unwrap_or_else(|| text.clone());
            if visit(note, Written { stream: *stream, bytes, sequence: note.sequence }).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The bytes of a batch of writes.
    fn replay_output<'a>(
        &mut self,
        first: &'a Note,
        later: impl Iterator<Item = &'a Note>,
    ) -> Result<HashMap<Sequence, Vec<u8>>> {
        let mut size = 0;
        let notes = std::iter::once(first).chain(later);
        let writes = notes.filter_map(|note| Some((note, extent(note)?.0))).take(BATCH_WRITES);
        let last = writes.take_while(|(_, length)| {
            size += length;
            size - length < BATCH_SIZE
        });
        let end =
            last.last().map(|(note, _)| Position { pc: note.position.pc + 1, ..note.position });
        self.seek(first.position)?;
        self.drive(|replay, control| {
            replay.run(Direction::Forward, &Probes::default(), end, control)
        })?;
        let mut replayed: HashMap<_, Vec<u8>> = HashMap::new();
        for piece in self.target.replay.take_output() {
            replayed.entry(piece.sequence).or_default().extend(piece.bytes);
        }
        Ok(replayed)
    }

    /// What was printed shortly before `position`, in order. The timeline is left anywhere.
    pub(super) fn output_before(&mut self, position: Position) -> Result<Vec<Written>> {
        let history = self.target.history.clone();
        let notes = history.notes().between(Topics::OUTPUT, Position::default(), position);
        let (now, mut size) = (history.time_at(position).unwrap_or(0), 0);
        let is_recent = |note: &&Note| {
            let (length, is_missing) = extent(note).unwrap_or_default();
            size += length;
            size - length < RECENT_SIZE
                && !(is_missing && now.saturating_sub(note.time) > RECENT_TIME)
        };
        let latest_first: Vec<&Note> = notes.rev().take_while(is_recent).collect();
        let mut writes = Vec::new();
        self.visit_output(latest_first.iter().rev().copied(), |_, mut written| {
            written.bytes.drain(..written.bytes.len().saturating_sub(RECENT_SIZE as usize));
            writes.push(written);
            ControlFlow::Continue(())
        })?;
        Ok(writes)
    }

    /// What was printed shortly before now, in runs of one stream.
    pub fn recent_output(&mut self) -> Result<Vec<Written>> {
        let now = self.position();
        let writes = self.output_before(now);
        self.return_to(now)?;
        let mut writes = writes?;
        writes.dedup_by(|later, run| {
            let goes_on = later.stream == run.stream;
            if goes_on {
                run.bytes.append(&mut later.bytes);
            }
            goes_on
        });
        Ok(writes)
    }
}
