//! Calls that open, copy, control and close descriptors.

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general as kernel;
use syscalls::Sysno::{self, *};

use super::call::Call;
use super::{query, refuse};
use crate::plan::Treatment;

/// `FAN_CLASS_CONTENT | FAN_CLASS_PRE_CONTENT`.
const FANOTIFY_PERMISSION_CLASSES: u32 = 0x4 | 0x8;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        open => opens(call, call.unsigned(1)),
        openat | open_by_handle_at => opens(call, call.unsigned(2)),
        openat2 => opens(call, call.load_word(call.arguments[2], 0).unwrap_or(0) as u32),
        creat => call.may_block(),
        close => closes(call, 0),
        dup2 | dup3 => closes(call, 1),
        close_range => return Some(Treatment::Engine),
        pipe | pipe2 => call.writes::<[i32; 2]>(0),
        flock => call.may_block_unless(call.has(1, kernel::LOCK_NB | kernel::LOCK_UN)),
        fcntl => return Some(control(call)),
        ioctl => return Some(super::ioctl::describe(call)),
        // Any access to a file would wait for the listener, which may be another guest thread.
        fanotify_init if call.has(0, FANOTIFY_PERMISSION_CLASSES) => {
            return Some(refuse(EINVAL, "fanotify permission events"));
        }
        dup | eventfd | eventfd2 | memfd_create | inotify_init | inotify_init1
        | inotify_add_watch | inotify_rm_watch | fanotify_init | fanotify_mark => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}

/// Opening waits for the other end of a FIFO, a terminal's carrier or the holder of a lease.
fn opens(call: &mut Call, flags: u32) {
    let new_file = kernel::O_CREAT | kernel::O_EXCL;
    let immediate = kernel::O_NONBLOCK | kernel::O_DIRECTORY | kernel::O_PATH;
    call.may_block_unless(flags & immediate != 0 || flags & new_file == new_file);
}

fn closes(call: &mut Call, index: usize) {
    call.may_block_unless(!query::lingers(call.guest, call.int(index)));
}

fn control(call: &mut Call) -> Treatment {
    use kernel::*;
    match call.unsigned(1) {
        F_SETLKW | F_OFD_SETLKW => call.may_block(),
        F_GETLK | F_OFD_GETLK => call.writes::<kernel::flock>(2),
        F_GETOWN_EX => call.writes::<f_owner_ex>(2),
        F_GETOWNER_UIDS => call.writes::<[u32; 2]>(2),
        F_GET_RW_HINT | F_GET_FILE_RW_HINT => call.writes::<u64>(2),
        F_DUPFD | F_DUPFD_CLOEXEC | F_DUPFD_QUERY | F_CREATED_QUERY | F_GETFD | F_SETFD
        | F_GETFL | F_SETFL | F_SETLK | F_OFD_SETLK | F_GETOWN | F_SETOWN | F_SETOWN_EX
        | F_GETSIG | F_SETSIG | F_GETLEASE | F_SETLEASE | F_NOTIFY | F_GETPIPE_SZ
        | F_SETPIPE_SZ | F_GET_SEALS | F_ADD_SEALS | F_SET_RW_HINT | F_SET_FILE_RW_HINT => {}
        _ => return refuse(EINVAL, "an unknown fcntl command"),
    }
    Treatment::Pass
}
