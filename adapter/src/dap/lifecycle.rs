//! From `initialize` to the first stop, and the end.
//!
//! Clients send the launch and the configuration in either order. `launch` does only what is quick
//! and can be refused. Recording, waiting and replaying begin once both are in.

use std::path::{Path, PathBuf};

use backspool_debugger::session::{Motion, Notice, Session};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::adapter::{Adapter, Sequel};
use super::configuration::Configuration;
use super::dialect::Dialect;
use super::error::{RequestError, Result};
use super::recording::Printer;
use super::stops::Announced;
use super::{capabilities, recording};

/// What the client has asked to debug.
pub struct Launch {
    pub configuration: Configuration,
    /// The trace or dump, once it is known.
    pub file: Option<PathBuf>,
    /// Where a program was recorded for this session alone.
    scratch: Option<TempDir>,
    is_started: bool,
}

impl Launch {
    /// Whether the program was recorded for this session, and has been built again since.
    fn is_outdated(&self) -> bool {
        let modified = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        let program = recording::find_program(&self.configuration).ok().and_then(modified);
        self.scratch.is_some() && program > self.file.clone().and_then(modified)
    }
}

#[derive(Deserialize)]
pub struct RestartArguments {
    arguments: Option<Configuration>,
}

impl Adapter {
    pub fn initialize(&mut self, dialect: Dialect) -> Result {
        self.sources.dialect = dialect.clone();
        self.dialect = dialect;
        self.sequel = Some(Sequel::Initialized);
        Ok(capabilities::all())
    }

    pub fn launch(&mut self, configuration: Configuration) -> Result {
        if self.launch.is_some() {
            return Err(RequestError::AlreadyOpen);
        }
        self.prepare(configuration)
    }

    fn prepare(&mut self, configuration: Configuration) -> Result {
        if !self.library.admits(configuration.token.as_deref()) {
            return Err(RequestError::NotAdmitted);
        }
        configuration.stop_at()?;
        let file = match configuration.file() {
            Some(name) if configuration.wait && name == Path::new("latest") => None,
            Some(name) if configuration.path(name).exists() => Some(configuration.path(name)),
            Some(name) => Some(self.library.find(name)?),
            None => recording::find_program(&configuration).map(|_| None)?,
        };
        let session = file.as_deref().map(|file| self.open(file, &configuration)).transpose()?;
        self.launch = Some(Launch { configuration, file, scratch: None, is_started: false });
        self.adopt(session);
        self.sequel = Some(Sequel::Start);
        Ok(Value::Null)
    }

    fn open(&self, file: &Path, configuration: &Configuration) -> Result<Session> {
        let options = configuration.options(&self.interruptions.control)?;
        let mut session = self.library.open(file, &options)?;
        if let Ok(timeline) = session.timeline_mut() {
            let (client, mut printer) = (self.client.clone(), Printer::new(self.client.clone()));
            timeline.listen(move |notice| match notice {
                Notice::Output(stream, bytes) => printer.print(stream, bytes),
                Notice::Log(text) => client.print("console", text),
            });
        }
        Ok(session)
    }

    fn adopt(&mut self, session: Option<Session>) {
        self.session.0 = session;
        self.suspended = None;
        self.announced = Announced::default();
        self.sources.forget_files();
        self.forget_moment();
        self.install_breakpoints();
    }

    pub fn configuration_done(&mut self) -> Result {
        self.is_configured = true;
        self.sequel = Some(Sequel::Start);
        Ok(Value::Null)
    }

    /// Goes to the first stop.
    pub fn start(&mut self) -> Result<()> {
        let is_due = |launch: &&mut Launch| self.is_configured && !launch.is_started;
        let Some(launch) = self.launch.as_mut().filter(is_due) else { return Ok(()) };
        launch.is_started = true;
        let configuration = launch.configuration.clone();
        if self.session.0.is_none() && !self.obtain_trace(&configuration)? {
            self.client.event("terminated", Value::Null);
            return Ok(());
        }
        let session = self.session.get()?;
        let can_move = session.timeline().is_ok();
        self.client
            .event("capabilities", json!({"capabilities": capabilities::of_motion(can_move)}));
        let program = session.view().modules.program().map(|it| it.path().to_string_lossy());
        let process = json!({
            "name": program.unwrap_or_default(),
            "systemProcessId": session.pid().and_then(|pid| i32::try_from(pid).ok()),
            "isLocalProcess": false,
            "pointerSize": 64,
        });
        self.client.event("process", process);
        // The output of a program that was recorded just now has been shown as it came.
        self.announced.owes_output = configuration.file().is_some();
        match can_move {
            true => self.travel(Motion::Jump(configuration.stop_at()?)),
            false => self.announce_stop(),
        }
    }

    /// Records the program or waits for a failure, and says whether there is then a session.
    fn obtain_trace(&mut self, configuration: &Configuration) -> Result<bool> {
        let control = self.interruptions.control.clone();
        let (file, scratch) = if configuration.file().is_some() {
            let _progress = self.progress("Waiting for a failure to be recorded");
            let Some(file) = self.library.next_failure(&control)? else { return Ok(false) };
            (file, None)
        } else {
            let _progress = self.progress("Recording");
            let scratch = TempDir::with_prefix("backspool-")?;
            let file = scratch.path().join("run.spool");
            recording::record(configuration, &file, &self.client, &control)?;
            (file, Some(scratch))
        };
        let session = self.open(&file, configuration)?;
        self.adopt(Some(session));
        if let Some(launch) = &mut self.launch {
            (launch.file, launch.scratch) = (Some(file), scratch);
        }
        Ok(true)
    }

    /// Goes back to the first stop. The trace stays loaded unless the configuration has changed.
    pub fn restart(&mut self, arguments: RestartArguments) -> Result {
        let launch = self.launch.as_ref().ok_or(RequestError::NotOpen)?;
        let configuration = arguments.arguments.unwrap_or_else(|| launch.configuration.clone());
        let stop_at = launch.configuration.stop_at.clone();
        let is_same = launch.configuration == Configuration { stop_at, ..configuration.clone() };
        match &self.session.0 {
            Some(session) if is_same && !launch.is_outdated() && session.timeline().is_ok() => {
                self.suspended = None;
                self.sequel = Some(Sequel::Jump(Motion::Jump(configuration.stop_at()?)));
                Ok(Value::Null)
            }
            _ => self.prepare(configuration),
        }
    }

    pub fn end(&mut self) -> Result {
        if self.launch.take().is_some() {
            self.sequel = Some(Sequel::Terminated);
        }
        self.adopt(None);
        Ok(Value::Null)
    }
}
