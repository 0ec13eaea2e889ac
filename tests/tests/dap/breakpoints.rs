//! Breakpoints of every kind, forwards and backwards.

use backspool_tests::compile;
use backspool_tests::dap::Editor;
use serde_json::{Value, json};

use crate::{Recorded, UNOPTIMISED, source};

/// The value of `expression` at every stop up to the end, which must be the same going back.
#[track_caller]
fn hits(editor: &mut Editor, expression: &str) -> Vec<String> {
    let [forwards, mut backwards] = ["continue", "reverseContinue"].map(|motion| {
        let mut seen = Vec::new();
        while editor.go(motion).ends_with("breakpoint") {
            seen.push((editor.position(), editor.evaluate(expression)));
        }
        seen
    });
    backwards.reverse();
    assert_eq!(forwards, backwards);
    forwards.into_iter().map(|(_, value)| value).collect()
}

#[test]
fn conditions_and_hit_conditions_choose_among_the_hits() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    let cases: [(Value, &[&str]); 6] = [
        (json!({}), &["0", "10", "20", "30", "40"]),
        (json!({"condition": "amount > 10 && total < 60"}), &["20", "30"]),
        (json!({"hitCondition": "2"}), &["10"]),
        (json!({"hitCondition": ">= 4"}), &["30", "40"]),
        (json!({"hitCondition": "%2"}), &["10", "30"]),
        (json!({"condition": "amount > 10", "hitCondition": "== 2"}), &["30"]),
    ];
    for (mut breakpoint, expected) in cases {
        breakpoint["line"] = recorded.source.line("add").into();
        editor.set_breakpoints(&recorded.source, json!([breakpoint]));
        assert_eq!(hits(&mut editor, "amount"), expected, "{breakpoint}");
    }
}

#[test]
fn a_late_hit_is_reached_without_stopping_at_each_before_it() {
    let recorded = Recorded::new("counting.c", UNOPTIMISED, &[]);
    let mut editor = recorded.open("entry");
    let cases: [(Option<&str>, &str, &[&str]); 8] = [
        (None, "1234567", &["1234566"]),
        (None, ">= 1999999", &["1999998", "1999999"]),
        (None, "3000000", &[]),
        (None, "< 3", &["0", "1"]),
        (None, "%600000", &["599999", "1199999", "1799999"]),
        (Some("count % 2 == 1"), "%400000", &["799999", "1599999"]),
        (Some("count > 1999996"), "!= 2", &["1999997", "1999999"]),
        // The replay cannot test the second half.
        (Some("count < 300 && count * 0.5 >= 50"), "%90", &["189", "279"]),
    ];
    for (condition, number, expected) in cases {
        let line = recorded.source.line("both");
        let breakpoint = json!({"line": line, "condition": condition, "hitCondition": number});
        editor.set_breakpoints(&recorded.source, json!([breakpoint]));
        assert_eq!(hits(&mut editor, "count"), expected, "{breakpoint}");
    }
}

#[test]
fn a_column_picks_one_statement_of_a_line() {
    let recorded = Recorded::new("counting.c", UNOPTIMISED, &[]);
    let mut editor = recorded.open("entry");
    let line = recorded.source.line("both");
    let asked = json!({"source": {"path": recorded.source.path}, "line": line});
    let mut places = editor.ask("breakpointLocations", asked)["breakpoints"].take();
    let last = places.as_array_mut().unwrap().pop().unwrap();
    assert_eq!(
        editor.set_breakpoints(&recorded.source, json!([last]))[0]["column"],
        last["column"]
    );
    editor.go("continue");
    assert_eq!([editor.variable("first"), editor.variable("second")], ["1", "0"]);
    assert_eq!(editor.frame()["column"], last["column"]);
}

#[test]
fn a_breakpoint_that_cannot_work_says_why() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    let line = recorded.source.line("add");
    let breakpoints = json!([
        {"line": 9999},
        {"line": line, "condition": "amount >"},
        {"line": line, "hitCondition": "often"},
        {"line": line, "logMessage": "{amount"},
    ]);
    for reply in editor.set_breakpoints(&recorded.source, breakpoints) {
        assert_eq!(reply["verified"], false, "{reply}");
        assert!(reply["message"].is_string() && reply["line"].is_u64(), "{reply}");
    }
}

#[test]
fn a_breakpoint_learns_how_often_it_is_reached() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("end");
    editor.break_at(&recorded.source, &["add", "work_add"]);
    for times in [5, 6] {
        let message = editor.event("breakpoint")["breakpoint"]["message"].take();
        assert_eq!(message, format!("Reached {times} times in the recording"));
    }
}

#[test]
fn a_logpoint_prints_and_does_not_stop() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    let message = "{{n}} is {n}, then {n - 1}";
    let logpoint =
        json!({"line": recorded.source.line("factorial_recurse"), "logMessage": message});
    editor.set_breakpoints(&recorded.source, json!([logpoint]));
    editor.take_output("console");
    assert_ne!(editor.go("continue"), "breakpoint");
    let expected = "{n} is 4, then 3\n{n} is 3, then 2\n{n} is 2, then 1\n";
    assert_eq!(editor.take_output("console"), expected);
    assert_eq!(editor.take_output("stdout"), "product 24 total 100\n");
}

#[test]
fn function_breakpoints_bind_in_libraries_that_load_later() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    let names = json!({"breakpoints": [{"name": "factorial"}]});
    let id = editor.ask("setFunctionBreakpoints", names)["breakpoints"][0]["id"].clone();
    assert_eq!(hits(&mut editor, "n"), ["4", "3", "2", "1"]);
    assert_eq!(editor.go("continue"), "function breakpoint");
    assert_eq!(editor.stop["hitBreakpointIds"], json!([id]));

    let mut editor = recorded.open("entry");
    editor.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "qsort"}]}));
    assert_eq!(editor.go("continue"), "function breakpoint");
    assert_eq!(editor.label(), "sort");
}

#[test]
fn an_instruction_breakpoint_needs_the_start_of_an_instruction() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("add");
    let pc = editor.frame()["instructionPointerReference"].clone();
    let breakpoints = json!([
        {"instructionReference": pc, "condition": "amount >= 30"},
        {"instructionReference": pc, "offset": 1},
    ]);
    let replies = editor.ask("setInstructionBreakpoints", json!({"breakpoints": breakpoints}));
    assert_eq!(replies["breakpoints"][0]["instructionReference"], pc);
    assert_eq!(replies["breakpoints"][1]["verified"], false);
    assert_eq!(hits(&mut editor, "amount"), ["30", "40"]);
}

/// The label of every stop up to an end of the recording.
#[track_caller]
fn stops(editor: &mut Editor, motion: &str) -> Vec<String> {
    std::iter::from_fn(|| editor.go(motion).ends_with("breakpoint").then(|| editor.label()))
        .collect()
}

fn watch(editor: &mut Editor, expression: &str, mut breakpoint: Value) {
    let frame = editor.frame();
    let info =
        editor.ask("dataBreakpointInfo", json!({"name": expression, "frameId": frame["id"]}));
    assert_eq!(info["canPersist"], true);
    breakpoint["dataId"] = info["dataId"].clone();
    let replies = editor.ask("setDataBreakpoints", json!({"breakpoints": [breakpoint]}));
    assert_eq!(replies["breakpoints"][0]["verified"], true);
}

#[test]
fn going_back_a_data_breakpoint_stops_before_the_write() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("print");
    watch(&mut editor, "total", json!({}));
    for (old, new) in [(60, 100), (30, 60)] {
        assert_eq!(editor.go("reverseContinue"), "data breakpoint");
        assert_eq!((editor.label(), editor.evaluate("total")), ("add".into(), old.to_string()));
        let description = editor.stop["description"].as_str().unwrap();
        assert!(description.contains(&format!("from {old} to {new}")), "{description}");
    }
    watch(&mut editor, "total", json!({"condition": "total == 10"}));
    assert_eq!(editor.go("reverseContinue"), "data breakpoint");
    assert_eq!(editor.evaluate("amount"), "10");

    watch(&mut editor, "inbox", json!({"accessType": "write"}));
    assert_eq!(editor.go("continue"), "data breakpoint");
    assert_eq!(editor.label(), "read");
}

#[test]
fn a_data_breakpoint_on_a_local_lasts_as_long_as_its_call() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("factorial_recurse");
    let locals = editor.scopes().remove(1);
    let asked = json!({"name": "result", "variablesReference": locals["variablesReference"]});
    let info = editor.ask("dataBreakpointInfo", asked);
    assert_eq!(info["canPersist"], false);
    editor.ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": info["dataId"]}]}));
    assert_eq!(editor.go("continue"), "data breakpoint");
    assert_eq!(editor.variable("result"), "24");
    assert_eq!(editor.go("continue"), "end");
    for _ in 0..2 {
        assert_eq!(stops(&mut editor, "reverseContinue"), ["factorial_recurse", "factorial_start"]);
        assert_eq!(stops(&mut editor, "continue").len(), 2);
    }
}

#[test]
fn a_data_breakpoint_may_be_on_any_range_and_on_reads() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    let array = editor.ask("evaluate", json!({"expression": "many"}));
    let range = json!({"name": array["memoryReference"], "asAddress": true, "bytes": 400_000});
    let ids = [range, json!({"name": "signals"})]
        .map(|it| editor.ask("dataBreakpointInfo", it)["dataId"].take());
    let breakpoints = json!([{"dataId": ids[0]}, {"dataId": ids[1], "accessType": "read"}]);
    editor.ask("setDataBreakpoints", json!({"breakpoints": breakpoints}));
    while editor.go("continue") != "end" {}
    assert_eq!(stops(&mut editor, "reverseContinue"), ["read", "handler"]);

    let mut later_session = recorded.open("end");
    later_session.ask("setDataBreakpoints", json!({"breakpoints": [breakpoints[1]]}));
    assert_eq!(stops(&mut later_session, "reverseContinue"), ["handler"]);
}

#[test]
fn a_breakpoint_in_a_library_that_is_unloaded_binds_both_ways() {
    let source = source("plugin.c");
    let [library, other] = ["-DPLUGIN=serve", "-DPLUGIN=other"]
        .map(|name| compile(&source.path, &["-g", "-shared", "-fPIC", name]));
    let recorded =
        Recorded::new("plugin.c", &["-g"], &[&library, &other].map(|it| it.to_str().unwrap()));
    let mut editor = recorded.open("entry");
    let reply = editor.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "serve"}]}));
    assert_eq!(reply["breakpoints"][0]["reason"], "pending");
    assert_eq!(hits(&mut editor, "round"), ["0", "2", "4", "5"]);
    assert_eq!(editor.event("breakpoint")["breakpoint"]["line"], source.line("serve"));
    let mut totals = std::iter::repeat_with(|| editor.event("breakpoint")["breakpoint"].take());
    assert_eq!(totals.find_map(|it| it["$__backspool_hits"].as_u64()), Some(4));

    let numbered = json!([{"name": "serve", "hitCondition": "%2"}]);
    editor.ask("setFunctionBreakpoints", json!({"breakpoints": numbered}));
    assert_eq!(hits(&mut editor, "round"), ["2", "5"]);
}

#[test]
fn exception_filters_stop_at_throws_and_signals() {
    let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &["uncaught"]);
    let mut editor = recorded.open("failure");
    editor.ask("setExceptionBreakpoints", json!({"filters": ["throw"]}));
    assert_eq!(editor.go("reverseContinue"), "exception");
    assert_eq!(editor.label(), "throw");

    let recorded = Recorded::tour();
    let mut editor = recorded.open("entry");
    for (condition, stops) in [("SIGINT", false), ("SIGINT, SIGUSR1", true)] {
        editor.go("reverseContinue");
        let options = json!([{"filterId": "signal", "condition": condition}]);
        editor.ask("setExceptionBreakpoints", json!({"filters": [], "filterOptions": options}));
        assert_eq!(editor.go("continue") == "exception", stops);
    }
    assert_eq!(editor.label(), "raise");
}

#[test]
fn a_breakpoint_binds_in_every_inlined_instance() {
    let recorded = Recorded::new("optimised.c", &["-g", "-O2"], &[]);
    let mut editor = recorded.open("entry");
    editor.break_at(&recorded.source, &["note_second"]);
    assert_eq!(hits(&mut editor, "sink"), ["1", "6"]);
}

#[test]
fn a_line_with_branches_is_hit_whichever_is_taken() {
    let recorded = Recorded::new("branches.rs", &["-g"], &[]);
    let mut editor = recorded.open("entry");
    editor.break_at(&recorded.source, &["choose"]);
    assert_eq!(hits(&mut editor, "sign"), ["'+'", "'*'"]);
}

#[test]
fn a_watched_vector_is_shown_as_it_was_at_each_change() {
    let recorded = Recorded::new("branches.rs", &["-g"], &[]);
    let history = recorded.open_on("push").console("history values");
    assert!(history.contains("[] → [5.0]") && history.contains("[5.0] → [5.0, 6.0]"), "{history}");
}
