//! `backspool dap`, driven as an editor drives it.

mod breakpoints;
mod containers;
mod damage;
mod dumps;
mod failures;
mod inspection;
mod protocol;
mod questions;
mod stepping;
mod threaded_test;
mod walks;

use std::path::PathBuf;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, compile, tests_folder};
use serde_json::json;

const UNOPTIMISED: &[&str] = &["-g", "-O0", "-pthread"];

fn source(name: &str) -> Source {
    Source::read(&tests_folder().join("tests/dap/programs").join(name))
}

/// A recording of one of the programs.
struct Recorded {
    scratch: Scratch,
    source: Source,
    trace: PathBuf,
}

impl Recorded {
    fn new(name: &str, flags: &[&str], arguments: &[&str]) -> Self {
        let (scratch, source) = (Scratch::new(), source(name));
        let program = compile(&source.path, flags);
        let command = [&[program.to_str().unwrap()], arguments].concat();
        let trace = scratch.record(&[], command).trace;
        Self { scratch, source, trace }
    }

    fn tour() -> Self {
        Self::new("tour.c", UNOPTIMISED, &[])
    }

    fn open(&self, stop_at: &str) -> Editor {
        Editor::open(&self.scratch, json!({"trace": self.trace, "stopAt": stop_at}))
    }

    /// An editor that stands at the first pass over a line.
    fn open_on(&self, label: &str) -> Editor {
        let mut editor = self.open("entry");
        editor.run_to(&self.source, label);
        editor
    }
}

/// Repeats a motion, and gives the label of each line on which it stops.
#[track_caller]
fn labels(editor: &mut Editor, motion: &str, count: usize) -> Vec<String> {
    let mut labels = Vec::new();
    for _ in 0..count {
        editor.go(motion);
        labels.push(editor.label());
    }
    labels
}
