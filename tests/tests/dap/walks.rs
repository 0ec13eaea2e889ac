//! The state at a position is the same however it was reached.

use std::collections::HashMap;

use backspool_tests::dap::Editor;
use serde_json::{Value, json};

use crate::{Recorded, UNOPTIMISED};

const MOTIONS: [&str; 10] = [
    "next",
    "stepIn",
    "stepOut",
    "continue",
    "stepBack",
    "reverseContinue",
    "__backspool_reverseStepIn",
    "__backspool_reverseStepOut",
    "restartFrame",
    "goto",
];
const FIRST_BACKWARD_MOTION: usize = 4;

/// The threads, and for each its general registers and the top of its stack.
fn state(editor: &mut Editor) -> Vec<Value> {
    let threads = editor.ask("threads", json!({}));
    let threads = threads["threads"].as_array().unwrap().iter().map(|thread| {
        let stack = editor.ask("stackTrace", json!({"threadId": thread["id"], "levels": 1}));
        let frame = &stack["stackFrames"][0]["id"];
        let registers = ["$rip", "$rax", "$rbx", "$rcx", "$rdx", "$rsi", "$rdi", "$r11", "$rsp"]
            .map(|name| editor.ask("evaluate", json!({"expression": name, "frameId": frame})))
            .map(|mut answer| answer["result"].take());
        let top = json!({"memoryReference": registers[8], "offset": -128, "count": 512});
        json!([thread["id"], registers, editor.ask("readMemory", top)["data"]])
    });
    threads.collect()
}

fn order(position: &str) -> (u64, u64) {
    let (rest, pc) = position.rsplit_once(":0x").unwrap();
    (rest.rsplit(':').next().unwrap().parse().unwrap(), u64::from_str_radix(pc, 16).unwrap())
}

fn walk(recorded: &Recorded, breakpoints: &[&str], seed: u64) {
    let mut editor = recorded.open_on(breakpoints[0]);
    editor.break_at(&recorded.source, breakpoints);
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut states = HashMap::new();
    for _ in 0..80 {
        let index = dice.usize(..MOTIONS.len());
        let arguments = match MOTIONS[index] {
            "restartFrame" => json!({"frameId": editor.frames()[0]["id"]}),
            "goto" => {
                let line = recorded.source.line(breakpoints[dice.usize(..breakpoints.len())]);
                let place = json!({"source": {"path": recorded.source.path}, "line": line});
                json!({"targetId": editor.ask("gotoTargets", place)["targets"][0]["id"]})
            }
            _ => {
                json!({"granularity": (["line", "line", "statement", "instruction"][dice.usize(..4)])})
            }
        };
        let before = order(&editor.position());
        editor.go_with(MOTIONS[index], arguments);
        let (position, now) = (editor.position(), state(&mut editor));
        match MOTIONS[index] {
            "goto" | "restartFrame" => {}
            motion if index < FIRST_BACKWARD_MOTION => {
                assert!(before <= order(&position), "{motion}")
            }
            motion => assert!(before >= order(&position), "{motion}"),
        }
        assert_eq!(*states.entry(position).or_insert_with(|| now.clone()), now, "seed {seed}");
    }
    let errors = editor.take_output("important");
    assert!(errors.lines().all(|line| line.contains("never ran")), "seed {seed}: {errors}");

    assert!(states.len() > 10, "the walk went nowhere");
    let mut fresh = recorded.open("entry");
    for (position, expected) in states {
        fresh.go_with("__backspool_seek", json!({"position": position}));
        assert_eq!(state(&mut fresh), expected, "at {position} with seed {seed}");
    }
}

#[test]
fn random_walks_over_threads_signals_and_recursion() {
    for (seed, flags) in [(1, UNOPTIMISED), (2, &["-g", "-O2", "-pthread"])] {
        let recorded = Recorded::new("tour.c", flags, &[]);
        walk(&recorded, &["call", "handler", "compare", "work_sleep", "print"], seed);
    }
}

#[test]
fn random_walks_over_exceptions() {
    let recorded = Recorded::new("endings.cpp", UNOPTIMISED, &["uncaught"]);
    walk(&recorded, &["try", "descend", "throw", "handle"], 3);
}

#[test]
fn random_walks_over_a_rust_test() {
    let recorded = Recorded::new("lottery.rs", &["-g", "--test"], &["tickets"]);
    walk(&recorded, &["draw", "send", "join"], 4);
}
