//! What a family of processes uses.

use std::fs;
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// The unit of the times in `/proc/PID/stat`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

fn read(pid: Pid, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

pub fn below(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let lists: String = lists.collect();
    let children = lists.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw);
    children.flat_map(|child| [child].into_iter().chain(below(child))).collect()
}

/// A process and all below it.
pub fn of(parent: Pid) -> Vec<Pid> {
    [vec![parent], below(parent)].concat()
}

/// The bytes on the line of a process's `file` that starts with `name`.
fn size(pid: Pid, file: &str, name: &str) -> u64 {
    let text = read(pid, file);
    let line = text.lines().find_map(|line| line.strip_prefix(name));
    line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok()).unwrap_or(0) << 10
}

/// The memory of one of them, shared or not.
pub fn resident_size(pid: u32) -> u64 {
    size(Pid::from_raw(pid.cast_signed()), "status", "VmRSS:")
}

/// Their memory and page tables, with shared pages counted once.
pub fn memory_of(family: Vec<Pid>) -> u64 {
    let own = |pid| size(pid, "smaps_rollup", "Pss:") + size(pid, "status", "VmPTE:");
    family.into_iter().map(own).sum()
}

/// Their CPU time, with that of those that have ended.
pub fn cpu_time_of(family: Vec<Pid>) -> Duration {
    let of_ended = |pid| {
        let status = read(pid, "stat");
        let fields = status.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
        CLOCK_TICK * fields.filter_map(|ticks| ticks.parse::<u32>().ok()).sum::<u32>()
    };
    let own = |pid| {
        clock_getcpuclockid(pid)
            .and_then(|clock| clock.now())
            .map_or(Duration::ZERO, Duration::from)
    };
    family.into_iter().map(|pid| own(pid) + of_ended(pid)).sum()
}
