//! One user's debugging of one process, in no editor's terms.
//!
//! A [`Session`] stands at a [`Stop`] and shows it through a [`View`]. If it is of a recording it
//! has a [`Timeline`], which holds the breakpoints and makes every motion.

mod accessor;
mod breakpoints;
mod disassembly;
mod error;
mod failure;
mod foreign;
mod history;
mod hooks;
mod lifetime;
mod notes;
mod open;
mod output;
mod place;
mod process;
mod questions;
mod replay_target;
mod search;
mod sharing;
mod stepping;
mod stop;
mod timeline;
mod view;

pub use backspool_replayer::{
    Breakpoint as ProbeBreakpoint, Hit, ProbeId, Probes, Stop as ReplayStop, Watchpoint,
};
pub use backspool_replayer::{Control, Direction, WatchKind};
pub use backspool_trace_format::{ImageId, OutputStream, Position};
pub use breakpoints::{
    Breakpoint, BreakpointId, BreakpointSpec, Census, ExceptionFilter, Totals, Trigger, Watched,
};
pub use disassembly::{Callee, Instruction};
pub use error::{Error, Result};
pub use failure::{Exception, ExceptionKind, Failure};
pub use history::{History, ThreadLife};
pub use notes::Notes;
pub use open::{Options, StopAt};
pub use output::Written;
pub use place::Place;
pub use process::{ProcessSummary, choose_process, list_processes, process_name};
pub use questions::{Answer, Moment, Question, QuestionForm};
pub use stepping::Stride;
pub use stop::{Focus, Reason, Stop};
pub use timeline::{Motion, Notice, Timeline};
pub use view::{ThreadStack, View};

use std::sync::Arc;

use crate::dump::Dump;
use crate::stack::Frame;
use crate::values::Cache;

/// An open trace or dump.
pub struct Session(Subject);

enum Subject {
    Recording(Box<Timeline>),
    Dump(Box<OpenDump>),
}

struct OpenDump {
    dump: Arc<Dump>,
    cache: Cache,
    stop: Stop,
    failure: Option<Failure>,
}

impl Session {
    /// The present moment.
    pub fn view(&self) -> View<'_> {
        match &self.0 {
            Subject::Recording(timeline) => timeline.view(),
            Subject::Dump(open) => {
                View { target: &*open.dump, modules: open.dump.modules(), cache: &open.cache }
            }
        }
    }

    /// Why it stands here.
    pub fn stop(&self) -> &Stop {
        match &self.0 {
            Subject::Recording(timeline) => timeline.stop(),
            Subject::Dump(open) => &open.stop,
        }
    }

    /// The frame that the user is shown: the stopped thread's innermost of their own code.
    pub fn shown_frame(&self) -> Result<Arc<Frame>> {
        let (view, stop) = (self.view(), self.stop());
        view.stack(stop.thread, stop)?.shown_frame(view).ok_or(Error::NoEntry)
    }

    /// What made the process fail, if anything did.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.0 {
            Subject::Recording(timeline) => timeline.failure(),
            Subject::Dump(open) => open.failure.as_ref(),
        }
    }

    /// The recording, unless this is a dump.
    pub fn timeline(&self) -> Result<&Timeline> {
        match &self.0 {
            Subject::Recording(timeline) => Ok(timeline),
            Subject::Dump(_) => Err(Error::OneMoment),
        }
    }

    /// The recording, to move in.
    pub fn timeline_mut(&mut self) -> Result<&mut Timeline> {
        match &mut self.0 {
            Subject::Recording(timeline) => Ok(timeline),
            Subject::Dump(_) => Err(Error::OneMoment),
        }
    }

    /// The id that the process had in the kernel.
    pub fn pid(&self) -> Option<u32> {
        match &self.0 {
            Subject::Recording(timeline) => timeline.history().start().map(|start| start.pid),
            Subject::Dump(open) => open.dump.pid(),
        }
    }

    /// What the user should know of the file and of what was found for it.
    pub fn warnings(&self) -> Vec<String> {
        match &self.0 {
            Subject::Recording(timeline) => timeline.warnings(),
            Subject::Dump(open) => open.dump.warnings(),
        }
    }
}
