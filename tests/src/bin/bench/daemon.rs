//! Opening a trace in a new adapter, and in a daemon that has it warm.

use std::time::Instant;

use backspool_tests::dap::Editor;
use backspool_tests::{Daemon, Scratch, compile, tests_folder};
use serde_json::json;

use crate::measure::{Cost, interleaved};
use crate::table;

pub fn run(runs: u32) {
    let scratch = Scratch::new();
    let _daemon = Daemon::start(&scratch, &[]);
    let tally = compile(&tests_folder().join("tests/editors/tally.c"), &["-g"]);
    let stock = compile(&tests_folder().join("../adapter/vscode/test/fixtures/stock.rs"), &["-g"]);
    table::header(&["From starting the adapter to the stack and locals", "Alone", "Warm daemon"]);
    for (name, command) in [
        ("C, an assertion after 10,000 rounds", &[tally.as_os_str(), "10000".as_ref()][..]),
        ("Rust, a panic", &[stock.as_os_str()]),
    ] {
        let trace = scratch.record(&[], command).trace;
        let open = |connect: &fn(&Scratch) -> Editor| {
            let start = Instant::now();
            let mut editor = connect(&scratch);
            editor.launch(json!({"trace": trace}));
            editor.variables();
            Cost { wall: start.elapsed(), ..Cost::default() }
        };
        let ways: [fn(&Scratch) -> Editor; 2] = [Editor::start, Daemon::editor];
        open(&ways[1]);
        let costs = interleaved(runs, &ways, open);
        table::row(&[
            name.to_owned(),
            table::milliseconds(costs[0].wall),
            table::milliseconds(costs[1].wall),
        ]);
    }
}
