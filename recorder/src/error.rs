//! Why a recording could not begin.

use std::io;
use std::path::PathBuf;

use backspool_record_engine::protocol::RECORDER_FAILED;

/// Why a recording could not begin.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command is not there, or cannot be executed.
    #[error("cannot run {program:?}: {cause}")]
    Program {
        /// As the user named it.
        program: PathBuf,
        /// What `execve` would have said.
        cause: io::Error,
    },
    /// The trace cannot be created.
    #[error("cannot create the trace {path:?}: {cause}")]
    Output {
        /// The file or folder.
        path: PathBuf,
        /// What the kernel said.
        cause: io::Error,
    },
    /// There is no default folder for traces.
    #[error("neither XDG_DATA_HOME nor HOME is set, so name the trace with -o")]
    NoDataFolder,
    /// A step of the recorder's own failed.
    #[error("cannot {step}: {cause}")]
    Setup {
        /// What was tried.
        step: &'static str,
        /// What the kernel said.
        cause: io::Error,
    },
}

impl Error {
    /// The exit status that `timeout(1)` would give.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Program { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Self::Program { .. } => 126,
            _ => RECORDER_FAILED,
        }
    }

    /// For `map_err`.
    pub(crate) fn during<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Setup { step, cause: cause.into() }
    }
}
