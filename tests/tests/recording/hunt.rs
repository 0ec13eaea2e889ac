//! `hunt`.

use backspool_tests::{Outcome, Scratch, run};
use serde_json::Value;

use crate::{assert_refusal, info, names_in};

fn hunt(scratch: &Scratch, options: &str, script: &str) -> (Outcome, Value) {
    let mut command = scratch.backspool("hunt");
    command
        .args(["--json", "-o", "found.spool"])
        .args(options.split(' '))
        .args(["sh", "-c", script]);
    let outcome = run(&mut command);
    let findings = serde_json::from_slice(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    (outcome, findings)
}

#[test]
fn it_keeps_the_run_that_fails_and_runs_alone_those_that_share_a_file() {
    let scratch = Scratch::new();
    let script =
        "echo noise; echo >> count; [ $(wc -l < count) != 5 ] || { echo the end; exit 125; }";
    let (outcome, findings) = hunt(&scratch, "--jobs 2 --seed 100", script);
    let said = outcome.assert_code(1).stderr_text();
    assert!(
        said.contains("count, so they go one at a time") && said.ends_with("the end\n"),
        "{said}"
    );
    let facts = ["found", "runs", "seed", "jobs", "trace"].map(|name| findings[name].to_string());
    assert_eq!(facts, ["true", "5", "104", "1", "\"found.spool\""]);
    let summary = info(&scratch, &scratch.path("found.spool"));
    assert_eq!((&summary["seed"], &summary["chaos"]), (&104.into(), &true.into()));
    assert_eq!(names_in(&scratch.folder()), ["count", "found.spool"]);
}

#[test]
fn it_leaves_nothing_when_every_run_passes() {
    let scratch = Scratch::new();
    let (outcome, findings) = hunt(&scratch, "--runs 7 --jobs 3", "echo > /dev/null");
    outcome.assert_code(0);
    let facts = ["found", "runs", "jobs", "trace"].map(|name| findings[name].to_string());
    assert_eq!(facts, ["false", "7", "3", "null"]);
    assert!(names_in(&scratch.folder()).is_empty());
}

#[test]
fn a_hang_or_a_kill_is_a_failure_and_a_missing_program_is_not() {
    let scratch = Scratch::new();
    for (options, script, words) in
        [("--timeout 500ms", "sleep 100", "timed out"), ("--runs 1", "kill -9 $$", "killed")]
    {
        let (outcome, findings) = hunt(&scratch, options, script);
        assert!(
            findings["outcome"].as_str().unwrap().contains(words),
            "{}",
            outcome.assert_code(1)
        );
    }
    assert_refusal(
        &run(scratch.backspool("hunt").arg("no-such-program")),
        125,
        "command not found",
    );
}
