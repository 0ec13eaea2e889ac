//! How long an editor waits when it moves through a long recording.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, compile, run_within, tests_folder};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::table::{self, mebibytes, milliseconds};
use crate::{family, measure};

const STEPS: usize = 100;
const JUMPS: u64 = 40;
const PATIENCE: Duration = Duration::from_secs(3600);

static USES_CPU_TIME: AtomicBool = AtomicBool::new(false);

fn timed(action: impl FnOnce()) -> Duration {
    if !USES_CPU_TIME.load(Ordering::Relaxed) {
        return measure::timed(action);
    }
    let before = family::cpu_time();
    action();
    family::cpu_time().saturating_sub(before)
}

#[derive(clap::Args)]
pub struct Options {
    /// How long each program runs.
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Give the CPU time of all the debugger's processes instead of the wait, for a busy machine.
    #[arg(long)]
    cpu_time: bool,
    /// The programs to measure, if not all.
    #[arg(value_enum)]
    programs: Vec<Program>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Program {
    /// An unoptimised C loop that rewrites 16 MiB a second.
    Compute,
    /// A threaded Rust test with a 500 MiB heap, of which it rewrites 16 MiB a second.
    Rust,
    /// CPython, rewriting a table of objects.
    Python,
    /// The C loop, rewriting 500 MiB as fast as it can.
    Rewriting,
    /// The C loop, for ten times as long.
    Long,
}

/// A recording of a program that fails at its end, and does something rare after a sixth of it.
struct Recorded {
    trace: PathBuf,
    /// Where the labels `rare` and `busy` are. CPython has functions instead.
    source: Option<Source>,
    /// How often the busy line had run by the rare one.
    passes: u64,
    duration: Duration,
}

impl Recorded {
    fn new(scratch: &Scratch, program: Program, seconds: u32) -> Self {
        let seconds = (seconds * if program == Program::Long { 10 } else { 1 }).to_string();
        let path = |name| tests_folder().join("src/bin/bench/workloads").join(name);
        let (mut command, trace) = scratch.recorder(&[]);
        let source = match program {
            Program::Python => {
                command.arg("/usr/bin/python3").arg(path("travel.py")).arg(&seconds);
                None
            }
            Program::Rust => {
                let test = compile(&path("travel.rs"), &["--test", "-g"]);
                command.arg(test).env("SECONDS", &seconds);
                Some(Source::read(&path("travel.rs")))
            }
            Program::Compute | Program::Long | Program::Rewriting => {
                let heap =
                    if program == Program::Rewriting { ["500", "1e9"] } else { ["16", "16"] };
                command.arg(compile(&path("travel.c"), &["-g"])).arg(&seconds).args(heap);
                Some(Source::read(&path("travel.c")))
            }
        };
        let mut outcome = None;
        let duration = timed(|| outcome = Some(run_within(&mut command, PATIENCE)));
        let outcome = outcome.expect("it has run");
        let text = outcome.stdout_text();
        let passes = text.lines().find_map(|line| line.strip_prefix("passes ")?.parse().ok());
        Self { trace, source, passes: passes.unwrap_or_else(|| panic!("{outcome}")), duration }
    }

    /// Opens it with nothing cached, as far as showing the stack.
    fn open(&self, stop_at: &str) -> (Editor, Scratch) {
        let scratch = Scratch::new();
        let mut editor = Editor::open(&scratch, json!({"trace": self.trace, "stopAt": stop_at}));
        let frame = editor.frames()[0]["id"].take();
        let scopes = editor.ask("scopes", json!({"frameId": frame}));
        editor.children(&scopes["scopes"][0]);
        (editor, scratch)
    }

    /// Replaces the breakpoints. One on the busy line has a condition that never holds.
    fn break_at(&self, editor: &mut Editor, labels: &[&str]) {
        let breakpoints = labels.iter().map(|&label| match (&self.source, label) {
            (Some(source), "busy") => {
                json!({"line": source.line(label), "condition": "step == 7654321"})
            }
            (Some(source), _) => json!({"line": source.line(label)}),
            (None, "busy") => json!({"name": "builtin_abs", "condition": "$rsp == 7654321"}),
            (None, _) => json!({"name": "builtin_ascii"}),
        });
        let breakpoints: Value = breakpoints.collect();
        match &self.source {
            Some(source) => drop(editor.set_breakpoints(source, breakpoints)),
            None => drop(editor.ask("setFunctionBreakpoints", json!({"breakpoints": breakpoints}))),
        }
    }

    fn reverse_continue(&self, editor: &mut Editor) -> Duration {
        self.break_at(editor, &["rare"]);
        let time = timed(|| assert!(editor.go("reverseContinue").ends_with("breakpoint")));
        self.break_at(editor, &[]);
        time
    }

    fn last_write(&self, editor: &mut Editor) -> Duration {
        let name = if self.source.is_some() { "rarely_written" } else { "Py_FrozenFlag" };
        let frames = editor.frames();
        let frame = frames.iter().find(|it| it.get("source").is_some()).unwrap_or(&frames[0]);
        let info = editor.ask("dataBreakpointInfo", json!({"name": name, "frameId": frame["id"]}));
        editor.ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": info["dataId"]}]}));
        let time = timed(|| assert_eq!(editor.go("reverseContinue"), "data breakpoint"));
        editor.ask("setDataBreakpoints", json!({"breakpoints": []}));
        time
    }
}

fn goto(editor: &mut Editor, moment: &str) {
    editor.console(&format!("goto {moment}"));
    editor.await_stop();
}

fn step_back(editor: &mut Editor) -> Duration {
    timed(|| assert_eq!(editor.go("stepBack"), "step"))
}

fn later_steps_back(editor: &mut Editor) -> Duration {
    let mut times: Vec<Duration> = (0..STEPS).map(|_| step_back(editor)).collect();
    times.sort_unstable();
    times[STEPS * 95 / 100 - 1]
}

/// The slowest of jumps all over the recording.
fn jumps(editor: &mut Editor) -> Duration {
    let end = editor.ask("__backspool_position", json!({}))["end"].take();
    let ticks = end.as_str().and_then(|end| end.split(':').nth(1)?.parse::<u64>().ok());
    let step = ticks.expect("a position has ticks") / (JUMPS + 1);
    let jump =
        |number: u64| timed(|| goto(editor, &format!("{}:0x0", step * (number * 17 % JUMPS + 1))));
    (0..JUMPS).map(jump).max().unwrap_or_default()
}

fn measure(recorded: &Recorded) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    let mut note = |action, figure: String| {
        eprintln!("{action}: {figure}");
        rows.push((action, figure));
    };
    let seconds = |time: Duration| format!("{:.1} s", time.as_secs_f64());
    note("Recording", seconds(recorded.duration));

    let mut opened = None;
    let time = timed(|| opened = Some(recorded.open("failure")));
    let (mut editor, _scratch) = opened.expect("it is open");
    note("Open at the failure, nothing cached", milliseconds(time));
    note("First step back", milliseconds(step_back(&mut editor)));
    note("Later steps back, 95th percentile", milliseconds(later_steps_back(&mut editor)));
    let indexing = timed(|| {
        while editor.ask("__backspool_statistics", json!({}))["indexing"] == true {
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    note("Indexing, in the background", seconds(indexing));
    note("Jump once indexed, slowest", milliseconds(jumps(&mut editor)));
    step_back(&mut editor);
    note("Steps back after a jump, 95th percentile", milliseconds(later_steps_back(&mut editor)));
    goto(&mut editor, "failure");
    note(
        "Reverse-continue over five sixths, indexed",
        milliseconds(recorded.reverse_continue(&mut editor)),
    );
    goto(&mut editor, "failure");
    note("Last write over five sixths, indexed", milliseconds(recorded.last_write(&mut editor)));
    note("Memory of the adapter and its workers", mebibytes(family::memory()));
    drop(editor);

    let time = recorded.reverse_continue(&mut recorded.open("failure").0);
    note("Reverse-continue, no index", seconds(time));
    note("Last write, no index", seconds(recorded.last_write(&mut recorded.open("failure").0)));

    let (mut editor, _scratch) = recorded.open("entry");
    recorded.break_at(&mut editor, &["busy", "rare"]);
    let time = timed(|| assert!(editor.go("continue").ends_with("breakpoint")));
    let rate = |time: Duration| recorded.passes as f64 / time.as_secs_f64() / 1e6;
    let rates = format!("{:.0} (of {:.0})", rate(time), rate(recorded.duration / 6));
    note("Million conditions a second (of passes in the program itself)", rates);
    let thread = editor.stop["threadId"].clone();
    editor.ask("continue", json!({"threadId": thread}));
    std::thread::sleep(Duration::from_millis(300));
    let time = timed(|| {
        editor.ask("pause", json!({"threadId": thread}));
        assert_eq!(editor.await_stop(), "pause");
    });
    note("Pause", milliseconds(time));
    rows
}

pub fn run(options: &Options) {
    USES_CPU_TIME.store(options.cpu_time, Ordering::Relaxed);
    let all = Program::value_variants();
    let programs = if options.programs.is_empty() { all } else { &options.programs };
    let (mut titles, mut columns) = (vec!["action".to_owned()], Vec::new());
    for &program in programs {
        titles.extend(program.to_possible_value().map(|value| value.get_name().to_owned()));
        let scratch = Scratch::new();
        columns.push(measure(&Recorded::new(&scratch, program, options.seconds)));
    }
    table::header(&titles);
    for (index, (action, _)) in columns[0].iter().enumerate() {
        let figures = columns.iter().map(|column| column[index].1.as_str());
        table::row(&Vec::from_iter([*action].into_iter().chain(figures)));
    }
}
