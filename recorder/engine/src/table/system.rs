//! The machine as a whole: its identity, randomness, log, keys and security modules.

use linux_raw_sys::errno::EOPNOTSUPP;
use linux_raw_sys::system::{self as kernel, new_utsname};
use syscalls::Sysno::{self, *};

use super::call::Call;
use super::refuse;
use crate::plan::{Treatment, Written};

const SYSLOG_ACTION_READ: u32 = 2;
const SYSLOG_ACTION_READ_CLEAR: u32 = 4;

const KEYCTL_DESCRIBE: u32 = 6;
const KEYCTL_READ: u32 = 11;
const KEYCTL_GET_SECURITY: u32 = 17;
const KEYCTL_DH_COMPUTE: u32 = 23;
const KEYCTL_PKEY_QUERY: u32 = 24;
const KEYCTL_PKEY_ENCRYPT: u32 = 25;
const KEYCTL_PKEY_SIGN: u32 = 27;
const KEYCTL_CAPABILITIES: u32 = 31;
const KEYCTL_WATCH_KEY: u32 = 32;
pub(super) const KEY_QUERY_SIZE: u64 = 56;
pub(super) const KEY_OUTPUT_LENGTH_OFFSET: u64 = 8;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        getrandom => call.fills(0, call.arguments[1]),
        uname => call.writes::<new_utsname>(0),
        sysinfo => call.writes::<kernel::sysinfo>(0),
        syslog => {
            let action = call.unsigned(0);
            call.may_block_unless(action != SYSLOG_ACTION_READ);
            if (SYSLOG_ACTION_READ..=SYSLOG_ACTION_READ_CLEAR).contains(&action) {
                call.fills(1, call.count(2));
            }
        }
        keyctl => return Some(key_command(call)),
        lsm_get_self_attr => security_list(call, 1),
        lsm_list_modules => security_list(call, 0),
        request_key | init_module | finit_module | delete_module | kexec_load | kexec_file_load
        | reboot | vhangup => call.may_block(),
        sethostname
        | setdomainname
        | add_key
        | lsm_set_self_attr
        | landlock_create_ruleset
        | landlock_add_rule
        | landlock_restrict_self => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}

/// A list in one argument and a pointer to its size in the next. `E2BIG` leaves part of the list.
fn security_list(call: &mut Call, index: usize) {
    call.buffer(index, call.load_count(call.arguments[index + 1], 0), Written::Always);
    call.always_writes::<u32>(index + 1);
}

fn key_command(call: &mut Call) -> Treatment {
    let arguments = call.arguments;
    match call.unsigned(0) {
        // These return the size that they need, and may then write nothing.
        KEYCTL_DESCRIBE | KEYCTL_READ | KEYCTL_GET_SECURITY | KEYCTL_DH_COMPUTE => {
            call.writes_bytes(2, arguments[3]);
        }
        KEYCTL_CAPABILITIES => call.writes_bytes(1, arguments[2]),
        KEYCTL_PKEY_QUERY => call.writes_bytes(4, KEY_QUERY_SIZE),
        KEYCTL_PKEY_ENCRYPT..=KEYCTL_PKEY_SIGN => {
            call.fills(4, call.load_count(arguments[1], KEY_OUTPUT_LENGTH_OFFSET));
        }
        0..=KEYCTL_WATCH_KEY => {}
        _ => return refuse(EOPNOTSUPP, "an unknown keyctl command"),
    }
    // Looking up a key waits while it is under construction.
    call.may_block();
    Treatment::Pass
}
