//! The program, its libraries and their debug files, served from the trace. No other file can be read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use backspool_debugger::target::Bytes;
use gdbstub::common::Pid;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::auxv::Auxv;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::*;
use gdbstub::target::ext::libraries::LibrariesSvr4;

use super::{Inferior, support};

/// Copies what there is of `length` bytes at `offset`, and says how many that was.
pub fn copy_part(whole: &[u8], offset: u64, length: usize, buffer: &mut [u8]) -> usize {
    let rest = whole.get(offset as usize..).unwrap_or_default();
    let count = rest.len().min(length).min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    count
}

/// A path as the value of an XML attribute, which can hold only text.
fn attribute(path: &Path) -> String {
    let escape = |character: char| match character {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(character)),
        _ if character.is_control() => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}

impl Auxv for Inferior {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        let entries = self.session.view().target.auxiliary_vector().into_iter().chain([[0, 0]]);
        let bytes: Vec<u8> = entries.flatten().flat_map(u64::to_le_bytes).collect();
        Ok(copy_part(&bytes, offset, length, buffer))
    }
}

impl ExecFile for Inferior {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let program = self.session.view().modules.program().ok_or(())?;
        Ok(copy_part(program.path().as_os_str().as_bytes(), offset, length, buffer))
    }
}

impl LibrariesSvr4 for Inferior {
    /// gdb uses a link map only to name a module, so a module's first address stands in for it.
    fn get_libraries_svr4(
        &self,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let view = self.session.view();
        let program = view.modules.program().map_or(0, |program| program.span.start.0);
        let mut list = format!(r#"<library-list-svr4 version="1.0" main-lm="{program:#x}">"#);
        for (library, dynamic) in view.libraries() {
            let (name, start, bias) =
                (attribute(library.path()), library.span.start.0, library.bias);
            list += &format!(
                r#"<library name="{name}" lm="{start:#x}" l_addr="{bias:#x}" l_ld="{:#x}" lmid="0x0"/>"#,
                dynamic.0
            );
        }
        list += "</library-list-svr4>";
        Ok(copy_part(list.as_bytes(), offset, length, buffer))
    }
}

impl Inferior {
    fn open_file(&self, descriptor: u32) -> HostIoResult<&Bytes, Self> {
        let file = self.open_files.get(descriptor as usize).and_then(Option::as_ref);
        file.ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIo for Inferior {
    support! {
        support_open: HostIoOpenOps<'_, Self>,
        support_close: HostIoCloseOps<'_, Self>,
        support_pread: HostIoPreadOps<'_, Self>,
        support_fstat: HostIoFstatOps<'_, Self>,
    }
}

impl HostIoOpen for Inferior {
    fn open(
        &mut self,
        name: &[u8],
        flags: HostIoOpenFlags,
        _: HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        if flags.intersects(HostIoOpenFlags::O_WRONLY | HostIoOpenFlags::O_RDWR) {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        let (view, path) = (self.session.view(), Path::new(OsStr::from_bytes(name)));
        let listed = view.libraries().find(|(it, _)| attribute(it.path()) == attribute(path));
        let file = view.file_at(listed.map_or(path, |(library, _)| library.path()));
        let file = file.ok_or(HostIoError::Errno(HostIoErrno::ENOENT))?;
        self.open_files.push(Some(file));
        Ok(self.open_files.len() as u32 - 1)
    }
}

impl HostIoClose for Inferior {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        self.open_file(descriptor)?;
        self.open_files[descriptor as usize] = None;
        Ok(())
    }
}

impl HostIoPread for Inferior {
    fn pread(
        &mut self,
        descriptor: u32,
        count: usize,
        offset: u64,
        buffer: &mut [u8],
    ) -> HostIoResult<usize, Self> {
        Ok(copy_part(self.open_file(descriptor)?, offset, count, buffer))
    }
}

impl HostIoFstat for Inferior {
    fn fstat(&mut self, descriptor: u32) -> HostIoResult<HostIoStat, Self> {
        let size = self.open_file(descriptor)?.len() as u64;
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: 0,
            st_mode: HostIoOpenMode::S_IFREG | HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: size,
            st_blksize: 512,
            st_blocks: size.div_ceil(512),
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}
