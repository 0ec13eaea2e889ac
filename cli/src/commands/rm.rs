//! `backspool rm`.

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
    #[arg(required_unless_present = "all", conflicts_with = "all", value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Delete every trace that `ls` shows
    #[arg(long)]
    all: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut paths = if arguments.all { catalogue::traces()? } else { arguments.traces };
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
    Ok(ExitCode::SUCCESS)
}
