//! Names a version of a file by what `stat` says of it.

use crate::FileId;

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
}
