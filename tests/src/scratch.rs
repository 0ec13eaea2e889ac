//! A private place in which to record and replay.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use tempfile::TempDir;

use crate::{Outcome, backspool, run};

const XDG_FOLDERS: [(&str, &str); 3] =
    [("XDG_CACHE_HOME", "cache"), ("XDG_DATA_HOME", "data"), ("XDG_RUNTIME_DIR", "runtime")];

/// A temporary working folder, with XDG folders of its own beside it. Dropping it deletes them.
#[derive(Debug)]
pub struct Scratch {
    root: TempDir,
    traces: AtomicUsize,
}

/// A run under `backspool record`.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The trace.
    pub trace: PathBuf,
    /// How `record` ended.
    pub outcome: Outcome,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    /// Makes the folders.
    pub fn new() -> Self {
        let root = TempDir::with_prefix("backspool-test-").expect("a temporary folder");
        for name in XDG_FOLDERS.map(|(_, name)| name).into_iter().chain(["work"]) {
            fs::create_dir(root.path().join(name)).expect("the temporary folder is writable");
        }
        Self { root, traces: AtomicUsize::new(0) }
    }

    /// The working folder, empty at first.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("work")
    }

    /// A path in the working folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder().join(name)
    }

    /// A command that runs here, with no input, and with only `PATH` and `HOME` inherited.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).stdin(Stdio::null()).env_clear();
        command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command.envs(XDG_FOLDERS.map(|(variable, name)| (variable, self.root.path().join(name))));
        command
    }

    /// A [`command`](Self::command) for `backspool SUBCOMMAND`.
    pub fn backspool(&self, subcommand: &str) -> Command {
        let mut command = self.command(backspool());
        command.arg(subcommand);
        command
    }

    /// A [`command`](Self::command) for a bash script that stops at an error, and finds Rust and the
    /// `backspool` under test.
    pub fn shell(&self, script: &str) -> Command {
        let path = env::var_os("PATH").expect("there is a PATH");
        let folders = backspool().parent().map(Into::into).into_iter();
        let path = env::join_paths(folders.chain(env::split_paths(&path))).expect("no colons");
        let mut command = self.command("bash");
        command.envs(env::vars().filter(|(name, _)| name.starts_with("RUSTUP_")));
        command.env("PATH", path).env("SHELL", "/bin/bash").args(["-e", "-c", script]);
        command
    }

    /// `backspool record -o TRACE OPTIONS --`, to which the caller adds a program, and a new TRACE.
    pub fn recorder(&self, options: &[&str]) -> (Command, PathBuf) {
        let number = self.traces.fetch_add(1, Ordering::Relaxed);
        let trace = self.root.path().join(format!("{number}.spool"));
        let mut command = self.backspool("record");
        command.arg("-o").arg(&trace).args(options).arg("--");
        (command, trace)
    }

    /// Records a program with its arguments.
    pub fn record(
        &self,
        options: &[&str],
        program: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Recording {
        let (mut command, trace) = self.recorder(options);
        Recording { trace, outcome: run(command.args(program)) }
    }

    /// Runs `backspool replay`.
    pub fn replay(&self, trace: &Path) -> Outcome {
        run(self.backspool("replay").arg(trace))
    }

    /// Runs `backspool verify`.
    pub fn verify(&self, trace: &Path) -> Outcome {
        run(self.backspool("verify").arg(trace))
    }

    /// Panics unless the trace verifies, and replays with the recorded status and stdout.
    #[track_caller]
    pub fn assert_replays(&self, recording: &Recording) {
        self.verify(&recording.trace).assert_code(0);
        let replay = self.replay(&recording.trace);
        replay.assert_code(recording.outcome.code());
        assert!(
            replay.stdout == recording.outcome.stdout,
            "the recording gave {}\nbut the replay gave {replay}",
            recording.outcome
        );
    }
}
