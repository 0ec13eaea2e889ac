//! What an editor does with an adapter, in the user's terms.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Wire;
use crate::Scratch;

/// A source file whose lines of interest end in a label, as in `total += 1; // @add`.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    lines: Vec<String>,
}

impl Source {
    /// Reads the file.
    pub fn read(path: &Path) -> Self {
        let lines = fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect();
        Self { path: path.to_owned(), lines }
    }

    /// The number of the line with this label.
    #[track_caller]
    pub fn line(&self, label: &str) -> u64 {
        let index = self.lines.iter().position(|line| line.ends_with(&format!("// @{label}")));
        index.expect("a line has this label") as u64 + 1
    }

    /// The label of a line, or else its text.
    pub fn label(&self, line: u64) -> &str {
        self.lines[line as usize - 1].rsplit("// @").next().unwrap_or_default().trim()
    }
}

/// An editor that is debugging.
pub struct Editor {
    wire: Wire,
    /// The body of the latest `stopped` event.
    pub stop: Value,
}

impl Deref for Editor {
    type Target = Wire;

    fn deref(&self) -> &Wire {
        &self.wire
    }
}

impl DerefMut for Editor {
    fn deref_mut(&mut self) -> &mut Wire {
        &mut self.wire
    }
}

impl Editor {
    /// Starts an adapter and initializes it.
    pub fn start(scratch: &Scratch) -> Self {
        Self::initialize(Wire::start(scratch.backspool("dap")))
    }

    /// Initializes an adapter as a client with every capability but paging.
    pub fn initialize(mut wire: Wire) -> Self {
        let client = json!({
            "adapterID": "backspool",
            "supportsProgressReporting": true,
            "supportsStartDebuggingRequest": true,
        });
        wire.ask("initialize", client);
        Self { wire, stop: Value::Null }
    }

    /// Starts an adapter, launches `configuration` and waits for the first stop.
    #[track_caller]
    pub fn open(scratch: &Scratch, configuration: Value) -> Self {
        let mut editor = Self::start(scratch);
        editor.launch(configuration);
        editor
    }

    /// Launches `configuration` and waits for the first stop.
    #[track_caller]
    pub fn launch(&mut self, configuration: Value) {
        self.ask("launch", configuration);
        self.event("initialized");
        self.ask("configurationDone", json!({}));
        self.await_stop();
    }

    /// Waits for the next stop, and returns its reason.
    #[track_caller]
    pub fn await_stop(&mut self) -> String {
        self.stop = self.event("stopped");
        assert_eq!(self.stop["allThreadsStopped"], true);
        self.stop["reason"].as_str().unwrap().to_owned()
    }

    /// Makes a request such as `next` of the stopped thread, and returns the reason of the stop.
    #[track_caller]
    pub fn go(&mut self, motion: &str) -> String {
        self.go_with(motion, json!({}))
    }

    /// [`go`](Self::go) with more arguments.
    #[track_caller]
    pub fn go_with(&mut self, motion: &str, mut arguments: Value) -> String {
        arguments["threadId"] = self.stop["threadId"].clone();
        self.ask(motion, arguments);
        let early = self.pending.iter().find(|message| message["event"] == "stopped");
        assert_eq!(early, None, "a stop came before the response to {motion}");
        self.await_stop()
    }

    /// The frames of the stopped thread.
    #[track_caller]
    pub fn frames(&mut self) -> Vec<Value> {
        let thread = self.stop["threadId"].clone();
        list(self.ask("stackTrace", json!({"threadId": thread})), "stackFrames")
    }

    /// The frame that an editor shows: the first with a source.
    #[track_caller]
    pub fn frame(&mut self) -> Value {
        let frames = self.frames();
        let shown = frames.iter().find(|frame| frame.get("source").is_some());
        shown.unwrap_or_else(|| panic!("no source at {}: {frames:#?}", self.stop)).clone()
    }

    /// The label of the line that an editor shows.
    #[track_caller]
    pub fn label(&mut self) -> String {
        let frame = self.frame();
        let source = Source::read(Path::new(frame["source"]["path"].as_str().unwrap()));
        source.label(frame["line"].as_u64().unwrap()).to_owned()
    }

    /// The children of a scope or a variable.
    #[track_caller]
    pub fn children(&mut self, parent: &Value) -> Vec<Value> {
        let arguments = json!({"variablesReference": parent["variablesReference"]});
        list(self.ask("variables", arguments), "variables")
    }

    /// The scopes of the frame shown.
    #[track_caller]
    pub fn scopes(&mut self) -> Vec<Value> {
        let frame = self.frame();
        list(self.ask("scopes", json!({"frameId": frame["id"]})), "scopes")
    }

    /// Every variable of the frame shown, without the registers.
    #[track_caller]
    pub fn variables(&mut self) -> Vec<Value> {
        let scopes = self.scopes();
        let wanted = |scope: &&Value| {
            ["arguments", "locals"].iter().any(|hint| scope["presentationHint"] == *hint)
        };
        scopes.iter().filter(wanted).flat_map(|scope| self.children(scope)).collect()
    }

    /// The value of one variable of the frame shown.
    #[track_caller]
    pub fn variable(&mut self, name: &str) -> String {
        let variables = self.variables();
        let variable = variables.iter().find(|variable| variable["name"] == name);
        let variable = variable.unwrap_or_else(|| panic!("no {name} in {variables:#?}"));
        variable["value"].as_str().unwrap().to_owned()
    }

    /// Evaluates a watch expression in the frame shown.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> String {
        let arguments =
            json!({"expression": expression, "frameId": self.frame()["id"], "context": "watch"});
        self.ask("evaluate", arguments)["result"].as_str().unwrap().to_owned()
    }

    /// Types a line in the debug console, and returns the answer.
    #[track_caller]
    pub fn console(&mut self, line: &str) -> String {
        let arguments = json!({"expression": line, "context": "repl"});
        self.ask("evaluate", arguments)["result"].as_str().unwrap().to_owned()
    }

    /// The present position, as text.
    #[track_caller]
    pub fn position(&mut self) -> String {
        self.ask("__backspool_position", json!({}))["position"].as_str().unwrap().to_owned()
    }

    /// Replaces the breakpoints of `source`, and returns what the adapter made of them.
    #[track_caller]
    pub fn set_breakpoints(&mut self, source: &Source, breakpoints: Value) -> Vec<Value> {
        let arguments = json!({"source": {"path": source.path}, "breakpoints": breakpoints});
        list(self.ask("setBreakpoints", arguments), "breakpoints")
    }

    /// Replaces the breakpoints of `source` with plain ones on these labels, which must all bind.
    #[track_caller]
    pub fn break_at(&mut self, source: &Source, labels: &[&str]) {
        let lines = labels.iter().map(|label| json!({"line": source.line(label)})).collect();
        for breakpoint in self.set_breakpoints(source, lines) {
            assert_eq!(breakpoint["verified"], true, "{breakpoint}");
        }
    }

    /// Continues to the line with this label, and leaves no breakpoint in `source`.
    #[track_caller]
    pub fn run_to(&mut self, source: &Source, label: &str) {
        self.break_at(source, &[label]);
        assert_eq!(self.go("continue"), "breakpoint", "{}", self.stop);
        self.break_at(source, &[]);
    }
}

fn list(mut body: Value, field: &str) -> Vec<Value> {
    serde_json::from_value(body[field].take()).unwrap()
}
