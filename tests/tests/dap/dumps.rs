//! A crash dump is a recording with one moment.

use std::path::PathBuf;

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, compile, run};
use serde_json::json;

use crate::{UNOPTIMISED, source};

fn core_of(scratch: &Scratch, name: &str, flags: &[&str], argument: &str) -> PathBuf {
    let mut gdb = scratch.command("gdb");
    gdb.args([
        "-nx",
        "-batch",
        "-iex",
        "set debug-file-directory",
        "-ex",
        "run",
        "-ex",
        "gcore core",
    ]);
    run(gdb.arg("--args").arg(compile(&source(name).path, flags)).arg(argument)).assert_code(0);
    scratch.path("core")
}

#[test]
fn a_dump_opens_on_the_users_line_and_refuses_to_move() {
    let scratch = Scratch::new();
    let core = core_of(&scratch, "endings.cpp", UNOPTIMISED, "assert");
    let mut editor = Editor::open(&scratch, json!({"coreFile": core}));
    let withdrawn = editor.event("capabilities")["capabilities"].take();
    assert_eq!(
        [&withdrawn["supportsStepBack"], &withdrawn["supportsRestartFrame"]],
        [false, false]
    );
    assert_eq!(editor.stop["reason"], "exception");
    assert_eq!(editor.label(), "assert");
    assert_eq!([editor.variable("outcome"), editor.variable("way")], ["2", "\"assert\""]);
    let exception = editor.ask("exceptionInfo", json!({"threadId": 1}));
    assert!(exception["description"].as_str().unwrap().contains("outcome == 1"), "{exception}");
    assert_eq!(exception["$__lldb_extendedCrashInformation"]["signal"], "SIGABRT");

    for motion in ["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue"] {
        let seq = editor.send(motion, json!({"threadId": 1}));
        assert_eq!(editor.response(seq)["body"]["error"]["showUser"], true);
        assert_eq!(editor.await_stop(), "exception");
    }
    let reply = editor.set_breakpoints(&source("endings.cpp"), json!([{"line": 9}])).remove(0);
    assert_eq!((&reply["verified"], &reply["line"]), (&json!(false), &json!(9)));
    assert!(reply["message"].as_str().unwrap().contains("one moment"));
    assert!(editor.refusal("setVariable", json!({})).contains("cannot be changed"));
    assert!(editor.disconnect().success());
}

#[test]
fn frames_of_the_runtime_are_folded_and_have_no_source() {
    let scratch = Scratch::new();
    let core = core_of(&scratch, "aborting.rs", &["-g", "-Cpanic=abort"], "");
    let mut editor = Editor::open(&scratch, json!({"core": core}));
    let frames = editor.frames();
    let shown = frames.iter().position(|frame| frame.get("source").is_some()).unwrap();
    assert!(shown <= 5 && frames[2]["presentationHint"] == "label", "{frames:#?}");
    assert_eq!(editor.label(), "index");
    assert_eq!(editor.ask("scopes", json!({"frameId": frames[2]["id"]}))["scopes"], json!([]));

    let page = json!({"threadId": 1, "startFrame": shown, "levels": 1, "format": {"parameterNames": true, "parameterValues": true}});
    assert_eq!(
        editor.ask("stackTrace", page)["stackFrames"][0]["name"],
        "aborting::pick(next = 7)"
    );
    let all = editor.ask("stackTrace", json!({"threadId": 1, "format": {"includeAll": true}}));
    assert!(all["totalFrames"].as_u64().unwrap() > frames.len() as u64 + 5);

    assert_eq!(editor.console("next + 1"), "8");
    assert!(
        editor
            .refusal("evaluate", json!({"expression": "/next", "context": "repl"}))
            .contains("one moment")
    );
}
