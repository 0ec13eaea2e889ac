//! `backspool report`.

use std::path::PathBuf;
use std::process::ExitCode;

use backspool_debugger::report::{Markup, Report};
use backspool_debugger::session::{Options, Session};
use backspool_recorder::credentials::Redactor;

use super::places::Places;
use super::progress;
use super::wording::{self, print, print_json};

/// Say what failed and where, with stacks, variables and the last output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool report test.spool --format markdown")]
pub struct Arguments {
    /// A trace, the zip around one, a crash dump, or `latest`
    file: PathBuf,
    /// How to write the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// The process of a trace, by id or name [default: the one that made the run fail]
    #[arg(long, value_name = "ID")]
    process: Option<String>,
    #[command(flatten)]
    places: Places,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Html,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let options = Options {
        process: arguments.process,
        locator: arguments.places.locator(),
        program: arguments.places.program,
        ..Options::default()
    };
    let session = progress::during("Replaying", || Session::open(&arguments.file, &options))?;
    let redactor = Redactor::default();
    let mut report = Report::of(&session, &|text| wording::text(&redactor, text.as_bytes()));
    report.outcome = session.timeline().ok().map(|timeline| wording::outcome(timeline.trace()));
    let write = |markup| print(|out| out.write_all(report.render(markup).as_bytes()));
    match arguments.format {
        Format::Text => write(Markup::Text),
        Format::Markdown => write(Markup::Markdown),
        Format::Html => write(Markup::Html),
        Format::Json => print_json(&report),
    }?;
    Ok(ExitCode::SUCCESS)
}
