//! What this machine has already, and a replay can use in place of the trace's copy.
//!
//! On the machine that recorded it, most of a small trace is system files that are still there.
//! Mapping those spares decompressing them, and makes the recorder's bundles of them valid too.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use backspool_host_embedded::{BUNDLE_FOLDER, bundle_path};
use backspool_runtime::{Source, is_trusted_bundle};
use backspool_trace_format::{FileId, is_installed_path};
use nix::libc::O_NONBLOCK;

const ALL_MAY_READ: u32 = 0o444;

fn open(path: &Path) -> Option<(File, Metadata)> {
    let file = File::options().read(true).custom_flags(O_NONBLOCK).open(path).ok()?;
    let status = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, status))
}

/// The very file that was recorded. A trace can claim any path, so it must be a public one.
pub fn system_file(id: FileId, path: &[u8]) -> Option<File> {
    // These two hold settings too, which are edited in place.
    let is_systems = |path: &Path| {
        is_installed_path(path.as_os_str().as_bytes())
            && !["/etc", "/opt"].iter().any(|folder| path.starts_with(folder))
    };
    let path = Some(Path::new(OsStr::from_bytes(path))).filter(|path| is_systems(path))?;
    let (file, status) = open(&path.canonicalize().ok().filter(|path| is_systems(path))?)?;
    let is_same = FileId::of_metadata(&status) == id;
    (is_same && status.mode() & ALL_MAY_READ == ALL_MAY_READ).then_some(file)
}

/// The recorder's bundle with this key, and its size.
pub fn bundle(key: u64) -> Option<(File, u64)> {
    let folder = dirs::cache_dir()?.join(BUNDLE_FOLDER);
    let (file, status) = open(&bundle_path(&folder, &Source::name(key)))?;
    is_trusted_bundle(status.uid(), status.mode()).then_some((file, status.len()))
}
