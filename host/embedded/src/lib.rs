//! The host binary, carried inside the `backspool` command so that one file is the whole install.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

static HOST: &[u8] = include_bytes!(env!("BACKSPOOL_HOST_BINARY"));

/// Differs between builds of the host binary.
pub const BUILD: &str = env!("BACKSPOOL_HOST_BUILD");

/// A sealed, close-on-exec memfd of the host binary, for `execveat`.
pub fn open() -> io::Result<OwnedFd> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(memfd_create(c"backspool-host", flags)?);
    file.write_all(HOST)?;
    let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_WRITE;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(file.into())
}
