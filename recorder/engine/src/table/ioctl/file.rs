//! Requests for any descriptor, and for files.

use linux_raw_sys::general::{file_dedupe_range, file_dedupe_range_info};
use linux_raw_sys::ioctl::*;

use super::{Call, DATA, as_encoded};
use crate::plan::Written;
use crate::table::call::size;

pub const EXTENT_MAP_SIZE: u64 = 32;
pub const EXTENT_COUNT_OFFSET: u64 = 24;
pub const EXTENT_SIZE: u64 = 56;
const DESTINATION_COUNT_OFFSET: u64 = core::mem::offset_of!(file_dedupe_range, dest_count) as u64;

pub fn describe(request: u32, call: &mut Call) -> bool {
    let data = call.arguments[DATA];
    match request {
        FIONBIO | FIOASYNC | FIOCLEX | FIONCLEX | FICLONE | FICLONERANGE | FS_IOC_SETFLAGS
        | FS_IOC_SETVERSION | FS_IOC_FSSETXATTR | FS_IOC_SETFSLABEL => {}
        // The last two claim to write a `long`.
        FIONREAD | FIBMAP | FIGETBSZ | FS_IOC_GETFLAGS | FS_IOC_GETVERSION => {
            call.writes::<i32>(DATA);
        }
        FIOQSIZE => call.writes::<i64>(DATA),
        FS_IOC_FSGETXATTR | FS_IOC_GETFSLABEL | FITRIM => as_encoded(request, call),
        FS_IOC_FIEMAP => {
            let extents = call.load_count(data, EXTENT_COUNT_OFFSET);
            call.buffer(DATA, EXTENT_MAP_SIZE + extents * EXTENT_SIZE, Written::Always);
        }
        FIDEDUPERANGE => {
            let count = call.load(data, DESTINATION_COUNT_OFFSET).map_or(0, u16::from_le_bytes);
            let destinations = u64::from(count) * size::<file_dedupe_range_info>();
            call.writes_bytes(DATA, size::<file_dedupe_range>() + destinations);
        }
        _ => return false,
    }
    true
}
