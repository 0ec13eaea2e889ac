//! When to freeze a copy of the image, from which the supervisor can later write a snapshot.
//!
//! A copy is a fork. It costs the time of the fork, and then a fault for each page that the guest
//! writes. Both are measured, and the next copy waits until they are a small part of the run.

mod frozen;
mod pages;

use backspool_runtime::sys::{self, Sysno};
use backspool_trace_format::{Ending, Mark, PAGE_SIZE};
use linux_raw_sys::general::O_RDONLY;

use crate::clock::Clock;
use crate::image::Image;
use crate::kernel::File;
use crate::protocol::Occasion;

const MILLISECOND: u64 = 1_000_000;
/// An image that has computed for less than this is replayed from its start at once.
const WORTHWHILE: u64 = 200 * MILLISECOND;
const SHORTEST_INTERVAL: u64 = 500 * MILLISECOND;
/// Copies may take one part in this many of the time that the guest computes.
const SHARE: u64 = 64;
/// What it takes to copy a page when it is written, in nanoseconds.
const FAULT_TIME: u64 = 1500;
/// How often the CPU time is read.
const READING_INTERVAL: u64 = 50 * MILLISECOND;
/// So many marks in a row get a copy. After that they get one as often as any other moment.
const MARKS_IN_A_ROW: u32 = 4;

#[derive(Default)]
pub struct Snapshots {
    /// Set where the process that makes a copy would be seen by the guest.
    pub are_off: bool,
    /// The image's CPU time at the last reading, in nanoseconds. A replay skips the rest of its time.
    busy: u64,
    /// The process's CPU time when the image began.
    cpu_at_start: u64,
    next_reading: u64,
    /// When `busy` passes this, it is worth asking what a copy would cost.
    next_try: u64,
    last: Option<Taken>,
    /// When the last copy that `--last` can start from was taken, or the image began.
    last_anchor: u64,
    marks_in_a_row: u32,
    has_mark: bool,
    /// Whether it was forked by an image that had computed for long.
    has_long_past: bool,
}

#[derive(Clone, Copy)]
struct Taken {
    busy: u64,
    duration: u64,
    usage: Usage,
}

#[derive(Clone, Copy)]
struct Usage {
    pages: u64,
    faults: u64,
}

/// The pages that are resident, less those of files. `getrusage` only has a peak, which outlives exec.
fn private_pages() -> Option<u64> {
    let mut text = [0; 160];
    let length = File::open(c"/proc/self/statm", O_RDONLY).ok()?.read(&mut text).ok()?;
    let mut numbers = str::from_utf8(&text[..length])
        .ok()?
        .split(' ')
        .skip(1)
        .map(|number| number.parse::<u64>().ok());
    numbers.next()??.checked_sub(numbers.next()??)
}

impl Usage {
    fn now() -> Self {
        let mut usage = [0u64; 18];
        // SAFETY: the kernel writes only a `rusage`.
        let _ = unsafe { sys::call(Sysno::getrusage, [0, sys::output(&mut usage)]) };
        Self { pages: private_pages().unwrap_or(0), faults: usage[8] }
    }
}

impl Snapshots {
    pub fn new(clock: &Clock) -> Self {
        let (now, cpu_at_start) = (clock.now(), clock.cpu_time());
        let (next_reading, next_try) = (now + WORTHWHILE, SHORTEST_INTERVAL);
        Self { cpu_at_start, next_reading, next_try, last_anchor: now, ..Self::default() }
    }

    /// Starts again in the child of a fork, which has its parent's past to replay.
    pub fn forked(&mut self, clock: &Clock) {
        *self = Self { has_long_past: self.is_far_from_start(), ..Self::new(clock) };
    }

    fn read_cpu_time(&mut self, clock: &Clock, now: u64) {
        if now >= self.next_reading {
            self.next_reading = now + READING_INTERVAL;
            // A `vfork` child has a clock of its own, which is behind.
            self.busy = self.busy.max(clock.cpu_time().saturating_sub(self.cpu_at_start));
        }
    }

    fn is_far_from_start(&self) -> bool {
        self.busy >= WORTHWHILE || self.has_long_past
    }

    /// Whether another copy would keep within the share, going by what the last one cost.
    fn can_afford(&self, usage: Usage) -> bool {
        let cost = match self.last {
            None => usage.pages * FAULT_TIME,
            Some(last) => {
                // Pages that are new since then would have faulted anyway.
                let growth = usage.pages.saturating_sub(last.usage.pages);
                let copied =
                    (usage.faults - last.usage.faults).saturating_sub(growth).min(last.usage.pages);
                last.duration + copied * FAULT_TIME
            }
        };
        cost * SHARE <= self.busy - self.last.map_or(0, |last| last.busy)
    }
}

impl Image {
    fn take_snapshot(&mut self, occasion: Occasion) {
        let usage = Usage::now();
        // The trace is whole without it.
        let cost =
            (!self.snapshots.are_off).then(|| self.freeze(occasion, usage.pages * PAGE_SIZE));
        let duration = cost.and_then(Result::ok).unwrap_or(0);
        self.snapshots.last = Some(Taken { busy: self.snapshots.busy, duration, usage });
        self.snapshots.next_try = self.snapshots.busy + SHORTEST_INTERVAL;
    }

    fn anchor_period(&self) -> Option<u64> {
        Some(self.journal.tree().settings.anchor_period).filter(|&period| period != 0)
    }

    /// Called each time the budget is spent.
    pub fn snapshot_if_due(&mut self, now: u64) {
        let period = self.anchor_period();
        let snapshots = &mut self.snapshots;
        snapshots.read_cpu_time(&self.clock, now);
        if period.is_some_and(|period| now - snapshots.last_anchor >= period) {
            snapshots.last_anchor = now;
            self.take_snapshot(Occasion::Anchor);
        } else if snapshots.busy > snapshots.next_try {
            snapshots.next_try = snapshots.busy;
            if snapshots.can_afford(Usage::now()) {
                snapshots.marks_in_a_row = 0;
                self.take_snapshot(Occasion::Routine);
            }
        }
    }

    pub fn snapshot_at_mark(&mut self, mark: Mark) {
        let snapshots = &mut self.snapshots;
        snapshots.read_cpu_time(&self.clock, self.clock.now());
        // Most throws are caught, and one that is not ends in `abort`.
        let allowed = if mark == Mark::Throw { 1 } else { MARKS_IN_A_ROW };
        if snapshots.is_far_from_start() && snapshots.marks_in_a_row < allowed {
            snapshots.marks_in_a_row += 1;
            snapshots.has_mark |= mark != Mark::Throw;
            if mark != Mark::Throw || snapshots.can_afford(Usage::now()) {
                self.take_snapshot(Occasion::Failure);
            }
        }
    }

    pub fn snapshot_at_end(&mut self, ending: Ending) {
        self.snapshots.read_cpu_time(&self.clock, self.clock.now());
        let snapshots = &self.snapshots;
        // With `--last`, the parent's past may be gone by the time that the trace is written.
        let may_lose_past = self.anchor_period().is_some();
        let is_wanted = match ending {
            Ending::Signalled(_) => snapshots.is_far_from_start() || may_lose_past,
            // A shell forks many children that only answer no.
            Ending::Exited(status) => {
                status != 0 && !snapshots.has_mark && snapshots.busy >= WORTHWHILE
            }
            Ending::Executed(_) | Ending::ExecutedUnrecorded => false,
        };
        // A `rep` that faulted has had part of its effect, which its position does not show.
        if is_wanted && !self.machine.accesses().is_some_and(|accesses| accesses.repeats) {
            self.take_snapshot(Occasion::Failure);
        }
    }
}
