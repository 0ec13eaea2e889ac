//! The options of `prctl`.

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::prctl::*;

use super::call::Call;
use super::refuse;
use crate::plan::Treatment;

const PR_RSEQ_SLICE_EXTENSION: u32 = 79;
const THREAD_NAME_SIZE: u64 = 16;

pub fn describe(call: &mut Call) -> Treatment {
    let choice = call.unsigned(1);
    match call.unsigned(0) {
        PR_SET_SECCOMP | PR_GET_SECCOMP | PR_GET_TID_ADDRESS | PR_GET_AUXV => {
            return Treatment::Engine;
        }
        PR_GET_NAME => call.writes_bytes(1, THREAD_NAME_SIZE),
        PR_GET_PDEATHSIG | PR_GET_CHILD_SUBREAPER | PR_GET_TSC => call.writes::<i32>(1),
        PR_SCHED_CORE if choice == PR_SCHED_CORE_GET => call.writes::<u64>(4),
        PR_SET_MM if choice == PR_SET_MM_MAP_SIZE => call.writes::<u32>(2),
        PR_SET_MM if (PR_SET_MM_ARG_START..=PR_SET_MM_ENV_END).contains(&choice) => {}

        // Each of these would change the recorder along with the guest.
        PR_SET_MM => return refuse(EINVAL, "PR_SET_MM"),
        PR_SET_TSC if choice == PR_TSC_SIGSEGV => return refuse(EINVAL, "PR_TSC_SIGSEGV"),
        PR_SET_SYSCALL_USER_DISPATCH => return refuse(EINVAL, "syscall user dispatch"),
        PR_SET_MDWE => return refuse(EINVAL, "PR_SET_MDWE"),

        PR_SET_NAME
        | PR_SET_PDEATHSIG
        | PR_SET_CHILD_SUBREAPER
        | PR_SET_TSC
        | PR_SCHED_CORE
        | PR_GET_DUMPABLE
        | PR_SET_DUMPABLE
        | PR_GET_KEEPCAPS
        | PR_SET_KEEPCAPS
        | PR_GET_TIMING
        | PR_SET_TIMING
        | PR_CAPBSET_READ
        | PR_CAPBSET_DROP
        | PR_CAP_AMBIENT
        | PR_GET_SECUREBITS
        | PR_SET_SECUREBITS
        | PR_GET_TIMERSLACK
        | PR_SET_TIMERSLACK
        | PR_TASK_PERF_EVENTS_DISABLE
        | PR_TASK_PERF_EVENTS_ENABLE
        | PR_MCE_KILL
        | PR_MCE_KILL_GET
        | PR_SET_PTRACER
        | PR_GET_NO_NEW_PRIVS
        | PR_SET_NO_NEW_PRIVS
        | PR_GET_THP_DISABLE
        | PR_SET_THP_DISABLE
        | PR_GET_SPECULATION_CTRL
        | PR_SET_SPECULATION_CTRL
        | PR_GET_IO_FLUSHER
        | PR_SET_IO_FLUSHER
        | PR_GET_MDWE
        | PR_SET_VMA
        | PR_GET_MEMORY_MERGE
        | PR_SET_MEMORY_MERGE
        | PR_TIMER_CREATE_RESTORE_IDS
        | PR_FUTEX_HASH => {}
        // The rest of these belong to other processors, or to rseq.
        0..=PR_RSEQ_SLICE_EXTENSION => return Treatment::Decline(EINVAL),
        _ => return refuse(EINVAL, "an unknown prctl option"),
    }
    Treatment::Pass
}
