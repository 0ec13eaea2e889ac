//! Requests that move through time.

use backspool_debugger::session::Direction::{Backward, Forward};
use backspool_debugger::session::{Motion, Reason, Stride};
use backspool_debugger::target::ThreadId;
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Value, json};

use super::adapter::{Adapter, Sequel};
use super::error::{RequestError, Result};
use super::handles::Handle;
use super::sources::SourceArgument;
use super::stack::FrameArguments;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MotionArguments {
    thread_id: Option<u32>,
    granularity: Option<Granularity>,
    target_id: Option<u32>,
    frame_id: Option<u32>,
    position: Option<String>,
}

/// A statement is taken to be a line: compilers do not mark finer steps reliably.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Granularity {
    Statement,
    Line,
    Instruction,
}

#[derive(Deserialize)]
pub struct GotoTargetsArguments {
    source: SourceArgument,
    line: u32,
}

fn required<T>(field: Option<T>, name: &'static str) -> Result<T> {
    Ok(field.ok_or_else(|| serde_json::Error::missing_field(name))?)
}

impl Adapter {
    pub fn request_motion(&mut self, command: &str, arguments: MotionArguments) -> Result {
        self.check_can_move()?;
        let motion = self.motion(command, arguments)?;
        let is_extension = command.starts_with("__");
        self.sequel =
            Some(if is_extension { Sequel::Jump(motion) } else { Sequel::Travel(motion) });
        Ok(if command == "continue" { json!({"allThreadsContinued": true}) } else { Value::Null })
    }

    /// Some clients drop their stack when they ask for a motion, so a refusal repeats the stop.
    fn check_can_move(&mut self) -> Result<()> {
        self.session.get()?.timeline().inspect_err(|_| self.sequel = Some(Sequel::AnnounceStop))?;
        Ok(())
    }

    fn motion(&mut self, command: &str, arguments: MotionArguments) -> Result<Motion> {
        let session = self.session.get()?;
        let thread = || -> Result<ThreadId> {
            let is_optional = command.starts_with("__") && arguments.thread_id.is_none();
            let thread = match is_optional {
                true => session.stop().thread,
                false => ThreadId(required(arguments.thread_id, "threadId")?),
            };
            session.view().target.registers(thread)?;
            Ok(thread)
        };
        let step = |direction, by_line, by_instruction| {
            let is_fine = arguments.granularity == Some(Granularity::Instruction);
            Ok(Motion::Step(thread()?, direction, if is_fine { by_instruction } else { by_line }))
        };
        match (command, arguments.target_id) {
            ("continue", _) => Ok(Motion::Continue(Forward)),
            ("reverseContinue", _) => Ok(Motion::Continue(Backward)),
            ("next", _) => step(Forward, Stride::Over, Stride::InstructionOver),
            ("stepBack", _) => step(Backward, Stride::Over, Stride::Instruction),
            ("stepIn", None) => step(Forward, Stride::Into, Stride::Instruction),
            ("stepOut", _) => step(Forward, Stride::Out, Stride::InstructionOut),
            ("__backspool_reverseStepIn", _) => step(Backward, Stride::Into, Stride::Instruction),
            ("__backspool_reverseStepOut", _) => {
                step(Backward, Stride::Out, Stride::InstructionOut)
            }
            ("stepIn" | "goto", target) => {
                let thread = thread()?;
                self.handles.get(required(target, "targetId")?, "target", |handle| match handle {
                    Handle::Call(call) if command == "stepIn" => {
                        Some(Motion::StepInto(thread, call))
                    }
                    Handle::Line(path, line) if command == "goto" => {
                        Some(Motion::GotoLine(thread, path, line))
                    }
                    _ => None,
                })
            }
            ("restartFrame", _) => {
                let id = required(arguments.frame_id, "frameId")?;
                self.handles
                    .frame(id)?
                    .map(Motion::Restart)
                    .ok_or_else(|| RequestError::no_such("frame", id))
            }
            ("__backspool_seek", _) => self.destination(&required(arguments.position, "position")?),
            _ => Ok(Motion::Undo),
        }
    }

    /// Makes a motion and announces the stop, unless another request has taken over.
    pub fn travel(&mut self, motion: Motion) -> Result<()> {
        self.suspended = None;
        self.forget_moment();
        self.announced.may_seem_running = self.announced.has_stopped;
        let progress = self.progress("Replaying");
        let timeline = self.session.get_mut()?.timeline_mut()?;
        self.interruptions.allow_yielding(matches!(motion, Motion::Continue(_)));
        let outcome = timeline.travel(&motion);
        self.interruptions.allow_yielding(false);
        drop(progress);
        outcome?;
        if matches!(timeline.stop().reason, Reason::Paused) && self.interruptions.has_successor() {
            self.suspended = Some((self.interruptions.current(), motion));
            return Ok(());
        }
        self.announce_stop()
    }

    /// A `pause` that crossed the end of its motion on the wire needs no stop of its own.
    pub fn pause(&mut self) -> Result {
        self.session.get()?;
        if self.suspended.take().is_some() || !self.announced.may_seem_running {
            self.sequel = Some(Sequel::AnnounceStop);
        }
        Ok(Value::Null)
    }

    pub fn step_in_targets(&mut self, arguments: FrameArguments) -> Result {
        let view = self.session.get()?.timeline()?.view();
        let callees = self.handles.frame(arguments.frame_id)?.map(|frame| view.callees(&frame));
        let targets = callees.into_iter().flatten().map(|callee| {
            json!({
                "id": self.handles.add(Handle::Call(callee.call)),
                "label": callee.name,
                "line": self.dialect.line_out(callee.place.line),
                "column": self.dialect.column_out(callee.place.column),
            })
        });
        Ok(json!({"targets": targets.collect::<Vec<_>>()}))
    }

    pub fn goto_targets(&mut self, arguments: GotoTargetsArguments) -> Result {
        let path = self.source_path(&arguments.source)?;
        let modules = self.session.get()?.timeline()?.view().modules;
        let sites = modules.resolve_line(&path, self.dialect.line_in(arguments.line), None);
        let target = sites.iter().find_map(|site| Some((site.address, site.place.as_ref()?.line)));
        let target = target.map(|(address, line)| {
            json!({
                "id": self.handles.add(Handle::Line(path, line)),
                "label": format!("The nearest time at line {line}"),
                "line": self.dialect.line_out(line),
                "instructionPointerReference": address.to_string(),
            })
        });
        Ok(json!({"targets": target.as_slice()}))
    }
}
