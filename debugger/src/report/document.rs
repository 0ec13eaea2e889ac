//! A report in words, apart from any markup.

use std::collections::BTreeMap;

use super::{Cause, Frame, LINE_WIDTH, Report, Thread, shortened};

/// How many threads, and how many variables of a frame, are written out.
const THREAD_LIMIT: usize = 64;
const VARIABLE_LIMIT: usize = 40;
const TITLE_WIDTH: usize = 120;

pub(super) struct Document {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub sections: Vec<Section>,
}

/// A heading over lines in a fixed-width font.
pub(super) struct Section {
    pub heading: String,
    pub lines: Vec<(Weight, String)>,
    /// Whether it starts closed, where the markup can do that.
    pub is_folded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Weight {
    Faint,
    Plain,
    Strong,
}

impl Section {
    fn of_text(heading: &str, text: &str) -> Self {
        let lines = text.lines().map(|line| (Weight::Plain, line.to_owned())).collect();
        Self { heading: heading.to_owned(), lines, is_folded: false }
    }
}

pub(super) fn of(report: &Report) -> Document {
    let failure = report.failure.as_ref();
    let headline = match (failure, &report.outcome) {
        // The signal that the recorder ended it with says nothing.
        _ if report.timed_out => "timed out",
        (Some(cause), _) => cause.description.lines().next().unwrap_or_default(),
        (None, Some(outcome)) => outcome,
        (None, None) => "the dump records no crash",
    };
    let title = format!("{}: {}", report.process.name, shortened(headline, TITLE_WIDTH));
    let process = [("process", report.process.id), ("pid", report.process.pid)];
    let process: Vec<_> =
        process.iter().filter_map(|(name, id)| Some(format!("{name} {}", (*id)?))).collect();
    let facts = [
        ("Where", failure.and_then(whereabouts)),
        ("Signal", failure.and_then(|cause| cause.signal.clone())),
        ("Command", Some(shortened(&report.command, LINE_WIDTH))),
        ("Outcome", report.outcome.clone()),
        ("Process", Some(process.join(", "))),
        ("Position", report.position.clone()),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(name, text)| Some((name, text.filter(|text| !text.is_empty())?)));

    let whole_message = failure
        .map(|cause| &cause.description)
        .filter(|text| !title.ends_with(*text) && !report.timed_out);
    let mut sections = Vec::from_iter(whole_message.map(|text| Section::of_text("Message", text)));
    sections.push(Section::of_text("Warnings", &report.warnings.join("\n")));
    sections.extend(failure.map(source));
    sections.extend(report.findings.iter().map(|finding| {
        Section::of_text(&format!("Finding: {}", finding.kind.title()), &finding.describe())
    }));
    let mut alike: BTreeMap<u32, usize> = BTreeMap::new();
    report
        .threads
        .iter()
        .filter_map(|thread| thread.same_as)
        .for_each(|id| *alike.entry(id).or_default() += 1);
    let distinct = report.threads.iter().filter(|thread| thread.same_as.is_none());
    let mut threads = distinct.map(|thread| stack(thread, alike.get(&thread.id).copied()));
    sections.extend(threads.next());
    sections.extend(report.output.as_ref().map(|text| Section::of_text("Last output", text)));
    // In a hang any thread can be the one that matters.
    let others = threads.by_ref().take(THREAD_LIMIT);
    sections.extend(
        others.map(|section| Section {
            is_folded: failure.is_some() && !report.timed_out,
            ..section
        }),
    );
    if let more @ 1.. = threads.count() {
        sections.push(Section::of_text(
            "Other threads",
            &format!("{more} more, which the JSON report lists"),
        ));
    }
    sections.retain(|section| !section.lines.is_empty());
    Document { title, facts: facts.collect(), sections }
}

fn whereabouts(cause: &Cause) -> Option<String> {
    let function = shortened(cause.function.as_ref()?, LINE_WIDTH);
    Some(match cause.file.as_ref().zip(cause.line) {
        Some((file, line)) => format!("{function} at {file}:{line}"),
        None => function,
    })
}

fn source(cause: &Cause) -> Section {
    let width = cause.source.last().map_or(0, |last| last.line.to_string().len());
    let lines = cause.source.iter().map(|each| {
        let (weight, marker) = if Some(each.line) == cause.line {
            (Weight::Strong, '>')
        } else {
            (Weight::Plain, ' ')
        };
        (weight, format!("{marker} {:>width$} | {}", each.line, each.text).trim_end().to_owned())
    });
    Section { heading: "Source".to_owned(), lines: lines.collect(), is_folded: false }
}

fn stack(thread: &Thread, alike: Option<usize>) -> Section {
    let name = thread.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let alike =
        alike.map(|count| format!(", and {count} more with the same calls")).unwrap_or_default();
    let heading = format!("Thread {}{name} (tid {}){alike}", thread.id, thread.tid);
    let gap =
        |count: usize| (count > 0).then(|| (Weight::Faint, format!("... {count} frames left out")));
    let has_users = thread.frames.iter().any(|frame| !frame.runtime);
    let (mut lines, mut next) = (Vec::new(), 0);
    for run in
        thread.frames.chunk_by(|a, b| has_users && a.runtime && b.runtime && a.index + 1 == b.index)
    {
        let (first, last) = (&run[0], &run[run.len() - 1]);
        lines.extend(gap(first.index - next));
        next = last.index + 1;
        if run.len() > 2 {
            let [inner, outer] = [first, last].map(|frame| shortened(&frame.function, TITLE_WIDTH));
            lines.push((
                Weight::Faint,
                format!("#{}-{} in the runtime: {inner} ... {outer}", first.index, last.index),
            ));
        } else {
            run.iter().for_each(|frame| add_frame(&mut lines, frame));
        }
    }
    lines.extend(gap(thread.depth - next));
    lines.extend(
        thread
            .incomplete
            .iter()
            .map(|why| (Weight::Plain, format!("The stack stops short: {why}"))),
    );
    Section { heading, lines, is_folded: false }
}

fn add_frame(lines: &mut Vec<(Weight, String)>, frame: &Frame) {
    let place = match (frame.file.as_ref().zip(frame.line), &frame.module) {
        (Some((file, line)), _) => format!(" at {file}:{line}"),
        (None, Some(module)) if !frame.function.starts_with(&format!("{module}+")) => {
            format!(" in {module}")
        }
        (None, _) => String::new(),
    };
    let notes = [(frame.inlined, " (inlined)"), (frame.guessed, " (found without unwind tables)")];
    let notes: String = notes.iter().filter(|note| note.0).map(|note| note.1).collect();
    let weight = if frame.runtime { Weight::Faint } else { Weight::Strong };
    lines.push((
        weight,
        format!("#{} {}{place}{notes}", frame.index, shortened(&frame.function, LINE_WIDTH)),
    ));
    for (kind, variables) in [("arg", &frame.arguments), ("local", &frame.locals)] {
        let shown = variables.iter().take(VARIABLE_LIMIT);
        lines.extend(
            shown.map(|each| {
                (Weight::Plain, format!("    {kind:<5} {} = {}", each.name, each.value))
            }),
        );
        if let more @ 1.. = variables.len().saturating_sub(VARIABLE_LIMIT) {
            lines.push((Weight::Faint, format!("    and {more} more")));
        }
    }
}
