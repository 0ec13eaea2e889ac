//! Why a value cannot be shown, or an expression has none.

use backspool_trace_format::Address;

/// Why a value is unavailable, or an expression cannot be evaluated.
#[allow(missing_docs, reason = "each message says what its variant means")]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("optimized out")]
    OptimizedOut,
    #[error("register {0} is not saved in this frame")]
    RegisterNotSaved(String),
    #[error("not stored until the function's prologue has run")]
    InPrologue,
    #[error("memory at {0} cannot be read")]
    Unreadable(Address),
    #[error("this thread has no storage for it yet")]
    NoThreadStorage,
    #[error("damaged debug information")]
    Damaged,
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("the debug information has no definition of `{0}`")]
    Incomplete(String),
    #[error("uninitialized or corrupt: {0}")]
    Corrupt(&'static str),
    #[error("uninitialized or corrupt: length {0}")]
    CorruptLength(u64),
    #[error("column {column}: expected {expected}")]
    Syntax { column: usize, expected: &'static str },
    #[error("a `{{` in the message is never closed; write `{{{{` for a brace")]
    UnclosedBrace,
    #[error("there is no thread to evaluate it in")]
    NoFrame,
    #[error("nothing named `{0}` is in scope")]
    UnknownName(String),
    #[error("`{name}` is not declared until line {line}")]
    NotYetDeclared { name: String, line: u64 },
    #[error("`{name}` could be `{first}` or `{second}`")]
    Ambiguous { name: String, first: String, second: String },
    #[error("there is no type `{0}`")]
    UnknownType(String),
    #[error("there is no register `${0}`")]
    UnknownRegister(String),
    #[error("`{0}` is not built in with these arguments, and the program's code is never run")]
    UnknownFunction(String),
    #[error("`{owner}` has no field `{name}`")]
    NoField { owner: String, name: String },
    #[error("cannot {action} a value of type `{operand}`")]
    Operand { action: &'static str, operand: String },
    #[error("`{operator}` does not apply to `{left}` and `{right}`")]
    Operands { operator: &'static str, left: String, right: String },
    #[error("index {index} is out of bounds for length {length}")]
    OutOfBounds { index: i128, length: u64 },
    #[error("no such key")]
    NoSuchKey,
    #[error("the value is {0}")]
    Absent(String),
    #[error("the value is not in memory, so it has no address")]
    NoAddress,
    #[error("arithmetic overflow")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    #[error("the shift is negative or as wide as the type")]
    Shift,
    #[error("more than {0} elements would have to be read")]
    TooLarge(u64),
    #[error(transparent)]
    Target(#[from] crate::target::TargetError),
}

impl From<gimli::Error> for Error {
    fn from(_: gimli::Error) -> Self {
        Self::Damaged
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
