//! Calls on paths: files that are opened, and the names under `/proc` that must show the guest.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::str;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, NoteKind};
use linux_raw_sys::general::*;

use crate::image::{Image, Running};
use crate::kernel::{self, File};

/// The folder that a call's path is relative to, and the index of the path.
fn operands(name: Sysno, arguments: &[u64; 6]) -> (i32, usize) {
    match name {
        Sysno::open | Sysno::creat | Sysno::stat | Sysno::readlink | Sysno::truncate => {
            (AT_FDCWD, 0)
        }
        _ => (arguments[0] as i32, 1),
    }
}

/// Whether `open` or `openat` can only open a folder, which needs no care.
pub fn opens_folder(name: Sysno, arguments: &[u64; 6]) -> bool {
    arguments[operands(name, arguments).1 + 1] as u32 & O_DIRECTORY != 0
}

/// The descriptor that `path` is another name for.
fn aliased_descriptor(path: &[u8]) -> Option<i32> {
    match path {
        b"/dev/stdout" => Some(1),
        b"/dev/stderr" => Some(2),
        _ => {
            let number =
                path.strip_prefix(b"/dev/fd/").or_else(|| path.strip_prefix(b"/proc/self/fd/"))?;
            str::from_utf8(number).ok()?.parse().ok()
        }
    }
}

impl Image {
    /// If `path` is the `exe` link of a recorded process, a link to the program that it runs.
    pub(super) fn instead_of_host(&self, folder: i32, path: &CStr) -> Option<CString> {
        let process = path
            .to_bytes()
            .strip_suffix(b"exe")
            .filter(|process| matches!(process.last(), None | Some(b'/')))?;
        let reserved = self.thread().descriptors().reserved;
        if kernel::read_link(folder, path).ok()? != kernel::path_of(reserved.host) {
            return None;
        }
        CString::new([process, format!("fd/{}", reserved.program).as_bytes()].concat()).ok()
    }

    fn before_truncating(&mut self, folder: i32, path: &CStr) -> Result<()> {
        let program = self.instead_of_host(folder, path);
        let path = program.as_deref().unwrap_or(path);
        let Ok(status) = kernel::status_at(folder, path, 0) else { return Ok(()) };
        self.before_writing(&status, || File::open_at(folder, path, O_RDONLY))
    }

    /// Puts the guest's own listing in place of the host's, under the same descriptor.
    fn replace_listing(&self, descriptor: i32, flags: u32) -> Result<()> {
        let (mut hosts, mut page) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = kernel::read_at(descriptor, hosts.len() as u64, &mut page)? {
            hosts.extend_from_slice(&page[..count]);
        }
        let listing = File::holding(c"maps", &self.list_mappings(&hosts))?;
        kernel::plain(
            Sysno::dup3,
            [listing.0 as u64, descriptor as u64, (flags & O_CLOEXEC).into()],
        )
        .map(drop)
    }

    /// Whether `descriptor` is a file of this name in the folder of a thread that uses this memory.
    fn is_own_process_file(&self, descriptor: i32, path: &[u8], name: &[u8]) -> bool {
        let task = || {
            let real = kernel::path_of(descriptor);
            let task =
                real.strip_suffix(name)?.strip_suffix(b"/")?.rsplit(|&byte| byte == b'/').next()?;
            str::from_utf8(task).ok()?.parse::<u32>().ok().filter(|_| real.starts_with(b"/proc/"))
        };
        // `/proc` may belong to another pid namespace than the guest.
        let is_by_name =
            || path.starts_with(b"/proc/self/") || path.starts_with(b"/proc/thread-self/");
        path.ends_with(name)
            && task().is_some_and(|task| {
                is_by_name() || task == self.identity.pid || self.threads.with_tid(task).is_some()
            })
    }
}

impl Running {
    fn perform_on(&mut self, name: Sysno, arguments: &[u64; 6], path: &CStr) -> Result {
        let ((folder, index), mut arguments) = (operands(name, arguments), *arguments);
        let program = self.instead_of_host(folder, path);
        if let Some(program) = &program {
            arguments[index] = sys::input(program.as_c_str());
        }
        self.perform(name as u32, &arguments)
    }

    /// Whether the call's path may be the `exe` link of a process.
    pub(super) fn may_name_host(&self, name: Sysno, arguments: &[u64; 6]) -> bool {
        let (path, mut short) = (Address(arguments[operands(name, arguments).1]), [0; 64]);
        self.read_string_into(path, &mut short).is_ok_and(|path| path.ends_with(b"exe"))
    }

    pub(super) fn call_on_path(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let (folder, index) = operands(name, arguments);
        let Ok(path) = self.read_path(Address(arguments[index])) else {
            return self.perform(name as u32, arguments);
        };
        if name == Sysno::truncate {
            self.before_truncating(folder, &path)?;
        }
        self.perform_on(name, arguments, &path)
    }

    pub(super) fn open_file(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let (folder, index) = operands(name, arguments);
        let Ok(path) = self.read_path(Address(arguments[index])) else {
            return self.perform(name as u32, arguments);
        };
        let flags = match name {
            Sysno::creat => O_CREAT | O_WRONLY | O_TRUNC,
            Sysno::openat2 => self.read_value(Address(arguments[2])).unwrap_or(0),
            _ => arguments[index + 1] as u32,
        };
        if flags & (O_TRUNC | O_EXCL | O_PATH) == O_TRUNC {
            self.before_truncating(folder, &path)?;
        }
        let descriptor = self.perform_on(name, arguments, &path)? as i32;
        if flags & (O_DIRECTORY | O_PATH) == 0 {
            self.opened(descriptor, path.to_bytes(), flags)
                .inspect_err(|_| drop(File(descriptor)))?;
        }
        Ok(descriptor as u64)
    }

    fn opened(&mut self, descriptor: i32, path: &[u8], flags: u32) -> Result<()> {
        let writable = flags & O_ACCMODE != O_RDONLY;
        if writable && path.ends_with(b"mem") && kernel::path_of(descriptor).starts_with(b"/proc/")
        {
            self.refuse(Errno::EACCES, "writing memory through /proc")?;
        }
        if [&b"maps"[..], b"smaps"]
            .iter()
            .any(|name| self.is_own_process_file(descriptor, path, name))
        {
            self.replace_listing(descriptor, flags)?;
        }
        if let Some(original) = aliased_descriptor(path) {
            self.thread().descriptors().duplicated(original, descriptor);
        }
        if writable && flags & (O_TRUNC | O_EXCL) == 0 {
            self.before_writing(&kernel::status(descriptor)?, || {
                File::open(&kernel::link_to(descriptor), O_RDONLY)
            })?;
        }
        if self.journal.is_news(&[path, &[writable.into()]].concat()) {
            self.note(NoteKind::FileOpened { path: path.into(), writable });
        }
        Ok(())
    }
}
