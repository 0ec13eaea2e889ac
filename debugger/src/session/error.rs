//! Why a session cannot do what it was asked.

use std::path::PathBuf;

use backspool_trace_format::file;

use crate::target::TargetError;

/// The result of anything that a session does.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a session cannot do what it was asked.
#[allow(missing_docs, reason = "the messages say it")]
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("the trace holds no process")]
    EmptyTrace,
    #[error("the trace has no process {0:?}; `backspool info` lists those that it has")]
    NoSuchProcess(String),
    #[error(
        "a crash dump holds one moment, so it cannot run or step; record the program to do that"
    )]
    OneMoment,
    #[error("{0:?} is not a position, such as 1:52803:0x555555555149")]
    NotAPosition(String),
    #[error("that position is in process {0}, which is not the one being debugged")]
    OtherProcess(super::ImageId),
    #[error("{0:?} is not a hit condition, such as 5, >= 5, < 5, != 5 or %5")]
    HitCondition(String),
    #[error("there is no code for {0}")]
    NoCode(String),
    #[error("no instruction starts at {0}")]
    NoInstruction(crate::target::Address),
    #[error("{0} is not in memory")]
    NotInMemory(String),
    #[error("the range passes the end of memory")]
    RangeWraps,
    #[error("{0:?} is no question")]
    NoSuchQuestion(String),
    #[error("usage: {0} {1}")]
    Usage(&'static str, &'static str),
    #[error("this thread never ran that line")]
    NeverRan,
    #[error("the start of this frame's function is not known")]
    NoEntry,
    #[error("nothing failed in this process")]
    NoFailure,
    #[error("there is no jump to undo")]
    NothingToUndo,
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Trace(#[from] file::Error),
    #[error(transparent)]
    Replay(#[from] backspool_replayer::Error),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Value(#[from] crate::values::Error),
}
