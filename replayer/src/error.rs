//! Why a replay cannot go on.

use std::io;

use backspool_trace_format::{Features, FileId, ImageId, Position, file};

use crate::{Divergence, Invalid, Mismatch};

/// The result of anything that replays.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a replay cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A part of the trace that was needed cannot be read.
    #[error(transparent)]
    Trace(#[from] file::Error),
    /// The replay did not do what the trace says that the program did.
    #[error(transparent)]
    Diverged(Box<Divergence>),
    /// A snapshot is not what a replay from the start comes to.
    #[error("the snapshot of process {image} at {position} differs from the replay in {part}")]
    WrongSnapshot {
        /// Whose it is.
        image: ImageId,
        /// Its moment.
        position: Position,
        /// What differs.
        part: String,
    },
    /// The program mapped a file that is not in the trace.
    #[error("the trace lacks a file that the program mapped ({0})")]
    MissingFile(FileId),
    /// The trace has neither a snapshot of this image nor the fork that made it.
    #[error("the trace does not hold the start of process {0}")]
    MissingStart(ImageId),
    /// The program ran instructions that this CPU does not have.
    #[error("the recorded program used CPU features that this machine lacks: {0}")]
    MissingFeatures(Features),
    /// A worker died, hung or talked nonsense, as a hostile or damaged trace can make it.
    #[error("the replay worker {0}")]
    Worker(WorkerFault),
    /// The kernel refused the sandbox, and no trace is replayed without one.
    #[error("cannot set up the seccomp sandbox that a replay needs: {0}")]
    Sandbox(io::Error),
    /// Whatever took the program's output failed.
    #[error("cannot write the program's output: {0}")]
    Output(io::Error),
    /// The machine ran out of something.
    #[error("cannot run a replay worker: {0}")]
    Io(#[from] io::Error),
}

/// What became of a worker.
#[derive(Debug, thiserror::Error)]
pub enum WorkerFault {
    /// The sandbox killed it.
    #[error("was stopped by its sandbox: the trace's code made a forbidden system call")]
    Forbidden,
    /// It ended in some other way, perhaps with these last words.
    #[error("{how}{}", if said.is_empty() { String::new() } else { format!(": {said:?}") })]
    Died {
        /// Its exit status or signal, in words.
        how: String,
        /// What it wrote to its stderr.
        said: String,
    },
    /// It did not answer for so many seconds.
    #[error("did not answer for {0} s")]
    Hung(u64),
    /// It passed the limit on one worker's memory, in MiB.
    #[error("used more than {0} MiB of memory")]
    TooLarge(u64),
    /// It said something that no worker would.
    #[error("broke the protocol")]
    Protocol,
    /// It was in the middle of something long when its run was cancelled.
    #[error("was cancelled")]
    Abandoned,
}

impl From<WorkerFault> for Error {
    fn from(fault: WorkerFault) -> Self {
        Self::Worker(fault)
    }
}

impl From<nix::Error> for Error {
    fn from(errno: nix::Error) -> Self {
        Self::Io(errno.into())
    }
}

/// Makes `attempt` again if it lost a worker, as any may be lost when the machine is short of memory.
pub(crate) fn despite_kills<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    const RETRIES: usize = 5;
    for _ in 0..RETRIES {
        match attempt() {
            Err(Error::Worker(WorkerFault::Died { how, .. })) if how.ends_with("SIGKILL") => {}
            result => return result,
        }
    }
    attempt()
}

impl Error {
    pub(crate) fn is_incomplete_snapshot(&self) -> bool {
        let incomplete = Mismatch::Invalid(Invalid::Snapshot);
        matches!(self, Self::Diverged(divergence) if divergence.failure.mismatch == incomplete)
    }

    /// Whether the trace is to blame, and not this machine.
    pub fn is_unfaithful(&self) -> bool {
        match self {
            Self::Trace(error) => error.is_damage(),
            Self::Diverged(_)
            | Self::WrongSnapshot { .. }
            | Self::MissingFile(_)
            | Self::MissingStart(_) => true,
            Self::Worker(fault) => !matches!(fault, WorkerFault::TooLarge(_)),
            Self::MissingFeatures(_) | Self::Sandbox(_) | Self::Output(_) | Self::Io(_) => false,
        }
    }
}
