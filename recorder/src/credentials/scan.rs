//! Looks through a whole trace for credentials.

use std::collections::{BTreeSet, HashSet};

use backspool_trace_format::file::{Error, Image, Role, StoredFile, Trace};
use backspool_trace_format::frame::decode;
use backspool_trace_format::{Event, EventKind, NoteKind, Origin};

use super::shapes::Shapes;
use crate::printable;

/// A credential that a trace holds. It never includes the value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// Where it is, such as "data read by process 3".
    pub source: String,
    /// What it is, such as "a GitHub token".
    pub kind: String,
}

/// Lists the credentials in a trace. It decompresses all of it.
pub fn scan(trace: &Trace) -> Result<Vec<Finding>, Error> {
    let mut scanner = Scanner { trace, shapes: Shapes::for_traces(), findings: BTreeSet::new() };
    for variable in &trace.description().passed_variables {
        let kind = format!("the variable {}", printable(variable));
        scanner.findings.insert(Finding { source: "the environment, by --pass-env".into(), kind });
    }
    for exposure in trace.exposures() {
        let source = exposure.image.map_or("a stored file".into(), |id| format!("process {id}"));
        let kind = format!("the value of the masked variable {}", printable(&exposure.variable));
        scanner.findings.insert(Finding { source, kind });
    }
    for argument in &trace.description().command {
        scanner.look(argument, || "the command line".into());
    }
    trace.images().try_for_each(|image| scanner.image(image))?;
    for pages in trace.snapshot_pages() {
        scanner.look(&pages?, || "the memory of a process".into());
    }
    let mut seen = HashSet::new();
    let is_private =
        |file: &&StoredFile| !matches!(file.role, Role::Debug(_)) && !is_system_library(&file.path);
    for file in trace.files().iter().filter(is_private) {
        for piece in file.contents.pieces.iter().filter(|piece| seen.insert(piece.hash)) {
            let source = || format!("the stored file {}", printable(&file.path));
            scanner.look(&trace.read_piece(piece)?, source);
        }
    }
    Ok(scanner.findings.into_iter().collect())
}

/// Those are public, and the TLS libraries among them hold keys for their self-tests.
fn is_system_library(path: &[u8]) -> bool {
    const FOLDERS: [&[u8]; 2] = [b"/usr/lib/x86_64-linux-gnu/", b"/usr/lib64/"];
    let name = FOLDERS.iter().find_map(|folder| path.strip_prefix(*folder));
    name.is_some_and(|name| name.starts_with(b"lib") && !name.contains(&b'/'))
}

/// An argument or a path with whatever looks like a credential left out, to be shown to people.
pub struct Redactor(Shapes);

impl Default for Redactor {
    fn default() -> Self {
        Self(Shapes::for_variables())
    }
}

impl Redactor {
    /// `text` with a placeholder for each credential.
    pub fn redact(&self, text: &[u8]) -> Vec<u8> {
        super::environment::hide(text, self.0.find(text).map(|found| found.range).collect())
    }
}

struct Scanner<'a> {
    trace: &'a Trace,
    shapes: Shapes,
    findings: BTreeSet<Finding>,
}

impl Scanner<'_> {
    fn look(&mut self, bytes: &[u8], source: impl Fn() -> String) {
        let found = self.shapes.find(bytes).filter(|found| found.is_distinctive);
        self.findings
            .extend(found.map(|found| Finding { source: source(), kind: found.kind.into() }));
    }

    fn image(&mut self, image: &Image) -> Result<(), Error> {
        let id = image.id;
        let mut is_starting =
            !matches!(image.start.origin, Origin::Fork(_)) && !image.is_shortened();
        for batch in &image.batches {
            for frame in self.trace.read_batch(batch)?.iter() {
                let part =
                    if is_starting { "the arguments or environment of" } else { "data read by" };
                self.look(frame.payload, || format!("{part} process {id}"));
                is_starting = is_starting
                    && decode::<Event>(frame.record)
                        .is_ok_and(|it| !matches!(it.kind, EventKind::Resume(_)));
            }
        }
        for note in self.trace.notes(id) {
            if let NoteKind::Output { text, .. } = note?.kind {
                self.look(&text, || format!("the output of process {id}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_distributions_own_libraries_are_passed_over() {
        assert!(is_system_library(b"/usr/lib/x86_64-linux-gnu/libgnutls.so.30.34.3"));
        assert!(is_system_library(b"/usr/lib64/libgnutls.so.30"));
        assert!(!is_system_library(b"/usr/local/lib/libours.so"));
        assert!(!is_system_library(b"/usr/lib64/libexec/ours"));
    }
}
