//! Starts a command under the recording engine, and turns what its processes log into a trace.
//!
//! [`record`] prepares everything, forks the supervisor and then becomes the command. The supervisor
//! drains the engines' logs on one thread, and hands them to the store, which writes on others.

#![deny(unsafe_code)]

mod console;
pub mod credentials;
mod error;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod findings;
pub mod folders;
mod launch;
mod output;
mod store;
mod supervisor;
#[allow(unsafe_code, reason = "system calls that have no safe wrapper")]
mod system;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use backspool_record_engine::protocol::Settings;
pub use backspool_record_engine::{Random, strategy};
pub use console::printable;
pub use error::Error;
pub use findings::{Exchange, Findings};
pub use launch::record;

/// What to record, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The trace, or a folder for it. With none, it goes to [`folders::traces`].
    pub output: Option<PathBuf>,
    /// Which runs leave a trace.
    pub keep: Keep,
    /// How long the command may run.
    pub timeout: Option<Duration>,
    /// If given, only about this much of the end of the run is kept.
    pub last: Option<Duration>,
    /// What the engines are told.
    pub settings: Settings,
    /// The [`Exchange`] of the hunt that this run is part of.
    pub exchange: Option<PathBuf>,
    /// The variables that are not masked. `*` stands for all of them.
    pub pass_env: Vec<OsString>,
    /// Finds the debug files and sources to store. With none, only mapped files are stored.
    pub collector: Option<Collector>,
}

/// Which runs leave a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    /// Every run.
    #[default]
    Always,
    /// Every run but one that exits with zero.
    Failed,
}

/// Lists what belongs with a mapped ELF file, given the open file and its path.
pub type Collector = fn(&File, &Path) -> Companions;

/// What a debugger needs beside one ELF file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Companions {
    /// Its separate debug files: the name to store each under, and where it is.
    pub debug_files: Vec<[PathBuf; 2]>,
    /// The sources that its debug information names, wherever they are.
    pub sources: Vec<PathBuf>,
}
