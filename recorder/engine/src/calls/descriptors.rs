//! Calls on descriptors: the engine's own are hidden, and those that lead to output are followed.

use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use backspool_runtime::sys::{Errno, Result, Sysno};
use backspool_trace_format::Address;
use linux_raw_sys::general::{CLONE_FILES, F_DUPFD, F_DUPFD_CLOEXEC, RLIMIT_NOFILE};

use crate::image::{Image, Running};
use crate::kernel;
use crate::threads::host::RESTART;
use crate::trace::Channel;

const CLOSE_RANGE_UNSHARE: u64 = 2;
const CLOSE_RANGE_CLOEXEC: u64 = 4;

impl Running {
    /// A call that may close or copy its first argument.
    pub(super) fn call_on_descriptor(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let (descriptor, second) = (arguments[0] as i32, arguments[1] as i32);
        if matches!(name, Sysno::dup2 | Sysno::dup3) {
            self.thread().descriptors().vacate(second)?;
            let socket = self.thread().descriptors().reserved.socket;
            self.journal.set_channel(Channel(socket));
        }
        let mut result = self.perform(name as u32, arguments);
        let copies = match name {
            Sysno::fcntl => matches!(second as u32, F_DUPFD | F_DUPFD_CLOEXEC),
            _ => matches!(name, Sysno::dup | Sysno::dup2 | Sysno::dup3),
        };
        let wanted = if name == Sysno::fcntl { arguments[2] as i32 } else { second };
        if copies
            && name != Sysno::dup
            && matches!(result, Err(Errno::EBADF | Errno::EINVAL))
            && self.thread().limits.borrow().is_kept_back(wanted)
        {
            result =
                kernel::with_limit_lifted(RLIMIT_NOFILE, || self.perform(name as u32, arguments));
        }
        match result {
            Err(RESTART) => {}
            // It is closed even if the call fails.
            _ if name == Sysno::close => {
                self.thread().descriptors().closed(descriptor..=descriptor)
            }
            Ok(copy) if copies => self.thread().descriptors().duplicated(descriptor, copy as i32),
            _ => {}
        }
        result
    }

    pub(super) fn unshare(&mut self, arguments: &[u64; 6]) -> Result {
        self.perform(Sysno::unshare as u32, arguments)?;
        if arguments[0] & u64::from(CLONE_FILES) != 0 {
            self.thread_mut().unshare_descriptors();
        }
        Ok(0)
    }

    pub(super) fn list_folder(&mut self, arguments: &[u64; 6]) -> Result {
        loop {
            let length = self.perform(Sysno::getdents64 as u32, arguments)?;
            let shown =
                self.hide_reserved_entries(arguments[0] as i32, Address(arguments[1]), length)?;
            if shown > 0 || length == 0 {
                return Ok(shown);
            }
        }
    }
}

/// The arguments of a call that are descriptors.
fn descriptor_arguments(name: Sysno) -> &'static [usize] {
    use Sysno::*;
    match name {
        read | write | pread64 | pwrite64 | readv | writev | preadv | pwritev | preadv2
        | pwritev2 | close | dup | dup2 | dup3 | fcntl | ioctl | lseek | flock | fsync
        | fdatasync | syncfs | fstat | newfstatat | statx | fstatfs | ftruncate | fallocate
        | fadvise64 | readahead | fchdir | fchmod | fchown | fchownat | utimensat | faccessat2
        | readlinkat | execveat | fgetxattr | fsetxattr | flistxattr | fremovexattr | getdents
        | getdents64 | vmsplice | sendto | sendmsg | sendmmsg | recvfrom | recvmsg | recvmmsg
        | shutdown | bind | listen | connect | accept | accept4 | getsockname | getpeername
        | getsockopt | setsockopt => &[0],
        sendfile | tee => &[0, 1],
        splice | copy_file_range | epoll_ctl => &[0, 2],
        mmap => &[4],
        _ => &[],
    }
}

impl Image {
    /// Turns any of the engine's descriptors among the arguments into one that is not open.
    #[inline]
    pub(super) fn hide_reserved(&self, name: Sysno, mut arguments: [u64; 6]) -> [u64; 6] {
        for &index in descriptor_arguments(name) {
            if self.thread().descriptors().is_reserved(arguments[index] as i32) {
                arguments[index] = i32::MAX as u64;
            }
        }
        arguments
    }
    pub(super) fn close_range(&mut self, first: u32, last: u32, flags: u64) -> Result {
        if first > last {
            return Err(Errno::EINVAL);
        }
        let mut reserved =
            self.thread().descriptors().reserved.all().map(|descriptor| descriptor as u64);
        reserved.sort_unstable();
        let mut start = u64::from(first);
        for end in reserved.into_iter().chain([u64::MAX]).map(|end| end.min(u64::from(last) + 1)) {
            if start < end {
                kernel::plain(Sysno::close_range, [start, end - 1, flags])?;
            }
            start = start.max(end + 1);
        }
        if flags & CLOSE_RANGE_UNSHARE != 0 {
            self.thread_mut().unshare_descriptors();
        }
        if flags & CLOSE_RANGE_CLOEXEC == 0 {
            let [first, last] = [first, last].map(|number| number.min(i32::MAX as u32) as i32);
            self.thread().descriptors().closed(first..=last);
        }
        Ok(0)
    }

    /// Takes the engine's descriptors out of a listing of `/proc/PID/fd`, and returns its new length.
    fn hide_reserved_entries(&mut self, folder: i32, address: Address, length: u64) -> Result {
        let reserved = self.thread().descriptors().reserved.all();
        let is_hidden = |name: &CStr| {
            let number = || name.to_str().ok()?.parse().ok();
            name.to_bytes().first().is_some_and(u8::is_ascii_digit)
                && number().is_some_and(|number| reserved.contains(&number))
        };
        let mut entries = vec![0; length as usize];
        self.read(address, &mut entries)?;
        let is_listing = || {
            let path = kernel::path_of(folder);
            path.starts_with(b"/proc/") && (path.ends_with(b"/fd") || path.ends_with(b"/fdinfo"))
        };
        if !kernel::folder_entries(&entries).any(|(name, _)| is_hidden(name)) || !is_listing() {
            return Ok(length);
        }
        let shown = kernel::folder_entries(&entries).filter(|(name, _)| !is_hidden(name));
        let shown: Vec<u8> = shown.flat_map(|(_, entry)| entry).copied().collect();
        self.store(address, &shown).map(|()| shown.len() as u64)
    }
}
