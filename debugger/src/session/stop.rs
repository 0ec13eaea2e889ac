//! Where a session stands, and why.

use backspool_trace_format::ThreadId;

use super::{BreakpointId, Exception};
use crate::symbols::{FunctionInstance, SourcePlace};
use crate::values::Value;

/// A moment that the user is shown.
#[derive(Clone)]
pub struct Stop {
    /// The thread that it is about.
    pub thread: ThreadId,
    /// Why it is shown.
    pub reason: Reason,
    /// The function that the stop is in, where the pc alone leaves a choice.
    pub focus: Option<Focus>,
    /// The function that a step has just left, and its result.
    pub returned: Option<(String, Value)>,
}

impl Stop {
    pub(super) fn new(thread: ThreadId, reason: Reason) -> Self {
        Self { thread, reason, focus: None, returned: None }
    }
}

/// One instruction can be a call in the source and also the first line of the inlined callee. A
/// focus says which is meant: the frames inside its function are not entered yet.
#[derive(Clone, Debug)]
pub struct Focus {
    /// The innermost function to show.
    pub function: FunctionInstance,
    /// The statement, if not the one that the line table gives for the pc.
    pub place: Option<SourcePlace>,
}

/// Why a session stands where it does.
#[derive(Clone, Debug)]
pub enum Reason {
    /// It is the start of the recording.
    Start,
    /// It is the end of the recording.
    End,
    /// The thread that was stepped begins or ends here.
    ThreadBoundary,
    /// A step is complete.
    Step,
    /// A call begins again.
    Restart,
    /// It was sent to this moment.
    Jump,
    /// A motion was interrupted.
    Paused,
    /// A panic, throw or signal, be it the failure or one that a filter asked for.
    Exception(Exception),
    /// Breakpoints hit.
    Breakpoints {
        /// Those that hit.
        ids: Vec<BreakpointId>,
        /// What a data breakpoint saw, or why a condition could not be evaluated.
        detail: Option<String>,
    },
}
