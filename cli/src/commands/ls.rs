//! `backspool ls`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Context;
use backspool_recorder::credentials::Redactor;
use backspool_recorder::printable;
use backspool_trace_format::file::{Condition, Trace};
use indicatif::{DecimalBytes, HumanDuration};
use serde::Serialize;

use super::catalogue;
use super::wording::{self, command_line, print, print_json};

/// List the traces that were recorded with no -o, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool ls")]
pub struct Arguments {
    /// List the traces in this folder instead
    folder: Option<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    path: String,
    command: Vec<String>,
    outcome: String,
    size: u64,
    age_seconds: u64,
}

impl Entry {
    fn of(path: &Path, redactor: &Redactor) -> Self {
        let metadata = path.metadata().ok();
        let written = metadata.as_ref().and_then(|it| it.modified().ok());
        let (command, outcome) = match Trace::open(path) {
            Ok(trace) => {
                let command = trace.description().command.iter();
                let outcome = match trace.condition() {
                    Condition::Whole => wording::outcome(&trace),
                    Condition::CutShort { .. } => "cut short".into(),
                    Condition::Damaged { .. } => "damaged".into(),
                };
                (command.map(|argument| wording::text(redactor, argument)).collect(), outcome)
            }
            Err(error) => (Vec::new(), error.to_string()),
        };
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            path: path.to_string_lossy().into_owned(),
            command,
            outcome,
            size: metadata.map_or(0, |metadata| metadata.len()),
            age_seconds: written.unwrap_or(SystemTime::now()).elapsed().unwrap_or_default().as_secs(),
        }
    }
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let paths = arguments.folder.map_or_else(catalogue::traces, |it| catalogue::traces_in(&it));
    let redactor = Redactor::default();
    let paths = paths.context("cannot list the traces")?;
    let entries: Vec<Entry> = paths.iter().map(|path| Entry::of(path, &redactor)).collect();
    if arguments.json {
        print_json(&entries)?;
    } else if entries.is_empty() {
        eprintln!("backspool: there are no traces");
    } else {
        print(|out| table(out, &entries))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn table(out: &mut dyn Write, entries: &[Entry]) -> io::Result<()> {
    let row = |entry: &Entry| {
        [
            printable(&entry.name),
            format!("{:#}", HumanDuration(std::time::Duration::from_secs(entry.age_seconds))),
            DecimalBytes(entry.size).to_string(),
            printable(&entry.outcome),
            command_line(&entry.command, 80),
        ]
    };
    let heading = ["NAME", "AGE", "SIZE", "OUTCOME", "COMMAND"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(entries.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = [0, 1, 2, 3].map(|column| width(column).unwrap_or(0));
    for row in &rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:width$}  "))?;
        writeln!(out, "{}", row[4])?;
    }
    Ok(())
}
