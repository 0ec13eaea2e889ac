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
    let mut pages = CONTAINERS.map(|_| Vec::new());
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
            let start = (LENGTH - PAGE) / (round + 1);
            let page = json!({"variablesReference": reference, "filter": "indexed", "start": start, "count": PAGE});
            times.push(timed(|| {
                assert!(editor.ask("variables", page)["variables"][PAGE as usize - 1].is_object());
            }));
        }
    }
    table::header(&["action", "first", "later, median", "later, worst"]);
    print_row("threads, stack, scopes and locals", &stops);
    for (name, times) in CONTAINERS.iter().zip(&pages) {
        print_row(&format!("{PAGE} of {LENGTH} elements, {name}"), times);
    }
}
