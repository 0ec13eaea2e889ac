//! What a file that is executed turns out to be, with the errors that the kernel would give.
//!
//! It is looked at twice: before the exec, which must fail while it still can, and after it.

use alloc::ffi::CString;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use linux_raw_sys::general::{
    AT_EACCESS, AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_NONBLOCK, O_RDONLY, PATH_MAX, S_IFLNK, S_IFREG,
    S_ISGID, S_ISUID, S_IXGRP, X_OK, stat,
};
use linux_raw_sys::prctl::PR_GET_NO_NEW_PRIVS;

use super::foreign;
use crate::kernel::{self, File, Plain};

/// How much of a script's first line the kernel reads.
const FIRST_LINE: usize = 256;
const DEEPEST_SCRIPT: usize = 5;
const I386: u16 = 3;
const X86_64: u16 = 62;
const EXECUTABLE: u16 = 2;
const SHARED_OBJECT: u16 = 3;
pub const LOAD: u32 = 1;
const INTERPRETER: u32 = 3;

/// `Elf64_Ehdr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    identity: [u8; 16],
    kind: u16,
    machine: u16,
    version: u32,
    pub entry: u64,
    pub segments_offset: u64,
    sections_offset: u64,
    flags: u32,
    size: u16,
    segment_size: u16,
    segment_count: u16,
    sections: [u16; 3],
}

/// `Elf64_Phdr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    physical_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

// SAFETY: both are integers with no padding.
unsafe impl Plain for Header {}
// SAFETY: as above.
unsafe impl Plain for Segment {}

pub struct Elf {
    pub file: File,
    pub status: stat,
    pub header: Header,
    pub segments: Vec<Segment>,
}

pub struct Program {
    pub elf: Elf,
    pub interpreter: Option<Elf>,
    /// For a script, what takes the place of the first argument.
    leading_arguments: Vec<Vec<u8>>,
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Verdict {
    Recordable(Program),
    /// The kernel can run it, and we cannot. It says what the program is.
    Unrecordable(&'static str),
}

/// Opens a file that the caller may execute. `None` if it may not also read it.
pub fn open_executable(folder: i32, path: &CStr, flags: u32) -> Result<Option<File>> {
    match kernel::file_type(&kernel::status_at(folder, path, flags & AT_SYMLINK_NOFOLLOW)?) {
        S_IFREG => {}
        S_IFLNK => return Err(Errno::ELOOP),
        _ => return Err(Errno::EACCES),
    }
    let arguments = [folder as u64, sys::input(path), X_OK.into(), AT_EACCESS.into()];
    // SAFETY: the kernel reads only the path. Older container profiles refuse the newer call.
    unsafe {
        sys::call(Sysno::faccessat2, arguments).or_else(|_| sys::call(Sysno::faccessat, arguments))
    }?;
    match File::open_at(folder, path, O_RDONLY | O_NONBLOCK) {
        Err(Errno::EACCES) => Ok(None),
        file => file.map(Some),
    }
}

impl Elf {
    fn parse(file: File, start: &[u8]) -> Result<Self> {
        let mut header = Header::zeroed();
        header.bytes_mut().copy_from_slice(&start[..size_of::<Header>()]);
        let size = usize::from(header.segment_count) * size_of::<Segment>();
        let is_valid = header.identity.starts_with(b"\x7fELF\x02")
            && header.machine == X86_64
            && matches!(header.kind, EXECUTABLE | SHARED_OBJECT)
            && usize::from(header.segment_size) == size_of::<Segment>()
            && (1..=1 << 16).contains(&size);
        let mut table = vec![0; if is_valid { size } else { 0 }];
        if !is_valid || kernel::read_at(file.0, header.segments_offset, &mut table) != Ok(size) {
            return Err(Errno::ENOEXEC);
        }
        let segments = table.chunks(size_of::<Segment>()).map(|bytes| {
            let mut segment = Segment::zeroed();
            segment.bytes_mut().copy_from_slice(bytes);
            segment
        });
        Ok(Self { status: kernel::status(file.0)?, file, header, segments: segments.collect() })
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.kind == SHARED_OBJECT
    }

    fn interpreter(&self) -> Result<Option<Self>> {
        let Some(segment) = self.segments.iter().find(|segment| segment.kind == INTERPRETER) else {
            return Ok(None);
        };
        let mut path = vec![0; segment.file_size.min(PATH_MAX.into()) as usize];
        kernel::read_at(self.file.0, segment.offset, &mut path)?;
        let path = CStr::from_bytes_until_nul(&path).map_err(|_| Errno::ENOEXEC)?;
        let file = open_executable(AT_FDCWD, path, 0)?.ok_or(Errno::EACCES)?;
        let start = start_of(&file)?;
        Self::parse(file, &start).map(Some).map_err(|_| Errno::ELIBBAD)
    }

    /// Whether running it would change the process's credentials.
    fn is_privileged(&self) -> bool {
        let (mode, own) =
            (self.status.st_mode, |call| kernel::plain(call, []).unwrap_or_default() as u32);
        let has_capabilities = || {
            // SAFETY: the kernel reads only the name.
            unsafe {
                sys::call(
                    Sysno::fgetxattr,
                    [self.file.0 as u64, sys::input(c"security.capability")],
                )
            }
            .is_ok()
        };
        let gains = mode & S_ISUID != 0 && self.status.st_uid != own(Sysno::geteuid)
            || mode & S_ISGID != 0
                && mode & S_IXGRP != 0
                && self.status.st_gid != own(Sysno::getegid)
            || has_capabilities() && own(Sysno::geteuid) != 0;
        gains && kernel::plain(Sysno::prctl, [PR_GET_NO_NEW_PRIVS.into()]) != Ok(1)
    }
}

fn start_of(file: &File) -> Result<[u8; FIRST_LINE]> {
    let mut start = [0; FIRST_LINE];
    kernel::read_at(file.0, 0, &mut start).map(|_| start)
}

/// The interpreter and its one optional argument, from what follows `#!`.
fn script_words(line: &[u8]) -> Result<(&[u8], Option<&[u8]>)> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trimmed = |text: &'_ [u8]| {
        let start = text.iter().position(|byte| !is_blank(byte)).unwrap_or(text.len());
        start..text.iter().rposition(|byte| !is_blank(byte)).map_or(start, |last| last + 1)
    };
    let end = line.iter().position(|byte| matches!(byte, b'\n' | 0));
    let line = &line[..end.unwrap_or(line.len() - 1)];
    let line = &line[trimmed(line)];
    match line.iter().position(is_blank) {
        Some(gap) => Ok((&line[..gap], Some(&line[gap..][trimmed(&line[gap..])]))),
        // The name is missing, or may have been cut short.
        None if line.is_empty() || end.is_none() => Err(Errno::ENOEXEC),
        None => Ok((line, None)),
    }
}

impl Program {
    /// Follows scripts from `file`, which was opened by `path`, to the ELF file that runs.
    pub fn inspect(mut file: File, path: &[u8]) -> Result<Verdict> {
        let mut leading_arguments: Vec<Vec<u8>> = Vec::new();
        for _ in 0..=DEEPEST_SCRIPT {
            let start = start_of(&file)?;
            let Some(line) = start.strip_prefix(b"#!") else {
                if start.starts_with(b"\x7fELF\x01")
                    && matches!(u16::from_le_bytes([start[18], start[19]]), I386 | X86_64)
                {
                    return Ok(Verdict::Unrecordable("a 32-bit program"));
                }
                let elf = match Elf::parse(file, &start) {
                    Err(Errno::ENOEXEC) if foreign::is_registered(path, &start) => {
                        return Ok(Verdict::Unrecordable("a program that needs binfmt_misc"));
                    }
                    elf => elf?,
                };
                let interpreter = elf.interpreter()?;
                if elf.is_privileged() {
                    return Ok(Verdict::Unrecordable("a set-uid or privileged program"));
                }
                return Ok(Verdict::Recordable(Self { elf, interpreter, leading_arguments }));
            };
            let (name, argument) = script_words(line)?;
            if leading_arguments.is_empty() {
                leading_arguments.push(path.into());
            }
            leading_arguments
                .splice(0..0, [Some(name), argument].into_iter().flatten().map(Vec::from));
            match open_executable(AT_FDCWD, &CString::new(name).map_err(|_| Errno::ENOEXEC)?, 0)? {
                Some(interpreter) => file = interpreter,
                None => return Ok(Verdict::Unrecordable("a program that cannot be read")),
            }
        }
        Err(Errno::ELOOP)
    }

    pub fn is_script(&self) -> bool {
        !self.leading_arguments.is_empty()
    }

    /// What the program gets, when `execve` was given these.
    pub fn arguments(&self, mut given: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        if self.is_script() {
            given.splice(..given.len().min(1), self.leading_arguments.iter().cloned());
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_a_first_line_as_the_kernel_does() {
        let words = |line: &'static str| script_words(line.as_bytes());
        assert_eq!(words("/bin/sh\nrest"), Ok((&b"/bin/sh"[..], None)));
        assert_eq!(words(" \t/bin/env  a  b \n"), Ok((&b"/bin/env"[..], Some(&b"a  b"[..]))));
        assert_eq!(words("/bin/sh\r\n"), Ok((&b"/bin/sh\r"[..], None)));
        assert_eq!(words("  \n"), Err(Errno::ENOEXEC));
        assert_eq!(words("/cut/short"), Err(Errno::ENOEXEC));
    }
}
