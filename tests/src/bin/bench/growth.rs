//! Whether any command or request slows down by more than its input grows.

use std::path::{Path, PathBuf};
use std::time::Duration;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, backspool, compile};
use serde_json::json;

use crate::dumps::cores::dump_core;
use crate::measure::{cost_of, median, timed};
use crate::{table, workloads};

const SIZES: [u32; 2] = [10, 100];
const ABORTED: i32 = 128 + 6;

type Times = Vec<(String, Duration)>;

/// Times each command on a failing run of this size, and on its core.
fn commands(scratch: &Scratch, program: &Path, size: &str) -> Times {
    let core = dump_core(scratch, program, size);
    let lines = [
        ("`record`", r#"backspool record -o run.spool -- "$PROGRAM" $SIZE"#, ABORTED),
        ("`hunt`", r#"backspool hunt --jobs 1 -o hunted.spool -- "$PROGRAM" $SIZE"#, 1),
        ("`replay`", "backspool replay run.spool", ABORTED),
        ("`verify`", "backspool verify run.spool", 0),
        ("`info`", "backspool info run.spool", 0),
        ("`report`", "backspool report run.spool", 0),
        ("`explain`", "backspool explain run.spool", 0),
        ("`pack`", "backspool pack run.spool --process 1 -o packed.spool", 0),
        ("`info` of a core", r#"backspool info "$CORE""#, 0),
        ("`report` of a core", r#"backspool report "$CORE""#, 0),
        ("`pack` of a core", r#"backspool pack "$CORE" -o core.spool"#, 0),
        (
            "gdb: stack, then back to a breakpoint",
            r#"gdb -nx -batch -ex "target remote | '$BACKSPOOL' gdbserver run.spool" \
                -ex backtrace -ex 'break main' -ex reverse-continue"#,
            0,
        ),
    ];
    let time = |(title, line, status): (&str, &str, i32)| {
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!(r#"backspool() {{ "$BACKSPOOL" "$@"; }}; {line}; exit"#)]);
        shell.envs([("BACKSPOOL", backspool()), ("PROGRAM", program), ("CORE", &core)]);
        (title.to_owned(), cost_of(shell.env("SIZE", size), status).wall)
    };
    lines.map(time).into()
}

/// Times what an editor asks, from the failure backwards, with nothing cached.
fn requests(trace: PathBuf, source: &Source) -> Times {
    let (scratch, mut times) = (Scratch::new(), Times::new());
    let mut editor = Editor::start(&scratch);
    let mut time = |title: &str, action: &dyn Fn(&mut Editor)| {
        times.push((format!("DAP: {title}"), timed(|| action(&mut editor))));
    };
    time("open", &|editor| editor.launch(json!({"trace": trace})));
    time("the whole stack", &|editor| drop(editor.frames()));
    time("locals", &|editor| drop(editor.variables()));
    time("evaluate", &|editor| drop(editor.evaluate("latest->earlier->words[3]")));
    time("timeline", &|editor| drop(editor.ask("__backspool_overview", json!({}))));
    time("first step back", &|editor| drop(editor.go("stepBack")));
    time("ten more", &|editor| (0..10).for_each(|_| drop(editor.go("stepBack"))));
    for question in ["history total", "calls fill", "output order 7 "] {
        time(&format!("`{}`", question.trim()), &|editor| drop(editor.console(question)));
    }
    time("`last-write opened`", &|editor| {
        editor.console("last-write opened");
        editor.await_stop();
    });
    time("jump to the end", &|editor| {
        drop(editor.go_with("__backspool_seek", json!({"position": "end"})))
    });
    time("back to the first line", &|editor| {
        editor.break_at(source, &["early"]);
        assert_eq!(editor.go("reverseContinue"), "breakpoint");
    });
    time("past a condition that never holds", &|editor| {
        editor.set_breakpoints(
            source,
            json!([{"line": source.line("busy"), "condition": "index < 0"}]),
        );
        assert_ne!(editor.go("continue"), "breakpoint");
    });
    editor.disconnect();
    times
}

pub fn run(runs: u32) {
    let source = Source::read(workloads::source("growing.c").as_ref());
    let program = compile(&source.path, &["-g", "-pthread"]);
    let measure = |size: u32| {
        let scratch = Scratch::new();
        let commands = commands(&scratch, &program, &size.to_string());
        [commands, requests(scratch.path("run.spool"), &source)].concat()
    };
    let rounds: Vec<[Times; 2]> = (0..runs).map(|_| SIZES.map(measure)).collect();
    table::header(&["Action", "Small", "Ten times larger", "Time per unit, large over small"]);
    for (row, (title, _)) in rounds[0][0].iter().enumerate() {
        let [small, large] =
            [0, 1].map(|size| median(rounds.iter().map(|round| round[size][row].1)));
        let growth = large.div_duration_f64(small * (SIZES[1] / SIZES[0]));
        let [small, large] = [small, large].map(table::milliseconds);
        table::row(&[title.clone(), small, large, table::ratio(growth)]);
    }
}
