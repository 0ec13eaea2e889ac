//! The traces that were recorded with no `-o`. Their folder is the catalogue.

mod facts;
mod index;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use backspool_recorder::credentials::Redactor;
use backspool_recorder::folders;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::Serialize;

use self::facts::Facts;
pub use self::index::Index;
use super::progress;

const LATEST: &str = "latest";

/// One trace, as `ls --json` shows it.
#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub path: String,
    #[serde(flatten)]
    pub facts: Facts,
    /// The same number for traces that failed in the same way, from 1.
    pub group: Option<usize>,
    pub size: u64,
    pub age_seconds: u64,
    #[serde(skip)]
    pub file: PathBuf,
}

/// An entry for each of these traces that is still there.
pub fn entries(paths: &[PathBuf]) -> anyhow::Result<Vec<Entry>> {
    let (redactor, mut signatures) = (Redactor::default(), HashMap::new());
    progress::during("Finding failures", || {
        let index = Index::open().context("cannot open the catalogue")?;
        index.tidy();
        let entry = |path: &PathBuf| {
            let (metadata, absolute) = (path.metadata().ok()?, path::absolute(path).ok()?);
            let facts = index.get(&absolute, &metadata).unwrap_or_else(|| {
                let facts = Facts::of(path, &redactor);
                index.put(&absolute, &metadata, &facts);
                facts
            });
            let next = signatures.len() + 1;
            Some(Entry {
                name: path.file_stem()?.to_string_lossy().into_owned(),
                path: path.to_string_lossy().into_owned(),
                group: facts.signature.clone().map(|it| *signatures.entry(it).or_insert(next)),
                facts,
                size: metadata.len(),
                age_seconds: metadata.modified().ok()?.elapsed().unwrap_or_default().as_secs(),
                file: absolute,
            })
        };
        Ok(paths.iter().filter_map(entry).collect())
    })
}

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
