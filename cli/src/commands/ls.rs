//! `backspool ls`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use backspool_recorder::printable;
use indicatif::{DecimalBytes, HumanDuration};

use super::catalogue::{self, Entry};
use super::wording::{command_line, print, print_json};

/// The most characters of a command or a failure that the table shows.
const WIDTH: usize = 100;

/// List the traces that were recorded with no -o, newest first, with equal failures together
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool ls")]
pub struct Arguments {
    /// List the traces in this folder instead
    folder: Option<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let paths = arguments.folder.map_or_else(catalogue::traces, |it| catalogue::traces_in(&it));
    let entries = catalogue::entries(&paths.context("cannot list the traces")?)?;
    if arguments.json {
        print_json(&entries)?;
    } else if entries.is_empty() {
        eprintln!("backspool: there are no traces");
    } else {
        print(|out| table(out, entries))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn cells(entry: &Entry) -> [String; 5] {
    [
        printable(&entry.name),
        format!("{:#}", HumanDuration(Duration::from_secs(entry.age_seconds))),
        DecimalBytes(entry.size).to_string(),
        printable(&entry.facts.outcome),
        command_line(&entry.facts.command, WIDTH),
    ]
}

fn table(out: &mut dyn Write, mut entries: Vec<Entry>) -> io::Result<()> {
    entries.sort_by_key(|entry| entry.group);
    let heading = ["NAME", "AGE", "SIZE", "OUTCOME", "COMMAND"].map(String::from);
    let rows: Vec<_> = entries.iter().map(cells).chain([heading.clone()]).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = [0, 1, 2, 3].map(|column| width(column).unwrap_or(0));
    let write_row = |out: &mut dyn Write, row: [String; 5]| {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:width$}  "))?;
        writeln!(out, "{}", row[4])
    };
    write_row(out, heading)?;
    for group in entries.chunk_by(|one, next| one.group == next.group) {
        let newest = &group[0].facts;
        if let (Some(failure), Some(location)) = (&newest.failure, &newest.location) {
            let failure = printable(failure.split_whitespace().collect::<Vec<_>>().join(" "));
            writeln!(out, "\n{} × in {}: {failure:.WIDTH$}", group.len(), printable(location))?;
        } else if group[0].group.is_some() {
            writeln!(out, "\n{} × {}", group.len(), printable(&newest.outcome))?;
        }
        group.iter().try_for_each(|entry| write_row(out, cells(entry)))?;
    }
    Ok(())
}
