//! The trace's place in the file system.
//!
//! A file that is already there is replaced only once the new trace is sure to be kept. Until then
//! the new one has another name in the same folder.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io;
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
        let result = path::absolute(&path).and_then(|path| match requested {
            None => folders::create_private(&path).and_then(|()| Self::in_folder(&path, program)),
            Some(requested) if folders::names_folder(requested) => {
                fs::create_dir_all(&path).and_then(|()| Self::in_folder(&path, program))
            }
            Some(_) => Self::at(path),
        });
        result.map_err(|cause| Error::Output { path, cause })
    }

    fn in_folder(folder: &Path, program: &OsStr) -> io::Result<(Self, File)> {
        let (file, path) = folders::create_trace(folder, program)?;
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
        let (file, temporary) = folders::create_trace(folder, "partial".as_ref())?;
        Self::new(file, temporary, path, false)
    }

    fn new(file: File, name: PathBuf, path: PathBuf, is_chosen: bool) -> io::Result<(Self, File)> {
        // Readers wait a little for the lock. Where there are no locks, they merely do not wait.
        let _ = file.try_lock();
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
