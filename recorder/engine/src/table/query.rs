//! The few questions that the table puts to the kernel before a call.

use linux_raw_sys::general::{F_GETFL, O_ACCMODE, O_RDONLY};
use linux_raw_sys::net::{SO_LINGER, SOL_SOCKET, linger};
use syscalls::Sysno;

use super::ipc::{IPC_STAT, SEMAPHORE_COUNT_OFFSET, SEMAPHORE_STATUS_SIZE};
use crate::plan::Inspect;

/// Whether closing this descriptor could keep other threads waiting for its unsent data, which it
/// does even in non-blocking mode.
pub fn lingers(guest: &dyn Inspect, descriptor: i32) -> bool {
    if guest.is_alone() {
        return false;
    }
    let mut option = linger { l_onoff: 0, l_linger: 0 };
    let mut length = size_of::<linger>() as u32;
    let (value, length) = (&raw mut option as u64, &raw mut length as u64);
    let arguments = [descriptor as u64, SOL_SOCKET.into(), SO_LINGER.into(), value, length, 0];
    // SAFETY: both pointers are to locals, and the length is that of the option.
    unsafe { guest.query(Sysno::getsockopt as u32, arguments) };
    option.l_onoff != 0 && option.l_linger != 0
}

/// Whether this descriptor is open for reading alone.
pub fn is_read_only(guest: &dyn Inspect, descriptor: i32) -> bool {
    let arguments = [descriptor as u64, F_GETFL.into(), 0, 0, 0, 0];
    // SAFETY: no argument is a pointer.
    let flags = unsafe { guest.query(Sysno::fcntl as u32, arguments) };
    flags >= 0 && flags as u32 & O_ACCMODE == O_RDONLY
}

/// How many semaphores a System V set has, or zero if the guest may not read it.
pub fn semaphore_count(guest: &dyn Inspect, set: i32) -> u64 {
    let mut status = [0u64; SEMAPHORE_STATUS_SIZE as usize / 8];
    let arguments = [set as u64, 0, IPC_STAT.into(), &raw mut status as u64, 0, 0];
    // SAFETY: the pointer is to a local as large as a `semid64_ds`.
    unsafe { guest.query(Sysno::semctl as u32, arguments) };
    status[SEMAPHORE_COUNT_OFFSET as usize / 8]
}
