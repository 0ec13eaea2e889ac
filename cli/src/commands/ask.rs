//! `backspool ask`.

use std::path::PathBuf;
use std::process::ExitCode;

use backspool_debugger::report::printable;
use backspool_debugger::session::{Options, Question, Session, StopAt};

use super::wording::{print, print_json};

/// Ask a question of a whole recording
///
/// Each line of the answer ends in a position, which `--at` and an editor's `stopAt` take.
#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Arguments {
    /// The trace, or `latest`
    trace: PathBuf,
    /// The question
    #[arg(value_parser = Question::FORMS.map(|form| form.verb), hide_possible_values = true)]
    question: String,
    /// What it is about
    subject: Vec<String>,
    /// The moment to ask at: failure, entry, end or a position
    #[arg(long, default_value = "failure", value_name = "MOMENT")]
    at: StopAt,
    /// The id or name of a process [default: the one that failed]
    #[arg(long, value_name = "ID")]
    process: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn after_help() -> String {
    let forms = Question::FORMS
        .map(|it| format!("  {:<36} {}\n", [it.verb, it.argument].join(" "), it.purpose));
    format!("Questions:\n{}\nExample:\n  backspool ask test.spool history total", forms.concat())
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let question = Question::parse(&arguments.question, &arguments.subject.join(" "))?;
    let options =
        Options { process: arguments.process, stop_at: arguments.at, ..Options::default() };
    let mut session = Session::open(&arguments.trace, &options)?;
    let frame = session.shown_frame()?;
    let answer = session.timeline_mut()?.ask(&question, &frame)?;
    if arguments.json {
        print_json(&answer)?;
    } else {
        print(|out| writeln!(out, "{}", printable(&answer.to_string())))?;
    }
    Ok(ExitCode::SUCCESS)
}
