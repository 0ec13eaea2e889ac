//! Checks a core against what its program's source and output say of it.
//!
//! An expectation is a line of output, or a comment after `//=`:
//!
//! | Line | Meaning |
//! |---|---|
//! | `frame F` | What follows is in the function whose name ends in `F` |
//! | `E => S`, `E ~ S` | The summary of `E` is `S`, or contains it |
//! | `E !! S` | `E` fails with a message that contains `S` |
//! | `E is T` | Its type is `T` |
//! | `E has A=S, B=S` | These are its children |
//! | `E counts N` | Its elements are the numbers below `N`, in order |
//! | `arguments A, B`, `locals A, B` | These are the names in that scope |

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use backspool_debugger::dump::Dump;
use backspool_debugger::stack::Frame;
use backspool_debugger::values::{Cache, Format, Inspector, Scope, Value, Variable};

use crate::support::{Program, frames, open};

/// A program that has crashed.
pub struct Crashed {
    pub program: Program,
    pub core: PathBuf,
    pub dump: Dump,
    pub output: String,
    cache: Cache,
}

impl Crashed {
    pub fn new(fixture: &str, compiler: &str) -> Self {
        Self::after(Program::build(&format!("values/fixtures/{fixture}"), compiler), &["run"])
    }

    pub fn after(program: Program, commands: &[&str]) -> Self {
        let (core, output) = program.gcore_after(commands, &[]);
        Self { dump: open(&core), core, program, output, cache: Cache::default() }
    }

    pub fn inspector(&self) -> Inspector<'_> {
        Inspector::new(&self.dump, self.dump.modules(), &self.cache)
    }

    pub fn frames(&self) -> Vec<Arc<Frame>> {
        frames(&self.dump, self.dump.crash().thread)
    }

    pub fn frame(&self, name: &str) -> Arc<Frame> {
        let frames = self.frames();
        let found = frames
            .iter()
            .find(|frame| format!("::{}", frame.name()).ends_with(&format!("::{name}")));
        found.unwrap_or_else(|| panic!("no frame {name}")).clone()
    }

    pub fn summary(&self, value: &Value) -> String {
        value.summary(&self.inspector(), Format::default())
    }

    pub fn children(&self, value: &Value, most: usize) -> Vec<Variable> {
        let inspector = self.inspector();
        [value.named_children(&inspector), value.indexed_children(&inspector, 0, most)].concat()
    }

    /// Checks every expectation, and that each variable in their frames can be pasted back.
    pub fn check(&self) {
        let (_, faults) = self.faults();
        assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
    }

    /// The same, but for what the optimizer has done away with.
    pub fn check_available(&self) {
        let (checked, mut faults) = self.faults();
        assert!(faults.len() < checked * 2 / 3);
        let reasons =
            ["optimized out", "is not saved in this frame", "nothing named", "not in memory"];
        faults.retain(|fault| !reasons.iter().any(|reason| fault.contains(reason)));
        assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
    }

    fn faults(&self) -> (usize, Vec<String>) {
        let source = fs::read_to_string(&self.program.source).unwrap();
        let comments = source.lines().filter_map(|line| line.trim().strip_prefix("//= "));
        let printed =
            self.output.lines().filter(|line| line.starts_with("frame ") || line.contains(" => "));
        let (mut frame, mut faults, mut checked) = (None, Vec::new(), 0);
        for line in comments.chain(printed) {
            if let Some(name) = line.strip_prefix("frame ") {
                let frame = frame.insert(self.frame(name));
                for scope in [Scope::Arguments, Scope::Locals, Scope::Statics] {
                    for variable in self.inspector().variables(frame, scope) {
                        self.paste_back(frame, &variable.value, 3, &mut faults);
                    }
                }
            } else {
                checked += 1;
                let fault = self.meets(frame.as_ref().unwrap(), line).err();
                faults.extend(fault.map(|actual| format!("{line}\n    but {actual}")));
            }
        }
        assert!(checked > 0);
        (checked, faults)
    }

    pub fn paste_back(&self, frame: &Frame, value: &Value, depth: usize, faults: &mut Vec<String>) {
        let shown = value.describe(&self.inspector(), Format::default());
        if let Some(name) = value.evaluate_name().filter(|_| shown.is_available) {
            let again =
                self.inspector().evaluate(name, Some(frame)).map(|again| self.summary(&again));
            if again.as_ref() != Ok(&shown.summary) && !shown.summary.contains("cannot be read") {
                faults.push(format!(
                    "{name} shows {}\n    but evaluates to {again:?}",
                    shown.summary
                ));
            }
        }
        for child in self.children(value, 3).iter().filter(|_| depth > 0) {
            self.paste_back(frame, &child.value, depth - 1, faults);
        }
    }

    fn meets(&self, frame: &Frame, line: &str) -> Result<(), String> {
        let inspector = self.inspector();
        let verdict = |is_met: bool, actual: String| if is_met { Ok(()) } else { Err(actual) };
        for (word, scope) in [("arguments ", Scope::Arguments), ("locals ", Scope::Locals)] {
            if let Some(expected) = line.strip_prefix(word) {
                let mut names: Vec<_> =
                    inspector.variables(frame, scope).into_iter().map(|it| it.name).collect();
                names.sort();
                return verdict(names.join(", ") == expected, names.join(", "));
            }
        }
        let split =
            |relation| line.split_once(relation).map(|(text, expected)| (text, relation, expected));
        let (text, relation, expected) = [" => ", " !! ", " ~ ", " is ", " has ", " counts "]
            .into_iter()
            .find_map(split)
            .unwrap();
        let value = match inspector.evaluate(text, Some(frame)) {
            Ok(value) => value,
            Err(error) => {
                return verdict(
                    relation == " !! " && error.to_string().contains(expected),
                    format!("fails: {error}"),
                );
            }
        };
        let actual = match relation {
            " is " => value.type_name().to_owned(),
            " has " => {
                let child =
                    |child: &Variable| format!("{}={}", child.name, self.summary(&child.value));
                self.children(&value, 100).iter().map(child).collect::<Vec<_>>().join(", ")
            }
            " counts " => return self.counts(&value, expected.parse().unwrap()),
            _ => self.summary(&value),
        };
        verdict(
            relation != " !! "
                && (actual == expected || relation == " ~ " && actual.contains(expected)),
            actual,
        )
    }

    /// Asks for the pages out of order, as a user does.
    fn counts(&self, value: &Value, length: u64) -> Result<(), String> {
        let inspector = self.inspector();
        let (shown, pages) = (value.describe(&inspector, Format::default()), length.div_ceil(100));
        for start in (0..pages).map(|turn| (pages - 1 + turn * 7) % pages * 100) {
            let page = value.indexed_children(&inspector, start, 100);
            let actual: Vec<_> = page.iter().map(|child| self.summary(&child.value)).collect();
            let expected: Vec<_> =
                (start..length).take(100).map(|number| number.to_string()).collect();
            if shown.indexed != length || actual != expected {
                return Err(format!("of {}, the page at {start} is {actual:?}", shown.indexed));
            }
        }
        Ok(())
    }
}
