//! How long an editor waits for what it shows at a stop.

use std::time::Duration;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, compile, tests_folder};
use serde_json::{Value, json};

use crate::measure::{median, timed};
use crate::table;

const PROGRAMS: [(&str, &[&str]); 2] = [
    ("containers.rs", &["vector", "deque", "hash_map", "tree_map"]),
    ("containers.cpp", &["vector", "list", "set", "unordered_set", "scattered_list"]),
];
/// How long a person takes to open a page, in which the adapter is idle.
const THINKING_TIME: Duration = Duration::from_secs(3);
const LENGTH: u64 = 10_000_000;
const PAGE: u64 = 100;

fn print_row(action: &str, times: &[Duration]) {
    let later = &times[1..];
    let figures =
        [times[0], median(later.iter().copied()), later.iter().copied().max().unwrap_or_default()];
    table::row(&[&[action.to_owned()], &figures.map(table::milliseconds)[..]].concat());
}

pub fn run(runs: u32) {
    for (program, containers) in PROGRAMS {
        let source = Source::read(&tests_folder().join("src/bin/bench/workloads").join(program));
        let scratch = Scratch::new();
        let recording = scratch.record(&[], [compile(&source.path, &["-g", "-O"])]);
        recording.outcome.assert_code(0);
        let mut editor =
            Editor::open(&scratch, json!({"trace": recording.trace, "stopAt": "entry"}));
        editor.break_at(&source, &["stop"]);
        println!("\n{program}\n");
        let stops = pages(&mut editor, containers, runs);
        println!();
        table::header(&["action", "first stop", "later, median", "later, worst"]);
        print_row("threads, stack, scopes and locals", &stops);
        print_row("pause during a search", &pauses(&mut editor, runs));
    }
}

/// Goes to the next stop, where nothing is known of the containers, and times the locals.
fn stop(editor: &mut Editor, times: &mut Vec<Duration>) -> Vec<Value> {
    assert_eq!(editor.go("continue"), "breakpoint");
    let mut variables = Vec::new();
    times.push(timed(|| {
        editor.ask("threads", json!({}));
        variables = editor.variables();
    }));
    variables
}

fn page(editor: &mut Editor, variables: &[Value], name: &str, start: u64) -> Duration {
    let container = variables.iter().find(|variable| variable["name"] == name);
    let reference = &container.expect("the container is a local")["variablesReference"];
    let page = json!({"variablesReference": reference, "start": start, "count": PAGE});
    timed(|| {
        let last = editor.ask("variables", page)["variables"][PAGE as usize - 1]["value"].take();
        assert!(last.as_str().is_some_and(|value| value.parse::<u32>().is_ok()), "{name}: {last}");
    })
}

/// Prints the time of each container's pages, and returns that of each stop.
fn pages(editor: &mut Editor, containers: &[&str], runs: u32) -> Vec<Duration> {
    let mut stops = Vec::new();
    let mut times = vec![[const { Vec::new() }; 4]; containers.len()];
    for _ in 0..runs {
        for is_hurried in [true, false] {
            let variables = stop(editor, &mut stops);
            std::thread::sleep(if is_hurried { Duration::ZERO } else { THINKING_TIME });
            for (name, [first, hurried, next, later]) in containers.iter().zip(&mut times) {
                // The page that is furthest from where a walk can begin.
                let far = if *name == "unordered_set" { LENGTH } else { LENGTH / 2 } - 2 * PAGE;
                let mut page = |start| page(editor, &variables, name, start);
                if is_hurried {
                    first.push(page(0));
                    hurried.push(page(far));
                    next.push(page(far + PAGE));
                } else {
                    later.push(page(far));
                }
            }
        }
    }
    table::header(&[
        "container",
        "first page",
        "furthest, at once",
        "the next",
        "furthest, 3 s later",
    ]);
    for (&name, times) in containers.iter().zip(times) {
        let medians = times.map(|times| table::milliseconds(median(times)));
        table::row(&[&[name.to_owned()], &medians[..]].concat());
    }
    stops
}

/// From `pause` to the stop, in a search that would replay the building of all the containers.
fn pauses(editor: &mut Editor, runs: u32) -> Vec<Duration> {
    let range = json!({"name": "0x1000", "asAddress": true, "bytes": 8});
    let id = editor.ask("dataBreakpointInfo", range)["dataId"].take();
    editor
        .ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": id, "accessType": "read"}]}));
    let pause = |_| {
        editor.go_with("__backspool_seek", json!({"position": "start"}));
        editor.ask("continue", json!({"threadId": 1}));
        std::thread::sleep(Duration::from_millis(20));
        timed(|| {
            editor.ask("pause", json!({"threadId": 1}));
            assert_eq!(editor.await_stop(), "pause");
        })
    };
    (0..=runs).map(pause).collect()
}
