//! Why a trace, or a part of one, cannot be read.

use std::io;

use super::VERSION;
use crate::ImageId;

/// Why a trace, or a part of one, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be read, or a stored file could not be written out.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error("not a backspool trace")]
    NotATrace,
    /// A later backspool wrote it.
    #[error(
        "the trace is of a newer format version ({0}) than this backspool reads ({VERSION}); \
         upgrade backspool"
    )]
    NewerVersion(u32),
    /// It has a chunk that a reader must know, and this one does not.
    #[error("the trace needs a newer version of backspool (for chunks of kind {0})")]
    UnknownChunk(u32),
    /// The file ends before the part that was needed.
    #[error("the trace is cut short at byte {offset}")]
    CutShort {
        /// Where the last whole chunk ends.
        offset: u64,
    },
    /// The part that was needed is not as it was written.
    #[error("the trace is damaged at byte {offset}: {cause}")]
    Damaged {
        /// Where the chunk starts.
        offset: u64,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// It passes one of the [`limits`](super::limits).
    #[error("the trace passes the limit on {0}")]
    Limit(&'static str),
    /// The trace holds nothing of this image.
    #[error("the trace has no process {0}")]
    NoSuchImage(ImageId),
    /// A forked image cannot be replayed, since its parent's events stop before the fork.
    #[error("the trace lacks the fork that started process {0}")]
    NoFork(ImageId),
    /// The zip around the trace cannot be read.
    #[error("cannot read the zip: {0}")]
    Zip(#[from] zip::result::ZipError),
    /// The zip holds no trace.
    #[error("the zip holds no .spool file")]
    NoTraceInZip,
    /// The zip holds these traces.
    #[error("the zip holds {} traces, such as {:?}; unzip it and open one", .0.len(), .0[0])]
    SeveralTracesInZip(Vec<String>),
}

impl Error {
    /// Whether the file is a trace that was damaged or cut short.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::CutShort { .. } | Self::Damaged { .. })
    }
}
