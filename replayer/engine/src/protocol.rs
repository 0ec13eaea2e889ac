//! What passes between the controller and a worker, over a stream socket.
//!
//! The controller sends one [`Command`] and reads [`Reply`]s up to the one that answers it. A worker
//! runs the code of a hostile trace, so the controller trusts nothing that it says.

use alloc::boxed::Box;
use alloc::vec::Vec;

use backspool_trace_format::{
    Address, FileId, ImageId, Mapping, OutputStream, Position, Registers, Sequence, Span, ThreadId,
    Ticks,
};
use rkyv::api::high::{HighSerializer, to_bytes_in};
use rkyv::rancor::Failure as Unserializable;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

use crate::detour::{Leg, LegEnd};
use crate::probes::{Hit, ProbeId, Probes};
use crate::walk::{Trail, Walk};

/// The name by which the host binary knows to be a worker.
pub const WORKER_NAME: &core::ffi::CStr = c"backspool-replay-worker";
/// The first worker's socket. Each fork is given one of its own.
pub const FIRST_SOCKET: i32 = 0;
/// The read end of a pipe. When the controller's end closes, the kernel kills every worker.
pub const LIFELINE: i32 = 1;
/// Where a worker's last words go if it panics.
pub const DIAGNOSTICS: i32 = 2;

/// A message is the size of its rkyv record as 4 bytes, then the record. None is larger than this.
pub const MAX_MESSAGE_SIZE: usize = 256 << 20;
/// The most bytes of memory that one [`Command::Read`] asks for, or one [`Output`] holds.
pub const MAX_PIECE_SIZE: u64 = 512 << 10;

/// A worker keeps its anchors up to so many ticks past the last, if it keeps them at all.
pub const ANCHOR_REACH: u64 = 1 << 23;
/// A [`Survey`] tells addresses apart modulo this.
pub const SURVEY_PERIOD: u64 = backspool_runtime::SURVEY_PERIOD;

/// The record of a message.
pub fn encode<T>(message: &T) -> AlignedVec
where
    T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Unserializable>>,
{
    to_bytes_in(message, AlignedVec::new()).expect("messages are far smaller than rkyv's limit")
}

/// What the controller says.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum Command {
    /// Makes a copy of the worker. Carries a socket, on which the copy says [`Reply::Hello`].
    Fork,
    /// Loads the snapshot that opens the image's events. Answered with [`Reply::Progress`].
    Begin(ImageId),
    /// Loads a later snapshot. Answered with [`Reply::Progress`].
    Restore(Restoration),
    /// At [`Halt::Fork`], turns into the child. Answered with [`Reply::Progress`].
    EnterChild,
    /// Makes this a position to rewind to, if it can. Answered with [`Reply::Progress`].
    Anchor,
    /// Goes back to one of [`Progress::anchors`]. Answered with [`Reply::Progress`].
    Rewind(Position),
    /// Gives the recording CPU's table of estimates, which is not this one's. Not answered.
    SetEstimates(Vec<u16>),
    /// Says that it will run only for [`Goal::Fork`], so that it may translate as a recording
    /// does. Not answered.
    Hurry,
    /// Replaces the probes. Not answered.
    SetProbes(Probes),
    /// Runs for one slice of time at most. Answered with [`Reply::Progress`].
    Run(Run),
    /// Answered with [`Reply::State`].
    Describe,
    /// After runs for [`Goal::Survey`] alone, answered with [`Reply::Survey`].
    Survey,
    /// Answered with [`Reply::Memory`].
    Read(Span),
    /// Answered with [`Reply::Trail`].
    Walk(Walk),
    /// Leaves the trace for good. Answered with [`Reply::LegEnd`].
    Detour(Leg),
    /// Answered with the bare bytes of these writable pages, which it then frees.
    Surrender(Vec<Span>),
    /// The bytes of these pages follow, as they were surrendered. Not answered.
    Refill(Vec<Span>),
    /// Answers [`Reply::NeedBatch`]. So many bytes of frames follow: none past the last batch.
    Batch(u32),
    /// Answers [`Reply::NeedFile`]. Carries a descriptor through which it cannot be written.
    File,
    /// Answers [`Reply::NeedBundle`] with its size. Carries it, if there is one.
    Bundle(u64),
}

/// One batch of events.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchId {
    /// Whose it is.
    pub image: ImageId,
    /// The index of the snapshot that it is part of, unless it is of the image's own stream.
    pub snapshot: Option<u32>,
    /// Its index there.
    pub index: u32,
}

/// A snapshot, and where the image's events go on from it.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Restoration {
    /// The first batch of the snapshot.
    pub snapshot: BatchId,
    /// The ticks of its moment.
    pub ticks: Ticks,
    /// The batch that holds the next event.
    pub batch: BatchId,
    /// The number of that batch's first frame.
    pub first_frame: u64,
    /// The number of the next event's frame.
    pub next_frame: u64,
    /// The ticks that the next event counts from.
    pub last_event_ticks: Ticks,
}

/// How far to run, and what to look for.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// What to look for.
    pub goal: Goal,
    /// It stops at the first position at or after this, or else when the events are over.
    pub limit: Option<Position>,
    /// Whether a breakpoint can hit where a run for [`Goal::FirstHit`] begins.
    pub hit_at_start: bool,
    /// Whether to send the output that is passed. It is checked either way.
    pub send_output: bool,
}

/// What a run looks for. Only those about hits use the probes.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Only the limit.
    Limit,
    /// Stops at a hit, the limit included.
    FirstHit,
    /// Notes the last hit from where it begins up to, but not at, the limit.
    LastHit,
    /// Counts the hits that [`Self::LastHit`] would pass.
    CountHits,
    /// Notes which code runs and which bytes are written.
    Survey,
    /// Stops once this thread has moved.
    FirstMove(ThreadId),
    /// Notes where this thread last moved from. With no thread, notes the position before the limit.
    LastMove(Option<ThreadId>),
    /// Stops before an event that forks, unless it has just stopped there.
    Fork,
}

/// What a worker says.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum Reply {
    /// Its first words, from inside the sandbox. The first worker's carries the seccomp listener
    /// that rations forks, if the kernel gave one.
    Hello,
    /// It could not set up its sandbox or fork, for this `errno`.
    Refused(i32),
    /// It waits for [`Command::Batch`].
    NeedBatch(BatchId),
    /// It waits for [`Command::File`].
    NeedFile(FileId),
    /// It waits for [`Command::Bundle`], with the bundle of this key for a mapping of this file.
    NeedBundle(FileId, u64),
    /// Output that a run has passed. The run goes on.
    Output(Vec<Output>),
    /// Where it stands.
    Progress(Progress),
    /// Its threads and mappings.
    State(State),
    /// What it has done since it was last asked.
    Survey(Survey),
    /// The bytes up to the first that is not mapped.
    Memory(Vec<u8>),
    /// What a walk found.
    Trail(Trail),
    /// Where a leg of a detour ended.
    LegEnd(Box<LegEnd>),
    /// It cannot go on, and exits.
    Failed(Failure),
}

/// Bytes that the program wrote to stdout or stderr, taken from its replayed memory.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// Where they went.
    pub stream: OutputStream,
    /// Their place among the output of all images. A long write comes as several pieces.
    pub sequence: Sequence,
    /// The bytes.
    pub bytes: Vec<u8>,
}

/// The result of one slice of running.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Progress {
    /// Where the worker stands.
    pub position: Position,
    /// Why it stopped.
    pub halt: Halt,
    /// The last thing in this slice that the goal looks for.
    pub found: Option<Found>,
    /// How often each probe hit in this slice.
    pub hits: Vec<(ProbeId, u64)>,
    /// The positions that it can rewind to, earliest first.
    pub anchors: Vec<Position>,
    /// The ticks of the last event that no anchor could have outlasted.
    pub last_irreversible: u64,
    /// The CPU time that the command took, in microseconds.
    pub cpu_time: u32,
    /// What the worker takes of the machine's memory.
    pub footprint: Footprint,
}

/// Why a slice ended.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// Its time was up.
    Paused,
    /// It reached the limit.
    Limit,
    /// It found the first hit or move.
    Found,
    /// The next event forks this child.
    Fork(ImageId),
    /// The image is over.
    Over,
}

/// A hit or a move.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// Where to stand to see it.
    pub position: Position,
    /// Whether that is in fact the position before this one, which the worker ran past.
    pub just_before: bool,
    /// The probes that hit.
    pub hit: Hit,
}

/// What a worker takes of the machine's memory, in bytes.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The pages that it has copied or first touched since it was forked.
    pub touched: u64,
    /// The most that it has had resident.
    pub resident: u64,
}

/// All but the memory of an image at one position.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The thread that runs.
    pub running: ThreadId,
    /// Every live thread.
    pub threads: Vec<(ThreadId, Registers)>,
    /// The mappings, in order of address.
    pub mappings: Vec<Mapping>,
}

/// What an image has done in some stretch of time, give or take multiples of [`SURVEY_PERIOD`].
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Survey {
    /// Every instruction that was attempted starts in one of these.
    pub code: Vec<Span>,
    /// Every byte whose watchpoint would have seen a write is in one of these.
    pub written: Vec<Span>,
    /// Whether it wrote to stdout or stderr.
    pub has_output: bool,
}

/// Where and how a replay parted from its trace.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Failure {
    /// The image whose events were being read.
    pub image: ImageId,
    /// The number of the frame of the event that was due.
    pub frame: u64,
    /// That event's position, if there was one left.
    pub expected: Option<Position>,
    /// Where the replay stood.
    pub actual: Position,
    /// The thread that ran.
    pub thread: ThreadId,
    /// The position of the last event that agreed with the replay.
    pub last_agreed: Position,
    /// What was wrong.
    pub mismatch: Mismatch,
}

/// How a replay differs from its trace.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum Mismatch {
    /// The event's position never came.
    Passed,
    /// The instruction did this, which is not what the trace has there.
    Instruction(Behaviour),
    /// The general registers do not give the event's check.
    Registers { expected: u32, actual: u32, general: Box<[u64; 16]> },
    /// Memory does not have the recorded digest.
    Memory { span: Span, expected: u64, actual: u64 },
    /// Output does not have the recorded digest.
    Output { span: Span, expected: u64, actual: u64 },
    /// The event makes no sense.
    Invalid(Invalid),
}

/// What an instruction did when it was attempted.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It retired by itself.
    Retired,
    /// It made the system call with this number.
    Syscall(u64),
    /// It read the machine.
    Input,
    /// It raised a signal.
    Fault { signal: u8, address: Address },
}

/// Why an event cannot be applied.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("its record is malformed")]
    Record,
    #[error("its payload is not the size of its writes")]
    Payload,
    #[error("it does not belong at this place in the stream")]
    Misplaced,
    #[error("the snapshot is not complete")]
    Snapshot,
    #[error("it names thread {0}, which cannot be used here")]
    Thread(ThreadId),
    #[error("it passes the limit on threads")]
    TooManyThreads,
    #[error("the {} bytes at {} cannot be used (errno {errno})", span.length, span.start)]
    Memory { span: Span, errno: i32 },
    #[error("its signal frame cannot be used")]
    SignalFrame,
}
