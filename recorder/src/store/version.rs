//! Telling from `stat` whether a file has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use backspool_trace_format::FileId;

/// What `stat` says of a file at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    id: FileId,
    /// The device and the inode's number.
    pub inode: (u64, u64),
    pub size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
    /// Tells apart files that had one inode number in turn, where the file system keeps it.
    born: Option<SystemTime>,
}

impl Version {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            id: FileId::of_metadata(metadata),
            inode: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            born: metadata.created().ok(),
        }
    }

    /// The id that an engine gives this version.
    pub fn id(self) -> FileId {
        self.id
    }

    /// Whether this is the same file with other contents. Renaming or unlinking it does not count.
    pub fn is_rewrite_of(self, earlier: Self) -> bool {
        (self.inode, self.born) == (earlier.inode, earlier.born)
            && (self.size, self.modified) != (earlier.size, earlier.modified)
    }

    /// Whether the file was written after it had this id. Only a write sets both times alike.
    pub fn was_written_since(self, id: FileId) -> bool {
        self.id() != id && self.modified == self.changed
    }

    /// Whether any further write is sure to change the id. Some file systems count in whole seconds.
    pub fn is_settled(self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        self.changed.0 + 1 < now
    }
}
