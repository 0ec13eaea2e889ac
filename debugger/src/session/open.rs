//! Opening a file, whether it is a trace or a dump.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use backspool_replayer::Control;
use backspool_trace_format::file::Trace;

use super::{
    Error, Exception, Failure, Motion, OpenDump, Place, Reason, Result, Session, Stop, Subject,
    Timeline, choose_process,
};
use crate::dump::{Dump, is_recording};
use crate::symbols::Locator;
use crate::values::Cache;

/// A moment to go to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StopAt {
    /// The failure, or the end if nothing failed.
    #[default]
    Failure,
    /// The first instruction.
    Entry,
    /// The last position.
    End,
    /// This position.
    Place(Place),
}

impl FromStr for StopAt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "failure" => Ok(Self::Failure),
            "entry" | "start" => Ok(Self::Entry),
            "end" => Ok(Self::End),
            _ => text.parse().map(Self::Place),
        }
    }
}

/// How to open a file.
#[derive(Clone)]
pub struct Options {
    /// The id or name of a process, if not the one that failed.
    pub process: Option<String>,
    /// The program of a dump, if it is no longer where the dump says.
    pub program: Option<PathBuf>,
    /// Where a recording is to stand.
    pub stop_at: StopAt,
    /// Where sources, libraries and debug files are.
    pub locator: Locator,
    /// Interrupts the opening, and every later motion.
    pub control: Control,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            process: None,
            program: None,
            stop_at: StopAt::default(),
            locator: Locator::from_environment(),
            control: Control::default(),
        }
    }
}

impl Session {
    /// Opens a trace or a dump, and goes to [`Options::stop_at`].
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let mut session = Self::open_at_start(path, options)?;
        if let Ok(timeline) = session.timeline_mut() {
            timeline.travel(&Motion::Jump(options.stop_at))?;
        }
        Ok(session)
    }

    /// The quick part of [`Session::open`]: a recording is left at its start.
    pub fn open_at_start(path: &Path, options: &Options) -> Result<Self> {
        let cannot_open = |cause| Error::Open { path: path.to_owned(), cause };
        if !is_recording(path) {
            let dump = Dump::open(path, options.program.as_deref(), options.locator.clone());
            return Ok(Self::of_dump(dump.map_err(|error| cannot_open(error.into()))?));
        }
        let trace = Arc::new(Trace::open(path).map_err(|error| cannot_open(error.into()))?);
        let image = match (options.stop_at, &options.process) {
            (StopAt::Place(Place { image: Some(image), .. }), None) => trace.image(image)?.id,
            (_, process) => choose_process(&trace, process.as_deref())?,
        };
        let timeline =
            Timeline::open(trace, image, options.locator.clone(), options.control.clone())?;
        Ok(Self(Subject::Recording(Box::new(timeline))))
    }

    fn of_dump(dump: Dump) -> Self {
        let (thread, exception) = (dump.crash().thread, Exception::of_crash(dump.crash()));
        let stop = Stop::new(thread, exception.clone().map_or(Reason::Paused, Reason::Exception));
        let failure = exception.map(|exception| Failure { position: None, thread, exception });
        Self(Subject::Dump(Box::new(OpenDump {
            dump: dump.into(),
            cache: Cache::default(),
            stop,
            failure,
        })))
    }
}
