//! Why a request is refused.

use backspool_debugger::{session, target, values};
use serde_json::{Value, json};

pub type Result<T = Value> = std::result::Result<T, RequestError>;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("malformed message: {0}")]
    Malformed(String),
    #[error("invalid arguments: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error("unknown request {0:?}")]
    UnknownRequest(String),
    /// The protocol fixes this text.
    #[error("cancelled")]
    Cancelled,
    #[error("nothing is being debugged yet")]
    NotOpen,
    #[error("something is being debugged already; use `restart` to open another")]
    AlreadyOpen,
    #[error("the configuration needs one of `trace`, `core` and `program`")]
    NothingToOpen,
    #[error("the configuration needs the `token` of this daemon")]
    NotAdmitted,
    #[error("cannot run {program}: {cause}")]
    CannotRun { program: String, cause: std::io::Error },
    #[error("nothing was recorded; the debug console says why")]
    NotRecorded,
    #[error("recordings and dumps cannot be changed")]
    ReadOnly,
    #[error("reference {0} belongs to an earlier stop")]
    Stale(u32),
    #[error("there is no {kind} {id}")]
    NoSuch { kind: &'static str, id: String },
    #[error("{0:?} is not an address, such as 0x7ffe1000")]
    NotAnAddress(String),
    #[error("at most {limit} {unit} can be had at once")]
    TooMany { limit: u64, unit: &'static str },
    #[error("this thread is not at an exception")]
    NoException,
    #[error("the text of {0} was not found; `sourceMap` can say where it is")]
    NoSource(String),
    #[error("the source needs a path")]
    NoPath,
    #[error("usage: {0}")]
    Usage(String),
    #[error("this is a bug in backspool: {0}")]
    Bug(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error(transparent)]
    Target(#[from] target::TargetError),
    #[error(transparent)]
    Value(#[from] values::Error),
}

impl RequestError {
    pub fn no_such(kind: &'static str, id: impl ToString) -> Self {
        Self::NoSuch { kind, id: id.to_string() }
    }

    /// The body of the response that refuses `command`.
    pub fn body(&self, command: &str) -> Value {
        let is_loud = matches!(self, Self::Session(session::Error::OneMoment) | Self::ReadOnly)
            || matches!(command, "launch" | "attach" | "restart");
        // Braces in a format name variables, and a reason may quote the user's braces.
        let reason = self.to_string();
        let (format, variables) = match reason.contains('{') {
            true => ("{reason}".to_owned(), Some(json!({"reason": reason}))),
            false => (reason, None),
        };
        json!({"error": {"id": 1, "format": format, "variables": variables, "showUser": is_loud}})
    }
}
