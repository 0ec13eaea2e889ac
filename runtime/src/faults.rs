//! The host's signal handler, and copies that survive a fault.
//!
//! A fault in translated code becomes an ordinary exit to the runtime: the handler notes what
//! happened, and returns to the routine that leaves.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicUsize, Ordering};

use backspool_trace_format::{Address, SignalSummary};
use backspool_translator::abi::Reason;
use linux_raw_sys::general::{
    SA_ONSTACK, SA_RESTORER, SA_SIGINFO, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP,
};

use crate::sys::{self, Sysno};
use crate::{layout, switch};

/// The signals that an instruction can raise. The host never blocks or ignores them.
pub const SIGNALS: [u32; 5] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV];

/// A `siginfo_t`.
pub type SignalInfo = [u8; 128];

/// The kernel's `struct ucontext` on x86-64.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// `uc_flags`.
    pub context_flags: u64,
    /// `uc_link`.
    pub link: u64,
    /// `uc_stack`.
    pub stack: [u64; 3],
    /// r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx and rsp.
    pub general: [u64; 16],
    /// rip.
    pub pc: u64,
    /// rflags.
    pub flags: u64,
    /// cs, gs, fs and ss.
    pub segments: [u16; 4],
    /// The CPU's error code.
    pub error: u64,
    /// The CPU's exception number.
    pub trap: u64,
    /// The low half of `mask`, for old programs.
    pub old_mask: u64,
    /// The address of a page fault.
    pub cr2: u64,
    /// The address of the floating-point state.
    pub extended: u64,
    /// Unused.
    pub reserved: [u64; 8],
    /// The signal mask to go back to.
    pub mask: u64,
}

impl Context {
    /// The index of r10 in [`Self::general`].
    const R10: usize = 2;
    /// The index of rax in [`Self::general`].
    pub const RAX: usize = 13;
}

/// An exception that a guest instruction raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// The signal that it stands for.
    pub signal: SignalSummary,
    /// The `err`, `trapno` and `cr2` of its signal frame.
    pub trap: [u64; 3],
}

impl Fault {
    pub(crate) const fn new(number: u32, code: u32, address: Address, trap: [u64; 3]) -> Self {
        Self { signal: SignalSummary { number: number as u8, code: code as i32, address }, trap }
    }

    /// A general protection fault.
    pub const PROTECTION: Self =
        Self::new(SIGSEGV, linux_raw_sys::general::SI_KERNEL, Address(0), [0, 13, 0]);

    /// Its `siginfo_t`.
    pub fn info(&self) -> SignalInfo {
        let mut info = [0; 128];
        info[0] = self.signal.number;
        info[8..12].copy_from_slice(&self.signal.code.to_le_bytes());
        info[16..24].copy_from_slice(&self.signal.address.0.to_le_bytes());
        info
    }
}

/// The number and code of a `siginfo_t`, and its address if an instruction raised it.
pub fn summarise(info: &SignalInfo) -> SignalSummary {
    let code = i32::from_le_bytes(core::array::from_fn(|index| info[8 + index]));
    let address = u64::from_le_bytes(core::array::from_fn(|index| info[16 + index]));
    let is_fault = code > 0 && SIGNALS.contains(&info[0].into());
    SignalSummary { number: info[0], code, address: Address(if is_fault { address } else { 0 }) }
}

/// The last fault in translated code, and the host address of the instruction.
struct LastFault(UnsafeCell<(Fault, u64)>);

// SAFETY: only the thread that runs translated code touches it, and one does at a time.
unsafe impl Sync for LastFault {}

static LAST_FAULT: LastFault = LastFault(UnsafeCell::new((Fault::PROTECTION, 0)));

pub(crate) fn last_fault() -> (Fault, u64) {
    // SAFETY: see `LastFault`.
    unsafe { LAST_FAULT.0.get().read_volatile() }
}

/// What an engine does, inside the handler, about a signal that no instruction raised.
pub type Listener = fn(&SignalInfo, &mut Context);

static LISTENER: AtomicUsize = AtomicUsize::new(0);

/// Sends signals that no instruction raised to `listener`. Until then they are dropped.
pub fn listen(listener: Listener) {
    LISTENER.store(listener as usize, Ordering::Relaxed);
}

core::arch::global_asm!(
    ".globl backspool_return_from_signal, backspool_copy, backspool_copy_words",
    ".globl backspool_copy_bytes, backspool_copy_end",
    "backspool_return_from_signal:",
    "mov eax, 15",
    "syscall",
    // A string instruction is slow to start, so short copies go by words until near the end.
    "backspool_copy:",
    "mov rcx, rdx",
    "cmp rdx, 256",
    "ja 3f",
    "backspool_copy_words:",
    "mov rcx, rdx",
    "2: cmp rcx, 8",
    "jb 3f",
    "mov rax, [rsi]",
    "mov [rdi], rax",
    "add rsi, 8",
    "add rdi, 8",
    "sub rcx, 8",
    "jmp 2b",
    "3: jrcxz backspool_copy_end",
    "backspool_copy_bytes:",
    "rep movsb",
    "backspool_copy_end:",
    "mov rax, rcx",
    "ret",
);

unsafe extern "C" {
    fn backspool_return_from_signal();
    fn backspool_copy(to: u64, from: u64, length: u64) -> u64;
    fn backspool_copy_words(to: u64, from: u64, length: u64) -> u64;
    fn backspool_copy_bytes();
    fn backspool_copy_end();
}

/// Copies until the first byte that faults, and returns how many were copied.
///
/// # Safety
/// What is writable at `to` must be free to overwrite, and a [`Machine`](crate::Machine) must exist.
pub unsafe fn copy(to: u64, from: u64, length: u64) -> u64 {
    // SAFETY: the handler skips the rest of the copy at a fault.
    length - unsafe { backspool_copy(to, from, length) }
}

/// As [`copy`], and each aligned word is read and written whole.
///
/// # Safety
/// As for [`copy`].
pub unsafe fn copy_words(to: u64, from: u64, length: u64) -> u64 {
    // SAFETY: as in `copy`.
    length - unsafe { backspool_copy_words(to, from, length) }
}

extern "C" fn handle(_: i32, info: &SignalInfo, context: &mut Context) {
    let (signal, copy_bytes) = (summarise(info), backspool_copy_bytes as *const () as u64);
    if signal.code <= 0 || !SIGNALS.contains(&signal.number.into()) {
        let listener = LISTENER.load(Ordering::Relaxed);
        if listener != 0 {
            // SAFETY: `listen` stored it.
            unsafe { core::mem::transmute::<usize, Listener>(listener)(info, context) };
        }
    } else if layout::SIEVES.contains(Address(context.pc)) {
        context.pc = layout::SIEVES.start.0;
    } else if layout::CODE_CACHE.contains(Address(context.pc)) {
        let fault = Fault { signal, trap: [context.error, context.trap, context.cr2] };
        // SAFETY: see `LastFault`.
        unsafe { LAST_FAULT.0.get().write_volatile((fault, context.pc)) };
        context.general[Context::R10] = Reason::Fault.pack(Address(0));
        context.pc = switch::leave_routine();
    } else if context.pc == copy_bytes {
        context.pc = backspool_copy_end as *const () as u64;
    } else if (backspool_copy as *const () as u64..copy_bytes).contains(&context.pc) {
        // Some bytes of the word may be good.
        context.pc = copy_bytes;
    } else {
        panic!("signal {} at {:#x}, for address {}", signal.number, context.pc, signal.address);
    }
}

/// Makes the host's handler take `signal`, with these `SA_*` flags besides its own.
pub fn catch(signal: u32, flags: u32) -> sys::Result<()> {
    let flags = u64::from(flags | SA_SIGINFO | SA_ONSTACK | SA_RESTORER);
    let restorer = backspool_return_from_signal as *const () as u64;
    let action = [handle as *const () as u64, flags, restorer, u64::MAX];
    // SAFETY: the kernel reads a `sigaction` whose handler is sound on any thread of the host.
    unsafe { sys::call(Sysno::rt_sigaction, [signal.into(), sys::input(&action), 0, 8]) }.map(drop)
}
