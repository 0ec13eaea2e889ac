//! The files that guests have mapped: each is stored once, and watched for changes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use backspool_trace_format::FileId;

use crate::store::{MappedFile, Version, Waiters};

/// One version of a file.
struct Watched {
    path: PathBuf,
    version: Version,
    /// Lives until the file is stored.
    waiters: Weak<Waiters>,
}

#[derive(Default)]
pub struct MappedFiles {
    seen: HashMap<FileId, PathBuf>,
    by_inode: HashMap<(u64, u64), Vec<Watched>>,
}

impl MappedFiles {
    /// The file to store, unless it has been seen before.
    pub fn add(
        &mut self,
        id: FileId,
        path: Vec<u8>,
        descriptor: OwnedFd,
    ) -> io::Result<Option<MappedFile>> {
        let path = PathBuf::from(OsString::from_vec(path));
        if self.seen.insert(id, path.clone()).is_some() {
            return Ok(None);
        }
        let shared = File::from(descriptor);
        let metadata = shared.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // The guest's own description may hold a lock, or keep the file from being executed.
        let file = crate::system::reopen(&shared).unwrap_or(shared);
        let version = Version::of(&metadata);
        let waiters = Arc::default();
        let watched = Watched { path: path.clone(), version, waiters: Arc::downgrade(&waiters) };
        self.by_inode.entry(version.inode).or_default().push(watched);
        Ok(Some(MappedFile { id, path, file, version, _waiters: waiters }))
    }

    /// Where a file was when it was last mapped.
    pub fn path(&self, id: FileId) -> Option<&Path> {
        self.seen.get(&id).map(PathBuf::as_path)
    }

    /// Holds `socket` open until this file is stored. Returns whether that makes the guest wait.
    pub fn before_write(&mut self, inode: (u64, u64), socket: OwnedFd) -> bool {
        let Some(versions) = self.by_inode.get_mut(&inode) else { return false };
        // The recording knows of the change, so there is nothing more to watch for.
        versions.retain(|watched| watched.waiters.strong_count() > 0);
        versions.iter_mut().for_each(|watched| watched.path.clear());
        // Files are stored in order, so the last is the one to wait for.
        let waiters = versions.last().and_then(|watched| watched.waiters.upgrade());
        waiters.inspect(|waiters| waiters.hold(socket)).is_some()
    }

    /// The files that something outside the recording has written to since they were mapped.
    pub fn changed(&self) -> impl Iterator<Item = &PathBuf> {
        let changed = self.by_inode.values().flatten().filter(|watched| {
            let now = watched.path.metadata().map(|metadata| Version::of(&metadata));
            now.is_ok_and(|now| now.is_rewrite_of(watched.version))
        });
        changed.map(|watched| &watched.path)
    }
}
