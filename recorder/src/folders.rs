//! Where backspool keeps things, by the XDG base directory specification.

use std::env;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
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

/// The folder for bundles of translated code.
pub fn code_cache() -> Option<PathBuf> {
    Some(base("XDG_CACHE_HOME", ".cache")?.join(backspool_host_embedded::BUNDLE_FOLDER))
}

/// The folder for the index of traces.
pub fn catalogue() -> Option<PathBuf> {
    Some(base("XDG_CACHE_HOME", ".cache")?.join("backspool/catalogue"))
}

/// Where the daemon listens unless it is told otherwise.
pub fn daemon_socket() -> Option<PathBuf> {
    Some(base("XDG_RUNTIME_DIR", ".cache")?.join("backspool/daemon.socket"))
}

/// The folder whose sources are stored: the enclosing git checkout, or else the working folder.
pub fn project() -> io::Result<PathBuf> {
    let working = env::current_dir()?;
    let checkout = working.ancestors().find(|folder| folder.join(".git").exists());
    Ok(checkout.unwrap_or(&working).to_owned())
}

/// Makes a folder and its parents, for their owner alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Whether the user means a folder by this path: it is one, or it ends with a slash.
pub fn names_folder(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/") || path.is_dir()
}

/// Creates an empty file of mode 0600 for a trace of `program`, under a name that is not in use.
pub fn create_trace(folder: &Path, program: &OsStr) -> io::Result<(File, PathBuf)> {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let plain = |c: char| if c.is_alphanumeric() || "-_.+".contains(c) { c } else { '_' };
    let name = name.trim_start_matches(['.', '-']).chars().take(48).map(plain);
    let prefix: String = name.chain(['-']).collect();
    let mut builder = tempfile::Builder::new();
    Ok(builder.prefix(&prefix).suffix(".spool").rand_bytes(8).tempfile_in(folder)?.keep()?)
}

fn base(variable: &str, under_home: &str) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(under_home)))
}
