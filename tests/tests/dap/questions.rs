//! The debug console, and questions about the whole recording.

use backspool_tests::dap::Editor;
use backspool_tests::run;
use serde_json::{Value, json};

use crate::{Recorded, UNOPTIMISED};

/// The text of each moment in the answer to an extension request.
#[track_caller]
fn answers(editor: &mut Editor, request: &str, arguments: Value) -> Vec<String> {
    let moments = editor.ask(request, arguments)["moments"].take();
    moments.as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn jump(editor: &mut Editor, command: &str) -> String {
    editor.console(command);
    assert_eq!(editor.event("continued")["allThreadsContinued"], true);
    editor.await_stop();
    editor.label()
}

#[test]
fn questions_are_answered_without_moving() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("sort");
    let position = editor.position();
    let history = answers(&mut editor, "__backspool_valueHistory", json!({"expression": "total"}));
    assert_eq!(history[history.len() - 3..], ["10 → 30", "30 → 60", "60 → 100"]);
    let last = answers(&mut editor, "__backspool_lastWrite", json!({"expression": "total"}));
    assert_eq!(last, ["60 → 100"]);
    let calls = answers(&mut editor, "__backspool_calls", json!({"function": "factorial"}));
    let expected = [(4, 24), (3, 6), (2, 2), (1, 1)];
    assert_eq!(calls, expected.map(|(n, result)| format!("factorial(n = {n}) → {result}")));
    let location = format!("tour.c:{}", recorded.source.line("add"));
    let logpoint =
        json!({"location": location, "message": "+{amount}", "condition": "amount > 20"});
    assert_eq!(answers(&mut editor, "__backspool_log", logpoint), ["+30", "+40"]);
    let output = answers(&mut editor, "__backspool_output", json!({"text": "product"}));
    assert_eq!(output, ["product 24 total 100"]);
    assert_eq!(editor.position(), position);
}

#[test]
fn a_value_is_followed_back_through_its_copies() {
    for flags in [&["-g", "-O0"], &["-g", "-O2"]] {
        let recorded = Recorded::new("copies.c", flags, &[]);
        let mut editor = recorded.open("failure");
        for (expression, first, words) in
            [("last.sum", "compute", "computed"), ("last.byte", "read", "kernel")]
        {
            let trail =
                editor.ask("__backspool_origin", json!({"expression": expression}))["moments"]
                    .take();
            let trail = trail.as_array().unwrap();
            let labels: Vec<_> = trail
                .iter()
                .map(|it| recorded.source.label(it["line"].as_u64().unwrap()))
                .collect();
            assert_eq!((labels[0], labels[labels.len() - 1]), (first, "last"), "{trail:#?}");
            assert!(
                labels.contains(&"memcpy") && trail[0]["text"].as_str().unwrap().contains(words),
                "{trail:#?}"
            );
        }
    }
}

#[test]
fn a_value_is_followed_from_a_callers_register_and_through_vector_registers() {
    let recorded = Recorded::new("packed.c", &["-g", "-O2"], &[]);
    let mut editor = recorded.open("failure");
    let main = editor.frames().into_iter().find(|frame| frame["name"] == "main").unwrap();
    for expression in ["kept", "pair[1]"] {
        let question = json!({"expression": expression, "frameId": main["id"]});
        let trail = editor.ask("__backspool_origin", question);
        assert_eq!(trail["moments"][0]["line"], recorded.source.line("make"), "{trail:#}");
    }
}

#[test]
fn the_history_of_a_local_ends_where_its_call_is_unwound() {
    let recorded = Recorded::new("unwound.cpp", UNOPTIMISED, &[]);
    let mut editor = recorded.open_on("tally");
    let history = answers(&mut editor, "__backspool_valueHistory", json!({"expression": "tally"}));
    assert_eq!(history[1..], ["10 → 11"]);
}

#[test]
fn a_call_that_threw_has_no_result() {
    let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &["well"]);
    let mut editor = recorded.open("end");
    let calls = answers(&mut editor, "__backspool_calls", json!({"function": "refuse"}));
    assert_eq!(calls, ["refuse()"]);
    let exceptions = answers(&mut editor, "__backspool_exceptions", json!({}));
    assert_eq!(exceptions, ["int: 7", "std::runtime_error: out of depth"]);
}

#[test]
fn questions_are_asked_from_the_shell() {
    let recorded = Recorded::tour();
    let ask =
        |words: &[&str]| run(recorded.scratch.backspool("ask").arg(&recorded.trace).args(words));
    let answer: Value =
        serde_json::from_slice(&ask(&["last-write", "total", "--json"]).assert_code(0).stdout)
            .unwrap();
    let write = &answer["moments"][0];
    assert_eq!(
        (&write["text"], &write["line"]),
        (&json!("60 → 100"), &json!(recorded.source.line("add")))
    );
    let earlier = ask(&["last-write", "total", "--at", write["position"].as_str().unwrap()]);
    assert!(earlier.assert_code(0).stdout_text().starts_with("#1 30 → 60  (tour.c:"), "{earlier}");
    assert!(
        ask(&["calls", "nothing"]).assert_code(125).stderr_text().contains("no code for nothing")
    );
}

#[test]
fn the_console_travels_and_undoes() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("sort");
    let position = editor.position();
    editor.console("bookmark sorted");
    assert_eq!(jump(&mut editor, "back"), "loop");
    assert_eq!(jump(&mut editor, "last-write total"), "add");
    assert_eq!(jump(&mut editor, "reverse-finish"), "loop_body");
    assert_eq!(jump(&mut editor, "undo"), "add");
    assert!(editor.console("output product").contains("#1"));
    assert_eq!(jump(&mut editor, "goto #1"), "flush");
    assert_eq!(jump(&mut editor, "goto sorted"), "sort");
    assert_eq!(editor.position(), position);
    let events = editor.console("events");
    assert!(events.contains("SIGUSR1") && events.contains("system call pipe2 = 0"), "{events}");

    let mut colleague = recorded.open(&position);
    assert_eq!(colleague.label(), "sort");
}

#[test]
fn the_console_completes_commands_and_names() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("add");
    let frame = editor.frame();
    for (text, wanted) in [("reverse-c", "reverse-continue"), ("1 + amo", "amount")] {
        let arguments = json!({"text": text, "column": text.len() + 1, "frameId": frame["id"]});
        assert_eq!(editor.ask("completions", arguments)["targets"][0]["label"], wanted);
    }
    assert_eq!(editor.console("amount + 2"), "2");
    assert!(editor.console("help").contains("last-write"));
}
