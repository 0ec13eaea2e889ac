//! Events: everything that reached an image from outside, as effects at a position.

use alloc::boxed::Box;
use alloc::vec::Vec;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Address, ImageId, Mapping, Protection, Registers, Sequence, Span, ThreadId};

/// Something that happened to an image at one position, before the instruction there.
///
/// The bytes of its [`Effect::Write`]s follow it as the frame's payload, in order.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// Ticks from the position of the event before it in the stream, or from zero.
    pub ticks_since_last: u64,
    /// The pc of the running thread.
    pub pc: Address,
    /// [`register_check`] of the running thread, before the effects.
    pub check: u32,
    /// What happens once the effects are applied.
    pub kind: EventKind,
    /// Changes, in order.
    pub effects: Vec<Effect>,
}

/// What an event does to the running thread.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub enum EventKind {
    /// Nothing more.
    #[default]
    Effects,
    /// The instruction at the pc is attempted and faults, with whatever partial effect that has.
    /// The check is of the registers after the attempt. The next event is at the same position.
    Fault,
    /// Effects of the next event that did not fit in its frame. They have no position or check.
    Prelude,
    /// The `syscall` instruction at the pc retires, and ticks. A call that blocked has its event
    /// where it returned: until then its thread stands before the instruction.
    Syscall {
        /// The low half of `rflags`. They go to `r11`, and CPUs differ in the undefined ones.
        flags: u16,
        /// The call's number. It is a note: a replay does not look at it.
        number: u32,
        /// Goes to `rax`.
        result: i64,
    },
    /// The `syscall` instruction at the pc is a return from a signal handler, and ticks.
    SignalReturn,
    /// The instruction at the pc reads the machine (`rdtsc`, `cpuid`, `rdrand` and their kin), and
    /// retires with these values.
    Input([u32; 4]),
    /// A signal handler is entered, which ticks.
    Signal(Box<SignalDelivery>),
    /// Another thread runs, which ticks.
    Switch {
        /// The thread that runs from here.
        to: ThreadId,
        /// Whether the thread that ran until here has ended.
        exited: bool,
    },
    /// The image is over.
    End(Ending),
    /// The last event of a snapshot: this thread runs from here. It has no check.
    Resume(ThreadId),
}

/// How an image ended.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By `exit` or `exit_group`, with this status.
    Exited(u8),
    /// By a signal. A fault leaves the pc at the instruction that raised it.
    Signalled(SignalSummary),
    /// By `execve`, and this image took its place.
    Executed(ImageId),
    /// By `execve` of a program that cannot be recorded.
    ExecutedUnrecorded,
}

/// The parts of a `siginfo` that people ask about.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSummary {
    /// `si_signo`.
    pub number: u8,
    /// `si_code`.
    pub code: i32,
    /// `si_addr` of a fault, else zero.
    pub address: Address,
}

/// All that is needed to build a signal frame and enter the handler.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SignalDelivery {
    /// The `siginfo`, as the kernel lays it out.
    pub info: [u8; 128],
    /// Where the thread goes.
    pub handler: Address,
    /// Where the handler returns to.
    pub restorer: Address,
    /// The frame goes below this address.
    pub stack_top: Address,
    /// `uc_stack`: the base, flags and size of the alternate stack.
    pub alternate_stack: [u64; 3],
    /// The signal mask that returning from the handler restores.
    pub saved_mask: u64,
    /// `rflags` as saved in the frame, since CPUs differ in the undefined ones.
    pub flags: u64,
    /// The frame's `err`, `trapno` and `cr2`.
    pub trap: [u64; 3],
}

/// Where output went.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    /// The stdout that `record` inherited.
    Stdout,
    /// The stderr that `record` inherited.
    Stderr,
}

/// One change to an image, or one fact that a replay passes on.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub enum Effect {
    /// The next bytes of the payload go here, whatever the protection.
    Write(Span),
    /// Replaces whatever was there.
    Map(Box<Mapping>),
    /// Removes whatever is there.
    Unmap(Span),
    /// Changes the protection.
    Protect(Box<(Span, Protection)>),
    /// Moves and resizes a mapping, as `mremap` does.
    Remap(Box<Remap>),
    /// Gives private pages their first contents again.
    Discard(Span),
    /// Adds a thread, or replaces all the registers of one.
    SetThread(Box<(ThreadId, Registers)>),
    /// Removes a thread that is not the running one.
    RemoveThread(ThreadId),
    /// Sets the running thread's FS base.
    SetFsBase(u64),
    /// Sets the running thread's GS base.
    SetGsBase(u64),
    /// Sets the x87 status word, then st0 and st1, after an instruction that CPUs round differently.
    SetX87([u8; 22]),
    /// A child image starts from the state before this event.
    Fork(ImageId),
    /// These bytes of guest memory were output.
    Output(Box<Output>),
    /// The XXH3-64 of this memory, once the effects before it are applied.
    CheckMemory(Box<(Span, u64)>),
}

/// The arguments of [`Effect::Remap`].
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Remap {
    /// Where the pages were.
    pub from: Span,
    /// Where they are now. Pages past the old length continue the mapping.
    pub to: Span,
    /// Whether the old range stays mapped, as if discarded.
    pub keep_source: bool,
}

/// The arguments of [`Effect::Output`].
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Output {
    /// Where the bytes went.
    pub stream: OutputStream,
    /// Their place among the output of all images.
    pub sequence: Sequence,
    /// Where they were.
    pub span: Span,
    /// The low half of their XXH3-64.
    pub digest: u32,
}

/// A digest of the general registers, to notice a replay that has strayed.
///
/// Flags are left out, since the undefined ones differ between CPUs.
#[inline(always)]
pub fn register_check(general: &[u64; 16]) -> u32 {
    // Each register has an odd weight of its own, so that no product waits for another.
    let weights = (0..16).map(|number| 0x4f1b_bcdd + 0x0123_4566 * number);
    let products = general.iter().zip(weights).map(|(value, weight)| value.wrapping_mul(weight));
    let sum = products.fold(0, u64::wrapping_add);
    (sum ^ sum >> 32) as u32
}
