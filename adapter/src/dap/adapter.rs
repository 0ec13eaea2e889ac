//! One client's state, and the table of requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use backspool_debugger::session::{Motion, Session};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Library;
use super::breakpoints::Breakpoints;
use super::client::{Client, Request};
use super::dialect::Dialect;
use super::errand::QUIET_TIME;
use super::error::{RequestError, Result};
use super::handles::Handles;
use super::interruptions::Interruptions;
use super::lifecycle::Launch;
use super::markings::Markings;
use super::sources::Sources;
use super::stack::Stacks;
use super::stops::Announced;

/// What a request leaves to be done once it has been answered. Events follow the response, and so
/// does anything slow.
pub enum Sequel {
    Initialized,
    /// Go to the first stop, if both the launch and the configuration are in.
    Start,
    Travel(Motion),
    /// A motion that the client does not know it asked for.
    Jump(Motion),
    AnnounceStop,
    Terminated,
}

pub struct Adapter {
    pub client: Client,
    pub interruptions: Arc<Interruptions>,
    pub library: Arc<dyn Library>,
    pub dialect: Dialect,
    pub launch: Option<Launch>,
    pub is_configured: bool,
    pub session: Opened,
    pub breakpoints: Breakpoints,
    pub sources: Sources,
    pub handles: Handles,
    pub markings: Markings,
    pub stacks: Stacks,
    pub announced: Announced,
    pub sequel: Option<Sequel>,
    /// A motion that has made way for other requests, with the number of its own.
    pub suspended: Option<(u32, Motion)>,
}

/// The session, once there is one.
#[derive(Default)]
pub struct Opened(pub Option<Session>);

impl Opened {
    pub fn get(&self) -> Result<&Session> {
        self.0.as_ref().ok_or(RequestError::NotOpen)
    }

    pub fn get_mut(&mut self) -> Result<&mut Session> {
        self.0.as_mut().ok_or(RequestError::NotOpen)
    }
}

fn parse<T: DeserializeOwned>(request: &Request) -> Result<T> {
    let none = json!({});
    Ok(T::deserialize(if request.arguments.is_null() { &none } else { &request.arguments })?)
}

impl Adapter {
    pub fn new(
        client: Client,
        interruptions: Arc<Interruptions>,
        library: Arc<dyn Library>,
    ) -> Self {
        Self {
            sources: Sources::new(client.clone()),
            client,
            interruptions,
            library,
            dialect: Dialect::default(),
            launch: None,
            is_configured: false,
            session: Opened::default(),
            breakpoints: Breakpoints::default(),
            handles: Handles::default(),
            markings: Markings::default(),
            stacks: Stacks::default(),
            announced: Announced::default(),
            sequel: None,
            suspended: None,
        }
    }

    pub fn answer_all(mut self, requests: mpsc::Receiver<Request>) {
        while let Some(request) = self.next_request(&requests) {
            let outcome = match self.interruptions.begin(&request) {
                true => self.guarded(|adapter| adapter.dispatch(&request)),
                false => Err(RequestError::Cancelled),
            };
            self.client.respond(&request, outcome);
            if let Err(error) = self.guarded(Self::follow_up) {
                self.client.print("important", &error.to_string());
                // The client is waiting for a stop, or else for the end.
                if self.guarded(Self::announce_stop).is_err() {
                    self.client.event("terminated", Value::Null);
                }
            }
        }
    }

    fn next_request(&mut self, requests: &mpsc::Receiver<Request>) -> Option<Request> {
        self.offer_turn(false);
        loop {
            match requests.recv_timeout(QUIET_TIME) {
                Err(mpsc::RecvTimeoutError::Timeout) if self.use_quiet_time() => {}
                outcome => return outcome.or_else(|_| requests.recv()).ok(),
            }
        }
    }

    /// A panic costs the request that ran into it, and not the user's whole session.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
            Err(RequestError::Bug(text.unwrap_or("a panic").to_owned()))
        })
    }

    fn follow_up(&mut self) -> Result<()> {
        match self.sequel.take() {
            Some(Sequel::Initialized) => self.client.event("initialized", Value::Null),
            Some(Sequel::Start) => self.start()?,
            Some(Sequel::Travel(motion)) => self.travel(motion)?,
            Some(Sequel::Jump(motion)) => {
                self.announce_continued()?;
                self.travel(motion)?;
            }
            Some(Sequel::AnnounceStop) => self.announce_stop()?,
            Some(Sequel::Terminated) => self.client.event("terminated", Value::Null),
            None => {}
        }
        while !self.interruptions.has_successor()
            && let Some((seq, motion)) = self.suspended.take()
        {
            self.interruptions.resume(seq);
            self.travel(motion)?;
        }
        Ok(())
    }

    fn dispatch(&mut self, request: &Request) -> Result {
        self.take_turn(request)?;
        match request.command.as_str() {
            "initialize" => self.initialize(parse(request)?),
            "launch" | "attach" => self.launch(parse(request)?),
            "configurationDone" => self.configuration_done(),
            "restart" => self.restart(parse(request)?),
            "terminate" | "disconnect" => self.end(),
            // The reader has done all that there is to do.
            "cancel" => Ok(Value::Null),

            "setBreakpoints" => self.set_source_breakpoints(parse(request)?),
            "setFunctionBreakpoints" => self.set_function_breakpoints(parse(request)?),
            "setInstructionBreakpoints" => self.set_instruction_breakpoints(parse(request)?),
            "setExceptionBreakpoints" => self.set_exception_breakpoints(parse(request)?),
            "setDataBreakpoints" => self.set_data_breakpoints(parse(request)?),
            "dataBreakpointInfo" => self.data_breakpoint_info(parse(request)?),
            "breakpointLocations" => self.breakpoint_locations(parse(request)?),

            "continue"
            | "reverseContinue"
            | "next"
            | "stepBack"
            | "stepIn"
            | "stepOut"
            | "restartFrame"
            | "goto"
            | "__backspool_reverseStepIn"
            | "__backspool_reverseStepOut"
            | "__backspool_seek"
            | "__backspool_undo" => self.request_motion(&request.command, parse(request)?),
            "pause" => self.pause(),
            "stepInTargets" => self.step_in_targets(parse(request)?),
            "gotoTargets" => self.goto_targets(parse(request)?),

            "threads" => Ok(self.threads()),
            "stackTrace" => self.stack_trace(parse(request)?),
            "exceptionInfo" => self.exception_info(parse(request)?),
            "scopes" => self.scopes(parse(request)?),
            "variables" => self.variables(parse(request)?),
            "evaluate" => self.evaluate(parse(request)?),
            "completions" => self.completions(parse(request)?),
            "readMemory" => self.read_memory(parse(request)?),
            "disassemble" => self.disassemble(parse(request)?),

            "source" => self.source(parse(request)?),
            "loadedSources" => self.loaded_sources(),
            "locations" => self.locations(parse(request)?),
            "modules" => self.modules(parse(request)?),
            "compileUnits" => self.compile_units(parse(request)?),
            "__lldb_moduleSymbols" => self.module_symbols(parse(request)?),

            "setVariable" | "setExpression" | "writeMemory" | "terminateThreads" => {
                Err(RequestError::ReadOnly)
            }
            "__backspool_statistics" => self.statistics(),
            "__backspool_position" => self.position(),
            "__backspool_overview" => {
                Ok(json!(self.session.get_mut()?.timeline_mut()?.overview()?))
            }
            "__backspool_processes" => self.processes(),
            "__backspool_bookmarks" => self.bookmarks(parse(request)?),
            other => self.question(other, parse(request)?),
        }
    }
}
