//! Sees that a chaotic run will sleep until its time is up, without waiting for that.
//!
//! Each engine says when its image will wake by itself. If none will in time, and the kernel has
//! every thread asleep, and nothing moved between two looks, then nothing is left to wake any.

use std::fs;
use std::os::fd::AsRawFd;

use super::images::Images;
use crate::system::Process;

#[derive(Default)]
pub struct Detector {
    /// The sum of the images' counters at the last look, if all slept then.
    last: Option<u64>,
}

fn is_asleep(process: &Process) -> Option<bool> {
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", process.0.as_raw_fd())).ok()?;
    let pid = facts.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim();
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?;
    threads.try_fold(true, |all, thread| {
        let status = fs::read(thread.ok()?.path().join("stat")).ok()?;
        let state = status.get(status.iter().rposition(|&byte| byte == b')')? + 2)?;
        // A main thread that has exited alone stays as a zombie.
        Some(all && matches!(state, b'S' | b'Z'))
    })
}

impl Detector {
    /// `begun` is how many images have been given an id. `deadline` is on the monotonic clock.
    pub fn is_stuck(&mut self, images: &mut Images, begun: usize, deadline: u64) -> bool {
        let is_complete = images.accounts_for(begun);
        let counters = || {
            images.logs().map(|log| log.ring.sleep()).try_fold(0u64, |sum, (until, count)| {
                (until > deadline).then(|| sum.wrapping_add(count))
            })
        };
        let now = counters().filter(|_| is_complete && images.any_running());
        let now = now.filter(|_| {
            images.logs().all(|log| is_asleep(&log.process) == Some(true)) && counters() == now
        });
        std::mem::replace(&mut self.last, now) == now && now.is_some()
    }
}
