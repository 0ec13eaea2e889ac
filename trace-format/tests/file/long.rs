//! Traces with enough chunks to have directories.

use backspool_trace_format::file::*;
use backspool_trace_format::frame::Stream;
use backspool_trace_format::*;

use crate::damage::{boundaries, forge};
use crate::sample::{self, events, facts, notes, open, started};

const ROUNDS: u64 = 700;
const WARNED_AT: u64 = 333;
/// The index of the first directory among the chunks.
const DIRECTORY: usize = 512;

/// Each round has a chunk of events and one of notes.
fn trace(rounds: u64) -> Vec<u8> {
    let mut writer = sample::writer();
    for ticks in 0..rounds {
        let kind = match ticks {
            0 => started(Origin::Command, "sh"),
            WARNED_AT => NoteKind::Warning("mind this".into()),
            _ => NoteKind::Heartbeat,
        };
        writer.frames(ImageId::ROOT, Stream::Events, &events([Effect::SetFsBase(ticks)])).unwrap();
        writer.frames(ImageId::ROOT, Stream::Notes, &notes([(ticks, kind)])).unwrap();
    }
    writer.finish(Some(sample::OUTCOME)).unwrap()
}

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 1;
    bytes
}

#[test]
fn directories_give_what_the_walk_does() {
    // Around 255 rounds, the outcome comes just before a directory would, and just after one.
    for rounds in [255, 256, ROUNDS] {
        let bytes = trace(rounds);
        let (listed, walked) = (open(&bytes).unwrap(), Trace::from_bytes(bytes).unwrap());
        assert_eq!([listed.condition(), walked.condition()], [Condition::Whole; 2]);
        assert_eq!((facts(&listed), listed.sizes()), (facts(&walked), walked.sizes()));
    }
}

#[test]
fn a_listed_header_is_checked_when_its_chunk_is_read() {
    let bytes = trace(ROUNDS);
    let offset = boundaries(&bytes)[101];
    let trace = open(&flipped(&bytes, offset + 8)).unwrap();
    assert_eq!(trace.condition(), Condition::Whole, "opening has not been there");
    let error = trace.events(ImageId::ROOT, 50).unwrap_err();
    assert!(matches!(error, Error::Damaged { offset: at, .. } if at == offset as u64), "{error}");
    assert!(trace.events(ImageId::ROOT, 51).unwrap().is_some());
}

#[test]
fn a_trace_loses_nothing_with_its_directories() {
    let bytes = trace(ROUNDS);
    let (truth, boundaries) = (facts(&open(&bytes).unwrap()), boundaries(&bytes));
    for directory in [DIRECTORY, 2 * DIRECTORY + 1] {
        assert_eq!(bytes[boundaries[directory]..][..4], [13, 0, 0, 0x80]);
        assert_eq!(facts(&open(&flipped(&bytes, boundaries[directory] + 60)).unwrap()), truth);
    }
    let cut = &bytes[..bytes.len() - 1];
    assert_eq!(facts(&open(cut).unwrap()).len(), truth.len() - 1, "all but the outcome");
}

#[test]
fn a_directory_cannot_name_itself_as_the_one_before() {
    let bytes = trace(300);
    let offset = boundaries(&bytes)[DIRECTORY] as u64;
    let forged = forge(&bytes, DIRECTORY, |header, _| {
        header[8..16].copy_from_slice(&offset.to_le_bytes());
    });
    assert_eq!(facts(&open(&forged).unwrap()), facts(&open(&bytes).unwrap()));
}

#[test]
fn notes_about_a_topic_are_found_without_reading_the_rest() {
    let bytes = trace(ROUNDS);
    let trace = open(&flipped(&bytes, boundaries(&bytes)[100] + 45)).unwrap();
    assert!(trace.notes(ImageId::ROOT).any(|note| note.is_err()));
    let warnings = trace.notes_about(ImageId::ROOT, Topics::WARNINGS);
    assert_eq!(Vec::from_iter(warnings.map(|note| note.unwrap().time)), [WARNED_AT]);
}
