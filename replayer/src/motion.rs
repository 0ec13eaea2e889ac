//! The words for moving through a recording.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use backspool_replay_engine::probes::Hit;
use backspool_trace_format::Ticks;

/// Which way time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards the end of the recording.
    Forward,
    /// Towards its start.
    Backward,
}

/// Why a motion ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// Probes hit. At a watchpoint, a forward run stands after the access and a backward one before.
    Hit(Hit),
    /// It got where it was sent: to the limit, the position sought or the end of the step.
    Arrived,
    /// It got to the start of the recording first.
    Start,
    /// It got to the end of the recording first.
    End,
    /// It was cancelled. A forward run stays where it had got to, and any other where it began.
    Cancelled,
}

/// Lets another thread cancel a motion and follow its progress. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<ControlState>);

#[derive(Debug, Default)]
struct ControlState {
    cancelled: AtomicBool,
    reached: AtomicU64,
}

impl Control {
    /// Stops every motion that is given this, within 100 ms, until [`Self::reset`].
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }

    /// Lets motions run again.
    pub fn reset(&self) {
        self.0.cancelled.store(false, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] was called since the last reset.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::Relaxed)
    }

    /// The part of the recording that is being replayed just now.
    pub fn reached(&self) -> Ticks {
        Ticks(self.0.reached.load(Ordering::Relaxed))
    }

    pub(crate) fn reach(&self, ticks: Ticks) {
        self.0.reached.store(ticks.0, Ordering::Relaxed);
    }
}
