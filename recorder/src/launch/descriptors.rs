//! Descriptors by number.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use backspool_trace_format::OutputStream;
use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::fstat;

use super::inherited::Inherited;

/// `select` goes no higher, and a higher descriptor makes every fork copy a larger table.
const CEILING: u64 = 1024;

fn flags(descriptor: RawFd) -> Option<i32> {
    // SAFETY: it takes no pointer and changes nothing.
    Errno::result(unsafe { libc::fcntl(descriptor, libc::F_GETFD) }).ok()
}

pub fn is_open(descriptor: RawFd) -> bool {
    flags(descriptor).is_some()
}

fn soft_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(CEILING, |(soft, _)| soft)
}

/// The first of the highest `length` free descriptors in a row, where the guest is least likely
/// to meet them.
pub fn highest_free_run(length: RawFd) -> io::Result<RawFd> {
    let top = soft_limit().min(CEILING) as RawFd;
    let is_free = |&first: &RawFd| !(first..first + length).any(is_open);
    (3..=top - length).rev().find(is_free).ok_or(Errno::EMFILE.into())
}

/// Copies descriptors to free numbers from `first` on. The copies stay open across an exec.
pub fn copy_to<const N: usize>(
    first: RawFd,
    sources: [BorrowedFd<'_>; N],
) -> io::Result<[OwnedFd; N]> {
    let mut copies = Vec::new();
    for (source, number) in sources.iter().zip(first..) {
        // SAFETY: it takes no pointer, and never closes a descriptor as `dup2` would.
        let copy =
            Errno::result(unsafe { libc::fcntl(source.as_raw_fd(), libc::F_DUPFD, number) })?;
        // SAFETY: the kernel has just made it, and nothing else owns it.
        let copy = unsafe { OwnedFd::from_raw_fd(copy) };
        copies.extend((copy.as_raw_fd() == number).then_some(copy));
    }
    copies.try_into().map_err(|_| Errno::EMFILE.into())
}

/// The inherited descriptors that lead to stdout or stderr, as after `3>&1`.
pub fn outputs(inherited: &Inherited) -> Vec<(RawFd, OutputStream)> {
    let identity = |descriptor| {
        flags(descriptor).filter(|&flags| flags == 0 && !inherited.was_closed(descriptor))?;
        // SAFETY: it is open, and this process has no other thread to close it.
        let status = fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?;
        Some((status.st_dev, status.st_ino))
    };
    let standard = [(1, OutputStream::Stdout), (2, OutputStream::Stderr)];
    let mut outputs: Vec<_> =
        standard.into_iter().filter(|(fd, _)| identity(*fd).is_some()).collect();
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let others = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    outputs.extend(others.filter(|&other: &RawFd| other > 2).filter_map(|other| {
        let file = Some(identity(other)?);
        Some((other, standard.iter().find(|(descriptor, _)| identity(*descriptor) == file)?.1))
    }));
    outputs
}

/// Closes every descriptor but these.
///
/// # Safety
///
/// Nothing that owns another descriptor may be used or dropped afterwards.
pub unsafe fn close_all_but(kept: &mut [RawFd]) {
    kept.sort_unstable();
    let mut first = 0;
    for end in kept.iter().copied().chain([RawFd::MAX]) {
        // SAFETY: the caller gives these up.
        if first < end && unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) } != 0 {
            // Older container profiles refuse `close_range`.
            for descriptor in first..end.min(soft_limit().min(1 << 16) as RawFd) {
                // SAFETY: as above.
                unsafe { libc::close(descriptor) };
            }
        }
        first = end.saturating_add(1);
    }
}
