//! What each motion means.

use backspool_tests::{Scratch, run, target_folder};
use serde_json::json;

use crate::{Recorded, UNOPTIMISED, labels, source};

#[test]
fn step_back_retraces_next() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("first");
    let mut states = Vec::new();
    while editor.label() != "last" {
        states.push((editor.label(), editor.position(), editor.evaluate("total")));
        assert_eq!(editor.go("next"), "step");
    }
    let visited: Vec<&str> = states.iter().map(|state| state.0.as_str()).collect();
    assert_eq!(visited[..5], ["first", "call", "loop", "loop_body", "loop"]);
    assert_eq!(visited[13..19], ["sort", "install", "raise", "setjmp", "jump", "setjmp"]);
    for state in states.into_iter().rev() {
        assert_eq!(editor.go("stepBack"), "step");
        assert_eq!((editor.label(), editor.position(), editor.evaluate("total")), state);
    }
}

#[test]
fn steps_stay_in_their_own_call_of_a_recursive_function() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("factorial_recurse");
    assert_eq!(labels(&mut editor, "stepIn", 3)[2], "factorial_recurse");
    assert_eq!(labels(&mut editor, "next", 1), ["factorial_return"]);
    assert_eq!([editor.variable("n"), editor.variable("result")], ["3", "6"]);
    let back = labels(&mut editor, "stepBack", 3);
    assert_eq!(back, ["factorial_recurse", "factorial_test", "factorial_start"]);
    assert_eq!(editor.variable("n"), "3");
    assert_eq!(labels(&mut editor, "stepBack", 1), ["factorial_recurse"]);
    assert_eq!(editor.variable("n"), "4");
}

#[test]
fn step_out_goes_to_the_caller_both_ways() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("factorial_recurse");
    assert_eq!(labels(&mut editor, "stepOut", 1), ["call"]);
    let scopes = editor.scopes();
    let returned = scopes.iter().find(|scope| scope["presentationHint"] == "returnValue").unwrap();
    assert_eq!(editor.children(returned)[0]["value"], "24");
    assert_eq!(labels(&mut editor, "__backspool_reverseStepIn", 1), ["factorial_end"]);
    assert_eq!(editor.variable("n"), "4");
    assert_eq!(labels(&mut editor, "__backspool_reverseStepOut", 1), ["call"]);
    assert_eq!(labels(&mut editor, "stepIn", 1), ["factorial_start"]);
}

#[test]
fn step_in_passes_through_library_code() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("sort");
    assert_eq!(labels(&mut editor, "stepIn", 1), ["compare"]);
    assert_eq!(labels(&mut editor, "__backspool_reverseStepIn", 1), ["sort"]);
    assert_eq!(labels(&mut editor, "stepIn", 1), ["compare"]);
    assert_eq!(labels(&mut editor, "stepBack", 1), ["sort"]);
    assert_eq!(labels(&mut editor, "next", 1), ["install"]);
    assert_eq!(labels(&mut editor, "stepIn", 2), ["raise", "handler"]);
    assert_eq!(labels(&mut editor, "stepBack", 1), ["raise"]);
    assert_eq!(labels(&mut editor, "stepIn", 1), ["handler"]);
    editor.go("stepOut");
    assert_eq!(editor.frame()["name"], "main");
}

#[test]
fn the_crates_inside_rusts_library_are_not_the_users() {
    let recorded = Recorded::new("keys.rs", &["-g"], &[]);
    let mut editor = recorded.open_on("insert");
    assert_eq!(labels(&mut editor, "stepIn", 1), ["hash"]);
    assert_eq!(editor.frame()["name"], "<keys::Key as core::hash::Hash>::hash");
    assert_eq!(labels(&mut editor, "__backspool_reverseStepIn", 1), ["insert"]);
}

#[test]
fn next_follows_unwinding() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("longjmp");
    assert_eq!(labels(&mut editor, "next", 1), ["setjmp"]);

    let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &["well"]);
    let mut editor = recorded.open_on("throw");
    editor.go("next");
    assert!(editor.frame()["name"].as_str().unwrap().starts_with("survive"));
}

#[test]
fn steps_stay_in_their_thread() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("work_sleep");
    let (thread, share) = (editor.stop["threadId"].clone(), editor.variable("share"));
    editor.break_at(&recorded.source, &["work_add"]);
    assert_eq!(labels(&mut editor, "next", 1), ["work_after"]);
    assert_eq!(labels(&mut editor, "stepBack", 1), ["work_sleep"]);
    assert_eq!((editor.stop["threadId"].clone(), editor.variable("share")), (thread, share));
}

#[test]
fn a_step_stops_at_a_breakpoint_in_the_call_that_it_passes() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("loop");
    editor.break_at(&recorded.source, &["factorial_start"]);
    assert_eq!(editor.go("stepBack"), "breakpoint");
    assert_eq!(editor.variable("n"), "1");
}

#[test]
fn inlined_calls_and_tail_calls_are_stepped_like_any_other() {
    let recorded = Recorded::new("optimised.c", &["-g", "-O2"], &[]);
    let mut editor = recorded.open_on("first");
    let lines = ["first", "inline_once", "between", "inline_twice", "call", "after"];
    assert_eq!(labels(&mut editor, "next", 5), lines[1..]);
    let mut back = labels(&mut editor, "stepBack", 4);
    back.reverse();
    assert_eq!(back, lines[1..5]);
    assert_eq!(labels(&mut editor, "stepIn", 2), ["note_first", "note_second"]);
    editor.go("stepOut");
    assert_eq!(editor.frame()["name"], "main");

    editor.run_to(&recorded.source, "tail_call");
    assert_eq!(labels(&mut editor, "stepIn", 1), ["finish"]);
    editor.go("stepOut");
    assert_eq!(editor.frame()["name"], "main");
}

fn go_program(flags: &[&str]) -> Recorded {
    let (scratch, source) = (Scratch::new(), source("goroutines.go"));
    let mut go = scratch.command("go");
    go.env("GOCACHE", target_folder().join("go-cache")).args(["build", "-o", "program"]);
    run(go.args(flags).arg(&source.path)).assert_code(0);
    let trace = scratch.record(&[], ["./program"]).trace;
    Recorded { scratch, source, trace }
}

#[test]
fn steps_follow_a_goroutine_as_its_stack_moves() {
    follow_goroutines(&go_program(&[]));
}

#[test]
fn a_stripped_go_program_has_stacks_and_lines() {
    follow_goroutines(&go_program(&["-ldflags=-s -w"]));
}

fn follow_goroutines(recorded: &Recorded) {
    let (mut editor, source) = (recorded.open("failure"), recorded.source.clone());
    assert_eq!(
        (editor.frame()["name"].take(), editor.label()),
        ("main.main".into(), "panic".into())
    );
    assert!(editor.stop["text"].as_str().unwrap().contains("panic: total 5053"), "{}", editor.stop);
    editor.break_at(&source, &["grow"]);
    editor.go("reverseContinue");
    editor.break_at(&source, &[]);
    assert_eq!(labels(&mut editor, "next", 3), ["sleep", "receive", "panic"]);
    assert_eq!(labels(&mut editor, "stepBack", 3), ["receive", "sleep", "grow"]);
    assert_eq!(labels(&mut editor, "stepIn", 2), ["depth", "pad"]);
    assert_eq!(labels(&mut editor, "stepOut", 1), ["grow"]);

    for motion in ["stepBack", "__backspool_reverseStepIn", "__backspool_reverseStepOut"] {
        for label in ["closure", "named"] {
            editor.go_with("__backspool_seek", json!({"position": "start"}));
            editor.run_to(&source, label);
            let in_main = (0..4).any(|_| {
                assert_eq!(editor.go(motion), "step");
                editor.frame()["name"] == "main.main"
            });
            assert_eq!((in_main, editor.label()), (true, format!("go_{label}")), "{motion}");
        }
    }
}

#[test]
fn steps_follow_a_future_from_poll_to_poll() {
    let recorded = Recorded::new("awaits.rs", &["-g"], &[]);
    let mut editor = recorded.open_on("call");
    assert_eq!(labels(&mut editor, "next", 1), ["print"]);
    assert_eq!(editor.variable("doubled"), "2");
    assert_eq!(labels(&mut editor, "stepBack", 1), ["call"]);

    editor.run_to(&recorded.source, "pause");
    let lines = ["first", "pause", "add", "pause_again", "result"];
    assert_eq!(labels(&mut editor, "next", 3), lines[2..]);
    assert_eq!(editor.variable("result"), "2");
    let back = labels(&mut editor, "stepBack", 5);
    assert_eq!(back, ["pause_again", "add", "pause", "first", "call"]);

    editor.break_at(&recorded.source, &["pause"]);
    assert_eq!([(); 3].map(|()| editor.go("continue")), ["breakpoint", "breakpoint", "end"]);
}

#[test]
fn instruction_steps_undo_each_other() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("call");
    let by_instruction = json!({"granularity": "instruction"});
    let mut positions = Vec::new();
    for _ in 0..12 {
        positions.push(editor.position());
        editor.go_with("stepIn", by_instruction.clone());
    }
    assert_eq!(editor.frame()["name"], "factorial");
    for position in positions.into_iter().rev() {
        editor.go_with("stepBack", by_instruction.clone());
        assert_eq!(editor.position(), position);
    }
    for _ in 0..2 {
        editor.go_with("next", by_instruction.clone());
    }
    assert_eq!(editor.frame()["name"], "main");
}

#[test]
fn restart_frame_returns_to_the_entry_of_that_very_call() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("factorial_return");
    let frame = editor.frames()[2].clone();
    editor.go_with("restartFrame", json!({"frameId": frame["id"]}));
    assert_eq!((editor.label(), editor.variable("n")), ("factorial_start".into(), "3".into()));

    editor.run_to(&recorded.source, "print");
    let frame = editor.frame();
    editor.go_with("restartFrame", json!({"frameId": frame["id"]}));
    assert_eq!(editor.frame()["name"], "main");
    assert_eq!(editor.evaluate("total"), "0");
}

#[test]
fn goto_travels_to_the_nearest_pass_over_a_line() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("sort");
    let mut goto = |label: &str| {
        let place =
            json!({"source": {"path": recorded.source.path}, "line": recorded.source.line(label)});
        let targets = editor.ask("gotoTargets", place);
        assert_eq!(
            editor.go_with("goto", json!({"targetId": targets["targets"][0]["id"]})),
            "goto"
        );
        (editor.label(), editor.evaluate("total"))
    };
    assert_eq!(goto("add"), ("add".into(), "60".into()));
    assert_eq!(goto("print"), ("print".into(), "100".into()));
    // Only other threads ever ran this line.
    assert_eq!(goto("work_add").0, "print");
}

#[test]
fn step_in_goes_to_the_chosen_target() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("call");
    let frame = editor.frame();
    let targets = editor.ask("stepInTargets", json!({"frameId": frame["id"]}));
    assert_eq!(targets["targets"][0]["label"], "factorial");
    editor.go_with("stepIn", json!({"targetId": targets["targets"][0]["id"]}));
    assert_eq!(editor.label(), "factorial_start");
}
