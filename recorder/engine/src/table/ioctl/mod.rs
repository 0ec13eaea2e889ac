//! `ioctl`, by the family in the second byte of the request.
//!
//! A request encodes a direction and a size, but old ones encode nothing, some encode them wrongly,
//! and many name a header that holds pointers or is followed by an array. So only listed requests
//! pass, and the encoding is used only for those whose argument is known to be flat.

pub(super) mod block;
pub(super) mod file;
pub(super) mod socket;
pub(super) mod terminal;

use linux_raw_sys::errno::ENOTTY;
use linux_raw_sys::ioctl::*;

use super::call::Call;
use super::refuse;
use crate::plan::Treatment;

/// The argument that points to a request's data.
const DATA: usize = 2;
/// `_IOC_READ`, in place.
const KERNEL_WRITES: u32 = 2 << 30;

const PIDFD: u8 = 0xff;
const NAMESPACE: u8 = 0xb7;
const EPOLL: u8 = 0x8a;
const FILE_SYSTEM: u8 = 0x15;
const PROCMAP_QUERY: u32 = 0xc068_6611;

pub fn describe(call: &mut Call) -> Treatment {
    let request = call.unsigned(1);
    // It would describe the recorder's mappings. Callers fall back on the text of `maps`.
    if request == PROCMAP_QUERY {
        return Treatment::Decline(ENOTTY);
    }
    let families = [terminal::describe, file::describe, socket::describe, block::describe, other];
    if families.iter().any(|family| family(request, call)) {
        Treatment::Pass
    } else {
        refuse(ENOTTY, "an unknown ioctl")
    }
}

/// Plans a request whose argument is flat, and no larger than it says.
fn as_encoded(request: u32, call: &mut Call) {
    if request & KERNEL_WRITES != 0 {
        call.writes_bytes(DATA, (request >> 16 & 0x3fff).into());
    }
}

fn other(request: u32, call: &mut Call) -> bool {
    let [number, family, ..] = request.to_le_bytes();
    let flat = matches!(
        (family, number),
        (PIDFD, 1..=11) | (NAMESPACE, 1..=13) | (EPOLL, 1..=2) | (FILE_SYSTEM, 0..=2)
    ) || matches!(
        request,
        RNDGETENTCNT
            | RNDADDTOENTCNT
            | RNDADDENTROPY
            | RTC_RD_TIME
            | TFD_IOC_SET_TICKS
            | INOTIFY_IOC_SETNEXTWD
    );
    if flat {
        as_encoded(request, call);
    }
    flat
}
