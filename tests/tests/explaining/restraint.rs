//! What must not be blamed, and what is refused.

use std::fs;

use backspool_tests::{Scratch, run};
use serde_json::json;

use crate::{explain, record};

#[test]
fn a_run_that_passed() {
    let scratch = Scratch::new();
    let trace = scratch.record(&[], ["true"]).trace;
    let explanation = explain(&scratch, &trace, &[]);
    assert_eq!((&explanation["failure"], &explanation["findings"]), (&json!(null), &json!([])));
}

/// Both have accesses that only a plain store orders, and updates in an order that varies.
#[test]
fn sound_threads_beside_a_plain_bug() {
    let scratch = Scratch::new();
    for (name, code) in [("threads.c", 134), ("threads.rs", 101)] {
        for seed in ["--seed=1", "--seed=2"] {
            let trace = record(&scratch, &["--chaos", seed], name, "sound", code);
            let text = run(scratch.backspool("explain").arg(&trace)).assert_code(0).stdout_text();
            assert!(text.contains("Nothing found") && text.contains("from its start on"), "{text}");
            assert!(!text.contains("came to no end"), "{text}");
        }
    }
}

#[test]
fn an_exit_that_could_have_come_first() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "doomed", 134);
    assert_eq!(explain(&scratch, &trace, &[])["findings"], json!([]));
}

#[test]
fn a_run_that_was_only_slow() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &["--timeout=1s"], "inputs.c", "slow", 124);
    let text = run(scratch.backspool("explain").arg(&trace)).assert_code(0).stdout_text();
    assert!(text.contains("Nothing found") && text.contains("It was slow"), "{text}");
}

#[test]
fn the_time_limit() {
    let scratch = Scratch::new();
    let trace = record(&scratch, &[], "threads.c", "late", 134);
    let explanation = explain(&scratch, &trace, &["--timeout=0.001s"]);
    assert!(explanation["notes"].to_string().contains("time limit"), "{explanation:#}");
}

#[test]
fn files_that_will_not_do() {
    let scratch = Scratch::new();
    let failing = scratch.record(&[], ["false"]).trace;
    let refused = run(scratch.backspool("explain").arg("--passing").args([&failing, &failing]));
    assert!(refused.assert_code(125).stderr_text().contains("did not pass"), "{refused}");
    fs::write(scratch.path("notes.txt"), "no trace").unwrap();
    let refused = run(scratch.backspool("explain").arg("notes.txt"));
    assert!(refused.assert_code(125).stderr_text().contains("notes.txt"), "{refused}");
}
