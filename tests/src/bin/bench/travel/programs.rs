//! The programs that are travelled through, and their recordings.
//!
//! Each runs for a given CPU time and then fails. It passes a `busy` place until a `counted` one a
//! thirtieth of the way through, and does something `rare` after a sixth.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use backspool_tests::dap::Source;
use backspool_tests::{Scratch, compile, run_within, tests_folder};
use clap::ValueEnum;

pub const PATIENCE: Duration = Duration::from_secs(7200);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Program {
    /// An unoptimised C loop that rewrites 16 MiB a second.
    Compute,
    /// A threaded Rust test with a 500 MiB heap, of which it rewrites 16 MiB a second.
    Rust,
    /// CPython, rewriting one table of objects over and over.
    Python,
    /// The C loop, rewriting 500 MiB as fast as it can.
    Rewriting,
    /// The C loop, for ten times as long.
    Long,
}

impl Program {
    pub fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    fn source_name(self) -> &'static str {
        match self {
            Self::Python => "travel.py",
            Self::Rust => "travel.rs",
            Self::Compute | Self::Rewriting | Self::Long => "travel.c",
        }
    }
}

/// A folder of recordings, with the sources that they name.
pub struct Shelf {
    folder: PathBuf,
    seconds: u32,
}

/// One of them.
pub struct Recorded {
    pub trace: PathBuf,
    /// Where the labels are. CPython has functions instead.
    pub source: Option<Source>,
}

impl Shelf {
    pub fn new(folder: &Path, seconds: u32) -> Self {
        fs::create_dir_all(folder).expect("the folder can be made");
        Self { folder: fs::canonicalize(folder).expect("the folder was just made"), seconds }
    }

    pub fn seconds(&self, program: Program) -> u32 {
        self.seconds * if program == Program::Long { 10 } else { 1 }
    }

    fn path(&self, program: Program, name: &str) -> PathBuf {
        self.folder.join(format!("{}-{}", program.name(), self.seconds(program))).join(name)
    }

    fn trace(&self, program: Program) -> PathBuf {
        self.path(program, "trace.spool")
    }

    /// A command that records `program`, and the trace that it makes.
    pub fn recorder(&self, scratch: &Scratch, program: Program) -> (Command, PathBuf) {
        let (name, seconds) = (program.source_name(), self.seconds(program).to_string());
        let source = self.path(program, name);
        fs::create_dir_all(self.path(program, "")).expect("the folder is writable");
        fs::copy(tests_folder().join("src/bin/bench/workloads").join(name), &source).unwrap();
        let (mut command, trace) = scratch.recorder(&[]);
        match program {
            Program::Python => command.arg("/usr/bin/python3").arg(source).arg(seconds),
            Program::Rust => command
                .arg(compile(&source, &["--test", "-g"]))
                .arg("--nocapture")
                .env("SECONDS", seconds),
            Program::Rewriting => {
                command.arg(compile(&source, &["-g"])).args([&seconds, "500", "1e9"])
            }
            Program::Compute | Program::Long => {
                command.arg(compile(&source, &["-g"])).args([&seconds, "16", "16"])
            }
        };
        (command, trace)
    }

    pub fn keep(&self, program: Program, trace: &Path) {
        fs::copy(trace, self.trace(program)).expect("the folder is writable");
    }

    /// The recording of `program`, which is made unless it is there.
    pub fn recording(&self, program: Program) -> Recorded {
        if !self.trace(program).exists() {
            let scratch = Scratch::new();
            let (mut command, trace) = self.recorder(&scratch, program);
            rounds_of(&mut command);
            self.keep(program, &trace);
        }
        let source = self.path(program, program.source_name());
        let source = (program != Program::Python).then(|| Source::read(&source));
        Recorded { trace: self.trace(program), source }
    }
}

/// The number that a program printed after `word`.
pub fn printed(output: &str, word: &str) -> f64 {
    let number = output.lines().find_map(|line| line.split_once(word)?.1.trim().parse().ok());
    number.unwrap_or_else(|| panic!("no {word} in {output:?}"))
}

/// Runs a program, and gives how much work it got done.
fn rounds_of(command: &mut Command) -> f64 {
    printed(&run_within(command, PATIENCE).stdout_text(), "rounds")
}
