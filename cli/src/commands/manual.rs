//! `backspool manual`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

/// Write the man pages
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool manual ~/.local/share/man/man1")]
pub struct Arguments {
    /// The folder to write them in
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> anyhow::Result<ExitCode> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(crate::CommandLine::command(), &folder))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
