//! Block devices and loop devices.

use linux_raw_sys::ioctl::*;

use super::{Call, DATA, as_encoded};

const LOOP_SET_FD: u32 = 0x4c00;
const LOOP_CLR_FD: u32 = 0x4c01;
const LOOP_SET_STATUS64: u32 = 0x4c04;
pub const LOOP_GET_STATUS64: u32 = 0x4c05;
pub const LOOP_CONFIGURE: u32 = 0x4c0a;
const LOOP_CTL_ADD: u32 = 0x4c80;
pub const LOOP_CTL_GET_FREE: u32 = 0x4c82;
pub const LOOP_STATUS_SIZE: u64 = 232;

pub fn describe(request: u32, call: &mut Call) -> bool {
    match request {
        BLKSECTGET | BLKROTATIONAL => call.writes::<u16>(DATA),
        // The last claims to write a `size_t`.
        BLKROGET | BLKSSZGET | BLKPBSZGET | BLKIOMIN | BLKIOOPT | BLKALIGNOFF
        | BLKDISCARDZEROES | BLKBSZGET => call.writes::<u32>(DATA),
        BLKGETSIZE | BLKRAGET | BLKFRAGET => call.writes::<u64>(DATA),
        BLKGETSIZE64 | BLKGETDISKSEQ | BLKGETZONESZ | BLKGETNRZONES => as_encoded(request, call),
        LOOP_GET_STATUS64 => call.writes_bytes(DATA, LOOP_STATUS_SIZE),
        BLKROSET
        | BLKRRPART
        | BLKFLSBUF
        | BLKRASET
        | BLKFRASET
        | BLKBSZSET
        | BLKPG
        | BLKDISCARD
        | BLKSECDISCARD
        | BLKZEROOUT
        | LOOP_SET_FD
        | LOOP_CLR_FD
        | LOOP_SET_STATUS64..=LOOP_CONFIGURE
        | LOOP_CTL_ADD..=LOOP_CTL_GET_FREE => call.may_block(),
        _ => return false,
    }
    true
}
