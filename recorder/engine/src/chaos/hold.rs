//! Keeps a thread from running, although nothing that it waits for is missing.

use core::sync::atomic::Ordering;

use backspool_runtime::sys::Errno;

use crate::clock::NANOSECONDS;
use crate::image::{Image, Running};
use crate::strategy::LONGEST_STRETCH;
use crate::threads::{Deadline, sleep_until_granted, token};

/// How often a thread looks whether one in another process has been caught.
const POLL: u64 = 200_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// It waits for another thread to be caught in this trap.
    Partner { trap: usize, is_external: bool },
    /// It is in the middle of something. If that concerns the outside, idle threads do not free it.
    Caught { is_external: bool },
}

impl Image {
    /// Frees one held thread, a partner first, if no other thread can ever run otherwise.
    pub(super) fn release_if_all_wait(&mut self) {
        let mut first = None;
        for (slot, thread) in self.threads.iter().filter(|(_, thread)| !thread.has_ended) {
            match thread.chaos.held {
                Some(
                    Reason::Partner { is_external: true, .. }
                    | Reason::Caught { is_external: true },
                ) => return,
                Some(reason) => {
                    first = Some(first.map_or((reason, slot), |first| (reason, slot).min(first)))
                }
                None if !thread.waits_on.is_empty() && thread.chaos.wakes_at == Some(u64::MAX) => {}
                None => return,
            }
        }
        if let Some((_, slot)) = first {
            self.threads[slot].chaos.held = None;
            token::enqueue(slot);
        }
    }

    fn next_timeout(&self) -> Option<u64> {
        self.threads.iter().filter_map(|(_, thread)| thread.chaos.wakes_at).min()
    }
}

impl Running {
    /// Holds the running thread for up to `time`, or until it gets a signal. Returns how long it was.
    pub(super) fn hold(&mut self, reason: Reason, time: u64) -> u64 {
        let began = self.clock.now();
        self.note_choice(u64::MAX);
        let ran_out = self.hold_until(reason, began + time);
        let now = self.clock.now();
        if ran_out
            && matches!(reason, Reason::Caught { .. })
            && self.chaos().strategy.outlasts_timeouts
            && let Some(timeout) =
                self.next_timeout().filter(|&timeout| timeout < now + LONGEST_STRETCH)
        {
            self.hold_until(reason, timeout.max(now) + time);
        }
        self.chaos().resumed_at = self.machine.position();
        self.clock.now() - began
    }

    /// Returns whether it lasted until `end`.
    fn hold_until(&mut self, reason: Reason, end: u64) -> bool {
        let (mut next, tree) = (self.clock.now(), self.journal.tree());
        self.thread_mut().chaos.held = Some(reason);
        let ran_out = self.blocking(|| {
            while next < end {
                next = match reason {
                    Reason::Partner { trap, .. }
                        if tree.caught[trap].load(Ordering::Relaxed) != 0 =>
                    {
                        return false;
                    }
                    Reason::Partner { .. } => end.min(next + POLL),
                    Reason::Caught { .. } => end,
                };
                let time = [next as i64 / NANOSECONDS, next as i64 % NANOSECONDS];
                if sleep_until_granted(Some(Deadline { time, is_realtime: false }))
                    != Err(Errno::ETIMEDOUT)
                {
                    return false;
                }
            }
            true
        });
        self.thread_mut().chaos.held = None;
        ran_out
    }
}
