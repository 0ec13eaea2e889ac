//! Walks through the linked structures of the present moment.

use std::sync::Mutex;

use backspool_replay_engine::walk::{Trail, Walk};

use super::Replay;
use crate::timeline::Runner;
use crate::{Result, lock};

/// A snapshot is shown with no worker, and a walk of so few steps is not worth making one.
const SHORT_WALK: u64 = 1024;

impl Replay {
    /// A [sibling](Self::sibling) that starts with a copy of this one's worker, if it has one, and
    /// so need not replay to get here.
    pub fn twin(&self) -> Self {
        let copy = lock(&self.current).as_ref().and_then(|runner| runner.worker.fork().ok());
        Self { current: Mutex::new(copy.map(Runner::new)), ..self.sibling() }
    }

    /// Makes a walk next to the memory, which costs no message for each page on the way.
    pub fn follow(&self, walk: &Walk) -> Result<Trail> {
        if walk.steps() <= SHORT_WALK && lock(&self.current).is_none() {
            let read = |address, bytes: &mut [u8]| self.read_memory(address, bytes).unwrap_or(0);
            return Ok(walk.follow(&read));
        }
        self.ask_worker(|worker| worker.follow(walk))
    }
}
