//! What the workers of one image take of the machine's memory.

use std::collections::HashSet;
use std::sync::Arc;

use backspool_trace_format::PAGE_SIZE;
use nix::unistd::Pid;

use super::Worker;
use super::family::Family;
use crate::checkpoints::process_overhead;

/// Each sandbox has its own copy of the host binary.
const SANDBOX_OVERHEAD: u64 = 2 << 20;

/// The bytes that a replay and its siblings hold in workers. Mapped files are left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The checkpoints, with what they share counted once.
    pub checkpoints: u64,
    /// All other workers, as if they shared nothing. Those that are still dying count.
    pub runners: u64,
    /// The largest of those.
    pub largest_runner: u64,
    /// The sandboxes themselves.
    pub sandboxes: u64,
}

/// The sandboxes that some workers are in, and which of their members are checkpoints.
#[derive(Default)]
pub struct Roll {
    families: Vec<Arc<Family>>,
    parked: HashSet<Pid>,
}

impl Roll {
    /// Adds the sandbox of a worker.
    pub fn add(&mut self, worker: &Worker) {
        if !self.families.iter().any(|family| Arc::ptr_eq(family, &worker.family)) {
            self.families.push(Arc::clone(&worker.family));
        }
    }

    /// Adds a checkpoint, which is charged for elsewhere.
    pub fn add_parked(&mut self, worker: &Worker) {
        self.add(worker);
        self.parked.insert(worker.pid);
    }

    /// Measures all but the checkpoints, in a time that does not grow with their size.
    pub fn measure(self, checkpoints: u64) -> Usage {
        let members = self.families.iter().flat_map(|family| family.members());
        let sizes: Vec<u64> =
            members.filter(|pid| !self.parked.contains(pid)).filter_map(anonymous_size).collect();
        Usage {
            checkpoints,
            runners: sizes.iter().sum(),
            largest_runner: sizes.into_iter().max().unwrap_or(0),
            sandboxes: SANDBOX_OVERHEAD * self.families.len() as u64,
        }
    }
}

fn anonymous_size(pid: Pid) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let pages = |field| sizes.split(' ').nth(field)?.parse::<u64>().ok();
    let size = pages(1)?.saturating_sub(pages(2)?) * PAGE_SIZE;
    Some(size + process_overhead(size))
}
