//! The records that only the file holds. Events and notes come from the engine.

use rkyv::{Archive, Deserialize, Serialize};

use super::Contents;
use crate::{Features, FileId, Position};

/// What was recorded, and how. It is the first chunk.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The command's arguments, its name first.
    pub command: Vec<Vec<u8>>,
    /// Its working folder.
    pub directory: Vec<u8>,
    /// When it began, in nanoseconds since 1970.
    pub started: u64,
    /// The version of backspool that recorded it.
    pub recorder_version: String,
    /// What the scheduler's choices were seeded with.
    pub seed: u64,
    /// Whether threads were scheduled adversarially.
    pub chaos: bool,
    /// Whether the translator's fast paths were off.
    pub plain_translation: bool,
    /// If not zero, a digest of all memory was logged once in so many system calls.
    pub memory_check_interval: u32,
    /// The variables that reached the command as placeholders.
    pub masked_variables: Vec<Vec<u8>>,
    /// The variables that look like credentials, and reached it as they were.
    pub passed_variables: Vec<Vec<u8>>,
    /// The brand string of the real CPU.
    pub cpu: String,
    /// What its `rcpss` gives from 1 up to 2, then its `rsqrtss` from 1 up to 4, for each value of
    /// the top 12 bits of the mantissa: how far the result's top 21 bits are below the last, from 1.
    pub estimates: Vec<u16>,
    /// The release of the kernel.
    pub kernel: String,
}

/// A file whose contents are in the trace.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct StoredFile {
    /// Why it is there.
    pub role: Role,
    /// Where it was. A trace can claim any path, so it is never one to write to.
    pub path: Vec<u8>,
    /// Its size and its pieces.
    pub contents: Contents,
}

/// Why a file is stored.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A guest mapped it, and events name it by this id.
    Mapped(FileId),
    /// It holds debug information for this mapped file.
    Debug(FileId),
    /// Debug information names it as a source.
    Source,
}

/// Where a snapshot stands in its image.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotPlace {
    /// The moment that the snapshot holds.
    pub position: Position,
    /// How many frames of the image's event stream lie before it.
    pub next_event: u64,
    /// The ticks that `ticks_since_last` of the next event counts from.
    pub last_event_ticks: crate::Ticks,
}

/// Why an image did not come to an end of its own.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Its process went away without a word, as `SIGKILL` makes it.
    Killed,
    /// It was still running when the command ended.
    CutOff,
    /// The recorder ended it when the time was up.
    TimedOut,
    /// The trace was packed for a descendant, and holds this image only up to the fork.
    Trimmed,
}

/// The value of a masked variable reached an image some other way, and so is in the trace.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Exposure {
    /// The variable's name.
    pub variable: Vec<u8>,
    /// The first image that had the value, or none if it is in a stored file or the description.
    pub image: Option<crate::ImageId>,
}

/// How the command ended. It is the last chunk.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What its parent saw.
    pub status: Status,
    /// Nanoseconds from the start to the end.
    pub duration: u64,
    /// The instruction set extensions that its processes ran.
    pub features: Features,
}

/// What became of the process that `record` turned into.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited with this status.
    Exited(u8),
    /// This signal ended it.
    Signalled(u8),
    /// It went away without a word, as `SIGKILL` makes it.
    Killed,
    /// The recorder ended it when the time was up.
    TimedOut,
    /// It went on as a program that cannot be recorded.
    Unrecorded,
}
