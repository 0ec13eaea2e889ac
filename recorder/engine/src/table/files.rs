//! Calls on names, folders, attributes and mounts.

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::{self as kernel, XATTR_LIST_MAX, XATTR_SIZE_MAX, xattr_args};
use syscalls::Sysno::{self, *};

use super::call::{Call, size};
use super::refuse;
use crate::plan::{Pointer, Treatment, Written};

const USTAT_SIZE: u64 = 32;
/// `sysfs` copies the name of a file system without being told the size of the buffer.
const LONGEST_FILE_SYSTEM_NAME: u64 = 256;
const LONGEST_HANDLE: u64 = 128;

/// Quota commands that write, with the size of their answer.
pub(super) const QUOTA_ANSWERS: [(&str, u32, u64); 8] = [
    ("Q_GETFMT", 0x80_0004, 4),
    ("Q_GETINFO", 0x80_0005, 24),
    ("Q_GETQUOTA", 0x80_0007, 72),
    ("Q_GETNEXTQUOTA", 0x80_0009, 72),
    ("Q_XGETQUOTA", 0x5803, 112),
    ("Q_XGETQSTAT", 0x5805, 80),
    ("Q_XGETQSTATV", 0x5808, 160),
    ("Q_XGETNEXTQUOTA", 0x5809, 112),
];

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    let arguments = call.arguments;
    match name {
        stat | lstat | fstat => call.writes::<kernel::stat>(1),
        newfstatat => call.writes::<kernel::stat>(2),
        statx => call.writes::<kernel::statx>(4),
        statfs | fstatfs => call.writes::<kernel::statfs>(1),
        ustat => call.writes_bytes(1, USTAT_SIZE),
        cachestat => call.writes::<kernel::cachestat>(2),
        file_getattr => call.writes_bytes(2, arguments[3]),
        getdents | getdents64 => call.fills(1, call.unsigned(2).into()),
        getcwd => call.fills(0, arguments[1]),
        readlink => call.fills(1, call.count(2)),
        readlinkat => call.fills(2, call.count(3)),
        name_to_handle_at => names_handle(call),
        // It waits for the holder of a lease.
        truncate => call.may_block(),
        access | faccessat | faccessat2 | chdir | fchdir | chroot | umask | mkdir | mkdirat
        | rmdir | mknod | mknodat | link | linkat | symlink | symlinkat | unlink | unlinkat
        | rename | renameat | renameat2 | chmod | fchmod | fchmodat | fchmodat2 | chown
        | fchown | lchown | fchownat | utime | utimes | futimesat | utimensat | file_setattr => {}

        getxattr | lgetxattr | fgetxattr => call.fills(2, arguments[3].min(XATTR_SIZE_MAX.into())),
        listxattr | llistxattr | flistxattr => {
            call.fills(1, arguments[2].min(XATTR_LIST_MAX.into()));
        }
        listxattrat => call.fills(3, arguments[4].min(XATTR_LIST_MAX.into())),
        getxattrat => {
            let request = call.buffer(4, arguments[5].max(size::<xattr_args>()), Written::Never);
            let capacity = call.load(arguments[4], 8).map_or(0, u32::from_le_bytes);
            let capacity = capacity.min(XATTR_SIZE_MAX).into();
            call.plan.buffer(Pointer::Field(request, 0), capacity, Written::ResultTimes(1));
        }
        setxattr | lsetxattr | fsetxattr | setxattrat | removexattr | lremovexattr
        | fremovexattr | removexattrat => {}

        statmount => call.writes_bytes(1, arguments[2]),
        listmount => call.fills_array(1, arguments[2], size_of::<u64>()),
        sysfs if call.int(0) == 2 => call.writes_bytes(2, LONGEST_FILE_SYSTEM_NAME),
        quotactl => return Some(quota(call, 0)),
        quotactl_fd => return Some(quota(call, 1)),
        // The file system may be served by another guest thread.
        mount | umount2 | fsconfig | swapon | swapoff => call.may_block(),
        sysfs | pivot_root | open_tree | open_tree_attr | move_mount | fsopen | fsmount
        | fspick | mount_setattr | acct => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}

/// Both answers are also written with `EOVERFLOW`, which is how a caller learns the size.
fn names_handle(call: &mut Call) {
    let capacity = call.load_count(call.arguments[2], 0).min(LONGEST_HANDLE);
    call.buffer(2, size::<[u32; 2]>() + capacity, Written::Always);
    if call.has(4, kernel::AT_HANDLE_MNT_ID_UNIQUE) {
        call.always_writes::<u64>(3);
    } else {
        call.always_writes::<i32>(3);
    }
}

fn quota(call: &mut Call, index: usize) -> Treatment {
    let command = call.unsigned(index) >> 8;
    match QUOTA_ANSWERS.iter().find(|(_, known, _)| *known == command) {
        Some(&(_, _, size)) => call.writes_bytes(3, size),
        None if matches!(command, 0x80_0001..=0x80_0008 | 0x5801..=0x5807) => call.may_block(),
        None => return refuse(EINVAL, "an unknown quotactl command"),
    }
    Treatment::Pass
}
