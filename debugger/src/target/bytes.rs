//! The contents of a file, shared without copying.

use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// Bytes that never change or move. Clones and slices share them.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    /// The bytes of a `Vec`, a memory map or the like.
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..owner.as_ref().len();
        Self { owner: Arc::new(owner), range }
    }

    /// Maps the file at `path`. Only a regular file is opened: paths come from dumps and debug
    /// info, and a pipe or a device could block or have an effect.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Self::map(&File::open(path)?)
    }

    /// Maps an open file. The map is private, since older kernels refuse to share a sealed file.
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only, and is sound unless another process rewrites the file in
        // place. Linkers and package managers replace files, which leaves this one as it is.
        Ok(Self::new(unsafe { memmap2::MmapOptions::new().map_copy_read_only(file) }?))
    }

    /// An empty file in memory, to fill and then map.
    pub(crate) fn scratch_file() -> io::Result<File> {
        use nix::sys::memfd::{MFdFlags, memfd_create};
        Ok(memfd_create("backspool", MFdFlags::MFD_CLOEXEC)?.into())
    }

    /// The `length` bytes at `offset`, if all of them are there.
    pub fn slice(&self, offset: u64, length: u64) -> Option<Self> {
        let part = self.slice_up_to(offset, length);
        (part.len() as u64 == length).then_some(part)
    }

    /// Those of the `length` bytes at `offset` that are there.
    pub fn slice_up_to(&self, offset: u64, length: u64) -> Self {
        let size = self.range.len() as u64;
        let (start, end) = (offset.min(size), offset.saturating_add(length).min(size));
        let range = self.range.start + start as usize..self.range.start + end as usize;
        Self { owner: self.owner.clone(), range }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes", self.range.len())
    }
}
