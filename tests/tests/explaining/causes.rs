//! Causes that show without a hunt, because the fixtures sleep in just the wrong place.

use std::fs;

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, run};

use crate::{assert_first, explain, labels, record};

const ABORTED: i32 = 134;
const TIMED_OUT: i32 = 124;

#[test]
fn a_write_that_the_recording_never_came_to() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "late", ABORTED);
    let explanation = explain(&scratch, &trace, &[]);
    assert_first(&explanation, "race", &["early read", "late write"]);
    let places = &explanation["findings"][0]["places"];
    assert_eq!([&places[0]["reached"], &places[1]["reached"]], [true, false]);
}

/// The files that the backtrace reads must not be given to the code that follows the assertion.
#[test]
fn a_panic_that_prints_a_backtrace() {
    let scratch = Scratch::new();
    let program = backspool_tests::compile(&crate::source("threads.rs"), &["-g"]);
    let command = ["env", "RUST_BACKTRACE=1", program.to_str().unwrap(), "late"];
    let trace = scratch.record(&[], command).trace;
    assert_first(&explain(&scratch, &trace, &[]), "race", &["early read", "late write"]);
}

#[test]
fn a_lost_update_long_before_the_failure() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "lost", ABORTED);
    let explanation = explain(&scratch, &trace, &[]);
    assert_first(&explanation, "lost-update", &["quick update", "slow write"]);
    assert_eq!(labels(&explanation["findings"][0]["context"])[0], "slow read");
}

#[test]
fn positions_open_at_their_lines() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "overtaken", ABORTED);
    let explanation = explain(&scratch, &trace, &[]);
    for place in explanation["findings"][0]["places"].as_array().unwrap() {
        let launch = serde_json::json!({"trace": trace, "stopAt": place["position"]});
        assert_eq!(Editor::open(&scratch, launch).frame()["line"], place["line"]);
    }
}

#[test]
fn who_holds_and_who_waits() {
    let scratch = Scratch::new();
    for name in ["threads.c", "threads.rs"] {
        let trace = record(&scratch, &["--timeout=1s"], name, "inversion", TIMED_OUT);
        let explanation = explain(&scratch, &trace, &[]);
        let deadlock = &explanation["findings"][0];
        assert_eq!(deadlock["kind"], "deadlock", "{explanation:#}");
        let mut places = labels(&deadlock["places"]);
        places.sort();
        assert_eq!(places, ["holds left", "holds right", "wants left", "wants right"]);
    }
}

#[test]
fn a_lock_whose_holder_has_ended() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &["--timeout=1s"], "threads.c", "abandoned", TIMED_OUT);
    assert_first(&explain(&scratch, &trace, &[]), "deadlock", &["wants it", "keeps it"]);
}

#[test]
fn a_lost_wake_up() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &["--timeout=1s"], "threads.c", "wake", TIMED_OUT);
    assert_first(&explain(&scratch, &trace, &[]), "lost-wake-up", &["signals", "waits"]);
}

#[test]
fn a_handler_and_the_code_that_it_interrupts() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "inputs.c", "signal", ABORTED);
    assert_first(&explain(&scratch, &trace, &[]), "signal-race", &["handler", "writes back"]);
}

#[test]
fn the_order_of_a_hash_table() {
    let scratch = Scratch::new();
    let program = backspool_tests::compile(&crate::source("threads.rs"), &["-g"]);
    let recordings = (0..).map(|_| scratch.record(&[], [program.clone(), "hash".into()]));
    let (mut failing, mut passing) = (None, None);
    for recording in recordings.take(64) {
        *(if recording.outcome.code() == 0 { &mut passing } else { &mut failing }) =
            Some(recording.trace);
        if failing.is_some() && passing.is_some() {
            break;
        }
    }
    let options = ["--passing", passing.as_ref().unwrap().to_str().unwrap()];
    assert_first(&explain(&scratch, &failing.unwrap(), &options), "input", &["seeds the table"]);
}

#[test]
fn the_time_of_day() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "inputs.c", "time", ABORTED);
    assert_first(&explain(&scratch, &trace, &[]), "input", &["second reading"]);
}

#[test]
fn a_short_read_beside_a_passing_run() {
    let scratch = Scratch::new();
    fs::write(scratch.path("header"), "12345678").unwrap();
    let passing = record(&scratch, &[], "inputs.c", "read", 0);
    fs::write(scratch.path("header"), "123").unwrap();
    let trace = record(&scratch, &[], "inputs.c", "read", ABORTED);
    assert_eq!(explain(&scratch, &trace, &[])["findings"].as_array().unwrap().len(), 0);
    fs::rename(passing, trace.with_extension("passing.spool")).unwrap();
    assert_first(&explain(&scratch, &trace, &[]), "input", &["short read"]);
}

#[test]
fn a_report_has_the_findings() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "late", ABORTED);
    let text = run(scratch.backspool("report").arg(&trace)).assert_code(0).stdout_text();
    assert!(text.contains("Finding: Race") && text.contains("// late write"), "{text}");
}
