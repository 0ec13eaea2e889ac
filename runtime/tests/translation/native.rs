//! Runs guest code on the CPU, until it faults or has been stepped far enough.

use std::arch::{asm, naked_asm};
use std::cell::RefCell;
use std::ffi::c_void;
use std::{mem, ptr};

use backspool_runtime::Fault;
use backspool_runtime::faults::{self, Context, SignalInfo};
use backspool_trace_format::{AVX512_STATE_SIZE, Address, Registers, XSAVE_SIZE};
use nix::libc::{self, SA_ONSTACK, SA_SIGINFO, SIGTRAP, TRAP_TRACE};

const TRAP_FLAG: u64 = 1 << 8;
const VISIBLE_FLAGS: u64 = 0xed7;
pub const STATE_SIZE: usize = XSAVE_SIZE + AVX512_STATE_SIZE;

/// The integer state between two instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub general: [u64; 16],
    pub pc: Address,
    pub flags: u64,
}

#[derive(Default)]
pub struct Run {
    /// The state after each step, and last the state at the end.
    pub moments: Vec<Moment>,
    pub fault: Option<Fault>,
    /// An `xsave` area, as the CPU wrote it.
    pub extended: Vec<u8>,
    steps: usize,
}

#[repr(C, align(64))]
struct Area([u8; STATE_SIZE]);

thread_local!(static RUN: RefCell<Run> = RefCell::default());
static mut HOST_STACK: u64 = 0;

pub fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
}

/// Takes 16 registers, then a frame for `iretq`.
#[unsafe(naked)]
unsafe extern "C" fn enter(state: &[u64; 21]) {
    naked_asm!(
        ".irp register, rbx, rbp, r12, r13, r14, r15", "push \\register", ".endr",
        "mov [rip + {host_stack}], rsp",
        "mov rsp, rdi",
        ".irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "pop \\register",
        ".endr",
        "iretq",
        host_stack = sym HOST_STACK,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn leave() {
    naked_asm!(
        "mov rsp, [rip + {host_stack}]",
        ".irp register, r15, r14, r13, r12, rbp, rbx", "pop \\register", ".endr",
        "ret",
        host_stack = sym HOST_STACK,
    )
}

extern "C" fn handle(_: i32, info: &SignalInfo, context: &mut Context) {
    const IN_CONTEXT: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
    let signal = faults::summarise(info);
    RUN.with_borrow_mut(|run| {
        let general = IN_CONTEXT.map(|index| context.general[index]);
        let flags = context.flags & VISIBLE_FLAGS;
        run.moments.push(Moment { general, pc: Address(context.pc), flags });
        if (i32::from(signal.number), signal.code) != (SIGTRAP, TRAP_TRACE) {
            run.fault = Some(Fault { signal, trap: [context.error, context.trap, context.cr2] });
        } else if run.moments.len() < run.steps {
            return;
        }
        (context.pc, context.flags) = (leave as *const () as u64, 0x202);
    });
}

fn swap_handlers(actions: &mut [libc::sigaction; 5]) {
    for (signal, action) in faults::SIGNALS.into_iter().zip(actions) {
        let new = *action;
        // SAFETY: each action is `handle`, or what was there before.
        assert_eq!(unsafe { libc::sigaction(signal.cast_signed(), &new, action) }, 0);
    }
}

/// Runs until a fault. If `steps` is not zero, it notes each step and ends after that many.
pub fn run(registers: &Registers, steps: usize) -> Run {
    RUN.set(Run { steps, moments: Vec::with_capacity(steps + 1), ..Run::default() });
    let mut state = [0; 21];
    state[..16].copy_from_slice(&registers.general);
    let flags = registers.flags | if steps == 0 { 0 } else { TRAP_FLAG };
    state[16..].copy_from_slice(&[registers.pc.0, 0x33, flags, registers.general[4], 0x2b]);
    let mask: u64 = if has_avx512() { 0xe7 } else { 7 };
    let (mut before, mut after) = (Area([0; STATE_SIZE]), Area([0; STATE_SIZE]));
    before.0[..registers.extended.len()].copy_from_slice(&registers.extended);
    if !registers.extended.is_empty() {
        before.0[512..520].copy_from_slice(&mask.to_le_bytes());
    }
    before.0[520..528].copy_from_slice(&(1 << 63 | mask).to_le_bytes());
    // `xsavec` skips what is in its initial state.
    after.0[..2].copy_from_slice(&0x37f_u16.to_le_bytes());
    after.0[24..26].copy_from_slice(&0x1f80_u16.to_le_bytes());
    // SAFETY: zeros are a valid action.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) =
        (handle as *const c_void as usize, SA_SIGINFO | SA_ONSTACK);
    let mut actions = [action; 5];
    swap_handlers(&mut actions);
    // SAFETY: the generators keep guest code to guest memory, and `handle` ends the run.
    unsafe {
        asm!(
            "mov eax, r14d", "xor edx, edx", "xrstor64 [r12]",
            "call {enter}",
            "mov eax, r14d", "xor edx, edx", "xsavec64 [r13]", "fninit",
            enter = sym enter, in("rdi") &state, in("r12") ptr::from_ref(&before),
            in("r13") ptr::from_mut(&mut after), in("r14") mask, clobber_abi("C"),
        );
    }
    swap_handlers(&mut actions);
    Run { extended: after.0.to_vec(), ..RUN.take() }
}
