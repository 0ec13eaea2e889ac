//! An editor that has one of the recordings open, and how long it waits for each action.

use std::thread;
use std::time::Duration;

use backspool_tests::Scratch;
use backspool_tests::dap::Editor;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::programs::{PATIENCE, Recorded, printed};
use crate::{family, measure};

const STEPS: usize = 100;

pub struct Session<'a> {
    editor: Editor,
    recorded: &'a Recorded,
    /// Whether times are the CPU time of all the debugger's processes, and not the wait.
    uses_cpu_time: bool,
    _scratch: Scratch,
}

impl<'a> Session<'a> {
    /// Opens it with nothing cached, as far as showing the stack and variables.
    pub fn open(recorded: &'a Recorded, stop_at: &str, uses_cpu_time: bool) -> (Self, Duration) {
        let (scratch, start) = (Scratch::new(), std::time::Instant::now());
        let mut editor = Editor::start(&scratch);
        editor.patience = PATIENCE;
        editor.launch(json!({"trace": recorded.trace, "stopAt": stop_at}));
        let frame = editor.frames()[0]["id"].take();
        let scopes = editor.ask("scopes", json!({"frameId": frame}));
        editor.children(&scopes["scopes"][0]);
        let session = Self { editor, recorded, uses_cpu_time, _scratch: scratch };
        let time = if uses_cpu_time { session.cpu_time() } else { start.elapsed() };
        (session, time)
    }

    fn adapter(&self) -> Pid {
        Pid::from_raw(self.editor.pid().cast_signed())
    }

    pub fn cpu_time(&self) -> Duration {
        family::cpu_time_of(family::of(self.adapter()))
    }

    pub fn memory(&self) -> u64 {
        family::memory_of(family::of(self.adapter()))
    }

    fn timed(&mut self, action: impl FnOnce(&mut Editor)) -> Duration {
        if !self.uses_cpu_time {
            return measure::timed(|| action(&mut self.editor));
        }
        let before = self.cpu_time();
        action(&mut self.editor);
        self.cpu_time().saturating_sub(before)
    }

    pub fn statistics(&mut self) -> Value {
        self.editor.ask("__backspool_statistics", json!({}))
    }

    pub fn goto(&mut self, moment: &str) -> Duration {
        self.timed(|editor| {
            editor.console(&format!("goto {moment}"));
            editor.await_stop();
        })
    }

    pub fn step_back(&mut self) -> Duration {
        self.timed(|editor| assert_eq!(editor.go("stepBack"), "step"))
    }

    /// The 95th percentile of many.
    pub fn steps_back(&mut self) -> Duration {
        let mut times: Vec<Duration> = (0..STEPS).map(|_| self.step_back()).collect();
        times.sort_unstable();
        times[STEPS * 95 / 100 - 1]
    }

    /// Jumps all over the recording, in no order. `count` must not be a multiple of 17.
    pub fn jumps(&mut self, count: u64) -> Vec<Duration> {
        let end = self.editor.ask("__backspool_position", json!({}))["end"].take();
        let ticks = end.as_str().and_then(|end| end.split(':').nth(1)?.parse::<u64>().ok());
        let step = ticks.expect("a position has ticks") / (count + 1);
        let ticks = (0..count).map(|number| step * (number * 17 % count + 1));
        ticks.map(|ticks| self.goto(&format!("{ticks}:0x0"))).collect()
    }

    /// Replaces the breakpoints. One on the busy line has a condition that never holds.
    fn break_at(&mut self, labels: &[&str]) {
        let breakpoints = labels.iter().map(|&label| match (&self.recorded.source, label) {
            (Some(source), "busy") => {
                json!({"line": source.line(label), "condition": "step == 7654321"})
            }
            (Some(source), _) => json!({"line": source.line(label)}),
            (None, "busy") => {
                json!({"name": "listiter_next", "condition": "it->it_index == 7654321"})
            }
            (None, "counted") => json!({"name": "builtin_oct"}),
            (None, _) => json!({"name": "builtin_ascii"}),
        });
        let breakpoints: Value = breakpoints.collect();
        let editor = &mut self.editor;
        match &self.recorded.source {
            Some(source) => drop(editor.set_breakpoints(source, breakpoints)),
            None => drop(editor.ask("setFunctionBreakpoints", json!({"breakpoints": breakpoints}))),
        }
    }

    pub fn reverse_continue(&mut self) -> Duration {
        self.break_at(&["rare"]);
        let time = self.timed(|it| assert!(it.go("reverseContinue").ends_with("breakpoint")));
        self.break_at(&[]);
        time
    }

    pub fn last_write(&mut self) -> Duration {
        let name = if self.recorded.source.is_some() { "rarely_written" } else { "Py_FrozenFlag" };
        let editor = &mut self.editor;
        let frames = editor.frames();
        let frame = frames.iter().find(|it| it.get("source").is_some()).unwrap_or(&frames[0]);
        let info = editor.ask("dataBreakpointInfo", json!({"name": name, "frameId": frame["id"]}));
        editor.ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": info["dataId"]}]}));
        let time = self.timed(|it| assert_eq!(it.go("reverseContinue"), "data breakpoint"));
        self.editor.ask("setDataBreakpoints", json!({"breakpoints": []}));
        time
    }

    /// From the start: how many conditions are evaluated in a second of running, all else included.
    pub fn conditions(&mut self) -> f64 {
        self.break_at(&["busy", "counted"]);
        let time = self.timed(|editor| assert!(editor.go("continue").ends_with("breakpoint")));
        printed(&self.editor.take_output("stdout"), "passes") / time.as_secs_f64()
    }

    pub fn pause(&mut self) -> Duration {
        let thread = self.editor.stop["threadId"].clone();
        self.editor.ask("continue", json!({"threadId": thread}));
        thread::sleep(Duration::from_millis(300));
        self.timed(|editor| {
            editor.ask("pause", json!({"threadId": thread}));
            assert_eq!(editor.await_stop(), "pause");
        })
    }
}
