//! Reports of recordings.

use backspool_tests::Scratch;

use crate::{assert_tells_the_panic, json, report, till};

#[test]
fn the_process_that_failed_is_reported_and_not_the_shell_above_it() {
    let (scratch, program) = (Scratch::new(), till(&[]));
    let script = "echo opening; \"$0\" pay pears; status=$?; echo closing; exit $status";
    let recording = scratch.record(&[], ["sh", "-c", script, program.to_str().unwrap()]);
    let report = json(&scratch, &recording.trace);
    assert_tells_the_panic(&report, "pears");
    assert_eq!(
        (&report["outcome"], &report["process"]["name"]),
        (&"exited with 101".into(), &"till".into())
    );
    let output = report["output"].as_str().unwrap();
    assert!(output.starts_with("opening\npaying 8\n") && !output.contains("closing"), "{output}");
}

#[test]
fn output_that_a_runner_prints_later_is_shown() {
    let (scratch, program) = (Scratch::new(), till(&[]));
    let script = "text=$(\"$0\" pay figs 2>&1); status=$?; echo \"$text\"; exit $status";
    let recording = scratch.record(&[], ["sh", "-c", script, program.to_str().unwrap()]);
    assert!(
        json(&scratch, &recording.trace)["output"].as_str().unwrap().contains("no change for figs")
    );
}

#[test]
fn the_last_output_is_the_last_however_much_came_before() {
    let (scratch, program) = (Scratch::new(), till(&[]));
    let recording = scratch.record(&[], [program.to_str().unwrap(), "chatter", "plums"]);
    let report = json(&scratch, &recording.trace);
    let output = report["output"].as_str().unwrap();
    assert!(output.contains("\n3999 ") && output.contains("no change for plums"), "{output}");
    assert_eq!(output.lines().count(), 40);
}

#[test]
fn a_run_that_did_not_fail_says_so() {
    let (scratch, program) = (Scratch::new(), till(&[]));
    let recording = scratch.record(&[], [program.to_str().unwrap(), "succeed"]);
    assert!(json(&scratch, &recording.trace)["failure"].is_null());
    let text = report(&scratch, &recording.trace, "text");
    assert!(text.starts_with("till: exited with 0") && text.contains("thank you"), "{text}");
}

#[test]
fn a_timeout_shows_where_it_hung() {
    let (scratch, program) = (Scratch::new(), till(&[]));
    let recording = scratch.record(&["--timeout", "2s"], [program.to_str().unwrap(), "hang"]);
    let text = report(&scratch, &recording.trace, "text");
    assert!(text.starts_with("till: timed out") && text.contains("till::main at"), "{text}");
}
