//! The adapter's manners: order of messages, bad input, and interruption.

use std::fs;

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, compile_text, run};
use serde_json::{Value, json};

use crate::Recorded;

/// Every request of DAP 1.71 that a client can make, but those that begin or end the debugging.
const REQUESTS: &str = "breakpointLocations cancel completions continue dataBreakpointInfo \
    disassemble evaluate exceptionInfo goto gotoTargets loadedSources locations modules next pause \
    readMemory restartFrame reverseContinue scopes setBreakpoints setDataBreakpoints \
    setExceptionBreakpoints setExpression setFunctionBreakpoints setInstructionBreakpoints \
    setVariable source stackTrace stepBack stepIn stepInTargets stepOut terminateThreads threads \
    variables writeMemory";

#[test]
fn bad_frames_get_an_error_and_serving_goes_on() {
    let scratch = Scratch::new();
    let mut editor = Editor::start(&scratch);
    let oversized = " ".repeat(17 << 20);
    for content in ["{not json", "[]", r#"{"seq": 7, "type": "request"}"#, &oversized] {
        editor.send_frame(content);
        assert_eq!(editor.take(|message| message["type"] == "response")["success"], false);
    }
    assert!(editor.refusal("dance", json!({})).contains("dance"));
    assert_eq!(editor.ask("threads", Value::Null)["threads"], json!([]));
    assert!(editor.disconnect().success());
}

#[test]
fn every_request_is_answered_whatever_its_arguments() {
    let recorded = Recorded::tour();
    let (id, large) = (i32::MAX, (1_i64 << 53) - 1);
    let far_fetched = json!({
        "threadId": id, "frameId": id, "variablesReference": id, "targetId": id,
        "sourceReference": id, "locationReference": id, "line": large, "column": large,
        "source": {}, "memoryReference": "0xffffffffffffffff", "offset": large, "count": large,
        "instructionCount": id, "startModule": id, "text": "é", "name": "", "expression": "",
    });
    for mut editor in [Editor::start(&recorded.scratch), recorded.open_on("add")] {
        for request in REQUESTS.split(' ') {
            for arguments in [Value::Null, json!(3), json!({"threadId": "x"}), far_fetched.clone()]
            {
                let seq = editor.send(request, arguments);
                let response = editor.response(seq);
                let reason = response["message"].as_str().unwrap_or_default();
                assert!(response["success"] == true || !reason.is_empty(), "{response}");
                assert!(
                    !reason.contains("unknown request") && !reason.contains("a bug"),
                    "{response}"
                );
            }
        }
    }
}

#[test]
fn a_file_that_cannot_be_opened_is_refused_with_the_cause() {
    let scratch = Scratch::new();
    fs::write(scratch.path("notes.txt"), "only some notes, and not a trace").unwrap();
    let mut editor = Editor::start(&scratch);
    let cases = [
        (json!({"trace": "missing.spool"}), "missing.spool"),
        (json!({"trace": "notes.txt"}), "not a backspool trace"),
        (json!({"program": "/no/such/program"}), "/no/such/program"),
        (json!({}), "`trace`"),
    ];
    for (configuration, cause) in cases {
        let refusal = editor.refusal("launch", configuration);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn configuration_may_come_before_attach() {
    let recorded = Recorded::tour();
    let mut editor = Editor::start(&recorded.scratch);
    let line = recorded.source.line("add");
    let early = editor.set_breakpoints(&recorded.source, json!([{"line": line}])).remove(0);
    assert_eq!(early["reason"], "pending");
    editor.ask("configurationDone", json!({}));
    editor.ask("attach", json!({"trace": recorded.trace, "stopAt": "entry"}));
    assert_eq!(editor.await_stop(), "entry");
    let changed = editor.event("breakpoint")["breakpoint"].take();
    assert_eq!((&changed["id"], &changed["verified"]), (&early["id"], &json!(true)));
    assert_eq!(editor.go("continue"), "breakpoint");

    editor.ask("restart", json!({}));
    assert_eq!(editor.await_stop(), "entry");
    assert_eq!(editor.go("continue"), "breakpoint");
}

#[test]
fn references_last_for_one_stop() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("add");
    let (frame, scope) = (editor.frame(), editor.scopes().remove(0));
    editor.go("next");
    editor.scopes();
    assert!(editor.refusal("scopes", json!({"frameId": frame["id"]})).contains("earlier stop"));
    assert!(editor.refusal("variables", scope).contains("earlier stop"));
}

#[test]
fn a_long_search_can_be_paused_cancelled_and_given_other_breakpoints() {
    let text = "int main(void) {\nfor (volatile int count = 0; count < 50000000;)\ncount++;\n}\n";
    let program = compile_text("counting.c", text, &["-g"]);
    let scratch = Scratch::new();
    let trace = scratch.record(&[], [program]).trace;
    let mut editor = Editor::open(&scratch, json!({"trace": trace, "stopAt": "entry"}));
    let logpoint = json!({"line": 3, "logMessage": "{count}"});
    let arguments = json!({"source": {"path": "counting.c"}, "breakpoints": [logpoint]});
    editor.ask("setBreakpoints", arguments);
    for interruption in ["pause", "cancel"] {
        let seq = editor.send("continue", json!({"threadId": 1}));
        editor.response(seq);
        editor.ask(interruption, json!({"threadId": 1, "requestId": seq}));
        assert_eq!(editor.await_stop(), "pause");
    }
    let seq = editor.send("continue", json!({"threadId": 1}));
    editor.response(seq);
    let progress = editor.event("progressStart");
    assert_eq!(editor.ask("threads", json!({}))["threads"][0]["id"], 1);
    let arguments = json!({"source": {"path": "counting.c"}, "breakpoints": [{"line": 4}]});
    editor.ask("setBreakpoints", arguments);
    assert_eq!(editor.event("progressEnd")["progressId"], progress["progressId"]);
    assert_eq!(editor.await_stop(), "breakpoint");
    assert_eq!(editor.frame()["line"], 4);
    assert!(!editor.pending.iter().any(|message| message["event"] == "stopped"));
}

#[test]
fn lines_may_count_from_zero_and_paths_may_be_uris() {
    let recorded = Recorded::tour();
    let dialect = json!({"adapterID": "backspool", "linesStartAt1": false, "pathFormat": "uri"});
    let mut editor = recorded.open("entry");
    editor.ask("initialize", dialect);
    let (uri, line) =
        (format!("file://{}", recorded.source.path.display()), recorded.source.line("add") - 1);
    editor.ask("setBreakpoints", json!({"source": {"path": uri}, "breakpoints": [{"line": line}]}));
    editor.go("continue");
    let frame = editor.frame();
    assert_eq!(frame["line"], line);
    assert!(frame["source"]["path"].as_str().unwrap().starts_with("file:///"));
    let text = editor.ask("source", json!({"source": frame["source"], "sourceReference": 0}));
    assert_eq!(text["content"], fs::read_to_string(&recorded.source.path).unwrap());

    let reference = editor.variables()[0]["declarationLocationReference"].take();
    assert_eq!(editor.ask("locations", json!({"locationReference": reference}))["line"], line - 1);
    editor.ask("terminate", json!({}));
    editor.event("terminated");
}

#[test]
fn the_next_failure_can_be_waited_for() {
    let scratch = Scratch::new();
    let mut editor = Editor::start(&scratch);
    editor.ask("launch", json!({"trace": "latest", "wait": true}));
    editor.ask("configurationDone", json!({}));
    editor.event("progressStart");
    for (program, status) in [("true", 0), ("false", 1)] {
        run(scratch.backspool("record").arg(program)).assert_code(status);
    }
    assert!(editor.event("process")["name"].as_str().unwrap().ends_with("false"));
}
