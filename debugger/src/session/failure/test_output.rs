//! What a program printed about its failure.

use backspool_trace_format::file::Topics;
use backspool_trace_format::{Mark, Note, NoteKind, OutputStream, Sequence};

use crate::session::{History, Notes, Written};

/// The first test that the harness reported as failed.
#[derive(Debug, PartialEq)]
pub(super) struct FailedTest {
    pub name: String,
    /// When `test NAME ... ` was printed. With one test thread, that is before the test runs.
    pub announced: Option<Sequence>,
    /// When `FAILED` was printed.
    pub reported: Option<Sequence>,
    /// The kernel's id of its thread, which panic messages give since Rust 1.91.
    pub tid: Option<u32>,
}

/// One stream's text, with the moment at which each piece of it was written.
#[derive(Default)]
struct Transcript {
    text: String,
    pieces: Vec<(usize, Sequence)>,
}

impl Transcript {
    /// The text that `notes` hold, and then what `last` adds to it.
    fn of<'a>(
        notes: impl Iterator<Item = &'a Note>,
        last: &'a [Written],
        wanted: OutputStream,
    ) -> Self {
        let noted =
            notes.take_while(|note| last.first().is_none_or(|it| note.sequence < it.sequence));
        let noted = noted.filter_map(|note| match &note.kind {
            NoteKind::Output { stream, text, .. } => Some((*stream, text, note.sequence)),
            _ => None,
        });
        let writes = noted.chain(last.iter().map(|it| (it.stream, &it.bytes, it.sequence)));
        let mut transcript = Self::default();
        for (_, bytes, sequence) in
            writes.filter(|(stream, bytes, _)| *stream == wanted && !bytes.is_empty())
        {
            transcript.pieces.push((transcript.text.len(), sequence));
            transcript.text.push_str(&String::from_utf8_lossy(bytes));
        }
        transcript
    }

    fn moment_of(&self, offset: usize) -> Sequence {
        self.pieces[self.pieces.partition_point(|piece| piece.0 <= offset) - 1].1
    }
}

/// What Go printed for a panic, which it does only for the last.
pub(super) fn go_panic_message(history: &History, panic: &Note) -> Option<String> {
    history.panics(Mark::GoPanic).next_back().is_none_or(|last| last == panic).then_some(())?;
    let later = history.notes().after(Topics::TEXT, panic.sequence);
    let stderr = Transcript::of(later, &[], OutputStream::Stderr).text;
    Some(stderr.split_once("panic: ")?.1.split("\n\n").next()?.to_owned())
}

pub(super) fn first_failed_test(notes: &Notes, last: &[Written]) -> Option<FailedTest> {
    // The harness prints as a test's thread starts and ends, so a long run need not all be read.
    let landmarks = Topics::LIFE | Topics::THREADS | Topics::PANICS;
    let mut failed = failed_tests(notes.near(Topics::TEXT, landmarks), last)?;
    if failed.iter().any(|test| test.reported.is_none()) {
        failed = failed_tests(notes.about(Topics::TEXT), last)?;
    }
    // A `#[should_panic]` test is announced in other words, and so comes after the plain ones.
    failed.into_iter().min_by_key(|test| (test.reported.is_none(), test.reported))
}

fn failed_tests<'a>(
    notes: impl Iterator<Item = &'a Note> + Clone,
    last: &'a [Written],
) -> Option<Vec<FailedTest>> {
    let stdout = Transcript::of(notes.clone(), last, OutputStream::Stdout);
    let stderr = Transcript::of(notes, last, OutputStream::Stderr);
    let (_, summary) = stdout.text.rsplit_once("\nfailures:\n")?;
    let names = summary.lines().map_while(|line| line.strip_prefix("    "));
    let failed = names.map(|name| {
        let announced = stdout.text.find(&format!("test {name} ... "));
        let reported = announced.and_then(|from| Some(from + stdout.text[from..].find("FAILED")?));
        let tid = [&stdout, &stderr].into_iter().find_map(|transcript| {
            let (_, rest) = transcript.text.split_once(&format!("thread '{name}' ("))?;
            rest.split_once(')')?.0.parse().ok()
        });
        FailedTest {
            name: name.to_owned(),
            announced: announced.map(|offset| stdout.moment_of(offset)),
            reported: reported.map(|offset| stdout.moment_of(offset)),
            tid,
        }
    });
    Some(failed.collect())
}
