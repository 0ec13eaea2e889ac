//! Calls on descriptors: the engine's own are hidden, and those that lead to output are followed.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use backspool_runtime::sys::{Errno, Result, Sysno};
use backspool_trace_format::Address;
use linux_raw_sys::general::{CLONE_FILES, F_DUPFD, F_DUPFD_CLOEXEC};

use crate::image::{Image, Running};
use crate::kernel;
use crate::threads::host::RESTART;
use crate::trace::Channel;

const CLOSE_RANGE_UNSHARE: u64 = 2;
const CLOSE_RANGE_CLOEXEC: u64 = 4;
/// The offsets of `d_reclen` and `d_name` in a `linux_dirent64`.
const ENTRY_LENGTH: usize = 16;
const ENTRY_NAME: usize = 19;

impl Running {
    /// A call whose first argument is a descriptor.
    pub(super) fn call_on_descriptor(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let (descriptor, second) = (arguments[0] as i32, arguments[1] as i32);
        if self.thread().descriptors().is_reserved(descriptor) {
            return Err(Errno::EBADF);
        }
        if matches!(name, Sysno::dup2 | Sysno::dup3) {
            self.thread().descriptors().vacate(second)?;
            let socket = self.thread().descriptors().reserved.socket;
            self.journal.set_channel(Channel(socket));
        }
        let result = self.perform(name as u32, arguments);
        let copies = match name {
            Sysno::fcntl => matches!(second as u32, F_DUPFD | F_DUPFD_CLOEXEC),
            _ => matches!(name, Sysno::dup | Sysno::dup2 | Sysno::dup3),
        };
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

impl Image {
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
        if length == 0 || self.thread().descriptors().is_on_disk(folder) {
            return Ok(length);
        }
        let path = kernel::path_of(folder);
        if !path.starts_with(b"/proc/") || !(path.ends_with(b"/fd") || path.ends_with(b"/fdinfo")) {
            return Ok(length);
        }
        let hidden =
            self.thread().descriptors().reserved.all().map(|descriptor| format!("{descriptor}"));
        let (mut entries, mut shown) = (vec![0; length as usize], Vec::new());
        self.read(address, &mut entries)?;
        let mut rest = &entries[..];
        while let Some(&size) = rest.get(ENTRY_LENGTH..).and_then(<[u8]>::first_chunk) {
            let entry;
            (entry, rest) =
                rest.split_at(usize::from(u16::from_le_bytes(size)).clamp(ENTRY_NAME, rest.len()));
            let name = CStr::from_bytes_until_nul(&entry[ENTRY_NAME..]).unwrap_or_default();
            if !hidden.iter().any(|hidden| hidden.as_bytes() == name.to_bytes()) {
                shown.extend_from_slice(entry);
            }
        }
        self.store(address, &shown).map(|()| shown.len() as u64)
    }
}
