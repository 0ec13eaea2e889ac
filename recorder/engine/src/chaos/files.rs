//! Which file a system call uses, for a hunt's survey and for the notes that explain a race over it.

use alloc::vec::Vec;

use backspool_runtime::sys::Sysno::{self, *};
use backspool_runtime::sys::{self, Result};
use backspool_trace_format::{Address, FileUse, NoteKind};
use linux_raw_sys::general::{AT_FDCWD, O_ACCMODE, O_CREAT, O_RDONLY, O_TRUNC};
use xxhash_rust::xxh3::xxh3_64;

use crate::image::Image;
use crate::kernel;

/// No test races over what is in these.
const SYSTEM_FOLDERS: [&[u8]; 6] = [b"/usr/", b"/lib/", b"/lib64/", b"/etc/", b"/proc/", b"/sys/"];

#[derive(Clone, Copy)]
enum Operand {
    Descriptor(i32),
    /// A folder, and a path from there.
    Path(i32, Address),
}

/// The flags of a call that opens a file.
fn open_flags(name: Sysno, arguments: &[u64; 6]) -> Option<u32> {
    match name {
        open => Some(arguments[1] as u32),
        openat => Some(arguments[2] as u32),
        _ => None,
    }
}

fn operand(name: Sysno, arguments: &[u64; 6]) -> Option<(Operand, FileUse)> {
    let path = |index: usize| Operand::Path(AT_FDCWD, Address(arguments[index]));
    let at = |index: usize| Operand::Path(arguments[index - 1] as i32, Address(arguments[index]));
    let descriptor = Operand::Descriptor(arguments[0] as i32);
    let creates = open_flags(name, arguments).is_some_and(|flags| flags & (O_CREAT | O_TRUNC) != 0);
    let opening = if creates { FileUse::Create } else { FileUse::Look };
    Some(match name {
        open => (path(0), opening),
        openat => (at(1), opening),
        stat | lstat | access | readlink | execve | chdir => (path(0), FileUse::Look),
        newfstatat | statx | faccessat | faccessat2 | readlinkat => (at(1), FileUse::Look),
        creat | mkdir | truncate => (path(0), FileUse::Create),
        mkdirat => (at(1), FileUse::Create),
        ftruncate => (descriptor, FileUse::Create),
        unlink | rmdir => (path(0), FileUse::Remove),
        unlinkat => (at(1), FileUse::Remove),
        chmod => (path(0), FileUse::Write),
        fchmodat => (at(1), FileUse::Write),
        rename | link | symlink => (path(1), FileUse::Replace),
        symlinkat => (at(2), FileUse::Replace),
        renameat | renameat2 | linkat => (at(3), FileUse::Replace),
        read | pread64 | readv | getdents64 => (descriptor, FileUse::Read),
        write | pwrite64 | writev => (descriptor, FileUse::Write),
        flock => (descriptor, FileUse::Look),
        _ => return None,
    })
}

/// `path` from the root, with links left as they are.
pub fn absolute(folder: i32, path: &[u8]) -> Vec<u8> {
    let folder = match folder {
        _ if path.starts_with(b"/") => return path.into(),
        AT_FDCWD => kernel::working_folder(),
        _ => kernel::path_of(folder),
    };
    [&folder, &b"/"[..], path.trim_prefix(b"./")].concat()
}

impl Image {
    fn path_used(&self, operand: Operand) -> Option<Vec<u8>> {
        match operand {
            Operand::Descriptor(descriptor) => {
                let is_output = self.thread().descriptors().output(descriptor).is_some();
                (!is_output).then(|| kernel::path_of(descriptor))
            }
            Operand::Path(folder, address) => {
                let path = self.read_path(address).ok().filter(|path| !path.is_empty())?;
                Some(absolute(folder, path.to_bytes()))
            }
        }
    }

    /// A digest of the last part of the path that a call is about to use, which is the same from
    /// whichever folder it is reached, and whether the call may change the file.
    pub(super) fn file_used(&mut self, name: Sysno, arguments: &[u64; 6]) -> Option<(u32, bool)> {
        let (operand, how) = operand(name, arguments)?;
        let path = self.path_used(operand)?;
        let writes = !matches!(how, FileUse::Look | FileUse::Read)
            || name == flock
            || open_flags(name, arguments).is_some_and(|flags| flags & O_ACCMODE != O_RDONLY);
        let digest = xxh3_64(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        if writes && matches!(operand, Operand::Path(..)) {
            self.claim(path);
        }
        Some((digest as u32, writes))
    }

    /// Notes the use that the call at the pc has just made of a file.
    pub fn note_file_use(&mut self, number: u32, arguments: &[u64; 6], result: Result) {
        let Some(name) = Sysno::new(number as usize) else { return };
        let Some((mut operand, how)) = operand(name, arguments) else { return };
        // That resolves links, as it does for the calls on the descriptor that follow.
        if let (Some(_), Ok(descriptor)) = (open_flags(name, arguments), result) {
            operand = Operand::Descriptor(descriptor as i32);
        }
        if matches!(operand, Operand::Descriptor(it) if !self.thread().descriptors().is_on_disk(it))
        {
            return;
        }
        let is_own = |path: &Vec<u8>| !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if let Some(path) = self.path_used(operand).filter(is_own) {
            self.note(NoteKind::FileUsed { path, how, result: sys::rax_of(result) });
        }
    }
}
