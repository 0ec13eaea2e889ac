//! The trace file: a short preamble, then chunks that are compressed and checksummed one by one.
//!
//! Nothing points forwards, so every prefix of a trace is a trace.
//! [`Trace`] reads one. An [`Encoder`] makes [`Chunk`]s on any thread, and a [`Writer`] appends them.

mod archive;
mod chunk;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod contents;
mod directory;
mod error;
mod frames;
mod image;
mod index;
pub mod limits;
mod pack;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod records;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod snapshot;
mod source;
mod topics;
mod trace;
mod writer;

pub use chunk::{Chunk, Encoder, Record};
pub use contents::{ContentHash, Contents, PIECE_SIZE, Piece, PieceHash};
pub use error::Error;
pub use frames::{Frames, append_frame};
pub use image::{Batch, Image, NoteBatch};
pub use index::{Condition, Sizes};
pub use pack::pack;
pub use records::*;
pub use snapshot::{Block, OpenSnapshot, PageRun, Paginator, Snapshot, SnapshotContents};
pub use topics::Topics;
pub use trace::Trace;
pub use writer::Writer;

/// The first bytes of a trace. The version follows, then its complement, as 32 bits each.
pub const MAGIC: [u8; 8] = *b"\x89SPOOL\r\n";
/// The version of the format that this crate reads and writes.
pub const VERSION: u32 = 1;

const PREAMBLE_SIZE: u64 = 16;
