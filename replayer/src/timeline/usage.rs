//! Measuring and limiting the memory of a timeline's workers.

use std::sync::atomic::Ordering;

use super::Timeline;
use crate::lock;
use crate::worker::{Roll, Usage};

impl Timeline {
    /// What its workers take now.
    pub fn usage(&self) -> Usage {
        let mut roll = Roll::default();
        roll.add(&lock(&self.blank));
        lock(&self.spares).iter().for_each(|spare| roll.add(&spare.worker));
        let checkpoints = self.checkpoints();
        checkpoints.workers().for_each(|worker| roll.add_parked(worker));
        let parked = checkpoints.memory();
        drop(checkpoints);
        roll.measure(parked)
    }

    /// How many workers a search may run at once.
    pub fn searchers(&self) -> usize {
        self.settings.parallelism.min(self.most_searchers.load(Ordering::Relaxed))
    }

    /// Limits the searches that begin from now on.
    pub fn limit_searchers(&self, most: usize) {
        self.most_searchers.store(most.max(1), Ordering::Relaxed);
    }

    /// Ends the spare runners, and waits until their memory is free.
    pub fn end_spares(&self) {
        let spares = std::mem::take(&mut *lock(&self.spares));
        spares.iter().for_each(|spare| spare.worker.kill_and_wait());
    }
}
