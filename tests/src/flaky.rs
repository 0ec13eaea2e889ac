//! The corpus of flaky programs in `tests/flaky`. Its README says how a source describes itself.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::build::{compile, compile_go, succeed, target_folder, tests_folder};

/// The folders of the corpus. Nothing is tuned on the second.
pub const HALVES: [&str; 2] = ["tuning", "held-out"];

/// Which of a source's two programs to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twin {
    /// The one that sometimes fails.
    Faulty,
    /// The one that never should.
    Corrected,
}

/// One source of the corpus.
#[derive(Clone, Debug)]
pub struct Program {
    /// The name of its source, without the extension.
    pub name: String,
    /// One of [`HALVES`].
    pub half: &'static str,
    /// Its source file.
    pub source: PathBuf,
    text: String,
}

/// Every program, by half and then by name.
pub fn corpus() -> Vec<Program> {
    let half = |half: &'static str| {
        let folder = fs::read_dir(tests_folder().join("flaky").join(half)).expect("it is there");
        let mut sources: Vec<_> = folder.map(|entry| entry.expect("it is listed").path()).collect();
        sources.sort();
        sources.into_iter().map(move |source| Program {
            name: source.file_stem().expect("a source has a name").to_string_lossy().into_owned(),
            half,
            text: fs::read_to_string(&source).expect("a source is text"),
            source,
        })
    };
    HALVES.into_iter().flat_map(half).collect()
}

impl Program {
    /// The program with this name.
    pub fn named(name: &str) -> Self {
        let found = corpus().into_iter().find(|program| program.name == name);
        found.unwrap_or_else(|| panic!("the corpus has no program called {name}"))
    }

    fn header(&self, prefix: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(prefix))
    }

    /// The kind of its fault.
    pub fn kind(&self) -> &str {
        self.header("Kind: ").expect("a source names its kind")
    }

    /// Whether this line of this file is marked as part of the fault.
    fn is_faulty(&self, file: &Path, line: usize) -> bool {
        if let Some((path, ranges)) = self.header("FAULT in ").and_then(|it| it.split_once(": ")) {
            return file.ends_with(path) && ranges.split(' ').any(|it| range(it).contains(&line));
        }
        let text = line.checked_sub(1).and_then(|index| self.text.lines().nth(index));
        file.file_name() == self.source.file_name()
            && text.is_some_and(|text| text.ends_with("// FAULT"))
    }

    /// Whether the first finding in the output of `explain --json` has faulty lines, and no others.
    pub fn is_named_first(&self, explanation: &Value) -> bool {
        let places = explanation["findings"][0]["places"].as_array();
        let is_faulty = |place: &Value| {
            let (file, line) = (place["file"].as_str(), place["line"].as_u64());
            file.zip(line).is_some_and(|(file, line)| self.is_faulty(file.as_ref(), line as usize))
        };
        places.is_some_and(|places| !places.is_empty() && places.iter().all(is_faulty))
    }

    /// Builds it with debug information, unless that has been done.
    pub fn build(&self, twin: Twin) -> PathBuf {
        if let Some(package) = self.header("Package: ") {
            return self.build_with_cargo(package, twin);
        }
        let extension = self.source.extension().and_then(|extension| extension.to_str());
        let (always, correction): (&[&str], _) = match extension {
            Some("go") => (&[], "-ldflags=-X main.twin=corrected"),
            Some("rs") => (&["-g"], "--cfg=corrected"),
            _ => (&["-g", "-pthread"], "-DCORRECTED"),
        };
        let mut flags = always.to_vec();
        flags.extend(self.header("Flags: ").into_iter().flat_map(str::split_whitespace));
        flags.extend((twin == Twin::Corrected).then_some(correction));
        (if extension == Some("go") { compile_go } else { compile })(&self.source, &flags)
    }

    fn build_with_cargo(&self, package: &str, twin: Twin) -> PathBuf {
        let twin_name = if twin == Twin::Faulty { "faulty" } else { "corrected" };
        let (package, features) = match (package, twin) {
            ("releases", _) => (twin_name, ""),
            (_, Twin::Faulty) => (package, ""),
            (_, Twin::Corrected) => (package, "corrected"),
        };
        let target = target_folder().join("flaky").join(twin_name);
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(tests_folder().join("flaky/packages").join(package));
        cargo.args(["build", "--quiet", "--locked", "--features", features, "--bin", &self.name]);
        succeed(cargo.arg("--target-dir").arg(&target));
        target.join("debug").join(&self.name)
    }
}

/// Reads `7` or `7-9`.
fn range(text: &str) -> RangeInclusive<usize> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    first.parse().expect("a line number")..=last.parse().expect("a line number")
}
