//! Where backspool keeps things, by the XDG base directory specification.

use std::env;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The folder for traces that the user did not name.
pub fn traces() -> Option<PathBuf> {
    Some(base("XDG_DATA_HOME", ".local/share")?.join("backspool/traces"))
}

/// The folder for compressed copies of mapped files.
pub fn file_cache() -> Option<PathBuf> {
    Some(base("XDG_CACHE_HOME", ".cache")?.join("backspool/files"))
}

/// Makes a folder and its parents, for their owner alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn base(variable: &str, under_home: &str) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(under_home)))
}
