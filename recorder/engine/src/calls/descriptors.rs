//! Calls on descriptors: the engine's own are hidden, and those that lead to output are followed.

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use backspool_runtime::sys::{Errno, Result, Sysno};
use backspool_trace_format::{Address, Span};
use linux_raw_sys::general::{CLONE_FILES, F_DUPFD, F_DUPFD_CLOEXEC, RLIMIT_NOFILE};

use crate::image::{Image, Running};
use crate::kernel;
use crate::threads::host::RESTART;
use crate::trace::Channel;

const CLOSE_RANGE_UNSHARE: u64 = 2;
const CLOSE_RANGE_CLOEXEC: u64 = 4;

impl Running {
    /// Frees the number that a descriptor is about to be copied to, if it is one of the engine's.
    pub(super) fn vacate(&mut self, number: i32) -> Result<()> {
        self.thread().descriptors().vacate(number)?;
        let socket = self.thread().descriptors().reserved.socket;
        self.journal.set_channel(Channel(socket));
        Ok(())
    }

    /// Amends the result of a call that closed, copied or listed descriptors.
    #[inline(always)]
    pub(super) fn follow_descriptors(
        &mut self,
        number: u32,
        arguments: &[u64; 6],
        result: Result,
    ) -> Result {
        use Sysno::{close, dup, dup2, dup3, fcntl, getdents64};
        let is = |name: &Sysno| name.id() as u32 == number;
        match [close, dup, dup2, dup3, fcntl, getdents64].into_iter().find(is) {
            Some(getdents64) => self.after_listing(arguments, result?),
            Some(name) => self.after_close_or_copy(name, arguments, result),
            None => result,
        }
    }

    #[inline(never)]
    fn after_close_or_copy(
        &mut self,
        name: Sysno,
        arguments: &[u64; 6],
        mut result: Result,
    ) -> Result {
        let (descriptor, second) = (arguments[0] as i32, arguments[1] as i32);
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

    #[inline(never)]
    fn after_listing(&mut self, arguments: &[u64; 6], mut length: u64) -> Result {
        while length > 0 {
            match self.hide_reserved_entries(arguments[0] as i32, Address(arguments[1]), length)? {
                0 => length = self.perform(Sysno::getdents64 as u32, arguments)?,
                shown => return Ok(shown),
            }
        }
        Ok(0)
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
    pub(super) fn hide_reserved(&self, name: Sysno, arguments: &mut [u64; 6]) {
        for &index in descriptor_arguments(name) {
            if self.thread().descriptors().is_reserved(arguments[index] as i32) {
                arguments[index] = i32::MAX as u64;
            }
        }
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
        let is_hidden = |name: &[u8]| {
            let number = || CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?.parse().ok();
            name.first().is_some_and(u8::is_ascii_digit)
                && number().is_some_and(|number| reserved.contains(&number))
        };
        let entries = match self.machine.memory.plain_bytes(Span::new(address, length)) {
            Some(entries) => Cow::Borrowed(entries),
            None => {
                let mut entries = vec![0; length as usize];
                self.read(address, &mut entries)?;
                Cow::Owned(entries)
            }
        };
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
