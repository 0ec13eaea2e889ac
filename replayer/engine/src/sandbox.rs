//! Shuts the worker off from everything but its controller.
//!
//! A trace's code runs in this process and can take it over, so nothing here may rely on the
//! worker behaving afterwards. The filter allows only calls that act on the worker's own memory
//! and on the descriptors that it was given, and kills at any other. Forks are let through one by
//! one, by the controller. All workers stay in one process group, which the kernel kills when the
//! controller's end of the lifeline closes.

use alloc::vec::Vec;

use backspool_trace_format::PAGE_SIZE;
use linux_raw_sys::general::{
    _LINUX_CAPABILITY_VERSION_3, AT_FDCWD, CLONE_PARENT, F_SETFL, F_SETOWN, F_SETSIG, FASYNC,
    MADV_DONTNEED, MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED, O_WRONLY, RLIMIT_CORE, RLIMIT_FSIZE,
    RLIMIT_MEMLOCK, RLIMIT_NOFILE, RLIMIT_NPROC, SIGCHLD, SIGKILL,
};
use linux_raw_sys::prctl::{PR_SET_MEMORY_MERGE, PR_SET_NO_NEW_PRIVS, PR_SET_THP_DISABLE};
use linux_raw_sys::ptrace::{
    AUDIT_ARCH_X86_64, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, SECCOMP_RET_ALLOW,
    SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_USER_NOTIF, SECCOMP_SET_MODE_FILTER, sock_filter,
    sock_fprog,
};
use syscalls::{Errno, Sysno, syscall};

use crate::descriptor::Descriptor;
use crate::protocol::{DIAGNOSTICS, LIFELINE};

/// The only way to fork: the copy is the controller's child, and shares nothing.
pub const FORK_FLAGS: u32 = CLONE_PARENT | SIGCHLD;

const MAX_DESCRIPTORS: u64 = 256;
/// Over all the user's processes. It matters only where the kernel gives no seccomp listener.
const MAX_PROCESSES: u64 = 16384;

/// What the filter asks of the low half of one argument, or for `IsSmall` of the high half.
#[derive(Clone, Copy)]
enum Rule {
    Is(u32, u32),
    IsNot(u32, u32),
    Lacks(u32, u32),
    IsSmall(u32),
}

const ONE_NEW_SHARED_PAGE: &[Rule] = &[
    Rule::Is(1, PAGE_SIZE as u32),
    Rule::IsSmall(1),
    Rule::Is(3, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED),
];

const ALLOWED: &[(Sysno, &[Rule])] = &[
    // The sockets are connected streams, so these cannot name another address.
    (Sysno::recvmsg, &[]),
    (Sysno::sendmsg, &[]),
    (Sysno::rt_sigreturn, &[]),
    (Sysno::mprotect, &[]),
    (Sysno::mmap, &[Rule::Lacks(3, MAP_SHARED)]),
    // It cannot grow, so the kernel's limit on mappings bounds what such pages hide from the cap on memory.
    (Sysno::mmap, ONE_NEW_SHARED_PAGE),
    (Sysno::munmap, &[]),
    (Sysno::mremap, &[]),
    (Sysno::madvise, &[Rule::Is(2, MADV_DONTNEED)]),
    (Sysno::arch_prctl, &[]),
    (Sysno::getrusage, &[]),
    (Sysno::close, &[Rule::IsNot(0, LIFELINE as u32)]),
    (Sysno::write, &[Rule::Is(0, DIAGNOSTICS as u32)]),
    (Sysno::restart_syscall, &[]),
    (Sysno::exit_group, &[]),
];

fn instruction(code: u32, k: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: if_true, jf: if_false, k }
}

fn filter(fork_action: u32) -> Vec<sock_filter> {
    // Offsets in `struct seccomp_data`.
    const NUMBER: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    const ARGUMENTS: u32 = 16;
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let jump = |test, k, if_true, if_false| instruction(BPF_JMP | test, k, if_true, if_false);
    let give = |action| instruction(BPF_RET | BPF_K, action, 0, 0);

    let mut program = Vec::from([
        load(ARCHITECTURE),
        jump(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
        give(SECCOMP_RET_KILL_PROCESS),
    ]);
    let allowed = ALLOWED.iter().map(|&(call, rules)| (call, rules, SECCOMP_RET_ALLOW));
    let fork: &[Rule] = &[Rule::Is(0, FORK_FLAGS)];
    for (call, rules, action) in allowed.chain([(Sysno::clone, fork, fork_action)]) {
        // How many instructions of this entry are still to come.
        let mut rest = 2 * rules.len() as u8 + 1;
        program.extend([load(NUMBER), jump(BPF_JEQ, call.id() as u32, 0, rest)]);
        for &rule in rules {
            rest -= 2;
            let (offset, test) = match rule {
                Rule::Is(argument, value) => (8 * argument, jump(BPF_JEQ, value, 0, rest)),
                Rule::IsNot(argument, value) => (8 * argument, jump(BPF_JEQ, value, rest, 0)),
                Rule::Lacks(argument, bits) => (8 * argument, jump(BPF_JSET, bits, rest, 0)),
                Rule::IsSmall(argument) => (8 * argument + 4, jump(BPF_JEQ, 0, 0, rest)),
            };
            program.extend([load(ARGUMENTS + offset), test]);
        }
        program.push(give(action));
    }
    program.push(give(SECCOMP_RET_KILL_PROCESS));
    program
}

fn install(fork_action: u32, flags: u32) -> Result<usize, Errno> {
    let mut instructions = filter(fork_action);
    let program = sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // Without SPEC_ALLOW some kernels turn off store bypassing, which slows a replay a great deal.
    let flags = flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which outlives the call.
    unsafe { syscall!(Sysno::seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) }
}

fn close_inherited_descriptors() -> Result<(), Errno> {
    let first = DIAGNOSTICS as u64 + 1;
    // SAFETY: nothing in the worker owns a descriptor above the first three yet.
    unsafe {
        if syscall!(Sysno::close_range, first, u32::MAX, 0).is_err() {
            // An outer filter that is older than this call may deny it.
            for descriptor in first..limits(RLIMIT_NOFILE)?[1] {
                let _ = syscall!(Sysno::close, descriptor);
            }
        }
    }
    Ok(())
}

fn limits(resource: u32) -> Result<[u64; 2], Errno> {
    let mut limits = [0u64; 2];
    // SAFETY: the array has the layout of `struct rlimit`.
    unsafe { syscall!(Sysno::getrlimit, resource, &raw mut limits) }?;
    Ok(limits)
}

fn lower_limit(resource: u32, most: u64) -> Result<(), Errno> {
    let lowered = [limits(resource)?[1].min(most); 2];
    // SAFETY: the array has the layout of `struct rlimit`.
    unsafe { syscall!(Sysno::setrlimit, resource, &raw const lowered) }.map(drop)
}

/// Has the kernel pick a worker first when memory runs out. There may be no `/proc`.
fn volunteer_for_the_oom_killer() {
    const MOST: &[u8] = b"1000";
    let path = c"/proc/self/oom_score_adj";
    // SAFETY: both buffers are only read, and the descriptor is new.
    unsafe {
        if let Ok(number) = syscall!(Sysno::openat, AT_FDCWD, path.as_ptr(), O_WRONLY) {
            let file = Descriptor::own(number as i32);
            let _ = syscall!(Sysno::write, file.number(), MOST.as_ptr(), MOST.len());
        }
    }
}

/// Enters the sandbox. Returns the listener through which forks are approved, if there is one.
pub fn enter() -> Result<Option<Descriptor>, Errno> {
    close_inherited_descriptors()?;
    volunteer_for_the_oom_killer();
    // One byte is the only limit that also stops a core from being piped to a program.
    lower_limit(RLIMIT_CORE, 1)?;
    lower_limit(RLIMIT_FSIZE, 0)?;
    lower_limit(RLIMIT_MEMLOCK, 0)?;
    lower_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS)?;
    lower_limit(RLIMIT_NPROC, MAX_PROCESSES)?;
    let capability_header = [_LINUX_CAPABILITY_VERSION_3, 0];
    let no_capabilities = [0u32; 6];
    // SAFETY: these change only attributes of the process, and read only the two arrays above.
    unsafe {
        let group = syscall!(Sysno::getpgid, 0)? as isize;
        syscall!(Sysno::fcntl, LIFELINE, F_SETOWN, -group)?;
        syscall!(Sysno::fcntl, LIFELINE, F_SETSIG, SIGKILL)?;
        syscall!(Sysno::fcntl, LIFELINE, F_SETFL, FASYNC)?;
        // Root could otherwise forge the pid that the kernel puts on its messages.
        syscall!(Sysno::capset, &raw const capability_header, &raw const no_capabilities)?;
        // Checkpoints are weighed and indexed by which pages they share, so pages must be small,
        // and shared by forking alone. A kernel without either feature may refuse.
        let _ = syscall!(Sysno::prctl, PR_SET_THP_DISABLE, 1, 0, 0, 0);
        let _ = syscall!(Sysno::prctl, PR_SET_MEMORY_MERGE, 0, 0, 0, 0);
        syscall!(Sysno::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)?;
    }
    match install(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER) {
        // SAFETY: the kernel has just made this descriptor.
        Ok(listener) => Ok(Some(unsafe { Descriptor::own(listener as i32) })),
        // A process can have one listener, and some container managers have taken it.
        Err(_) => install(SECCOMP_RET_ALLOW, 0).map(|_| None),
    }
}
