//! The threads of a report, with as much of their stacks as a reader can use.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Frame, Redact, Thread, Variable, shortened};
use crate::session::{Session, View};
use crate::stack::{self, Stack, StackEnd};
use crate::target::{Address, ThreadId};
use crate::values::{Format, Scope, Value};

/// How often one call is shown in a stack, and one stack among the threads.
const REPEATS: usize = 3;
/// How many frames of one thread are shown.
const FRAME_LIMIT: usize = 200;
/// How many frames of one thread, and of all, show their variables.
const DETAILED_IN_THREAD: usize = 32;
const DETAILED_IN_ALL: usize = 256;

/// The innermost frame of the user's, or else the innermost of all.
pub(super) fn failing_frame(view: View<'_>, thread: ThreadId) -> Option<Arc<stack::Frame>> {
    let mut stack = Stack::new(view.target, view.modules, thread).ok()?;
    let index = stack.first_user_frame(view.target).unwrap_or(0);
    stack.frame(view.target, index)
}

pub(super) fn threads(session: &Session, redact: Redact<'_>) -> Vec<Thread> {
    let view = session.view();
    let mut threads = view.target.threads();
    threads.sort_by_key(|thread| thread.id != session.stop().thread);
    let mut gatherer = Gatherer { view, redact, seen: HashMap::new(), detailed: 0 };
    let reported = threads.into_iter().map(|thread| {
        let mut reported = Thread {
            id: thread.id.0,
            tid: thread.tid,
            name: thread.name,
            frames: Vec::new(),
            depth: 0,
            same_as: None,
            incomplete: None,
        };
        match Stack::new(view.target, view.modules, thread.id) {
            Ok(stack) => gatherer.fill(&mut reported, stack),
            Err(error) => reported.incomplete = Some(error.to_string()),
        }
        reported
    });
    reported.collect()
}

struct Gatherer<'a> {
    view: View<'a>,
    redact: Redact<'a>,
    /// For each sequence of calls, the first thread that had it and how many have.
    seen: HashMap<Vec<Address>, (u32, usize)>,
    detailed: usize,
}

impl Gatherer<'_> {
    fn fill(&mut self, thread: &mut Thread, mut stack: Stack) {
        let frames = stack.frames(self.view.target, usize::MAX);
        thread.depth = frames.len();
        let calls = frames.iter().map(|frame| frame.pc()).collect();
        let (first, count) = self.seen.entry(calls).or_insert((thread.id, 0));
        *count += 1;
        if *count > REPEATS {
            thread.same_as = Some(*first);
            return;
        }
        let mut times: HashMap<_, usize> = HashMap::new();
        let fresh = frames.iter().enumerate().filter(|(_, frame)| {
            let depth = frame.function.as_ref().map(|function| function.inline_depth());
            let count = times.entry((frame.pc(), depth)).or_default();
            *count += 1;
            *count <= REPEATS
        });
        let limit = DETAILED_IN_ALL.min(self.detailed + DETAILED_IN_THREAD);
        thread.frames =
            fresh.take(FRAME_LIMIT).map(|(index, frame)| self.frame(index, frame, limit)).collect();
        thread.incomplete =
            stack.end().filter(|end| **end != StackEnd::Complete).map(ToString::to_string);
    }

    /// A credential that the end of the line cuts through is known only in a longer one.
    fn summary(&self, value: &Value) -> String {
        let (inspector, usual) = (self.view.inspector(), Format::default());
        let long = value.summary(&inspector, Format { width: 8 * usual.width, ..usual });
        match (self.redact)(&long) {
            redacted if redacted != long => shortened(&redacted, usual.width),
            _ => (self.redact)(&value.summary(&inspector, usual)),
        }
    }

    fn frame(&mut self, index: usize, frame: &stack::Frame, detail_limit: usize) -> Frame {
        let runtime = frame.is_runtime();
        let is_detailed = !runtime && frame.function.is_some() && self.detailed < detail_limit;
        self.detailed += usize::from(is_detailed);
        let inspector = self.view.inspector();
        let [arguments, locals] = [Scope::Arguments, Scope::Locals].map(|scope| {
            let variables =
                if is_detailed { inspector.variables(frame, scope) } else { Vec::new() };
            let reported = variables.into_iter().map(|variable| Variable {
                type_name: variable.value.type_name().to_owned(),
                value: self.summary(&variable.value),
                name: variable.name,
            });
            reported.collect()
        });
        Frame {
            index,
            function: frame.name(),
            address: frame.pc().to_string(),
            module: frame.module().map(|module| module.name()),
            file: frame.place.as_ref().map(|place| place.file.path.display().to_string()),
            line: frame.place.as_ref().map(|place| place.line),
            inlined: frame.is_inlined(),
            runtime,
            guessed: frame.physical.is_guessed,
            arguments,
            locals,
        }
    }
}
