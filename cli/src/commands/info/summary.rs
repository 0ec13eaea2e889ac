//! What `info` says of a trace. The fields are those of its JSON.

use std::collections::BTreeSet;

use backspool_recorder::credentials::{self, Redactor};
use backspool_trace_format::file::{Condition, Error, Image, Loss, Role, Status, Trace};
use backspool_trace_format::{Ending, NoteKind, Origin};
use serde::Serialize;

use crate::commands::wording::{self, seconds, signal_name};

#[derive(Serialize)]
pub struct Summary {
    pub kind: &'static str,
    pub command: Vec<String>,
    pub directory: String,
    pub started: String,
    pub duration_seconds: f64,
    pub outcome: String,
    /// As a shell shows it.
    pub exit_status: Option<u8>,
    /// Whether the file is whole, and the command was neither killed nor timed out.
    pub complete: bool,
    pub condition: String,
    pub recorder_version: String,
    pub cpu: String,
    /// The instruction set extensions that a replay needs.
    pub cpu_features: Vec<&'static str>,
    pub kernel: String,
    pub seed: u64,
    pub chaos: bool,
    pub processes: Vec<Process>,
    pub sizes: Sizes,
    pub stored_files: Vec<File>,
    pub files_read: BTreeSet<String>,
    pub files_written: BTreeSet<String>,
    pub masked_variables: Vec<String>,
    pub credentials: Vec<Credential>,
    pub warnings: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Process {
    pub id: u32,
    pub parent: Option<u32>,
    pub origin: &'static str,
    pub pid: u32,
    pub executable: String,
    pub arguments: Vec<String>,
    /// Whether its beginning was left out, as by `record --last`.
    pub shortened: bool,
    pub threads: u64,
    pub start_seconds: f64,
    pub duration_seconds: f64,
    pub outcome: String,
    pub exit_status: Option<u8>,
    pub ticks: u64,
    pub events: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Sizes {
    pub total: u64,
    pub events: u64,
    pub notes: u64,
    pub snapshots: u64,
    pub mapped_files: u64,
    pub debug_files: u64,
    pub sources: u64,
}

#[derive(Serialize)]
pub struct File {
    pub path: String,
    pub role: &'static str,
    pub size: u64,
    pub hash: String,
}

#[derive(Serialize)]
pub struct Credential {
    pub kind: String,
    pub source: String,
}

impl Summary {
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        let redactor = Redactor::default();
        let text = |bytes: &Vec<u8>| wording::text(&redactor, bytes);
        let (description, sizes) = (trace.description(), trace.sizes());
        let status = trace.outcome().map(|outcome| outcome.status);
        let last_time = trace.images().map(|image| image.last_time).max().unwrap_or(0);
        let files = trace.files().iter().map(|file| File {
            path: text(&file.path),
            role: match file.role {
                Role::Mapped(_) => "mapped",
                Role::Debug(_) => "debug",
                Role::Source => "source",
            },
            size: file.contents.size,
            hash: file.contents.hash().to_string(),
        });
        let findings = credentials::scan(trace)?.into_iter();
        let mut summary = Self {
            kind: "trace",
            command: description.command.iter().map(text).collect(),
            directory: text(&description.directory),
            started: wording::start_time(trace).to_string(),
            duration_seconds: seconds(trace.outcome().map_or(last_time, |it| it.duration)),
            outcome: wording::outcome(trace),
            exit_status: match status {
                Some(Status::Exited(status)) => Some(status),
                Some(Status::Signalled(number)) => Some(number | 128),
                Some(Status::TimedOut) => Some(124),
                _ => None,
            },
            complete: trace.condition() == Condition::Whole
                && !matches!(status, Some(Status::Killed | Status::TimedOut)),
            condition: trace.condition().to_string(),
            recorder_version: description.recorder_version.clone(),
            cpu: description.cpu.clone(),
            cpu_features: trace.outcome().iter().flat_map(|it| it.features.names()).collect(),
            kernel: description.kernel.clone(),
            seed: description.seed,
            chaos: description.chaos,
            processes: Vec::new(),
            sizes: Sizes {
                total: sizes.total,
                events: sizes.events,
                notes: sizes.notes,
                snapshots: sizes.snapshots,
                mapped_files: sizes.mapped_files,
                debug_files: sizes.debug_files,
                sources: sizes.sources,
            },
            stored_files: files.collect(),
            files_read: BTreeSet::new(),
            files_written: BTreeSet::new(),
            masked_variables: description.masked_variables.iter().map(text).collect(),
            credentials: findings
                .map(|it| Credential { kind: it.kind, source: it.source })
                .collect(),
            warnings: trace.warnings().iter().cloned().collect(),
        };
        trace.images().try_for_each(|image| summary.add(trace, image, &redactor))?;
        Ok(summary)
    }

    fn add(&mut self, trace: &Trace, image: &Image, redactor: &Redactor) -> Result<(), Error> {
        let text = |bytes: &Vec<u8>| wording::text(redactor, bytes);
        let mut threads = 1;
        for note in trace.notes(image.id) {
            match note?.kind {
                NoteKind::ThreadStarted { .. } => threads += 1,
                NoteKind::Warning(warning) => self.warnings.extend([warning]),
                NoteKind::FileOpened { path, writable } => {
                    let files =
                        if writable { &mut self.files_written } else { &mut self.files_read };
                    files.insert(text(&path));
                }
                _ => {}
            }
        }
        self.processes.push(Process {
            id: image.id.0,
            parent: image.parent().map(|parent| parent.0),
            origin: match image.start.origin {
                Origin::Command => "command",
                Origin::Exec(_) => "exec",
                Origin::Fork(_) => "fork",
            },
            pid: image.start.pid,
            executable: text(&image.start.executable),
            arguments: image.start.arguments.iter().map(text).collect(),
            shortened: image.is_shortened(),
            threads,
            start_seconds: seconds(image.start_time),
            duration_seconds: seconds(image.last_time.saturating_sub(image.start_time)),
            outcome: fate(image),
            exit_status: match image.ending {
                Some(Ending::Exited(status)) => Some(status),
                Some(Ending::Signalled(signal)) => Some(signal.number | 128),
                _ => None,
            },
            ticks: image.last_position.ticks.0,
            events: image.event_count(),
            bytes: image.stored_size(),
        });
        Ok(())
    }
}

fn fate(image: &Image) -> String {
    match (image.loss, image.ending) {
        (Some(Loss::TimedOut), _) => "timed out".into(),
        (_, Some(Ending::Exited(status))) => format!("exited with {status}"),
        (_, Some(Ending::Signalled(signal))) => format!("died of {}", signal_name(signal.number)),
        (_, Some(Ending::Executed(next))) => format!("became {next}"),
        (_, Some(Ending::ExecutedUnrecorded)) => "went on unrecorded".into(),
        (Some(Loss::Killed), None) => "killed".into(),
        (Some(Loss::CutOff), None) => "still running".into(),
        (Some(Loss::Trimmed), None) => "kept up to a fork".into(),
        (None, None) => "cut short".into(),
    }
}
