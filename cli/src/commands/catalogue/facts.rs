//! What the catalogue says of one trace.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use backspool_debugger::session::{Options, Session};
use backspool_recorder::credentials::Redactor;
use backspool_trace_format::file::{Condition, Status, Trace};
use serde::Serialize;

use crate::commands::wording;

/// A failure that takes longer to reach is listed by its outcome alone.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
pub struct Facts {
    pub command: Vec<String>,
    pub outcome: String,
    /// The panic, throw, assertion or signal.
    pub failure: Option<String>,
    /// Where that is in the user's code.
    pub location: Option<String>,
    /// What equal failures share. Messages hold values that vary, so they are no part of it.
    #[serde(skip)]
    pub signature: Option<String>,
}

impl Facts {
    pub fn of(path: &Path, redactor: &Redactor) -> Self {
        let trace = match Trace::open(path) {
            Ok(trace) => trace,
            Err(error) => return Self { outcome: error.to_string(), ..Self::default() },
        };
        let command = trace.description().command.iter();
        let mut facts = Self {
            command: command.map(|argument| wording::text(redactor, argument)).collect(),
            outcome: match trace.condition() {
                Condition::Whole => wording::outcome(&trace),
                Condition::CutShort { .. } => "cut short".into(),
                Condition::Damaged { .. } => "damaged".into(),
            },
            ..Self::default()
        };
        if trace.outcome().is_some_and(|outcome| outcome.status != Status::Exited(0)) {
            facts.signature = Some(format!("{} {:?}", facts.outcome, facts.command));
            facts.add_failure(path, redactor);
        }
        facts
    }

    fn add_failure(&mut self, path: &Path, redactor: &Redactor) -> Option<()> {
        let options = Options::default();
        let (_working, done) = mpsc::channel::<()>();
        let control = options.control.clone();
        thread::spawn(move || {
            if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                control.cancel();
            }
        });
        let session = Session::open(path, &options).ok()?;
        let (exception, frame) = (&session.failure()?.exception, session.shown_frame().ok()?);
        let place = frame.place.as_ref().map(|place| {
            let file = place.file.path.file_name().unwrap_or_default();
            format!(" at {}:{}", file.display(), place.line)
        });
        let location = format!("{}{}", frame.name(), place.unwrap_or_default());
        self.signature = Some(format!("{} in {location}", exception.name()));
        self.failure = Some(wording::text(redactor, exception.to_string().as_bytes()));
        self.location = Some(location);
        Some(())
    }
}
