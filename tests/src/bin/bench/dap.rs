//! How long an editor waits for what it shows at a stop.

use std::time::Duration;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, compile, tests_folder};
use serde_json::json;

use crate::measure::{median, timed};
use crate::table;

const CONTAINERS: [&str; 4] = ["vector", "deque", "hash_map", "tree_map"];
const LENGTH: u64 = 10_000_000;
const PAGE: u64 = 100;

fn print_row(action: &str, times: &[Duration]) {
    let later = &times[1..];
    let figures =
        [times[0], median(later.iter().copied()), later.iter().copied().max().unwrap_or_default()];
    table::row(&[&[action.to_owned()], &figures.map(table::milliseconds)[..]].concat());
}

pub fn run(runs: u32) {
    let source = Source::read(&tests_folder().join("src/bin/bench/workloads/containers.rs"));
    let scratch = Scratch::new();
    let recording = scratch.record(&[], [compile(&source.path, &["-g", "-O"])]);
    recording.outcome.assert_code(0);
    let mut editor = Editor::open(&scratch, json!({"trace": recording.trace, "stopAt": "entry"}));
    editor.break_at(&source, &["stop"]);

    let mut stops = Vec::new();
    let mut pages = CONTAINERS.map(|_| [const { Vec::new() }; 3]);
    for round in 0..=u64::from(runs) {
        assert_eq!(editor.go("continue"), "breakpoint");
        let mut variables = Vec::new();
        stops.push(timed(|| {
            editor.ask("threads", json!({}));
            variables = editor.variables();
        }));
        for (name, times) in CONTAINERS.iter().zip(&mut pages) {
            let container = variables.iter().find(|variable| variable["name"] == *name);
            let reference = &container.expect("the container is a local")["variablesReference"];
            // Each stop starts afresh, at a page that is far from the last one's.
            let far = (LENGTH - 2 * PAGE) / (round + 1);
            for (start, times) in [0, far, far + PAGE].into_iter().zip(times) {
                let page = json!({"variablesReference": reference, "start": start, "count": PAGE});
                times.push(timed(|| {
                    assert!(
                        editor.ask("variables", page)["variables"][PAGE as usize - 1].is_object()
                    );
                }));
            }
        }
    }
    table::header(&["action", "first stop", "later, median", "later, worst"]);
    print_row("threads, stack, scopes and locals", &stops);
    for (name, times) in CONTAINERS.iter().zip(&pages) {
        for (page, times) in ["first page", "a far page", "the page after it"].iter().zip(times) {
            print_row(&format!("{name}, {page}"), times);
        }
    }
    print_row("pause during a search", &pauses(&mut editor, runs));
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
