//! Entering and leaving translated code.
//!
//! Only the general registers, the flags and xmm0-15 are swapped. The rest of the guest's state
//! stays in the CPU, since the runtime never touches it.

use backspool_translator::abi;

/// The arithmetic flags and the direction flag: all that the host's `rflags` takes from the guest.
pub const LIVE_FLAGS: u64 = 0xcd5;

/// The slots that only the runtime uses, at [`abi::RUNTIME_SLOTS`].
#[repr(C)]
pub struct Slots {
    host_stack: u64,
    /// Where to enter.
    pub target: u64,
    /// What r11 holds on the way in, and held on the way out.
    pub counter: u64,
    /// The [live flags](LIVE_FLAGS) on the way in, and `rflags` on the way out.
    pub flags: u64,
    /// xmm0 to xmm15.
    pub vectors: [[u8; 16]; 16],
}

const fn slot(offset: usize) -> u64 {
    abi::RUNTIME_SLOTS + offset as u64
}

core::arch::global_asm!(
    ".globl backspool_enter, backspool_leave",
    ".p2align 4",
    "backspool_enter:",
    ".irp register, rbx, rbp, r12, r13, r14, r15",
    "push \\register",
    ".endr",
    "mov qword ptr [{host_stack}], rsp",
    ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps xmm\\index, xmmword ptr [{vectors} + 16 * \\index]",
    ".endr",
    // `popf` is slow. Adding 0x7c to the overflow bit overflows, and `sahf` sets the rest.
    "mov rax, qword ptr [{flags}]",
    "test ah, 4",
    "jz 2f",
    "std",
    "2:",
    "xchg al, ah",
    "and al, 8",
    "add al, 0x7c",
    "sahf",
    "mov rax, qword ptr [{general}]",
    "mov rcx, qword ptr [{general} + 8]",
    "mov rdx, qword ptr [{general} + 16]",
    "mov rbx, qword ptr [{general} + 24]",
    "mov rsp, qword ptr [{general} + 32]",
    "mov rbp, qword ptr [{general} + 40]",
    "mov rsi, qword ptr [{general} + 48]",
    "mov rdi, qword ptr [{general} + 56]",
    ".irp index, 8,9,12,13,14,15",
    "mov r\\index, qword ptr [{general} + 8 * \\index]",
    ".endr",
    "mov r11, qword ptr [{counter}]",
    "jmp qword ptr [{target}]",
    ".p2align 4",
    "backspool_leave:",
    "mov qword ptr [{general}], rax",
    "mov qword ptr [{general} + 8], rcx",
    "mov qword ptr [{general} + 16], rdx",
    "mov qword ptr [{general} + 24], rbx",
    "mov qword ptr [{general} + 32], rsp",
    "mov qword ptr [{general} + 40], rbp",
    "mov qword ptr [{general} + 48], rsi",
    "mov qword ptr [{general} + 56], rdi",
    ".irp index, 8,9,12,13,14,15",
    "mov qword ptr [{general} + 8 * \\index], r\\index",
    ".endr",
    "mov qword ptr [{counter}], r11",
    "mov rsp, qword ptr [{host_stack}]",
    "pushfq",
    "pop qword ptr [{flags}]",
    "cld",
    ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps xmmword ptr [{vectors} + 16 * \\index], xmm\\index",
    ".endr",
    "mov rax, r10",
    ".irp register, r15, r14, r13, r12, rbp, rbx",
    "pop \\register",
    ".endr",
    // A `ret` would use up the prediction that the guest's next return needs.
    "jmp qword ptr [rsp]",
    general = const abi::GENERAL,
    host_stack = const slot(core::mem::offset_of!(Slots, host_stack)),
    target = const slot(core::mem::offset_of!(Slots, target)),
    counter = const slot(core::mem::offset_of!(Slots, counter)),
    flags = const slot(core::mem::offset_of!(Slots, flags)),
    vectors = const slot(core::mem::offset_of!(Slots, vectors)),
);

unsafe extern "C" {
    fn backspool_enter();
    fn backspool_leave();
}

/// The address for [`abi::LEAVE`].
pub fn leave_routine() -> u64 {
    backspool_leave as *const () as u64
}

/// Runs translated code from [`Slots::target`], and returns the word that it leaves in r10.
///
/// # Safety
/// The tables must be mapped, and the target must be translated code.
#[inline(always)]
pub unsafe fn enter() -> u64 {
    let word;
    // SAFETY: the routines keep the C convention, but for how they are called and return.
    unsafe {
        core::arch::asm!(
            "lea rax, [rip + 2f]", "push rax", "jmp {enter}", "2:", "pop rcx",
            enter = sym backspool_enter, out("rax") word, clobber_abi("C"),
        );
    }
    word
}
