//! The stacks of host threads.
//!
//! Each thread has a numbered slot: an unmapped guard, the engine's stack, a stack for host
//! signals, then a page for the engine's record of the thread. The stack pointer names the slot,
//! which is how a thread knows itself without thread-local storage.

use backspool_trace_format::{Address, PAGE_SIZE, Span};

use crate::layout;
use crate::sys::{self, Sysno};

const STRIDE: u64 = 1 << 19;
const ENGINE_STACK: u64 = 256 << 10;
const SIGNAL_STACK: u64 = 64 << 10;

/// The place of one host thread's stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub u32);

impl Slot {
    /// How many there are.
    pub const COUNT: u32 = (layout::STACKS.length / STRIDE) as u32;
    /// The size of [`Self::record`].
    pub const RECORD_SIZE: u64 = PAGE_SIZE;

    /// The slot of the calling thread, in the engine or in a signal handler.
    pub fn current() -> Self {
        let on_stack = 0u8;
        Self(((sys::input(&on_stack) - layout::STACKS.start.0) / STRIDE) as u32)
    }

    /// Memory that the engine may use as it likes.
    pub fn record(self) -> Address {
        layout::STACKS.start + (u64::from(self.0) + 1) * STRIDE - Self::RECORD_SIZE
    }

    /// Where the engine's stack starts.
    pub fn stack_top(self) -> Address {
        self.record() - SIGNAL_STACK
    }

    /// Maps the slot as zeros.
    ///
    /// # Safety
    /// No thread may be using it.
    pub unsafe fn map(self) -> sys::Result<()> {
        let end = self.record() + Self::RECORD_SIZE;
        // SAFETY: the slot is in the stacks' zone, and unused.
        unsafe { sys::map_zeros(Span::between(self.stack_top() - ENGINE_STACK, end), 0) }
    }

    /// Makes host signals of the calling thread use this slot.
    ///
    /// # Safety
    /// The slot must be mapped, and this thread's.
    pub unsafe fn take_signals(self) -> sys::Result<()> {
        let stack = [self.stack_top().0, 0, SIGNAL_STACK];
        // SAFETY: the kernel reads a `stack_t` that names memory set aside for this.
        unsafe { sys::call(Sysno::sigaltstack, [sys::input(&stack)]) }.map(drop)
    }
}
