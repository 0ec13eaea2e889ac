//! Every x86-64 system call, and how it is recorded.
//!
//! A write that the table misses is a wrong replay, and a wait that it misses is a deadlock. The
//! opposite mistakes only cost time. So a doubtful buffer is listed, a doubtful call may block, and
//! a call or command that nobody has looked at is refused with the error of a kernel that lacks it.
//!
//! Arguments are narrowed as the kernel narrows them, since the upper half of a register that
//! holds an `int` is arbitrary. Where guest memory is unreadable the plan stops short, and the
//! kernel reports the fault.

mod call;
mod descriptors;
mod files;
mod ioctl;
mod ipc;
mod memory;
mod prctl;
mod processes;
mod query;
mod readiness;
mod socket_options;
mod sockets;
mod system;
#[cfg(test)]
mod tests;
mod time;
mod transfers;
mod unsupported;

use linux_raw_sys::errno::ENOSYS;
use syscalls::Sysno;

use crate::plan::{Inspect, Plan, Treatment};
use call::Call;

/// Plans the calls of one family, and answers `None` to the rest.
type Family = fn(Sysno, &mut Call) -> Option<Treatment>;

/// Each call is in exactly one. The busiest come first.
const FAMILIES: [Family; 11] = [
    transfers::describe,
    time::describe,
    processes::describe,
    memory::describe,
    descriptors::describe,
    files::describe,
    readiness::describe,
    sockets::describe,
    ipc::describe,
    system::describe,
    unsupported::describe,
];

// Calls that are newer than the `syscalls` crate.
const LISTNS: u32 = 470;
const RSEQ_SLICE_YIELD: u32 = 471;

/// Says how to record a system call and, if the kernel is to perform it, fills an empty `plan`.
pub fn describe(
    number: u32,
    arguments: &[u64; 6],
    guest: &dyn Inspect,
    plan: &mut Plan,
) -> Treatment {
    let mut call = Call { arguments, guest, plan };
    let treatment = match Sysno::new(number as usize) {
        Some(name) => FAMILIES.iter().find_map(|family| family(name, &mut call)),
        None if number == LISTNS => {
            call.fills_array(1, arguments[2], size_of::<u64>());
            Some(Treatment::Pass)
        }
        None if number == RSEQ_SLICE_YIELD => Some(Treatment::Decline(ENOSYS)),
        None => None,
    };
    treatment.unwrap_or(refuse(ENOSYS, "an unknown system call"))
}

const fn refuse(errno: u32, feature: &'static str) -> Treatment {
    Treatment::Refuse { errno, feature }
}
