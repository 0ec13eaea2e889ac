//! What lets several replays live within one budget. All of it holds for siblings too.

use super::Replay;
use crate::Usage;

impl Replay {
    /// What its workers take now.
    pub fn usage(&self) -> Usage {
        self.timeline.usage()
    }

    /// Keeps the checkpoints within `bytes`, the program's own memory included. The first stays.
    pub fn limit_checkpoints(&self, bytes: u64) {
        self.timeline.checkpoints().limit = bytes;
        self.timeline.evict(1.0);
    }

    /// Lets a search run no more than so many workers at once, and returns how many it will.
    pub fn limit_searchers(&self, most: usize) -> usize {
        self.timeline.limit_searchers(most);
        self.timeline.searchers()
    }

    /// Ends the workers that are kept ready for the next step.
    pub fn end_spares(&self) {
        self.timeline.end_spares();
    }
}
