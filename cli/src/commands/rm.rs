//! `backspool rm`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::catalogue;

/// Delete traces
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool rm latest")]
pub struct Arguments {
    /// Names that `ls` shows, paths of .spool files, or `latest`
    #[arg(required_unless_present_any = ["all", "duplicates"], conflicts_with_all = ["all", "duplicates"], value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Delete every trace that `ls` shows
    #[arg(long)]
    all: bool,
    /// Of each group of equal failures that `ls` shows, delete all but the newest
    #[arg(long, conflicts_with = "all")]
    duplicates: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut paths =
        if arguments.traces.is_empty() { catalogue::traces()? } else { arguments.traces };
    if arguments.duplicates {
        let (entries, mut seen) = (catalogue::entries(&paths)?.into_iter(), HashSet::new());
        let repeats = entries.filter(|entry| entry.group.is_some_and(|group| !seen.insert(group)));
        paths = repeats.map(|entry| entry.file).collect();
    }
    paths.sort();
    paths.dedup();
    // A slip in one name deletes nothing.
    for path in &paths {
        ensure!(path.symlink_metadata().is_ok(), "there is no trace {}", path.display());
        let is_trace = path.extension().is_some_and(|extension| extension == "spool");
        ensure!(is_trace, "{} is not a .spool file", path.display());
    }
    for path in &paths {
        fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    catalogue::Index::open().context("cannot open the catalogue")?.tidy();
    Ok(ExitCode::SUCCESS)
}
