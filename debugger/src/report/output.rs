//! The last of what a recorded run wrote.

use std::collections::BTreeMap;

use anstream::adapter::strip_bytes;
use backspool_replayer::{Output, replay_tree};
use backspool_trace_format::file::Topics;
use backspool_trace_format::{NoteKind, Sequence};

use super::{LINE_WIDTH, Redact, shortened};
use crate::session::Timeline;

const LINE_LIMIT: usize = 40;
/// How many bytes those lines are taken from.
const SIZE_LIMIT: u64 = 64 << 10;

/// The latest writes that fill [`SIZE_LIMIT`], each with its length and the bytes that are known.
#[derive(Default)]
struct Tail {
    writes: BTreeMap<Sequence, (u64, Vec<u8>)>,
    size: u64,
}

impl Tail {
    fn add(&mut self, sequence: Sequence, length: u64, bytes: &[u8]) {
        let write = self.writes.entry(sequence).or_default();
        write.1.extend(bytes);
        write.1.drain(..write.1.len().saturating_sub(SIZE_LIMIT as usize));
        let growth = length.min(SIZE_LIMIT - write.0);
        (write.0, self.size) = (write.0 + growth, self.size + growth);
        while let Some(first) = self.writes.first_entry()
            && self.size - first.get().0 >= SIZE_LIMIT
        {
            self.size -= first.remove().0;
        }
    }

    fn is_known(&self) -> bool {
        self.writes.values().all(|(length, bytes)| *length == bytes.len() as u64)
    }
}

/// The last lines of the whole tree up to the end of the process. If that wrote nothing itself,
/// a runner has captured its output and prints it later, so they are the last of all.
pub(super) fn last_lines(
    timeline: &Timeline,
    redact: Redact<'_>,
    warnings: &mut Vec<String>,
) -> String {
    let (trace, own) = (timeline.trace(), timeline.history().notes());
    let has_output = own.about(Topics::OUTPUT).next().is_some();
    let end = own.about(Topics::all()).next_back().filter(|_| has_output).map(|it| it.sequence);
    let is_in_time = |sequence| end.is_none_or(|end| sequence <= end);
    let mut tail = Tail::default();
    let writes = trace.images().map(|image| trace.notes_about(image.id, Topics::OUTPUT));
    for note in writes.flat_map(|notes| notes.map_while(Result::ok)) {
        if let NoteKind::Output { length, text, .. } = &note.kind
            && is_in_time(note.sequence)
        {
            tail.add(note.sequence, *length, text);
        }
    }
    // Notes stop holding the text of a process that writes a lot.
    if !tail.is_known() {
        tail = Tail::default();
        let mut keep = |output: &Output| {
            if is_in_time(output.sequence) {
                tail.add(output.sequence, output.bytes.len() as u64, &output.bytes);
            }
            Ok(())
        };
        if let Err(error) = replay_tree(trace.clone(), Some(&mut keep)) {
            warnings.push(format!("the output may stop short: {error}"));
        }
    }
    let bytes: Vec<u8> = tail.writes.into_values().flat_map(|(_, bytes)| bytes).collect();
    let text = redact(&String::from_utf8_lossy(&strip_bytes(&bytes).into_vec()));
    let mut lines: Vec<_> = text.trim_end().lines().rev().take(LINE_LIMIT).collect();
    lines.reverse();
    // A progress bar draws over its line.
    let shown = lines
        .into_iter()
        .map(|line| shortened(line.rsplit('\r').next().unwrap_or(line), LINE_WIDTH));
    shown.collect::<Vec<_>>().join("\n")
}
