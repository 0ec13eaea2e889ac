//! Notes: what people and analyses want to know of an image. A replay needs none of them.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{
    Address, Ending, ImageId, OutputStream, Position, Sequence, SignalSummary, Span, ThreadId,
};

/// One fact about an image, with its place in time.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Note {
    /// Its place among the notes of all images.
    pub sequence: Sequence,
    /// Nanoseconds since the recording began.
    pub time: u64,
    /// Where the image stood.
    pub position: Position,
    /// The thread that was running.
    pub thread: ThreadId,
    /// What happened.
    pub kind: NoteKind,
}

/// What a note says.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum NoteKind {
    /// The first note of every image. It is boxed, since the largest kind sets the size of all.
    Started(Box<Start>),
    /// The last note of an image, unless it was killed or cut off.
    Ended(Ending),
    /// The image came this far. Written every 10 ms of running, so that a killed image has an end.
    Heartbeat,
    /// The running thread made another. A `vfork` child is a thread with a pid of its own.
    ThreadStarted {
        /// The new thread.
        thread: ThreadId,
        /// Its id in the kernel.
        tid: u32,
    },
    /// The running thread ends here.
    ThreadEnded,
    /// A thread got a name. A new thread has the name of the one that made it.
    ThreadNamed {
        /// The thread.
        thread: ThreadId,
        /// Up to 15 bytes, as the kernel keeps it.
        name: Vec<u8>,
    },
    /// The running thread forked, or was a `vfork` child that is about to exec.
    Spawned(ImageId),
    /// A child process was waited for.
    Reaped {
        /// Its id in the kernel.
        pid: u32,
        /// Its status, as `waitpid` encodes it.
        status: i32,
    },
    /// The running thread is at the first instruction of a function that signals failure.
    Mark(Mark),
    /// A handler is entered for this signal.
    SignalHandled(SignalSummary),
    /// The running thread wrote to stdout or stderr.
    Output {
        /// Which of the two.
        stream: OutputStream,
        /// How many bytes.
        length: u64,
        /// Those bytes, or none once the image has output a lot. A replay has them all.
        text: Vec<u8>,
    },
    /// A file was opened, for the first time in this image.
    FileOpened {
        /// As the guest gave it.
        path: Vec<u8>,
        /// Whether the guest may write it.
        writable: bool,
    },
    /// The running thread waits on a futex, and another runs.
    Wait(Address),
    /// The running thread woke this one from a futex.
    Wake(ThreadId),
    /// Something the user should know, such as a refused feature.
    Warning(String),
    /// The instruction at the pc updates this memory with no lock, and did its load before other
    /// threads changed it. The event here puts back the value that it loaded.
    StaleLoad(Span),
    /// Under chaos, the system call at the pc has used a file that is not the system's.
    FileUsed {
        /// From the root.
        path: Vec<u8>,
        /// What the call does to it.
        how: FileUse,
        /// The call's result.
        result: i64,
    },
}

/// What a system call does to a file.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileUse {
    /// It opens it as it is, or asks about it.
    Look,
    /// It reads from it.
    Read,
    /// It writes to it.
    Write,
    /// It may create it or cut it short.
    Create,
    /// It gives another file its name.
    Replace,
    /// It removes it.
    Remove,
}

/// How an image began.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Start {
    /// Where it came from.
    pub origin: Origin,
    /// The id of its process in the kernel.
    pub pid: u32,
    /// The ELF file that it runs, as an absolute path.
    pub executable: Vec<u8>,
    /// Its arguments, the program's name first.
    pub arguments: Vec<Vec<u8>>,
    /// Its working folder.
    pub directory: Vec<u8>,
    /// Its auxiliary vector, as pairs of type and value.
    pub auxiliary: Vec<[u64; 2]>,
}

/// Where an image came from.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `record` ran it. Its event stream opens with a snapshot.
    Command,
    /// That image, or a `vfork` child of it, called `execve`. Its event stream opens with a snapshot.
    Exec(ImageId),
    /// That image forked. Its events go on from the parent's state at the fork.
    Fork(ImageId),
}

/// A function that signals failure, known by its ELF symbol.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// `rust_panic`: the panic hook has run, and unwinding has not begun.
    Panic,
    /// `__cxa_throw` or `__cxa_rethrow`.
    Throw,
    /// `__assert_fail`.
    Assertion,
    /// `abort`.
    Abort,
    /// Go's `runtime.gopanic`.
    GoPanic,
}
