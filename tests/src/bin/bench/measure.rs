//! Times commands, and interleaves them so that all see the same machine.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// What one run took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub wall: Duration,
    /// User and system time of all its processes, detached ones too.
    pub cpu: Duration,
    /// The user time of its processes, detached ones aside.
    pub user: Duration,
    /// The part of `cpu` which detached processes took.
    pub detached_cpu: Duration,
    /// The peak resident bytes of its largest process, detached ones aside.
    pub memory: u64,
    /// The peak resident bytes of its largest detached process.
    pub detached_memory: u64,
}

/// Waits for a child, or for any if `pid` is -1. Gives its status and cost, without the wall time.
pub fn reap(pid: i32) -> Option<(i32, Cost)> {
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and the kernel writes only these two values.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, libc::__WALL, &mut usage), usage)
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let (user, memory) = (time(usage.ru_utime), usage.ru_maxrss as u64 * 1024);
    let cpu = user + time(usage.ru_stime);
    (reaped > 0).then_some((status, Cost { cpu, user, memory, ..Cost::default() }))
}

/// Runs a command with its stdout discarded, and waits for every child of this process to end.
///
/// Panics unless it exits with `expected_code`.
#[expect(clippy::zombie_processes, reason = "`reap` waits for it")]
pub fn cost_of(command: &mut Command, expected_code: i32) -> Cost {
    nix::sys::prctl::set_child_subreaper(true).expect("Linux has subreapers");
    let mut errors = tempfile::tempfile().expect("a temporary file");
    command.stdout(Stdio::null()).stderr(errors.try_clone().expect("a spare descriptor"));
    // A child inherits this process's peak, unless that is reset.
    std::fs::write("/proc/self/clear_refs", "5").expect("/proc is mounted");
    let start = Instant::now();
    let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (status, mut cost) = reap(child.id().cast_signed()).expect("the child is ours");
    cost.wall = start.elapsed();
    while let Some((_, detached)) = reap(-1) {
        cost.cpu += detached.cpu;
        cost.detached_cpu += detached.cpu;
        cost.detached_memory = cost.detached_memory.max(detached.memory);
    }
    if status != expected_code << 8 {
        let mut text = Vec::new();
        errors.rewind().and_then(|()| errors.read_to_end(&mut text)).expect("it is readable");
        panic!("{command:?} ended with status {status:#x}\n{}", String::from_utf8_lossy(&text));
    }
    cost
}

/// Calls `action` with this thread, and all that it starts, kept to one core.
pub fn on_one_core<T>(action: impl FnOnce() -> T) -> T {
    let this = Pid::from_raw(0);
    let (all, mut one) = (sched_getaffinity(this).expect("a thread has cores"), CpuSet::new());
    let last = (0..CpuSet::count()).rfind(|&core| all.is_set(core) == Ok(true));
    one.set(last.expect("a thread has a core")).expect("the core exists");
    sched_setaffinity(this, &one).expect("the core is allowed");
    let result = action();
    sched_setaffinity(this, &all).expect("the cores were allowed");
    result
}

pub fn timed(action: impl FnOnce()) -> Duration {
    let start = Instant::now();
    action();
    start.elapsed()
}

pub fn median<T: Copy + Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values[values.len() / 2]
}

/// Measures every variant in turn, `runs` times over, and gives the median cost of each.
pub fn interleaved<V>(runs: u32, variants: &[V], mut measure: impl FnMut(&V) -> Cost) -> Vec<Cost> {
    let rounds: Vec<Vec<Cost>> =
        (0..runs).map(|_| variants.iter().map(&mut measure).collect()).collect();
    let medians = (0..variants.len()).map(|variant| {
        let costs = || rounds.iter().map(|round| round[variant]);
        Cost {
            wall: median(costs().map(|cost| cost.wall)),
            cpu: median(costs().map(|cost| cost.cpu)),
            user: median(costs().map(|cost| cost.user)),
            detached_cpu: median(costs().map(|cost| cost.detached_cpu)),
            memory: median(costs().map(|cost| cost.memory)),
            detached_memory: median(costs().map(|cost| cost.detached_memory)),
        }
    });
    medians.collect()
}
