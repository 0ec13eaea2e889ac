//! What a host thread may touch without the run token: its caught signals and its place in the queue.
//!
//! The host's handler only keeps a signal for later, and blocks the rest until that one has been
//! delivered. The guest gets it at its next system call, or when its budget runs out.

use core::cell::UnsafeCell;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use backspool_runtime::faults::{self, Context, SignalInfo};
use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{self, Errno, Result, Sysno};

use crate::signals::EVERYTHING;

/// A call that was not made, or was wound back, because a signal must be delivered first.
pub const RESTART: Errno = Errno::ERESTARTSYS;

/// Fault signals that were sent rather than raised cannot be blocked, so each has a place of its own.
const PLACES: usize = faults::SIGNALS.len() + 1;

#[repr(C)]
pub struct HostThread {
    /// Not zero if a signal was caught since the engine last looked.
    interrupted: AtomicU32,
    /// Not zero while the thread may be on its stacks. The kernel clears it.
    pub present: AtomicU32,
    /// A futex: not zero once the token has been handed to it.
    pub granted: AtomicU32,
    pub pid: AtomicU32,
    /// One more than the slot of the thread that waits behind it for the token, or zero.
    pub behind: AtomicU32,
    pub is_queued: AtomicBool,
    is_held: [AtomicBool; PLACES],
    held: [UnsafeCell<SignalInfo>; PLACES],
}

const _: () = assert!(size_of::<HostThread>() as u64 <= Slot::RECORD_SIZE);

// Takes a call in the kernel's registers, `interrupted` at r11 and where to go on in r12. A `ret`
// would be mispredicted, since the kernel's own calls overwrite the predictions.
core::arch::global_asm!(
    ".globl backspool_interruptible, backspool_call_begins, backspool_call_made, backspool_call_refused",
    "backspool_interruptible:",
    "backspool_call_begins:",
    "cmp dword ptr [r11], 0",
    "jne backspool_call_refused",
    "syscall",
    "backspool_call_made:",
    "jmp r12",
    "backspool_call_refused:",
    "mov rax, -512",
    "jmp r12",
);

unsafe extern "C" {
    fn backspool_interruptible();
    fn backspool_call_begins();
    fn backspool_call_made();
    fn backspool_call_refused();
}

/// The host's handler for signals that no instruction raised.
pub fn catch(info: &SignalInfo, context: &mut Context) {
    let thread = HostThread::current();
    let place = faults::SIGNALS
        .iter()
        .position(|&signal| signal == u32::from(info[0]))
        .unwrap_or(PLACES - 1);
    if !thread.is_held[place].load(Acquire) {
        // SAFETY: the engine reads a place only while it is marked as held.
        unsafe { thread.held[place].get().write(*info) };
        thread.is_held[place].store(true, Release);
    }
    thread.interrupted.store(1, Release);
    context.mask = EVERYTHING;
    // The kernel winds a call that it will restart back to its instruction.
    let undone = backspool_call_begins as *const () as u64..backspool_call_made as *const () as u64;
    if undone.contains(&context.pc) {
        context.pc = backspool_call_refused as *const () as u64;
    }
}

impl HostThread {
    pub fn of(slot: Slot) -> &'static Self {
        // SAFETY: a slot that has been used stays mapped, and zeros are a `HostThread`.
        unsafe { &*ptr::with_exposed_provenance(slot.record().0 as usize) }
    }

    pub fn current() -> &'static Self {
        Self::of(Slot::current())
    }

    /// Readies the record for a thread that has just begun, or is about to.
    pub fn reset(&self, pid: u32) {
        self.interrupted.store(0, Relaxed);
        self.present.store(1, Relaxed);
        self.granted.store(0, Relaxed);
        self.pid.store(pid, Relaxed);
        self.is_queued.store(false, Relaxed);
        self.is_held.iter().for_each(|is_held| is_held.store(false, Relaxed));
    }

    pub fn is_gone(&self) -> bool {
        self.present.load(Acquire) == 0
    }

    pub fn mark_gone(&self) {
        self.present.store(0, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Acquire) != 0
    }

    pub fn set_interrupted(&self, interrupted: bool) {
        self.interrupted.store(interrupted.into(), core::sync::atomic::Ordering::SeqCst);
    }

    /// The signals that are held, one bit for each.
    pub fn held_signals(&self) -> u64 {
        let held = (0..PLACES).filter(|&place| self.is_held[place].load(Acquire));
        // SAFETY: the handler leaves a held place alone.
        held.fold(0, |set, place| set | 1 << (unsafe { (*self.held[place].get())[0] } - 1))
    }

    /// Takes a held signal, but none of the fault signals in `blocked`.
    pub fn take_signal(&self, blocked: u64) -> Option<SignalInfo> {
        let is_blocked = |place| {
            faults::SIGNALS.get(place).is_some_and(|signal: &u32| blocked >> (signal - 1) & 1 != 0)
        };
        let place =
            (0..PLACES).find(|&place| self.is_held[place].load(Acquire) && !is_blocked(place))?;
        // SAFETY: the handler leaves a held place alone.
        let info = unsafe { self.held[place].get().read() };
        self.is_held[place].store(false, Release);
        Some(info)
    }

    /// Makes a system call, unless a signal is caught before it begins: then it gives [`RESTART`].
    ///
    /// # Safety
    /// As for [`sys::raw`].
    #[inline(always)]
    pub unsafe fn call_by_number(&self, number: u32, arguments: &[u64; 6]) -> Result {
        let [first, second, third, fourth, fifth, sixth] = *arguments;
        let result: i64;
        // SAFETY: passed on to the caller.
        unsafe {
            core::arch::asm!(
                "lea r12, [rip + 2f]", "jmp {call}", "2:",
                call = sym backspool_interruptible,
                inout("rax") i64::from(number) => result,
                in("rdi") first, in("rsi") second, in("rdx") third,
                in("r10") fourth, in("r8") fifth, in("r9") sixth,
                inout("r11") self.interrupted.as_ptr() => _, out("rcx") _, out("r12") _,
                options(nostack),
            );
        }
        sys::result_of(result)
    }

    /// As [`Self::call_by_number`], with zeros for the arguments that are not given.
    ///
    /// # Safety
    /// As for [`sys::raw`].
    pub unsafe fn call<const N: usize>(&self, call: Sysno, given: [u64; N]) -> Result {
        let mut arguments = [0; 6];
        arguments[..N].copy_from_slice(&given);
        // SAFETY: passed on to the caller.
        unsafe { self.call_by_number(call.id() as u32, &arguments) }
    }
}
