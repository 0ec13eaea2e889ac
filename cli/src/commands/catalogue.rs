//! The traces that were recorded with no `-o`. Their folder is the catalogue.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use backspool_recorder::folders;
use clap::builder::{PathBufValueParser, TypedValueParser};

const LATEST: &str = "latest";

/// The `.spool` files in a folder, the most recently written first.
pub fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "spool"));
    paths.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    Ok(paths)
}

pub fn traces() -> io::Result<Vec<PathBuf>> {
    folders::traces().filter(|folder| folder.exists()).map_or(Ok(Vec::new()), |it| traces_in(&it))
}

/// A path, or else `latest`, or else a name that `ls` shows.
pub fn resolve(name: PathBuf) -> io::Result<PathBuf> {
    if name.symlink_metadata().is_ok() || name.components().count() != 1 {
        return Ok(name);
    }
    let mut traces = traces()?.into_iter();
    if name == Path::new(LATEST) {
        return traces.next().ok_or(io::Error::other("no trace has been recorded without -o"));
    }
    let named = |path: &PathBuf| [path.file_name(), path.file_stem()].contains(&name.file_name());
    Ok(traces.find(named).unwrap_or(name))
}

/// Makes the argument that names a command's trace take all that [`resolve`] does.
pub fn accept_latest(argument: clap::Arg) -> clap::Arg {
    if argument.is_positional() && ["trace", "traces", "file"].contains(&argument.get_id().as_str())
    {
        argument.value_parser(PathBufValueParser::new().try_map(resolve))
    } else {
        argument
    }
}
