//! Which process and which moment a trace opens at.

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, compile};
use serde_json::json;

use crate::{Recorded, UNOPTIMISED, source};

#[test]
fn a_rust_test_opens_at_the_first_cause_of_its_failure() {
    let cases = [
        "caught_first",
        "joined",
        "scoped",
        "resumed",
        "worker_expected_to_die",
        "names_that_begin_alike",
    ];
    for case in cases {
        for threads in ["--test-threads=1", "--test-threads=3"] {
            let recorded = Recorded::new("failing_tests.rs", &["-g", "--test"], &[case, threads]);
            let mut editor = recorded.open("failure");
            assert_eq!(editor.stop["reason"], "exception");
            assert_eq!(editor.label(), case, "{threads}");
        }
    }
}

#[test]
fn output_past_what_the_notes_hold_is_replayed() {
    let arguments = ["noisy", "--nocapture", "--test-threads=1"];
    let recorded = Recorded::new("failing_tests.rs", &["-g", "--test"], &arguments);
    let mut editor = recorded.open("failure");
    assert_eq!(editor.label(), "noisy");
    assert!(editor.take_output("stderr").contains("after all that"));
    let found = editor.ask("__backspool_output", json!({"text": "line 29000 "}))["moments"].take();
    editor.go_with("__backspool_seek", json!({"position": found[0]["position"]}));
    assert_eq!(editor.variable("line"), "29000");
}

#[test]
fn a_test_that_timed_out_opens_where_it_hangs() {
    let scratch = Scratch::new();
    let program = compile(&source("failing_tests.rs").path, &["-g", "--test"]);
    let command = ["sh", "-c", "$0 hangs --test-threads=2; echo over", program.to_str().unwrap()];
    let trace = scratch.record(&["--timeout", "3s"], command).trace;
    let mut editor = Editor::open(&scratch, json!({"trace": trace}));
    assert_eq!(editor.label(), "hangs");
    let threads = editor.ask("threads", json!({}))["threads"].take();
    assert!(threads[1]["name"].as_str().unwrap().contains("waits on"), "{threads}");
}

#[test]
fn a_native_program_opens_at_what_ended_it() {
    let cases = [
        ("uncaught", "nobody catches this"),
        ("composed", "put together from code 2"),
        ("rethrow", "thrown again"),
        ("assert", "outcome == 1"),
        ("abort", "abort"),
        ("fault", "0x10"),
    ];
    for (way, words) in cases {
        let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &[way]);
        let mut editor = recorded.open("failure");
        assert_eq!(editor.stop["reason"], "exception");
        assert_eq!(editor.label(), way);
        assert_eq!([editor.variable("outcome"), editor.variable("log")], ["2", "\"outcome 2\""]);
        let exceptions = editor.console("exceptions");
        assert!(exceptions.lines().last().unwrap().contains(words), "{exceptions}");
        let thread = editor.stop["threadId"].clone();
        let exception = editor.ask("exceptionInfo", json!({"threadId": thread}));
        assert!(exception["description"].as_str().unwrap().contains(words), "{exception}");
    }
}

#[test]
fn a_run_that_succeeded_opens_at_its_end() {
    let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &["well"]);
    let mut editor = recorded.open("failure");
    assert_ne!(editor.stop["reason"], "exception");
    editor.go("continue");
    assert!(editor.stop["description"].as_str().unwrap().contains("End of the recording"));
    let ends = ["exited", "terminated"];
    assert!(!editor.received.iter().any(|message| ends.iter().any(|end| message["event"] == *end)));
}

#[test]
fn the_process_that_failed_is_chosen_over_its_runner() {
    let scratch = Scratch::new();
    let program = compile(&source("endings.cpp").path, UNOPTIMISED);
    let script = r#""$0" abort; "$0" assert; status=$?; "$0" well; exit $status"#;
    let trace = scratch.record(&[], ["sh", "-c", script, program.to_str().unwrap()]).trace;
    let mut editor = Editor::open(&scratch, json!({"trace": trace}));
    assert_eq!(editor.label(), "assert");

    editor.console("process sh");
    let request = editor.take(|message| message["command"] == "startDebugging");
    let mut shell = Editor::open(&scratch, request["arguments"]["configuration"].clone());
    assert!(shell.event("process")["name"].as_str().unwrap().ends_with("sh"));

    let refusal =
        Editor::start(&scratch).refusal("launch", json!({"trace": trace, "process": "x"}));
    assert!(refusal.contains("no process"), "{refusal}");
}

#[test]
fn the_failure_is_picked_out_of_200_processes() {
    let scratch = Scratch::new();
    let program = compile(&source("endings.cpp").path, UNOPTIMISED);
    let script = r#"
        for n in $(seq 200); do
            if [ $n = 60 ]; then "$0" fault || failed=1; else /bin/true; fi
            [ $((n % 10)) != 5 ] || /bin/false
        done
        exit $failed"#;
    let recording = scratch.record(&[], ["sh", "-c", script, program.to_str().unwrap()]);
    recording.outcome.assert_code(1);
    let mut editor = Editor::open(&scratch, json!({"trace": recording.trace}));
    assert_eq!(editor.label(), "fault");

    let processes = editor.ask("__backspool_processes", json!({}))["processes"].take();
    let processes = processes.as_array().unwrap();
    assert!(processes.len() >= 200, "{}", processes.len());
    assert_eq!(editor.ask("__backspool_statistics", json!({}))["processesReplayed"], 1);
    let other = processes.iter().rfind(|process| process["name"] == "true").unwrap();
    let mut other_editor =
        Editor::open(&scratch, json!({"trace": recording.trace, "process": other["id"]}));
    assert_eq!(other_editor.event("process")["systemProcessId"], other["pid"]);
    assert_eq!(other_editor.stop["reason"], "end");
}

#[test]
fn a_program_is_recorded_and_then_opened() {
    let scratch = Scratch::new();
    let program = compile(&source("endings.cpp").path, UNOPTIMISED);
    let script = r#"echo "$GREETING from $PWD"; exec "$0" fault"#;
    let configuration = json!({
        "program": "/bin/sh",
        "args": ["-c", script, program],
        "cwd": "/",
        "env": {"GREETING": "hello"},
    });
    let mut editor = Editor::open(&scratch, configuration);
    assert_eq!(editor.label(), "fault");
    assert_eq!(editor.take_output("stdout"), "hello from /\n");
}
