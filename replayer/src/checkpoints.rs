//! The parked workers that a seek starts from, and which of them to keep.
//!
//! Losing a checkpoint leaves a gap, which a later seek must replay. A gap hurts in proportion to
//! how near it is to the user, so the checkpoint to go is the one whose gap is smallest for its
//! distance. That spaces them exponentially. Beyond a fraction of the recording all distances count
//! the same, so that a jump to anywhere is about as quick.

use std::collections::BTreeMap;
use std::sync::Arc;

use backspool_trace_format::Position;

use crate::worker::Worker;

/// Each is a process and a descriptor.
const MAX_CHECKPOINTS: usize = 192;
/// What the kernel spends on a process, apart from the page tables of its resident memory.
const PROCESS_OVERHEAD: u64 = 256 << 10;
const BYTES_MAPPED_PER_PAGE_TABLE_BYTE: u64 = 512;
/// Distances count as at least this many ticks.
const NEAR: u64 = 1 << 14;
/// Distances count as at most the length of the recording over this.
const FAR_FRACTION: u64 = 16;

struct Checkpoint {
    worker: Arc<Worker>,
    /// The memory that only it keeps alive: estimated at first, and measured when it matters.
    pages: u64,
}

impl Checkpoint {
    fn cost(&self) -> u64 {
        let tables = self.worker.footprint().resident / BYTES_MAPPED_PER_PAGE_TABLE_BYTE;
        self.pages.saturating_add(tables + PROCESS_OVERHEAD)
    }
}

/// The checkpoints of one image. The one at its start is never given up.
pub struct Checkpoints {
    parked: BTreeMap<Position, Checkpoint>,
    budget: u64,
    end: Position,
    /// Where the user is, or is going.
    pub focus: Position,
}

impl Checkpoints {
    /// Starts with the one at the start of the image.
    pub fn new(first: Worker, end: Position, budget: u64) -> Self {
        let focus = first.position();
        let parked = BTreeMap::from([(focus, Checkpoint { worker: Arc::new(first), pages: 0 })]);
        Self { parked, budget, end, focus }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.parked.len()
    }

    /// About how much memory they take.
    pub fn memory(&self) -> u64 {
        self.parked.values().map(Checkpoint::cost).fold(0, u64::saturating_add)
    }

    /// The latest at or before `target`, or else the first.
    pub fn before(&self, target: Position) -> &Arc<Worker> {
        let latest = self.parked.range(..=target).next_back().or(self.parked.first_key_value());
        &latest.expect("the first checkpoint is always kept").1.worker
    }

    /// Adds a worker that has copied so many bytes since the checkpoint that it came from.
    pub fn park(&mut self, worker: Worker, copied: u64) {
        let position = worker.position();
        let live = worker.footprint().resident;
        self.parked
            .entry(position)
            .or_insert(Checkpoint { worker: Arc::new(worker), pages: copied });
        if self.len() > MAX_CHECKPOINTS {
            self.drop_least_useful();
        }
        if self.memory() > self.budget.saturating_add(live) {
            for checkpoint in self.parked.values_mut() {
                checkpoint.pages = checkpoint.worker.measure_memory().unwrap_or(checkpoint.pages);
            }
            // Measuring is slow, so make room for a good many more.
            let target = (self.budget / 4 * 3).saturating_add(live);
            while self.memory() > target && self.drop_least_useful() {}
        }
    }

    /// Gives up one that no longer works, unless it is the first.
    pub fn discard(&mut self, position: Position) -> bool {
        self.first() != position && self.parked.remove(&position).is_some()
    }

    /// Gives up all that lie after `position`.
    pub fn discard_after(&mut self, position: Position) {
        let last_kept = position.max(self.first());
        self.parked.retain(|&parked, _| parked <= last_kept);
    }

    fn first(&self) -> Position {
        self.before(Position::default()).position()
    }

    fn drop_least_useful(&mut self) -> bool {
        let positions: Vec<Position> = self.parked.keys().copied().collect();
        let victim = least_useful(&positions, self.focus, self.end);
        victim.is_some_and(|position| self.discard(position))
    }
}

/// Which of these rising positions to give up, never the first.
fn least_useful(positions: &[Position], focus: Position, end: Position) -> Option<Position> {
    let far = (end.ticks.0.saturating_sub(positions.first()?.ticks.0) / FAR_FRACTION).max(NEAR);
    let harm = |index: usize| {
        let (previous, this) = (positions[index - 1].ticks.0, positions[index].ticks.0);
        let next = positions.get(index + 1).map_or(end.ticks.0.max(this), |next| next.ticks.0);
        // Without it, every seek from it up to the next starts at the previous one.
        let nearest_served = focus.ticks.0.clamp(this, next);
        let distance = focus.ticks.0.abs_diff(nearest_served).clamp(NEAR, far);
        let longest_replay =
            if next > focus.ticks.0 && this <= focus.ticks.0 { nearest_served } else { next };
        (longest_replay - previous) as f64 / distance as f64
    };
    let index = (1..positions.len()).min_by(|&left, &right| harm(left).total_cmp(&harm(right)))?;
    Some(positions[index])
}

#[cfg(test)]
mod tests {
    use backspool_trace_format::{Address, Ticks};

    use super::*;

    fn at(ticks: u64) -> Position {
        Position { ticks: Ticks(ticks), pc: Address(0) }
    }

    #[test]
    fn thinning_keeps_the_first_and_leaves_gaps_in_proportion_to_distance() {
        let (step, count) = (1 << 16, 2000);
        let (focus, end) = (at(step * 1500), at(step * count));
        let mut positions: Vec<Position> = (0..count).map(|index| at(index * step)).collect();
        while positions.len() > 64 {
            let victim = least_useful(&positions, focus, end).unwrap();
            positions.retain(|&position| position != victim);
        }
        assert_eq!(positions[0], at(0));
        assert!(positions.contains(&focus));
        for pair in positions.windows(2) {
            let [from, to] = [pair[0].ticks.0, pair[1].ticks.0];
            let distance = focus.ticks.0.abs_diff(from).max(focus.ticks.0.abs_diff(to));
            assert!(to - from <= distance.min(end.ticks.0 / 16), "{pair:?}");
        }
    }
}
