//! A running `backspool serve`.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::Scratch;
use crate::dap::{Editor, Wire};

/// A daemon, which is killed when this is dropped.
pub struct Daemon {
    process: Child,
    /// What it says after "listening on".
    pub place: String,
}

/// The bytes that one line of a file in `/proc` gives, if the process is still there.
fn size(pid: Pid, file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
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
        let lists = self.listing("task").flat_map(|it| fs::read_to_string(it.join("children")));
        let list: String = lists.collect();
        list.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    }

    /// How many threads and descriptors it has.
    pub fn handles(&self) -> [usize; 2] {
        ["task", "fd"].map(|kind| self.listing(kind).count())
    }

    fn listing(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(format!("/proc/{}/{folder}", self.pid())).unwrap();
        entries.flatten().map(|entry| entry.path())
    }

    /// The bytes that it and its workers use: anonymous pages, counting shared ones once, page
    /// tables, and files that exist only in memory. It is stopped meanwhile, so that nothing forks.
    pub fn memory(&self) -> u64 {
        kill(self.pid(), Signal::SIGSTOP).unwrap();
        waitid(Id::Pid(self.pid()), WaitPidFlag::WSTOPPED).unwrap();
        let processes: Vec<_> = self.workers().into_iter().chain([self.pid()]).collect();
        let pages = processes.iter().flat_map(|&pid| {
            [size(pid, "smaps_rollup", "Pss_Anon:"), size(pid, "status", "VmPTE:")]
        });
        let total = pages.flatten().sum::<u64>() + self.files_in_memory(&processes);
        kill(self.pid(), Signal::SIGCONT).unwrap();
        total
    }

    /// Those that it has mapped or open, and those that the processes were started from.
    fn files_in_memory(&self, processes: &[Pid]) -> u64 {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid())).unwrap();
        let mapped = maps.lines().filter(|line| line.contains(" /memfd:")).map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            (fields[4].parse().unwrap(), end - start)
        });
        let programs = processes.iter().map(|pid| PathBuf::from(format!("/proc/{pid}/exe")));
        let is_memfd = |link: PathBuf| link.to_string_lossy().starts_with("/memfd:");
        let links = self.listing("fd").chain(programs);
        let open = links.filter(|path| path.read_link().is_ok_and(is_memfd)).flat_map(fs::metadata);
        let sizes: HashMap<u64, u64> =
            mapped.chain(open.map(|file| (file.ino(), file.blocks() * 512))).collect();
        sizes.values().sum()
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
