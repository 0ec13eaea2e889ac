//! Calls that move data through a descriptor of any kind.

use linux_raw_sys::general::{RWF_NOWAIT, SPLICE_F_NONBLOCK};
use syscalls::Sysno::{self, *};

use super::call::{Call, Flow};
use super::query;
use crate::plan::{Pointer, Treatment, Written};

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        read | pread64 => {
            call.waits_for_descriptor();
            call.fills(1, call.arguments[2]);
        }
        write | pwrite64 => {
            call.waits_for_descriptor();
            call.sends_to(0);
            call.data(Pointer::Argument(1), call.arguments[2], Flow::Out);
        }
        readv | preadv | preadv2 => {
            if name != preadv2 || !call.has(5, RWF_NOWAIT) {
                call.waits_for_descriptor();
            }
            call.vector_arguments(Flow::In(Written::ShareOfResult));
        }
        writev | pwritev | pwritev2 => {
            if name != pwritev2 || !call.has(5, RWF_NOWAIT) {
                call.waits_for_descriptor();
            }
            call.sends_to(0);
            call.vector_arguments(Flow::Out);
        }
        sendfile => {
            call.may_block();
            call.sends_to(0);
            call.always_writes::<i64>(2);
        }
        splice | copy_file_range => {
            // Even with `SPLICE_F_NONBLOCK`, the end that is no pipe can block.
            call.may_block_unless(name == copy_file_range);
            call.sends_to(2);
            call.writes::<i64>(1);
            call.writes::<i64>(3);
        }
        tee => {
            call.may_block_unless(call.has(3, SPLICE_F_NONBLOCK));
            call.sends_to(1);
        }
        vmsplice => {
            // It does not heed the pipe's own non-blocking mode.
            call.may_block_unless(call.has(3, SPLICE_F_NONBLOCK));
            if query::is_read_only(call.guest, call.int(0)) {
                call.vector_arguments(Flow::In(Written::ShareOfResult));
            } else {
                call.sends_to(0);
                call.vector_arguments(Flow::Out);
            }
        }
        lseek | readahead | fadvise64 | fallocate | ftruncate => {}
        // These wait only for a disk, but for so long that other threads should run.
        fsync | fdatasync | sync | syncfs | sync_file_range => call.may_block(),
        _ => return None,
    }
    Some(Treatment::Pass)
}
