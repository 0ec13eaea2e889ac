//! The trace's place in the file system.
//!
//! A file that is already there is replaced only once the new trace is sure to be kept. Until then
//! the new one has another name in the same folder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use crate::{Error, folders};

#[derive(Debug)]
pub(crate) struct Output {
    /// Where the trace ends up.
    pub path: PathBuf,
    /// Whether the recorder picked that name.
    pub is_chosen: bool,
    /// The name and inode of the file that was created, which a device or pipe was not.
    created: Option<(PathBuf, u64)>,
}

impl Output {
    pub fn create(requested: Option<&Path>, program: &OsStr) -> Result<(Self, File), Error> {
        let path = requested.map(Path::to_owned).or_else(folders::traces);
        let path = path.ok_or(Error::NoDataFolder)?;
        let names_folder = path.as_os_str().as_bytes().ends_with(b"/") || path.is_dir();
        let result = path::absolute(&path).and_then(|path| match requested {
            None => folders::create_private(&path).and_then(|()| Self::in_folder(&path, program)),
            Some(_) if names_folder => {
                fs::create_dir_all(&path).and_then(|()| Self::in_folder(&path, program))
            }
            Some(_) => Self::at(path),
        });
        result.map_err(|cause| Error::Output { path, cause })
    }

    fn in_folder(folder: &Path, program: &OsStr) -> io::Result<(Self, File)> {
        let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        let plain = |c: char| if c.is_alphanumeric() || "-_.+".contains(c) { c } else { '_' };
        let name: String =
            name.trim_start_matches(['.', '-']).chars().take(48).map(plain).collect();
        let (file, path) = create_unique(folder, format!("{name}-").into(), ".spool")?;
        Self::new(file, path.clone(), path, true)
    }

    fn at(path: PathBuf) -> io::Result<(Self, File)> {
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Ok(file) => return Self::new(file, path.clone(), path, false),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) => {}
        }
        if !path.metadata()?.is_file() {
            let file = OpenOptions::new().write(true).open(&path)?;
            return Ok((Self { path, is_chosen: false, created: None }, file));
        }
        let path = path.canonicalize()?;
        let folder = path.parent().unwrap_or(&path);
        let (file, temporary) = create_unique(folder, "partial-".into(), ".spool")?;
        Self::new(file, temporary, path, false)
    }

    fn new(file: File, name: PathBuf, path: PathBuf, is_chosen: bool) -> io::Result<(Self, File)> {
        let created = Some((name, file.metadata()?.ino()));
        Ok((Self { path, is_chosen, created }, file))
    }

    /// Gives the trace its final name.
    pub fn commit(&mut self) -> io::Result<()> {
        if let Some((name, _)) = self.created.as_mut().filter(|(name, _)| *name != self.path) {
            fs::rename(&name, &self.path)?;
            name.clone_from(&self.path);
        }
        Ok(())
    }

    /// Whether the trace has lost its name since it was created, as to a command that cleans up.
    pub fn is_gone(&self) -> bool {
        self.created.as_ref().is_some_and(|(name, inode)| {
            !name.symlink_metadata().is_ok_and(|metadata| metadata.ino() == *inode)
        })
    }

    /// Removes the trace, unless something else has taken its name.
    pub fn discard(&self) {
        if let Some((name, _)) = self.created.as_ref().filter(|_| !self.is_gone()) {
            // A leftover file is harmless, and the run's own status matters more.
            let _ = fs::remove_file(name);
        }
    }
}

/// The file has mode 0600.
fn create_unique(folder: &Path, prefix: OsString, suffix: &str) -> io::Result<(File, PathBuf)> {
    let mut builder = tempfile::Builder::new();
    Ok(builder.prefix(&prefix).suffix(suffix).rand_bytes(8).tempfile_in(folder)?.keep()?)
}
