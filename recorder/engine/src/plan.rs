//! The terms in which the table describes a system call.
//!
//! Most calls go to the kernel as they are, and recording one means knowing two things: whether it
//! can block, and which guest bytes it writes. A [`Plan`] says that and does nothing. The engine
//! carries it out, moving buffers to scratch memory when other threads may run meanwhile.

use alloc::vec::Vec;

/// How a system call is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// The kernel performs it, as the plan describes.
    Pass,
    /// The engine performs it: it changes threads, signals, mappings or the process itself.
    Engine,
    /// It fails with this `errno`, and the user is told.
    Refuse {
        /// What a kernel without the feature would return.
        errno: u32,
        /// The feature, as a noun: "io_uring".
        feature: &'static str,
    },
    /// It fails with this `errno` and no word to the user, who loses nothing.
    Decline(u32),
}

/// Whether a call can wait for something that another guest thread might have to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blocking {
    /// It cannot. Waiting for a disk does not count.
    #[default]
    Never,
    /// It can, unless this descriptor is a regular file, a folder or in non-blocking mode.
    OnDescriptor(i32),
    /// It can.
    Maybe,
}

/// One of the buffers of a [`Plan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferId(pub usize);

/// Where the kernel finds the address of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    /// In this argument, counted from zero.
    Argument(usize),
    /// In an earlier buffer, at this offset.
    Field(BufferId, u64),
}

/// Which bytes of a buffer the kernel writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// None.
    Never,
    /// Any of them, if the call succeeds. The kernel may read the buffer too.
    OnSuccess,
    /// Any of them, even if the call fails or is interrupted. The kernel may read the buffer too.
    Always,
    /// Exactly the first result × this many bytes, up to the buffer's size. None is read.
    ResultTimes(u64),
    /// Exactly its share of the result, which such buffers take in order. None is read.
    ShareOfResult,
    /// If the call succeeds, no more than the `u32` that it leaves in a buffer at this offset.
    UpToLengthAt(BufferId, u64),
}

/// Guest memory that a call uses. A null pointer makes it empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Where its address is.
    pub pointer: Pointer,
    /// The most that the kernel can touch. It may run past the end of what is mapped.
    pub size: u64,
    /// What the kernel writes.
    pub written: Written,
    /// Whether it holds data that the call sends to [`Plan::sends_to`], taken in order.
    pub sent: bool,
}

/// What one system call will do to guest memory.
///
/// It lists every buffer that the kernel may write, every buffer that is sent, and every buffer
/// that holds or is reached through a [`Pointer::Field`]. Others that are only read need no entry.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Whether it can block.
    pub blocking: Blocking,
    /// Its buffers.
    pub buffers: Vec<Buffer>,
    /// The descriptor to which it sends as many bytes as its result, from its `sent` buffers or,
    /// if it has none, from another descriptor.
    pub sends_to: Option<i32>,
    /// The address and size of a signal mask that applies while it waits, as in `ppoll`.
    pub wait_mask: Option<(u64, u64)>,
}

impl Plan {
    /// Adds a buffer that is not sent.
    pub fn buffer(&mut self, pointer: Pointer, size: u64, written: Written) -> BufferId {
        self.buffers.push(Buffer { pointer, size, written, sent: false });
        BufferId(self.buffers.len() - 1)
    }
}

/// What the table may ask while it makes a plan.
pub trait Inspect {
    /// Fills `bytes` from guest memory. False if any is unreadable, which the kernel will report.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool;

    /// Whether the guest has one thread, so that it does not matter if a call blocks.
    fn is_alone(&self) -> bool {
        false
    }

    /// Makes a system call that changes nothing, to learn a size or the kind of a descriptor.
    ///
    /// # Safety
    /// Any pointer among the arguments must be to the caller's own memory, and large enough.
    unsafe fn query(&self, number: u32, arguments: [u64; 6]) -> i64;
}
