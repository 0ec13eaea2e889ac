//! Traces that are cut, corrupted or forged.

use backspool_trace_format::file::*;
use backspool_trace_format::frame::Stream;
use backspool_trace_format::*;
use nix::sys::resource::{Resource, setrlimit};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64;

use crate::sample::{self, facts, notes, open, started};

const MEMORY_CAP: u64 = 1 << 30;

/// Where each chunk starts, and where the last ends, by the specification alone.
pub fn boundaries(bytes: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| {
        Some(at + 40 + u32::from_le_bytes(*bytes.get(at + 24..)?.first_chunk()?) as usize)
    };
    std::iter::successors(Some(16), next).collect()
}

/// Gives a chunk another header and body, with checksums that hold.
pub fn forge(bytes: &[u8], chunk: usize, change: impl FnOnce(&mut [u8], &mut Vec<u8>)) -> Vec<u8> {
    let [start, end] = [chunk, chunk + 1].map(|index| boundaries(bytes)[index]);
    let mut header = bytes[start..start + 40].to_vec();
    let mut body = zstd::decode_all(&bytes[start + 40..end]).unwrap();
    change(&mut header, &mut body);
    let stored = zstd::bulk::compress(&body, 1).unwrap();
    header[24..28].copy_from_slice(&(stored.len() as u32).to_le_bytes());
    header[32..36].copy_from_slice(&(xxh3_64(&stored) as u32).to_le_bytes());
    let checksum = xxh3_64(&header[..36]) as u32;
    header[36..].copy_from_slice(&checksum.to_le_bytes());
    [&bytes[..start], &header, &stored, &bytes[end..]].concat()
}

fn assert_says_nothing_new(trace: &Trace, truth: &[String]) {
    for fact in facts(trace) {
        assert!(truth.contains(&fact), "invented: {fact}");
    }
}

#[test]
fn every_prefix_is_a_trace() {
    let bytes = sample::trace();
    let (truth, boundaries) = (facts(&open(&bytes).unwrap()), boundaries(&bytes));
    let mut known = 0;
    for length in 1..bytes.len() {
        match Trace::from_bytes(bytes[..length].to_vec()) {
            Err(error) => assert!(error.is_damage() && length < boundaries[1], "{length}: {error}"),
            Ok(trace) => {
                let offset = *boundaries.iter().rfind(|&&at| at <= length).unwrap() as u64;
                assert_eq!(trace.condition(), Condition::CutShort { offset });
                assert_says_nothing_new(&trace, &truth);
                assert!(facts(&trace).len() >= known);
                known = facts(&trace).len();
            }
        }
    }
    assert_eq!(known, truth.len() - 1, "all but the outcome");
}

#[test]
fn a_flip_in_any_byte_is_named_and_what_precedes_it_opens() {
    let bytes = sample::trace();
    let (truth, boundaries) = (facts(&open(&bytes).unwrap()), boundaries(&bytes));
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        if let Ok(unchecked) = open(&flipped) {
            assert_says_nothing_new(&unchecked, &truth);
        }
        match Trace::from_bytes(flipped) {
            Err(error) => assert!(error.is_damage() && at < boundaries[1], "{at}: {error}"),
            Ok(trace) => {
                let start = *boundaries.iter().rfind(|&&start| start <= at).unwrap();
                let condition = trace.condition();
                assert!(
                    matches!(condition, Condition::Damaged { offset, .. } if offset == start as u64)
                );
                assert_eq!(
                    facts(&trace),
                    facts(&Trace::from_bytes(bytes[..start].to_vec()).unwrap())
                );
            }
        }
    }
}

#[test]
fn a_missing_or_repeated_chunk_is_noticed() {
    let bytes = sample::trace();
    for pair in boundaries(&bytes).windows(2) {
        for (head, tail) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            let trace = Trace::from_bytes([&bytes[..head], &bytes[tail..]].concat());
            assert!(!trace.is_ok_and(|trace| trace.condition() == Condition::Whole), "{head}");
        }
    }
}

#[test]
fn an_unknown_chunk_that_is_not_optional_is_refused() {
    let forged = forge(&sample::trace(), 1, |header, _| header[0] = 99);
    assert!(matches!(open(&forged), Err(Error::UnknownChunk(99))));
}

#[test]
fn records_that_expand_without_end_are_refused() {
    let mut writer = sample::writer();
    let text = "a".repeat(15 << 20);
    (0..6).for_each(|_| writer.warning(&text).unwrap());
    assert!(matches!(open(&writer.finish(None).unwrap()), Err(Error::Limit(_))));
}

#[test]
fn a_tree_cannot_have_a_cycle() {
    let mut writer = sample::writer();
    let own_parent = notes([(0, started(Origin::Fork(ImageId(2)), "sh"))]);
    writer.frames(ImageId(2), Stream::Notes, &own_parent).unwrap();
    assert!(open(&writer.finish(None).unwrap()).unwrap_err().is_damage());
}

#[test]
fn contents_cannot_borrow_the_hash_of_others() {
    let trace = open(&forge(&sample::trace(), 1, |_, body| body[0] ^= 1)).unwrap();
    let result = trace.write_file(trace.file(sample::SHELL).unwrap(), &mut Vec::new());
    assert!(result.unwrap_err().is_damage());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("BACKSPOOL_TRIALS").map_or(3000, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn forged_chunks_never_panic_or_take_much_memory(chunk: Index, changes: [(bool, Index, u8); 2]) {
        // An allocation past this aborts. It leaves room for the tests that run alongside.
        setrlimit(Resource::RLIMIT_DATA, MEMORY_CAP, MEMORY_CAP).unwrap();
        let bytes = sample::trace();
        let forged = forge(&bytes, chunk.index(boundaries(&bytes).len() - 1), |header, body| {
            for (in_header, at, byte) in changes {
                *at.get_mut(if in_header { &mut *header } else { &mut body[..] }) = byte;
            }
        });
        if let Ok(trace) = Trace::from_bytes(forged)
            && trace.files().iter().all(|file| file.contents.size < 1 << 20)
        {
            prop_assert!(!facts(&trace).is_empty());
            for image in trace.images() {
                let mut packed = Vec::new();
                if pack(&trace, Some(image.id), &mut packed).is_ok() {
                    prop_assert!(Trace::from_bytes(packed).is_ok());
                }
            }
        }
    }
}
