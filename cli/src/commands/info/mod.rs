//! `backspool info`.

mod summary;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use backspool_debugger::dump::{Dump, is_recording};
use backspool_trace_format::file::Trace;

use self::summary::Summary;
use super::places::Places;
use super::progress;
use super::wording::{print, print_json};

/// Say what a trace or a crash dump holds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool info test.spool")]
pub struct Arguments {
    /// A trace, the zip around one, a crash dump, or `latest`
    file: PathBuf,
    /// Print one JSON object, with no list cut short
    #[arg(long)]
    json: bool,
    /// Exit with 1 if the trace holds a credential
    #[arg(long)]
    check_credentials: bool,
    #[command(flatten)]
    places: Places,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (path, places) = (&arguments.file, &arguments.places);
    let context = || format!("cannot read {}", path.display());
    if !is_recording(path) {
        let dump =
            Dump::open(path, places.program.as_deref(), places.locator()).with_context(context)?;
        ensure!(
            !arguments.check_credentials,
            "a dump is not searched for credentials, and may hold any"
        );
        let summary = dump.summary();
        if arguments.json {
            print_json(&summary)?;
        } else {
            print(|out| write!(out, "{summary}"))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let summary = progress::during("Reading", || Summary::of(&Trace::open_checked(path)?));
    let summary = summary.with_context(context)?;
    if arguments.json {
        print_json(&summary)?;
    } else {
        print(|out| text::write(out, &summary))?;
    }
    Ok(ExitCode::from(u8::from(arguments.check_credentials && !summary.credentials.is_empty())))
}
