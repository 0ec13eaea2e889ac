//! Runs a command to its end or to a deadline, and keeps what it wrote.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// How long a command may take unless a test says otherwise. It is there to catch hangs.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// How a command ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// What it wrote to stdout.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr.
    pub stderr: Vec<u8>,
    /// Whether it was killed at the deadline.
    pub timed_out: bool,
    /// How long it took.
    pub duration: Duration,
}

impl Outcome {
    /// The status as a shell shows it: the exit code, or 128 plus the signal.
    pub fn code(&self) -> i32 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).expect("it ended")
    }

    /// Its stdout as text.
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Its stderr as text.
    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Panics with its output unless it ended in time with this [`code`](Self::code).
    #[track_caller]
    pub fn assert_code(&self, code: i32) -> &Self {
        assert!(!self.timed_out && self.code() == code, "expected status {code}, got {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.timed_out {
            write!(formatter, "no end within {:.0?}", self.duration)?;
        } else {
            write!(formatter, "{}", self.status)?;
        }
        for (name, bytes) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(4000)..]);
            if !tail.is_empty() {
                write!(formatter, "\n--- {name}\n{}", tail.trim_end())?;
            }
        }
        Ok(())
    }
}

/// [`run_within`] the usual [`DEADLINE`].
pub fn run(command: &mut Command) -> Outcome {
    run_within(command, DEADLINE)
}

/// Runs a command in a process group of its own, which is killed at the deadline.
///
/// Output goes to files, since a daemon that it leaves behind would hold a pipe open.
pub fn run_within(command: &mut Command, deadline: Duration) -> Outcome {
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let share = |file: &File| file.try_clone().expect("a spare descriptor");
    command.process_group(0).stdout(share(&stdout)).stderr(share(&stderr));
    let start = Instant::now();
    let mut child =
        command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let group = Pid::from_raw(child.id().cast_signed());
    let (running, ended) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        ended.recv_timeout(deadline) == Err(mpsc::RecvTimeoutError::Timeout)
            && killpg(group, Signal::SIGKILL).is_ok()
    });
    let status = child.wait().expect("the child is ours");
    let duration = start.elapsed();
    drop(running);
    let timed_out = watchdog.join().expect("the watchdog does not panic");
    Outcome { status, stdout: contents(stdout), stderr: contents(stderr), timed_out, duration }
}

fn contents(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("captured output is readable");
    bytes
}
