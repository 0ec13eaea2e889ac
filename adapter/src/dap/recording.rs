//! Records a program for the client, and shows what a program prints.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use backspool_debugger::session::{Control, OutputStream};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;

use super::client::Client;
use super::configuration::Configuration;
use super::error::{RequestError, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a program has to end once it is told to, and its last output has to arrive.
const GRACE: Duration = Duration::from_millis(500);

/// Turns a program's bytes into `output` events.
pub struct Printer {
    client: Client,
    /// For each stream, the first bytes of a character whose rest has not been written yet.
    unfinished: [Vec<u8>; 2],
}

impl Printer {
    pub fn new(client: Client) -> Self {
        Self { client, unfinished: Default::default() }
    }

    pub fn print(&mut self, stream: OutputStream, bytes: &[u8]) {
        let (category, pending) = match stream {
            OutputStream::Stdout => ("stdout", &mut self.unfinished[0]),
            OutputStream::Stderr => ("stderr", &mut self.unfinished[1]),
        };
        pending.extend(bytes);
        let tail = pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = pending.len() - if may_go_on { tail.len() } else { 0 };
        if whole > 0 {
            let text = String::from_utf8_lossy(&pending[..whole]);
            self.client.event("output", json!({"category": category, "output": text}));
            pending.drain(..whole);
        }
    }
}

/// The program of a configuration: in its folder, or else on the `PATH`.
pub fn find_program(configuration: &Configuration) -> Result<PathBuf> {
    let name = configuration.program.as_deref().ok_or(RequestError::NothingToOpen)?;
    let cannot_run = |cause| RequestError::CannotRun { program: name.display().to_string(), cause };
    let own = configuration.path(name);
    if !own.is_file() && name.components().count() == 1 {
        let given = configuration.env.get("PATH").cloned().flatten().map(Into::into);
        let folders = given.or_else(|| env::var_os("PATH")).unwrap_or_default();
        if env::split_paths(&folders).any(|folder| folder.join(name).is_file()) {
            return Ok(name.to_owned());
        }
    }
    fs::metadata(&own).and_then(|_| std::path::absolute(&own)).map_err(cannot_run)
}

/// Runs `backspool record` to its end. Cancelling ends the program, and keeps what was recorded.
pub fn record(
    configuration: &Configuration,
    trace: &Path,
    client: &Client,
    control: &Control,
) -> Result<()> {
    let program = find_program(configuration)?;
    let mut command = Command::new(env::current_exe()?);
    command.arg("record").arg("-o").arg(trace).arg("--").arg(&program).args(&configuration.args);
    command.current_dir(configuration.path(Path::new("."))).process_group(0);
    for (name, value) in &configuration.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|cause| RequestError::CannotRun {
        program: program.display().to_string(),
        cause,
    })?;
    let relays = [
        child.stdout.take().map(|pipe| relay(pipe, OutputStream::Stdout, client)),
        child.stderr.take().map(|pipe| relay(pipe, OutputStream::Stderr, client)),
    ];
    let group = Pid::from_raw(child.id().cast_signed());
    let mut told_to_end = None;
    while child.try_wait()?.is_none() {
        if told_to_end.is_none() && control.is_cancelled() {
            told_to_end = Some(Instant::now());
            killpg(group, Signal::SIGTERM).map_err(io::Error::from)?;
        } else if told_to_end.is_some_and(|then| then.elapsed() > GRACE) {
            killpg(group, Signal::SIGKILL).map_err(io::Error::from)?;
        }
        thread::sleep(POLL_INTERVAL);
    }
    // A daemon that the program left behind may hold the pipes open for ever.
    let ended = Instant::now();
    while ended.elapsed() < GRACE && !relays.iter().flatten().all(JoinHandle::is_finished) {
        thread::sleep(POLL_INTERVAL);
    }
    let is_written = trace.metadata().is_ok_and(|file| file.len() > 0);
    is_written.ok_or(RequestError::NotRecorded)
}

fn relay(
    mut pipe: impl Read + Send + 'static,
    stream: OutputStream,
    client: &Client,
) -> JoinHandle<()> {
    let mut printer = Printer::new(client.clone());
    thread::spawn(move || {
        let mut buffer = [0; 1 << 14];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            printer.print(stream, &buffer[..count]);
        }
    })
}
