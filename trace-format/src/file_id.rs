//! Names a version of a file by what `stat` says of it, and tells which files stay as they are.

use crate::FileId;

/// Whether a package manager put the file there. Such files are replaced whole, and not rewritten.
pub fn is_installed_path(path: &[u8]) -> bool {
    const FOLDERS: [&[u8]; 7] =
        [b"/bin/", b"/etc/", b"/lib", b"/nix/", b"/opt/", b"/sbin/", b"/usr/"];
    // Containers build there.
    FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with(b"/usr/src/")
}

impl FileId {
    /// The id of a file's present contents. The times are seconds and nanoseconds.
    pub fn of(
        device: u64,
        inode: u64,
        size: u64,
        modified: (i64, i64),
        changed: (i64, i64),
    ) -> Self {
        let times = [modified.0, modified.1, changed.0, changed.1].map(|time| time as u64);
        let fields = [device, inode, size, times[0], times[1], times[2], times[3]];
        Self(xxhash_rust::xxh3::xxh3_64(fields.map(u64::to_le_bytes).as_flattened()))
    }

    /// The id of the file that `status` is of.
    #[cfg(feature = "file")]
    pub fn of_metadata(status: &std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let (modified, changed) =
            ((status.mtime(), status.mtime_nsec()), (status.ctime(), status.ctime_nsec()));
        Self::of(status.dev(), status.ino(), status.len(), modified, changed)
    }
}
