//! A running `backspool serve`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Scratch;
use crate::dap::{Editor, Wire};

/// A daemon, which is killed when this is dropped.
pub struct Daemon {
    process: Child,
    /// What it says after "listening on".
    pub place: String,
}

impl Daemon {
    /// Starts one in the root folder, and waits until it listens.
    pub fn start(scratch: &Scratch, options: &[&str]) -> Self {
        let mut command = scratch.backspool("serve");
        let mut process =
            command.args(options).current_dir("/").stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let line = lines.next().unwrap();
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        let place =
            line.split_once("listening on ").unwrap_or_else(|| panic!("{line}")).1.to_owned();
        Self { process, place }
    }

    /// An editor that reaches the daemon of `scratch` through `dap --connect`.
    pub fn editor(scratch: &Scratch) -> Editor {
        let mut relay = scratch.backspool("dap");
        relay.arg("--connect");
        Editor::initialize(Wire::start(relay))
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    /// Its child processes, zombies too.
    pub fn workers(&self) -> Vec<Pid> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        let list: String = lists.collect();
        list.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    }

    /// The bytes that it and its workers use, counting shared pages once and leaving out programs
    /// that are mapped from disk.
    pub fn memory(&self) -> u64 {
        let processes = self.workers().into_iter().chain([self.pid()]);
        let texts: String = processes
            .flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/smaps_rollup")))
            .collect();
        let lines = texts
            .lines()
            .filter(|line| line.starts_with("Pss_Anon") || line.starts_with("Pss_Shmem"));
        lines
            .map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10)
            .sum()
    }

    /// Sends SIGTERM, and waits for it to end.
    pub fn terminate(&mut self) -> ExitStatus {
        kill(self.pid(), Signal::SIGTERM).unwrap();
        self.process.wait().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
