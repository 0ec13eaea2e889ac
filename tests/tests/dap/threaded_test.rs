//! The product's main job: a flaky threaded test, recorded, deleted, and debugged backwards.

use std::fs;
use std::process::Command;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, run};
use serde_json::{Value, json};

#[test]
fn a_failed_cargo_test_is_debugged_backwards_after_its_binary_is_deleted() {
    let scratch = Scratch::new();
    let manifest = "[package]\nname = \"lottery\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n";
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::copy(crate::source("lottery.rs").path, scratch.path("lib.rs")).unwrap();
    let source = Source::read(&scratch.path("lib.rs"));
    let built = run(Command::new(env!("CARGO")).current_dir(scratch.folder()).args([
        "test",
        "--no-run",
        "--offline",
        "--message-format=json",
        "--target-dir=target",
    ]));
    let binary = built.assert_code(0).stdout_text().lines().find_map(|line| {
        serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(str::to_owned)
    });

    let recording = scratch.record(&[], [binary.unwrap()]);
    let printed = recording.outcome.assert_code(101).stdout_text();
    let tickets: Vec<(&str, &str)> =
        printed.lines().filter_map(|line| line.strip_prefix("ticket ")?.split_once(' ')).collect();
    assert_eq!(tickets.len(), 5, "{printed}");
    let total: u64 = tickets.iter().map(|(_, ticket)| ticket.parse::<u64>().unwrap()).sum();
    fs::remove_dir_all(scratch.path("target")).unwrap();

    let mut editor = Editor::open(&scratch, json!({"trace": recording.trace}));
    assert_eq!(editor.stop["reason"], "exception");
    assert_eq!(editor.label(), "assert");
    assert_eq!(editor.variable("total"), total.to_string());
    let test_thread = editor.stop["threadId"].clone();
    let exception = editor.ask("exceptionInfo", json!({"threadId": test_thread}));
    let message = exception["description"].as_str().unwrap();
    assert!(message.contains(&format!("the total is {total}")), "{message}");

    editor.break_at(&source, &["print"]);
    for (round, ticket) in tickets.iter().rev() {
        assert_eq!(editor.go("reverseContinue"), "breakpoint");
        assert_ne!(editor.stop["threadId"], test_thread);
        assert_eq!(editor.label(), "print");
        assert_eq!(editor.variable("round"), *round);
        assert_eq!(editor.variable("ticket"), *ticket);
    }
    assert_eq!(editor.go("stepBack"), "step");
    assert_eq!(editor.label(), "draw");
    assert_eq!(editor.go("reverseContinue"), "entry");

    editor.break_at(&source, &[]);
    assert_eq!(editor.go("continue"), "exception");
    assert_eq!(crate::labels(&mut editor, "stepBack", 2), ["assert", "join"]);
    assert!(editor.disconnect().success());
}
