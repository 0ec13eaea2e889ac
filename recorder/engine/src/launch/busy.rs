//! `ETXTBSY`: a file cannot be both run and open for writing.
//!
//! The kernel sees to that only for the host binary. So an image holds a lock on a byte of its
//! program that no file reaches, and the recording's writers look for it.

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use linux_raw_sys::general::{
    AT_EACCESS, AT_EMPTY_PATH, F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_WRLCK, O_RDONLY, S_IFREG, W_OK,
    flock, stat,
};

use crate::kernel::{self, File};
use crate::memory::is_installed;

const LAST_BYTE: i64 = i64::MAX;

fn lock(file: &File, command: u32, kind: u32) -> Result<flock> {
    let mut lock =
        flock { l_type: kind as i16, l_whence: 0, l_start: LAST_BYTE, l_len: 1, l_pid: 0 };
    // SAFETY: the kernel writes only the `flock`.
    unsafe { sys::call(Sysno::fcntl, [file.0 as u64, command.into(), sys::output(&mut lock)]) }?;
    Ok(lock)
}

/// The descriptor that keeps writers from `program` for as long as it is open.
pub fn mark_running(program: File) -> File {
    // Many processes run the same installed programs, and the kernel keeps locks in a list.
    if is_installed(program.0) {
        return program;
    }
    // The lock would last as long as any mapping of its description, a snapshot's included.
    let Ok(own) = File::open(&kernel::link_to(program.0), O_RDONLY) else { return program };
    let _ = lock(&own, F_OFD_SETLK, F_RDLCK);
    own
}

/// Fails if the file is a running program that could otherwise be written. `open` opens it.
pub fn check_not_running(status: &stat, open: impl FnOnce() -> Result<File>) -> Result<()> {
    let is_program = kernel::file_type(status) == S_IFREG && status.st_mode & 0o111 != 0;
    let Some(Ok(file)) = is_program.then(open) else { return Ok(()) };
    let is_running = lock(&file, F_OFD_GETLK, F_WRLCK)
        .is_ok_and(|held| held.l_type == F_RDLCK as i16 && held.l_start == LAST_BYTE);
    let flags = AT_EACCESS | AT_EMPTY_PATH;
    let arguments = [file.0 as u64, sys::input(c""), W_OK.into(), flags.into()];
    // SAFETY: the kernel reads only the path.
    let is_busy = is_running && unsafe { sys::call(Sysno::faccessat2, arguments) }.is_ok();
    if is_busy { Err(Errno::ETXTBSY) } else { Ok(()) }
}

/// Fails if anyone has `program` open for writing. Linux says so before it reads the arguments of
/// an exec, since 6.8.
pub fn check_not_written(program: &File) -> Result<()> {
    const UNREADABLE: u64 = u64::MAX << 12;
    let arguments = [program.0 as u64, sys::input(c""), UNREADABLE, 0, AT_EMPTY_PATH.into()];
    // SAFETY: with such a list of arguments it always fails.
    match unsafe { sys::call(Sysno::execveat, arguments) } {
        Err(Errno::ETXTBSY) => Err(Errno::ETXTBSY),
        _ => Ok(()),
    }
}
