//! Stacks as editors need them.
//!
//! An editor opens the first frame that has a source, and looks at only the first few. So frames of
//! the runtime have none, and the middle of a long run of them is folded into one label.

use std::collections::HashMap;
use std::sync::Arc;

use backspool_debugger::session::{ThreadStack, View};
use backspool_debugger::stack::{Frame, FrameKind, StackEnd};
use backspool_debugger::target::ThreadId;
use backspool_debugger::values::{Format, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::error::Result;
use super::handles::Handle;
use super::modules;

/// A longer run of runtime frames is folded.
const LONGEST_RUN: usize = 8;
/// So many frames stay at each end of a folded run.
const KEPT_AT_ENDS: usize = 2;
/// A client that asks for a whole stack gets no more frames than this.
const LONGEST_PAGE: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrameArguments {
    pub frame_id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackTraceArguments {
    thread_id: u32,
    start_frame: Option<u32>,
    levels: Option<u32>,
    format: Option<FrameFormat>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FrameFormat {
    hex: bool,
    parameters: bool,
    parameter_types: bool,
    parameter_names: bool,
    parameter_values: bool,
    line: bool,
    module: bool,
    include_all: bool,
}

/// By thread, and by whether runtime frames are folded.
pub type Stacks = HashMap<(ThreadId, bool), Listing>;

/// The lines of one stack, as far as they have been asked for.
pub struct Listing {
    stack: ThreadStack,
    /// The index of the first frame that has no line yet, unless all have one.
    next: Option<usize>,
    lines: Vec<Line>,
    /// The id of each line that has been sent.
    ids: HashMap<usize, u32>,
}

#[derive(Clone)]
enum Line {
    Frame { frame: Arc<Frame>, is_users: bool },
    Label(String),
}

impl Listing {
    fn extend_to(&mut self, view: View<'_>, count: usize, is_folded: bool) {
        while self.lines.len() < count
            && let Some(start) = self.next
        {
            let is_runtime = |index: &usize| {
                !self.stack.is_users(view, *index)
                    && self.stack.frame(view, *index).is_some_and(|it| it.is_runtime())
            };
            let run = if is_folded { (start..).take_while(is_runtime).count() } else { 0 };
            let end = start + run.max(1);
            self.next = Some(end);
            if run > LONGEST_RUN {
                (start..start + KEPT_AT_ENDS).for_each(|index| self.push(view, index));
                self.lines.push(Line::Label(format!(
                    "{} more frames of the runtime",
                    run - 2 * KEPT_AT_ENDS
                )));
                (end - KEPT_AT_ENDS..end).for_each(|index| self.push(view, index));
            } else {
                (start..end).for_each(|index| self.push(view, index));
            }
        }
    }

    fn push(&mut self, view: View<'_>, index: usize) {
        if let Some(frame) = self.stack.frame(view, index) {
            self.lines.push(Line::Frame { frame, is_users: self.stack.is_users(view, index) });
        } else {
            self.next = None;
            let end = self.stack.end().filter(|end| !matches!(end, StackEnd::Complete));
            self.lines.extend(end.map(|end| Line::Label(end.to_string())));
        }
    }
}

impl FrameFormat {
    fn name(&self, view: View<'_>, frame: &Frame) -> String {
        let mut name = frame.name();
        if self.parameters || self.parameter_types || self.parameter_names || self.parameter_values
        {
            let inspector = view.inspector();
            let format = Format { hexadecimal: self.hex, ..Format::default() };
            let is_named = self.parameter_names || !self.parameter_types && !self.parameter_values;
            let parameters = inspector.variables(frame, Scope::Arguments).into_iter().map(|it| {
                let parts = [
                    self.parameter_types.then(|| it.value.type_name()),
                    is_named.then_some(&it.name),
                ];
                let declared = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
                let value = self.parameter_values.then(|| it.value.summary(&inspector, format));
                let parts = [Some(declared).filter(|text| !text.is_empty()), value];
                parts.into_iter().flatten().collect::<Vec<_>>().join(" = ")
            });
            name = format!("{name}({})", parameters.collect::<Vec<_>>().join(", "));
        }
        if let Some(module) = frame.module().filter(|_| self.module) {
            name = format!("{}!{name}", module.name());
        }
        name.extend(
            frame.place.as_ref().filter(|_| self.line).map(|place| format!(" line {}", place.line)),
        );
        name
    }
}

impl Adapter {
    pub fn stack_trace(&mut self, arguments: StackTraceArguments) -> Result {
        self.announced.may_seem_running = false;
        let session = self.session.get()?;
        let (view, thread) = (session.view(), ThreadId(arguments.thread_id));
        let format = arguments.format.unwrap_or_default();
        let shows_runtime =
            self.launch.as_ref().is_some_and(|it| it.configuration.show_runtime_frames);
        let is_folded = !format.include_all && !shows_runtime;
        let mut stack = view.stack(thread, session.stop())?;
        let skips_runtime = is_folded && self.dialect.is_helix();
        let first =
            skips_runtime.then(|| stack.users_frame(view, 0)).flatten().map_or(0, |it| it.0);
        let new = || Listing { stack, next: Some(first), lines: Vec::new(), ids: HashMap::new() };
        let listing = self.stacks.entry((thread, is_folded)).or_insert_with(new);

        let start = arguments.start_frame.unwrap_or(0) as usize;
        let levels = arguments.levels.filter(|&levels| levels > 0).map(|levels| levels as usize);
        let end = start + levels.unwrap_or(LONGEST_PAGE);
        listing.extend_to(view, end + 1, is_folded);
        // A total beyond the frames that there are makes a client ask on until it gets too few.
        let total = listing.lines.len() + listing.next.map_or(0, |_| LONGEST_PAGE);
        let lines = listing.lines.iter().enumerate().take(end).skip(start).map(|(index, line)| {
            let id = listing.ids.entry(index).or_insert_with(|| {
                self.handles.add(match line {
                    Line::Frame { frame, .. } => Handle::Frame(frame.clone()),
                    Line::Label(_) => Handle::Label,
                })
            });
            (*id, line.clone())
        });
        let frames = lines.map(|(id, line)| {
            let (frame, is_users) = match line {
                Line::Frame { frame, is_users } => (frame, is_users),
                Line::Label(name) => {
                    return json!({"id": id, "name": name, "line": 0, "column": 0, "presentationHint": "label"});
                }
            };
            let place = frame.place.as_ref().zip(frame.module()).filter(|_| is_users || shows_runtime);
            let source = place.and_then(|(place, module)| {
                self.sources.describe(view.modules, module, &place.file)
            });
            let place = frame.place.as_ref().filter(|_| source.is_some() || is_users);
            json!({
                "id": id,
                "name": format.name(view, &frame),
                "source": source,
                "line": place.map_or(0, |place| self.dialect.line_out(place.line)),
                "column": place.map_or(0, |place| self.dialect.column_out(place.column)),
                "presentationHint": if is_users { "normal" } else { "subtle" },
                "canRestart": session.timeline().is_ok() && frame.physical.kind == FrameKind::Call,
                "instructionPointerReference": frame.pc().to_string(),
                "moduleId": frame.module().map(|module| modules::id(module)),
                "$__lldb_compileUnitId": frame.function.as_ref().map(|function| function.unit().id()),
            })
        });
        Ok(json!({"stackFrames": frames.collect::<Vec<Value>>(), "totalFrames": total}))
    }

    /// The frame with this id, or else the one that the user is shown.
    pub fn frame_or_shown(&self, id: Option<u32>) -> Result<Arc<Frame>> {
        let session = self.session.get()?;
        match id.map(|id| self.handles.frame(id)).transpose()?.flatten() {
            Some(frame) => Ok(frame),
            None => Ok(session.shown_frame()?),
        }
    }
}
