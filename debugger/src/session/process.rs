//! Which process of the tree is the one to debug?
//!
//! A failure travels up the tree: the test crashes, so `cargo` exits badly, so the shell does. The
//! choice walks down from the command for as long as a process merely passed on the failure of a
//! child. It stops at one that panicked or faulted itself, since such a process may well have
//! expected its children to fail.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use backspool_trace_format::file::{Image, Loss, Topics, Trace};
use backspool_trace_format::{Ending, ImageId, Mark, NoteKind};

use super::{Error, Result};

/// SIGKILL, SIGPIPE and SIGTERM, by which healthy processes end all the time.
const ROUTINE_SIGNALS: [u8; 3] = [9, 13, 15];

/// The file name of the program that an image runs.
pub fn process_name(image: &Image) -> String {
    base_name(&image.start.executable)
}

/// One process of a trace, or one of the programs that it ran.
#[derive(Clone, Debug, serde::Serialize)]
pub struct ProcessSummary {
    /// The id by which it is opened.
    pub id: u32,
    /// The id of the one that it came from.
    pub parent: Option<u32>,
    /// Its id in the kernel.
    pub pid: u32,
    /// The file name of its program.
    pub name: String,
    /// The status that a shell would show, if it came to an end.
    pub status: Option<u8>,
}

impl fmt::Display for ProcessSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} (pid {}", self.id, self.name, self.pid)?;
        self.parent.iter().try_for_each(|parent| write!(out, ", from {parent}"))?;
        self.status.iter().try_for_each(|status| write!(out, ", status {status}"))?;
        write!(out, ")")
    }
}

/// Every image of a trace, parents first.
pub fn list_processes(trace: &Trace) -> Vec<ProcessSummary> {
    let summary = |image: &Image| ProcessSummary {
        id: image.id.0,
        parent: image.parent().map(|parent| parent.0),
        pid: image.start.pid,
        name: process_name(image),
        status: status(image).filter(|_| !is_replaced(image)),
    };
    trace.images().map(summary).collect()
}

fn base_name(path: &[u8]) -> String {
    let path = Path::new(OsStr::from_bytes(path));
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The image that `wanted` names by its id, its pid or its program, or else the one that failed.
pub fn choose_process(trace: &Trace, wanted: Option<&str>) -> Result<ImageId> {
    let Some(wanted) = wanted else {
        return trace.roots().next().map(|root| culprit(trace, root).id).ok_or(Error::EmptyTrace);
    };
    let number = wanted.parse::<u32>().ok();
    let names = |image: &Image| {
        let invoked = image.start.arguments.first().map(|name| base_name(name));
        let path = String::from_utf8_lossy(&image.start.executable).into_owned();
        [process_name(image), path].into_iter().chain(invoked).collect::<Vec<_>>()
    };
    let tests: [&dyn Fn(&Image) -> bool; 4] = [
        &|image| Some(image.id.0) == number,
        &|image| Some(image.start.pid) == number,
        &|image| names(image).iter().any(|name| name == wanted),
        // Cargo puts a hash after the name of a test binary.
        &|image| process_name(image).rsplit_once('-').is_some_and(|(stem, _)| stem == wanted),
    ];
    let found = tests.iter().find_map(|test| {
        let matches = trace.images().filter(|image| test(image));
        matches.max_by_key(|image| {
            (status(image) != Some(0), !is_replaced(image), std::cmp::Reverse(image.id))
        })
    });
    found.map(|image| image.id).ok_or_else(|| Error::NoSuchProcess(wanted.to_owned()))
}

fn is_replaced(image: &Image) -> bool {
    matches!(image.ending, Some(Ending::Executed(_)))
}

/// The status that a shell would show, if the image came to an end.
fn status(image: &Image) -> Option<u8> {
    match image.ending? {
        Ending::Exited(status) => Some(status),
        Ending::Signalled(signal) => Some(signal.number | 128),
        Ending::Executed(_) | Ending::ExecutedUnrecorded => Some(0),
    }
}

/// What the process of `image` ran last.
fn after_execs<'a>(trace: &'a Trace, mut image: &'a Image) -> &'a Image {
    while let Some(Ending::Executed(next)) = image.ending
        && let Some(next) = trace.image(next).ok().filter(|next| next.id > image.id)
    {
        image = next;
    }
    image
}

fn culprit<'a>(trace: &'a Trace, root: &'a Image) -> &'a Image {
    let mut image = after_execs(trace, root);
    while status(image) != Some(0) && !failed_by_itself(trace, image) {
        let children = image.children.iter().filter_map(|&id| trace.image(id).ok());
        let children: Vec<_> = children
            .filter(|child| child.id > image.id)
            .map(|child| after_execs(trace, child))
            .collect();
        let last_to_end = children.iter().map(|child| child.last_time).max();
        let suspects = children.iter().filter(|child| status(child) != Some(0)).map(|child| {
            let same_end = status(child) == status(image) && child.loss == image.loss;
            let is_last = Some(child.last_time) == last_to_end && child.loss != Some(Loss::CutOff);
            let is_grave = status(child).is_some() && failed_by_itself(trace, child);
            ([same_end && is_last, is_grave, same_end, is_last], child)
        });
        let best = suspects.max_by_key(|(evidence, child)| (*evidence, child.last_time));
        match best {
            Some((evidence, child)) if evidence.contains(&true) => image = child,
            _ => break,
        }
    }
    image
}

fn failed_by_itself(trace: &Trace, image: &Image) -> bool {
    let notes = |topics| trace.notes_about(image.id, topics).map_while(|note| note.ok());
    match image.ending {
        Some(Ending::Signalled(signal)) => {
            // A runner that raises the signal that ended its child is only passing it on.
            let mut children = image.children.iter().filter_map(|&id| trace.image(id).ok());
            let is_echo = signal.code <= 0
                && children.any(|child| status(after_execs(trace, child)) == status(image))
                && !notes(Topics::MARKS).any(|note| note.kind == NoteKind::Mark(Mark::Abort));
            !is_echo && !ROUTINE_SIGNALS.contains(&signal.number)
        }
        _ => notes(Topics::PANICS).next().is_some(),
    }
}
