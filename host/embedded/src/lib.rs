//! The host binary, carried inside the `backspool` command so that one file is the whole install.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

static HOST: &[u8] = include_bytes!(env!("BACKSPOOL_HOST_BINARY"));

/// The folder for bundles of translated code, within the user's cache folder.
pub const BUNDLE_FOLDER: &str = "backspool/code";

/// The path in `folder` of this build's bundle that has this name.
pub fn bundle_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{}-{name}", env!("BACKSPOOL_HOST_BUILD")))
}

/// A sealed, close-on-exec memfd of the host binary, for `execveat`.
pub fn open() -> io::Result<OwnedFd> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(memfd_create(c"backspool-host", flags)?);
    file.write_all(HOST)?;
    let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_WRITE;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(file.into())
}
