//! What `info` says of a dump.

use std::fmt;

use serde::Serialize;

use super::{Compression, CrashKind, Dump, Format};
use crate::report::printable;
use crate::stack::Stack;
use crate::target::{Target, Thread};

/// A dump at a glance. `Display` gives it as text that is safe for a terminal.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Always `dump`.
    pub kind: &'static str,
    /// Its format.
    pub format: Format,
    /// How the file is compressed.
    pub compression: Option<Compression>,
    /// Whether it is a pack, with its other files inside.
    pub packed: bool,
    /// `x86_64` or `aarch64`.
    pub architecture: &'static str,
    /// The command line, as much of it as was kept.
    pub command: String,
    /// The id of the process.
    pub pid: Option<u32>,
    /// What kind of death it was.
    pub cause: CrashKind,
    /// The same in a sentence.
    pub description: String,
    /// The name of the signal.
    pub signal: Option<String>,
    /// Its size, uncompressed.
    pub size: u64,
    /// How many bytes of memory it holds.
    pub memory_size: u64,
    /// Whether it is shorter than it should be.
    pub truncated: bool,
    /// Its threads.
    pub threads: Vec<ThreadSummary>,
    /// Its program and libraries.
    pub modules: Vec<ModuleSummary>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// One thread of a dump.
#[derive(Clone, Debug, Serialize)]
pub struct ThreadSummary {
    /// Its number, from 1.
    pub id: u32,
    /// Its id in the kernel.
    pub tid: u32,
    /// Its name.
    pub name: Option<String>,
    /// Whether the signal went to it.
    pub crashed: bool,
    /// The innermost function of the user's, and its line.
    pub location: Option<String>,
}

/// One program or library of a dump.
#[derive(Clone, Debug, Serialize)]
pub struct ModuleSummary {
    /// Where it was.
    pub path: String,
    /// Where it was loaded.
    pub address: String,
    /// Its build id.
    pub build_id: Option<String>,
    /// Whether the right file was found.
    pub found: bool,
    /// Whether debug info was.
    pub debug_info: bool,
}

impl Dump {
    /// The dump at a glance.
    pub fn summary(&self) -> Summary {
        let crash = self.crash();
        let threads = self.threads().into_iter().map(|thread| ThreadSummary {
            id: thread.id.0,
            tid: thread.tid,
            crashed: thread.id == crash.thread && crash.kind != CrashKind::None,
            location: self.location_of(&thread),
            name: thread.name,
        });
        let modules = self.modules.iter().map(|loaded| ModuleSummary {
            path: loaded.path().display().to_string(),
            address: loaded.span.start.to_string(),
            build_id: loaded.build_id().map(ToString::to_string),
            found: loaded.module().is_some(),
            debug_info: loaded.module().is_some_and(|module| module.debug_info_path().is_some()),
        });
        Summary {
            kind: "dump",
            format: self.process.format,
            compression: self.container.compression,
            packed: self.container.store.is_some(),
            architecture: self.architecture().name(),
            command: self.process.command.clone(),
            pid: self.pid(),
            cause: crash.kind,
            description: crash.to_string(),
            signal: crash.signal.as_ref().map(super::Signal::name),
            size: self.container.bytes.len() as u64,
            memory_size: self.process.memory.size(),
            truncated: self.is_truncated(),
            threads: threads.collect(),
            modules: modules.collect(),
            warnings: self.warnings(),
        }
    }

    fn location_of(&self, thread: &Thread) -> Option<String> {
        let mut stack = Stack::new(self, &self.modules, thread.id).ok()?;
        let index = stack.first_user_frame(self).unwrap_or(0);
        let frame = stack.frame(self, index)?;
        Some(
            frame
                .place
                .as_ref()
                .map_or_else(|| frame.name(), |place| format!("{} at {place}", frame.name())),
        )
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |text: String| writeln!(out, "{}", printable(&text));
        let format = if self.format == Format::Minidump { "minidump" } else { "ELF core" };
        let compression =
            self.compression.map(|kind| format!(", {kind:?}").to_lowercase()).unwrap_or_default();
        let packed = if self.packed { ", packed" } else { "" };
        line(format!(
            "Dump:     {format}, {}{compression}{packed}, {} bytes",
            self.architecture, self.size
        ))?;
        line(format!("Command:  {}", self.command))?;
        self.pid.iter().try_for_each(|pid| line(format!("Process:  {pid}")))?;
        self.signal.iter().try_for_each(|signal| line(format!("Signal:   {signal}")))?;
        line(format!("Cause:    {}", self.description))?;
        line("\nThreads".to_owned())?;
        for thread in &self.threads {
            let marker = if thread.crashed { '*' } else { ' ' };
            let name = thread.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let location = thread.location.as_deref().unwrap_or("registers lost");
            line(format!("{marker} {} (tid {}{name}): {location}", thread.id, thread.tid))?;
        }
        line("\nModules".to_owned())?;
        for module in &self.modules {
            let state = match (module.found, module.debug_info) {
                (false, _) => "MISSING",
                (true, false) => "symbols",
                (true, true) => "debug info",
            };
            let id = module.build_id.as_deref().unwrap_or("no build id");
            line(format!("  {:>14}  {state:<10}  {id:<40}  {}", module.address, module.path))?;
        }
        self.warnings.iter().try_for_each(|warning| line(format!("\nwarning: {warning}")))
    }
}
