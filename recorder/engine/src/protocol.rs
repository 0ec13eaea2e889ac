//! What passes between the engine in each guest process and the one supervisor.
//!
//! Each image writes [frames](backspool_trace_format::frame) to a ring of its own in shared memory,
//! which the supervisor drains. Descriptors travel as [`Message`]s over one `SOCK_SEQPACKET` socket
//! that the whole tree shares. A guest can scribble on all of this, so the supervisor checks it.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, AtomicU64};

use backspool_trace_format::{
    Ending, FileId, FileOffset, ImageId, Origin, OutputStream, Position, Span, Ticks,
};
use rkyv::{Archive, Deserialize, Serialize};

use crate::strategy::{Sighting, Strategy};

/// The exit status of a recording that failed for a reason of backspool's own.
pub const RECORDER_FAILED: u8 = 125;

/// The page that every process of a recording maps: the start of a memfd.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Tree {
    /// The id for the next image.
    pub next_image: AtomicU32,
    /// Set by the supervisor when it takes no more. Guests run on, and log nothing.
    pub closed: AtomicU32,
    /// The next sequence number.
    pub next_sequence: AtomicU64,
    /// The [features](backspool_trace_format::Features) that have been seen to run.
    pub features: AtomicU64,
    /// `CLOCK_MONOTONIC` in nanoseconds when the recording began.
    pub start_time: u64,
    /// The process that `record` became.
    pub root_pid: u32,
    /// How to record.
    pub settings: Settings,
    /// Under chaos, the sum of each image's digest of its schedule.
    pub schedule: AtomicU64,
    /// For each [trap](crate::strategy::Trap), not zero while it holds a thread.
    pub caught: [AtomicU32; 2],
    /// Under chaos, the ways that processes have opened for something else to wake them.
    pub wakers: AtomicU32,
    /// How the paths of bundles of translated code start. With an empty one, none are used.
    pub bundle_prefix: ShortPath,
    /// A bit for each hash of a device and inode: set once any process has mapped such a file.
    pub mapped_files: [[AtomicU64; 16]; 16],
}

/// A path that ends with a NUL.
#[repr(C)]
#[derive(Debug)]
pub struct ShortPath([u8; 1024]);

impl Default for ShortPath {
    fn default() -> Self {
        Self([0; 1024])
    }
}

impl ShortPath {
    /// It is empty if `path` does not fit.
    pub fn new(path: &[u8]) -> Self {
        let mut short = Self::default();
        if path.len() < short.0.len() {
            short.0[..path.len()].copy_from_slice(path);
        }
        short
    }

    /// Its bytes, without the NUL.
    pub fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// The options that reach the engine.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Seeds every choice that the scheduler makes.
    pub seed: u64,
    /// Not zero to schedule threads adversarially.
    pub chaos: u32,
    /// How to do that.
    pub strategy: Strategy,
    /// Not zero to translate one instruction at a time and chain nothing. Tests use it.
    pub plain_translation: u32,
    /// If not zero, a digest of all memory is logged once in so many system calls.
    pub memory_check_interval: u32,
    /// If not zero, a running image freezes an [`Occasion::Anchor`] once in so many nanoseconds.
    pub anchor_period: u64,
}

/// Where the ring starts in a log's memfd. The [`LogHeader`] is at offset zero.
pub const RING_OFFSET: u64 = 4096;
/// The size of the ring. Byte `n` of the log is at `n % RING_SIZE`, so a frame may wrap.
pub const RING_SIZE: u64 = 4 << 20;

/// The state of one image's ring.
#[repr(C)]
#[derive(Debug, Default)]
pub struct LogHeader {
    /// Bytes logged so far, always whole frames. The engine stores it with release ordering.
    pub written: AtomicU64,
    /// The ticks, pc and thread of the last call that could block, where a kill is likely to find it.
    pub last_wait: [AtomicU64; 3],
    /// Under chaos: the monotonic time until which every thread waits, or zero if one does not.
    pub sleeps_until: AtomicU64,
    /// How often that has been set.
    pub sleep_count: AtomicU64,
    /// Keeps the two sides on separate cache lines.
    pub padding: [u64; 10],
    /// Bytes that the supervisor has copied out.
    pub drained: AtomicU64,
    /// A shared futex. After a [`Message::Drain`] the supervisor drains, adds one and wakes it.
    pub drains: AtomicU32,
}

/// The words of [`LogHeader::last_wait`]. A kill can fall between their stores, so the last has a
/// digest of all three in its upper half.
pub fn wait_words(ticks: u64, pc: u64, thread: u32) -> [u64; 3] {
    let digest =
        (!ticks ^ pc.rotate_left(24) ^ u64::from(thread) << 48).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [ticks, pc, digest & !0xffff_ffff | u64::from(thread)]
}

/// No message is larger.
pub const MAX_MESSAGE_SIZE: usize = 8192;

/// One rkyv record from an engine to the supervisor.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum Message {
    /// An image begins. Carries the memfd of its log, then a pidfd of its process.
    ///
    /// The log is whole once it holds an `Ended` note, or the process is gone.
    Image(ImageId),
    /// A file is about to be mapped. Carries a descriptor that is open for reading, and shares its
    /// offset with the guest. Sent before any frame that names the file, and often more than once.
    File {
        /// A digest of the file's device, inode, size and times.
        id: FileId,
        /// Its absolute path.
        path: Vec<u8>,
    },
    /// The guest is about to change a file that may have been sent. Carries a socket, which the
    /// supervisor closes once it no longer needs that file's present contents.
    BeforeWrite {
        /// `st_dev`.
        device: u64,
        /// `st_ino`.
        inode: u64,
    },
    /// A copy of an image has been frozen. Carries the socket that leads to it.
    Frozen(Frozen),
    /// A [source](backspool_runtime::Source) had code that its bundle lacks. Carries a memfd of the
    /// [starts](backspool_runtime::Start), as little-endian words.
    NewCode {
        /// Where it is mapped.
        span: Span,
        /// Where it comes from.
        place: FileOffset,
        /// How it was translated.
        fast_loop: bool,
    },
    /// What a survey saw.
    Sightings(Vec<Sighting>),
    /// The path of a file that a surveyed run changes, or a port that it binds.
    Claim(Vec<u8>),
    /// This image's ring is filling up.
    Drain(ImageId),
    /// The root process is about to end in this way. Carries a socket. The supervisor finishes the
    /// trace and closes the socket, having sent one byte if the process must exit with that instead.
    Finish(Ending),
    /// The command could not be loaded, for this `errno`. Carries a socket, as for `Finish`.
    LaunchFailed(i32),
}

/// Why a copy was frozen.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Occasion {
    /// The image has computed for a while since the last.
    #[default]
    Routine,
    /// The image may be failing at this very position.
    Failure,
    /// A trace of the last moments of a run may begin here.
    Anchor,
}

/// A process that holds an image as it was at one position. It exits when its socket is closed.
///
/// Given one byte, it sends the length of an rkyv `ImageState` and that record. Then come runs of
/// pages, each after its address and length, until a length of zero. Numbers take 8 bytes.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
pub struct Frozen {
    /// The image.
    pub image: ImageId,
    /// Why it was frozen.
    pub occasion: Occasion,
    /// Where.
    pub position: Position,
    /// How many frames of the image's event stream lie before that.
    pub next_event: u64,
    /// The ticks that the next event counts from.
    pub last_event_ticks: Ticks,
    /// When, in nanoseconds since the recording began.
    pub time: u64,
    /// About how many bytes of memory it holds.
    pub resident: u64,
}

/// The first bytes of a handoff. Its length as 8 little-endian bytes follows, then the record.
pub const HANDOFF_MAGIC: [u8; 8] = *b"spoolrec";
/// The seals that mark a memfd as a possible handoff: `F_SEAL_SEAL`, `SHRINK`, `GROW` and `WRITE`.
pub const HANDOFF_SEALS: u32 = 0xf;

/// What the host binary needs to start recording an image.
///
/// The host is run with `execveat(host, "", AT_EMPTY_PATH)` and the guest's own arguments and
/// environment. The kernel names the descriptor in `AT_EXECFN`, and the handoff is the first sealed
/// memfd with [`HANDOFF_MAGIC`] above it. All the descriptors named here stay open across the exec.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Handoff {
    /// The new image.
    pub image: ImageId,
    /// Where it comes from.
    pub origin: Origin,
    /// The path that was given to `execve`.
    pub path: Vec<u8>,
    /// That file, ELF or script, open for reading.
    pub program: i32,
    /// The host binary.
    pub host: i32,
    /// The socket to the supervisor.
    pub socket: i32,
    /// The memfd of the [`Tree`].
    pub tree: i32,
    /// The guest's descriptors that lead to the stdout and stderr of `record`.
    pub outputs: Vec<(i32, OutputStream)>,
    /// The guest's signal mask, if the host's differs from it across the exec.
    pub signal_mask: Option<u64>,
    /// State of the engine that outlives an exec. Empty for the command.
    pub inherited: Vec<u8>,
}
