//! Results that differ between CPUs come from the trace, which is changed here to be another CPU's.

use std::fs;
use std::sync::{Arc, LazyLock};

use backspool_replayer::{Error, replay_tree};
use backspool_tests::{Scratch, compile, run, tests_folder};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Effect, EventKind, Feature};

use crate::draft::Draft;

static VENDOR: LazyLock<Draft> = LazyLock::new(|| {
    let guest = compile(&tests_folder().join("tests/replaying/guests/vendor.c"), &["-O1", "-mavx"]);
    let scratch = Scratch::new();
    let recording = scratch.record(&[], [&guest]);
    assert_eq!(recording.outcome.assert_code(0).stdout, run(&mut scratch.command(guest)).stdout);
    Draft::of(&Arc::new(Trace::from_bytes(fs::read(recording.trace).unwrap()).unwrap()))
});

fn diverges(change: impl FnOnce(&mut Draft)) -> bool {
    let mut draft = VENDOR.clone();
    change(&mut draft);
    match replay_tree(draft.trace(), None) {
        Err(Error::Diverged(_)) => true,
        result => result.map(|_| false).unwrap(),
    }
}

#[test]
fn estimates_come_from_the_table_of_the_recording_cpu() {
    let change_entry = |index: usize| {
        move |draft: &mut Draft| {
            let steps = &mut draft.description.estimates[index..];
            (steps[0], steps[1]) = (steps[0].wrapping_add(1), steps[1].wrapping_sub(1));
        }
    };
    assert!(!diverges(change_entry(5)), "no operand uses that entry");
    assert!(diverges(change_entry(2048)), "1.5 does");
}

#[test]
fn x87_results_and_the_flags_of_system_calls_come_from_the_trace() {
    assert!(!diverges(|_| {}));
    assert!(diverges(|draft| {
        for effect in draft.images[0].events.iter_mut().flat_map(|frame| &mut frame.0.effects) {
            if let Effect::SetX87(result) = effect {
                result[12] ^= 1;
            }
        }
    }));
    assert!(diverges(|draft| {
        for (event, _) in &mut draft.images[0].events {
            if let EventKind::Syscall { flags, .. } = &mut event.kind {
                *flags ^= 0x10;
            }
        }
    }));
}

#[test]
fn only_features_that_ran_are_needed_and_a_missing_one_is_named() {
    let mut draft = VENDOR.clone();
    let features = &mut draft.outcome.as_mut().unwrap().features;
    let names: Vec<_> = features.names().collect();
    assert!(names.contains(&"AVX") && names.contains(&"POPCNT") && !names.contains(&"AVX512F"));
    // No CPU has both.
    features.0 |= 1 << Feature::Xop as u8 | 1 << Feature::Avx512F as u8;
    let scratch = Scratch::new();
    fs::write(scratch.path("other.spool"), draft.bytes()).unwrap();
    let complaint = scratch.replay(&scratch.path("other.spool")).assert_code(125).stderr_text();
    assert!(
        complaint.contains("lacks: ")
            && (complaint.contains("XOP") || complaint.contains("AVX512F"))
    );
}
