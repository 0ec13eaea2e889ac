//! `hunt`.

use backspool_tests::{Outcome, Scratch, compile, run, tests_folder};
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
    assert_eq!(names_in(&scratch.folder()), ["count", "found.passing.spool", "found.spool"]);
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

fn racing(arguments: &str) -> String {
    let program =
        compile(&tests_folder().join("tests/recording/programs/racing.c"), &["-O2", "-pthread"]);
    format!("exec '{}' {arguments}", program.display())
}

#[test]
fn it_gets_between_the_load_and_store_of_one_instruction_unless_that_is_locked() {
    let scratch = Scratch::new();
    let (outcome, findings) = hunt(&scratch, "--runs 60 --seed 1", &racing("unlocked"));
    outcome.assert_code(1);
    scratch.replay(&scratch.path("found.spool")).assert_code(1);
    scratch.replay(&scratch.path(findings["passing"].as_str().unwrap())).assert_code(0);

    let (outcome, findings) = hunt(&scratch, "--runs 20 --seed 1", &racing("locked"));
    outcome.assert_code(0);
    assert!(
        findings["sites"].as_u64() > Some(0) && findings["schedules"].as_u64() > Some(5),
        "{findings}"
    );
}

#[test]
fn it_sees_a_deadlock_at_once_and_only_where_nothing_can_end_it() {
    let scratch = Scratch::new();
    let (outcome, findings) = hunt(&scratch, "--timeout 1h", &racing("stuck"));
    assert_eq!(findings["outcome"], "deadlocked, or would have timed out", "{outcome}");
    scratch.verify(&scratch.path("found.spool")).assert_code(0);
    for waker in ["timer", "timeout", "child"] {
        hunt(&scratch, "--runs 1 --timeout 1h", &racing(waker)).0.assert_code(0);
    }
}

#[test]
fn runs_that_bind_one_port_go_alone() {
    let port = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (outcome, findings) =
        hunt(&Scratch::new(), "--runs 5 --jobs 2", &racing(&format!("port {port}")));
    assert!(outcome.assert_code(0).stderr_text().contains(&format!("uses port {port},")));
    assert_eq!(findings["jobs"], 1);
}

#[test]
fn latest_names_the_failure_and_not_the_passing_run_beside_it() {
    let scratch = Scratch::new();
    let script = "[ -e seen ] || { : > seen; exit 7; }";
    let hunted = run(scratch.backspool("hunt").args(["sh", "-c", script]));
    assert!(hunted.assert_code(1).stdout_text().contains("A passing run: "), "{hunted}");
    run(scratch.backspool("replay").arg("latest")).assert_code(7);
}

#[test]
fn a_passing_run_of_an_earlier_hunt_does_not_stay_beside_a_new_trace() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("found.passing.spool"), "stale").unwrap();
    hunt(&scratch, "--runs 1", "exit 1").0.assert_code(1);
    assert_eq!(names_in(&scratch.folder()), ["found.spool"]);
}
