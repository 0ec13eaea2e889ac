//! Calls that wait for any of several descriptors.

use linux_raw_sys::general::{epoll_event, pollfd, timespec};
use syscalls::Sysno::{self, *};

use super::call::{Call, size};
use crate::plan::{Treatment, Written};

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    let arguments = call.arguments;
    match name {
        poll => {
            polls(call);
            call.may_block_unless(call.int(2) == 0);
        }
        ppoll => {
            polls(call);
            counts_down(call, 2);
            masks(call, arguments[3], arguments[4]);
        }
        select | pselect6 => {
            let set_size = call.count(0).div_ceil(u64::BITS.into()) * size::<u64>();
            for index in 1..=3 {
                call.writes_bytes(index, set_size);
            }
            counts_down(call, 4);
            if name == pselect6
                && let Some(mask) = call.load_word(arguments[5], 0)
                && let Some(size) = call.load_word(arguments[5], 8)
            {
                masks(call, mask, size);
            }
        }
        epoll_wait | epoll_pwait | epoll_pwait2 => {
            call.fills_array(1, call.count(2), size_of::<epoll_event>());
            let immediate = if name == epoll_pwait2 { is_zero(call, 3) } else { call.int(3) == 0 };
            call.may_block_unless(immediate);
            if name != epoll_wait {
                masks(call, arguments[4], arguments[5]);
            }
        }
        epoll_create | epoll_create1 | epoll_ctl => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}

/// An interrupted poll clears each `revents` too.
fn polls(call: &mut Call) {
    call.buffer(0, u64::from(call.unsigned(1)) * size::<pollfd>(), Written::Always);
}

/// Whether an argument points to a `timespec` or `timeval` of zero.
pub(super) fn is_zero(call: &Call, index: usize) -> bool {
    call.load(call.arguments[index], 0) == Some([0; size_of::<timespec>()])
}

/// The kernel leaves the remaining time in a timeout that is not zero.
fn counts_down(call: &mut Call, index: usize) {
    if !is_zero(call, index) {
        call.may_block();
        call.always_writes::<timespec>(index);
    }
}

fn masks(call: &mut Call, address: u64, size: u64) {
    call.plan.wait_mask = (address != 0).then_some((address, size));
}
