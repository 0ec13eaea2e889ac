//! `backspool report`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use backspool_debugger::explain;
use backspool_debugger::report::{Markup, Report};
use backspool_debugger::session::{Options, Session};
use backspool_recorder::credentials::Redactor;

use super::explain::passing_beside;
use super::places::Places;
use super::progress;
use super::wording::{self, print, print_json};

/// A report is wanted soon. `explain` by itself takes longer if it must.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(10);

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
    let redact = &|text: &str| wording::text(&redactor, text.as_bytes());
    let mut report = Report::of(&session, redact);
    if let Ok(timeline) = session.timeline() {
        let (trace, process) = (timeline.trace(), timeline.image().to_string());
        let passing = passing_beside(&arguments.file, trace);
        let (process, locator) = (Some(process.as_str()), options.locator);
        let options =
            explain::Options { process, passing, locator, time_limit: TIME_TO_EXPLAIN, redact };
        match explain::explain(trace, &options) {
            Ok(explanation) => report.findings = explanation.findings,
            Err(error) => report.warnings.push(format!("the failure cannot be explained: {error}")),
        }
    }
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
