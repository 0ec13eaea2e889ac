//! Finds the command's file, as `execvp` does.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess};

use crate::Error;

/// What glibc searches when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// Runs a file that is neither ELF nor starts with `#!`.
const SHELL: &str = "/bin/sh";

pub struct Program {
    /// What `execve` would be given.
    pub path: PathBuf,
    pub file: File,
    pub arguments: Vec<OsString>,
}

impl Program {
    pub fn find(command: &[OsString]) -> Result<Self, Error> {
        let name = command.first().map_or(OsStr::new(""), OsString::as_os_str);
        let search_path = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        let refused = |cause| Error::Program { program: name.into(), cause };
        let open = |path: PathBuf, arguments| {
            let file = File::open(&path).map_err(refused)?;
            Ok(Self { path, file, arguments })
        };
        let program = open(search(name, &search_path).map_err(refused)?, command.to_vec())?;
        let mut start = [0; 4];
        program.file.read_at(&mut start, 0).map_err(refused)?;
        if start == *b"\x7fELF" || start.starts_with(b"#!") {
            return Ok(program);
        }
        open(SHELL.into(), [&[SHELL.into(), program.path.into()], &command[1..]].concat())
    }
}

fn search(name: &OsStr, search_path: &OsStr) -> io::Result<PathBuf> {
    if name.is_empty() || name.as_bytes().contains(&b'/') {
        return check_executable(name.as_ref()).map(|()| name.into());
    }
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "command not found");
    for folder in env::split_paths(search_path) {
        let candidate = folder.join(name);
        match check_executable(&candidate) {
            Ok(()) => return Ok(candidate),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

fn check_executable(path: &Path) -> io::Result<()> {
    if !path.metadata()?.is_file() {
        return Err(Errno::EACCES.into());
    }
    Ok(eaccess(path, AccessFlags::X_OK)?)
}
