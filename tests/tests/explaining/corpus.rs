//! A few of the flaky corpus, hunted and explained. The benchmark has them all.

use backspool_tests::flaky::{Program, Twin, corpus};
use backspool_tests::{Scratch, run};

use crate::explain;

#[track_caller]
fn assert_caught_and_named(name: &str, kind: &str) {
    let (scratch, program) = (Scratch::new(), Program::named(name));
    let trace = scratch.path("failing.spool");
    let mut hunt = scratch.backspool("hunt");
    hunt.args(["--seed=1", "-o"]).arg(&trace).arg("--").arg(program.build(Twin::Faulty));
    run(&mut hunt).assert_code(1);
    let explanation = explain(&scratch, &trace, &[]);
    assert!(program.is_named_first(&explanation), "{explanation:#}");
    assert_eq!(explanation["findings"][0]["kind"], kind, "{explanation:#}");
}

#[test]
fn a_load_and_a_store() {
    assert_caught_and_named("ticket_ids", "lost-update");
}

#[test]
fn an_instruction_without_a_lock() {
    assert_caught_and_named("ref_count", "lost-update");
}

#[test]
fn data_under_a_lock() {
    assert_caught_and_named("flush_wait", "race");
}

#[test]
fn a_use_after_free() {
    assert_caught_and_named("poller_teardown", "use-after-free");
}

#[test]
fn a_file_that_is_rewritten() {
    assert_caught_and_named("config_rewrite", "file-race");
}

#[test]
fn every_source_has_a_kind_and_marks() {
    let programs = corpus();
    assert!(programs.len() >= 20);
    for program in programs {
        let text = std::fs::read_to_string(&program.source).unwrap();
        assert!(!program.kind().is_empty() && text.contains("// FAULT"), "{}", program.name);
    }
}
