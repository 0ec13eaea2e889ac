//! Processes and threads: their lives, signals, scheduling, limits and credentials.

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::{
    __user_cap_data_struct, __user_cap_header_struct, _LINUX_CAPABILITY_VERSION_1, WNOHANG, rlimit,
    rusage, siginfo, timespec,
};
use syscalls::Sysno::{self, *};

use super::call::Call;
use super::{readiness, refuse};
use crate::plan::{Treatment, Written};

const READ_IMPLIES_EXEC: u32 = 0x40_0000;
const QUERY_PERSONALITY: u32 = u32::MAX;
const FIRST_SCHEDULING_ATTRIBUTES_SIZE: u64 = 48;
const PAGE_SIZE: u64 = 4096;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        clone | clone3 | fork | vfork | execve | execveat | exit | exit_group | set_tid_address
        | set_robust_list | get_robust_list | futex | futex_waitv | futex_wake | futex_wait
        | futex_requeue | sched_yield | arch_prctl | rt_sigaction | rt_sigprocmask
        | rt_sigreturn | rt_sigsuspend | rt_sigpending | sigaltstack | seccomp | ptrace => {
            return Some(Treatment::Engine);
        }
        prctl => return Some(super::prctl::describe(call)),
        wait4 => {
            call.may_block_unless(call.has(2, WNOHANG));
            call.writes::<i32>(1);
            call.writes::<rusage>(3);
        }
        waitid => {
            call.may_block_unless(call.has(3, WNOHANG));
            // The kernel clears the fields when it fails, too.
            call.always_writes::<siginfo>(2);
            call.writes::<rusage>(4);
        }
        personality if call.unsigned(0) != QUERY_PERSONALITY && call.has(0, READ_IMPLIES_EXEC) => {
            return Some(refuse(EINVAL, "the READ_IMPLIES_EXEC personality"));
        }
        getpid | getppid | gettid | getpgrp | getpgid | setpgid | getsid | setsid | pidfd_open
        | pidfd_getfd | kcmp | unshare | setns | personality => {}

        pause => call.may_block(),
        rt_sigtimedwait => {
            call.may_block_unless(readiness::is_zero(call, 2));
            call.writes::<siginfo>(1);
        }
        kill | tkill | tgkill | rt_sigqueueinfo | rt_tgsigqueueinfo | pidfd_send_signal
        | signalfd | signalfd4 => {}

        sched_getaffinity => call.fills(2, call.unsigned(1).into()),
        sched_getparam => call.writes::<i32>(1),
        sched_getattr => call.writes_bytes(1, call.count(2).min(PAGE_SIZE)),
        sched_setattr => {
            // With `E2BIG`, the kernel puts its own size in the first field.
            let size = call.load_count(call.arguments[1], 0);
            call.buffer(
                1,
                size.clamp(FIRST_SCHEDULING_ATTRIBUTES_SIZE, PAGE_SIZE),
                Written::Always,
            );
        }
        sched_rr_get_interval => call.writes::<timespec>(1),
        getcpu => (0..2).for_each(|index| call.writes::<u32>(index)),
        sched_setaffinity
        | sched_setparam
        | sched_getscheduler
        | sched_setscheduler
        | sched_get_priority_max
        | sched_get_priority_min
        | getpriority
        | setpriority
        | ioprio_get
        | ioprio_set => {}

        getrusage => call.writes::<rusage>(1),
        getrlimit => call.writes::<rlimit>(1),
        prlimit64 => call.writes::<rlimit>(3),
        setrlimit => {}

        getresuid | getresgid => (0..3).for_each(|index| call.writes::<u32>(index)),
        getgroups => call.fills_array(1, call.count(0), size_of::<u32>()),
        capget | capset => capabilities(call, name == capget),
        getuid | geteuid | getgid | getegid | setuid | setgid | setreuid | setregid | setresuid
        | setresgid | setfsuid | setfsgid | setgroups => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}

/// The kernel answers a version that it does not know by writing its own into the header.
fn capabilities(call: &mut Call, reads: bool) {
    call.always_writes::<__user_cap_header_struct>(0);
    if !reads {
        return;
    }
    if call.load(call.arguments[0], 0) == Some(_LINUX_CAPABILITY_VERSION_1.to_le_bytes()) {
        call.writes::<__user_cap_data_struct>(1);
    } else {
        call.writes::<[__user_cap_data_struct; 2]>(1);
    }
}
