//! What `explain` says. The fields are those of its JSON.

use std::fmt::{self, Write};

use serde::Serialize;

use crate::report::printable;
use crate::target::Address;

/// How many frames of a stack the text shows.
const SHOWN_FRAMES: usize = 6;

/// Why a run failed, as far as could be found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Explanation {
    /// How it failed. There is none if it did not.
    pub failure: Option<String>,
    /// The likeliest cause first.
    pub findings: Vec<Finding>,
    /// What was tried and ruled out, and what could not be tried.
    pub notes: Vec<String>,
    /// How many times the end of the run was tried under another schedule or with other input.
    pub trials: u32,
}

/// The kinds of cause, in the order of their rank: what says most of the fault comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Threads wait for locks that will never be released.
    Deadlock,
    /// A write came between another thread's read and its write.
    LostUpdate,
    /// A thread began to wait after it had been told to go on.
    LostWakeUp,
    /// Memory was released while another thread had a use for it.
    UseAfterFree,
    /// Two threads used the same memory in an order that fails.
    Race,
    /// A handler ran at a point where the interrupted code could not bear it.
    SignalRace,
    /// Two processes used the same file in an order that fails.
    FileRace,
    /// The failure depends on something that the program read.
    Input,
    /// The failure depends on which thread ran, through no memory that could be named.
    Switch,
    /// Every thread waits.
    Hang,
}

/// One cause.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What happened, in a sentence.
    pub summary: String,
    /// Why this is the cause.
    pub evidence: String,
    /// The code to blame.
    pub places: Vec<Site>,
    /// Other moments that help to follow it.
    pub context: Vec<Site>,
}

/// One thread at one moment.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Site {
    /// What the thread does there.
    pub role: String,
    /// The id of its process in the trace.
    pub process: u32,
    /// Its number, from 1.
    pub thread: u32,
    /// The function to look at.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// The text of that line.
    pub source: Option<String>,
    /// The moment, as `stopAt` takes it.
    pub position: String,
    /// Whether the thread got there. If not, the position is where it was left standing.
    pub reached: bool,
    /// Whether the position is one of the passing run.
    pub in_passing_run: bool,
    /// Innermost first.
    pub stack: Vec<Call>,
    /// Where the code of its line begins: the module's path, and the address in that file.
    #[serde(skip)]
    pub(super) code: Option<(std::path::PathBuf, crate::symbols::FileAddress)>,
    /// The thread's pc and stack pointer.
    #[serde(skip)]
    pub(super) registers: (Address, Address),
}

/// One frame of a stack.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    /// Its function, or failing that its place in a module.
    pub function: String,
    /// Its source file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// Whether it belongs to the system or a standard library.
    pub runtime: bool,
}

impl Kind {
    /// What to call it in a heading.
    pub fn title(self) -> &'static str {
        match self {
            Self::Deadlock => "Deadlock",
            Self::LostUpdate => "Lost update",
            Self::LostWakeUp => "Lost wake-up",
            Self::UseAfterFree => "Use after free",
            Self::Race => "Race",
            Self::SignalRace => "Signal race",
            Self::FileRace => "File race",
            Self::Input => "Input",
            Self::Switch => "Thread switch",
            Self::Hang => "Hang",
        }
    }
}

impl Site {
    /// Whether the name of any of the runtime's functions that it is inside has one of these parts.
    pub(super) fn is_inside(&self, parts: &[&str]) -> bool {
        let mut calls = self.stack.iter().take_while(|call| call.runtime);
        calls.any(|call| parts.iter().any(|part| call.function.contains(part)))
    }

    pub(super) fn is_on_line_of(&self, other: &Self) -> bool {
        (&self.file, self.line, &self.function) == (&other.file, other.line, &other.function)
    }

    fn write(&self, out: &mut String, with_stack: bool) -> fmt::Result {
        let function = self.function.as_deref().unwrap_or("an unknown function");
        match self.file.as_ref().zip(self.line) {
            Some((file, line)) => writeln!(out, "{file}:{line}: {}", self.role)?,
            None => writeln!(out, "in {function}: {}", self.role)?,
        }
        self.source.iter().try_for_each(|text| writeln!(out, "    | {text}"))?;
        let has_own = self.stack.iter().any(|call| !call.runtime);
        let calls = self.stack.iter().filter(|call| !(has_own && call.runtime));
        for call in calls.take(if with_stack { SHOWN_FRAMES } else { 0 }) {
            let place =
                call.file.as_ref().zip(call.line).map(|(file, line)| format!(" at {file}:{line}"));
            writeln!(out, "    in {}{}", call.function, place.unwrap_or_default())?;
        }
        let remark = match (self.reached, self.in_passing_run) {
            (_, true) => " of the passing run",
            (false, _) => ", where it was left: it never got here",
            _ => "",
        };
        writeln!(out, "    position {}{remark}", self.position)
    }
}

impl Finding {
    /// All but its kind, in lines of text.
    pub fn describe(&self) -> String {
        let mut text = format!("{}\n{}\n", self.summary, self.evidence);
        let sites = self.places.iter().map(|site| (site, true));
        for (site, with_stack) in sites.chain(self.context.iter().map(|site| (site, false))) {
            text.push('\n');
            site.write(&mut text, with_stack).expect("a string grows");
        }
        text
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match &self.failure {
            Some(failure) => format!("Failure: {failure}\n"),
            None => {
                return writeln!(
                    out,
                    "Nothing failed in this run, so there is nothing to explain."
                );
            }
        };
        for (number, finding) in (1..).zip(&self.findings) {
            writeln!(text, "\n{number}. {}", finding.kind.title())?;
            for line in finding.describe().lines() {
                writeln!(text, "{}{line}", if line.is_empty() { "" } else { "   " })?;
            }
        }
        if self.findings.is_empty() {
            writeln!(text, "\nNothing found: no race, deadlock or input is seen to cause it.")?;
        } else if !self.notes.is_empty() {
            text.push('\n');
        }
        self.notes.iter().try_for_each(|note| writeln!(text, "{note}"))?;
        out.write_str(&printable(&text))
    }
}
