//! A trace's summary, for people.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use backspool_recorder::printable;
use indicatif::DecimalBytes;

use super::summary::{Process, Summary};
use crate::commands::wording::command_line;

/// A longer list is cut short.
const MAX_LINES: usize = 200;
const MAX_INDENT: usize = 20;

pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let schedule = if summary.chaos { "chaos, seed" } else { "seed" };
    let Summary { started, recorder_version, cpu, kernel, seed, sizes, .. } = summary;
    let fields = [
        ("Command", command_line(&summary.command, 2000)),
        ("Folder", summary.directory.clone()),
        ("Outcome", summary.outcome.clone()),
        ("Duration", format!("{:.3} s", summary.duration_seconds)),
        ("Recorded", format!("{started} by backspool {recorder_version} ({schedule} {seed})")),
        ("Machine", format!("{cpu}, Linux {kernel}")),
        ("Needs", [&["x86-64"], &summary.cpu_features[..]].concat().join(", ")),
        ("Trace", format!("{}, {}", DecimalBytes(sizes.total), summary.condition)),
    ];
    for (name, value) in fields {
        writeln!(out, "{name:<9} {}", printable(value))?;
    }
    section(out, "Processes", tree(&summary.processes))?;
    let parts = [
        (sizes.mapped_files, "mapped files"),
        (sizes.debug_files, "debug files"),
        (sizes.sources, "sources"),
        (sizes.events, "events and data read"),
        (sizes.notes, "notes"),
        (sizes.snapshots, "snapshots"),
    ];
    let sized = |size, name: &str| format!("{:>10}  {name}", DecimalBytes(size).to_string());
    let parts = parts.into_iter().filter(|(size, _)| *size > 0);
    section(out, "Space", parts.map(|(size, name)| sized(size, name)))?;
    let mut files: Vec<_> = summary.stored_files.iter().collect();
    files.sort_by_key(|file| (file.role == "source", std::cmp::Reverse(file.size)));
    section(
        out,
        "Stored files, before compression",
        files.iter().map(|it| sized(it.size, &it.path)),
    )?;
    section(out, "Files read", &summary.files_read)?;
    section(out, "Files opened for writing", &summary.files_written)?;
    section(out, "Masked variables", &summary.masked_variables)?;
    section(out, "Warnings", &summary.warnings)?;
    let credentials = summary.credentials.iter().map(|it| format!("{}, in {}", it.kind, it.source));
    section(out, "Credentials found; do not publish this trace", credentials)
}

fn section(
    out: &mut dyn Write,
    title: &str,
    lines: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> io::Result<()> {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_some() {
        writeln!(out, "\n{title}")?;
    }
    for line in lines.by_ref().take(MAX_LINES) {
        writeln!(out, "  {}", printable(line))?;
    }
    match lines.count() {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more, which --json lists"),
    }
}

/// One line for each process, under its parent. A large tree is pruned to the paths to failures.
fn tree(processes: &[Process]) -> Vec<String> {
    let ids: HashSet<u32> = processes.iter().map(|process| process.id).collect();
    let mut children: HashMap<Option<u32>, Vec<&Process>> = HashMap::new();
    // Backwards, so that each list pops in order, and a child is seen before its parent.
    for process in processes.iter().rev() {
        let parent = process.parent.filter(|parent| ids.contains(parent));
        let is_dull = process.exit_status == Some(0) || process.outcome.starts_with("became");
        let is_pruned = processes.len() > MAX_LINES && is_dull && parent.is_some();
        if !is_pruned || children.contains_key(&Some(process.id)) {
            children.entry(parent).or_default().push(process);
        }
    }
    let mut below = |parent, depth| {
        children.remove(&parent).unwrap_or_default().into_iter().map(move |child| (child, depth))
    };
    let (mut lines, mut stack) = (Vec::new(), Vec::from_iter(below(None, 0)));
    while let Some((process, depth)) = stack.pop() {
        lines.push(format!("{}{}", "  ".repeat(depth.min(MAX_INDENT)), line(process)));
        stack.extend(below(Some(process.id), depth + 1));
    }
    if lines.len() < processes.len() {
        lines
            .insert(0, format!("({} that succeeded are not shown)", processes.len() - lines.len()));
    }
    lines
}

fn line(process: &Process) -> String {
    let Process { id, pid, outcome, duration_seconds, .. } = process;
    let name = match process.origin {
        "fork" => {
            format!("fork of {}", command_line(process.arguments.get(..1).unwrap_or_default(), 60))
        }
        _ => command_line(&process.arguments, 100),
    };
    let threads =
        if process.threads > 1 { format!(", {} threads", process.threads) } else { String::new() };
    let shortened = if process.shortened { "; only its end was kept" } else { "" };
    format!("{id}  {name}  [{outcome}; pid {pid}, {duration_seconds:.3} s{threads}{shortened}]")
}
