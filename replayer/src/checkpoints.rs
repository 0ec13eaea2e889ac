//! The parked workers that a seek starts from, and which of them to keep.
//!
//! Losing a checkpoint leaves a gap, which a later seek must replay. A gap hurts in proportion to
//! how near it is to the user, so the checkpoint to go is the one whose gap is smallest for its
//! distance. That spaces them exponentially. Beyond a fraction of the recording all distances count
//! the same, so that a jump to anywhere is about as quick. What motions have left that far away goes
//! before any of the pass's own: such checkpoints come in close groups that share their pages, so each
//! alone would seem to free nothing.
//!
//! Checkpoints that come from one loading of the image share pages. Each is charged for those that it
//! alone held when it was made. When one goes, what that really frees is measured, and its next of
//! kin is charged for the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use backspool_trace_format::Position;

use crate::worker::{Memory, Worker};

/// Each is a process and a descriptor.
pub const MAX_CHECKPOINTS: usize = 640;
/// What the kernel spends on a process, apart from the page tables of its resident memory.
const PROCESS_OVERHEAD: u64 = 256 << 10;
const BYTES_MAPPED_PER_PAGE_TABLE_BYTE: u64 = 512;
/// Distances count as at least this many ticks.
const NEAR: u64 = 1 << 14;
/// Distances count as at most the length of the recording over this.
const FAR_FRACTION: u64 = 16;
/// Packing one with fewer bytes of its own is not worth a look.
const WORTH_PACKING: u64 = 1 << 20;
/// A line is costly if it takes more than the budget over this.
const COSTLY_FRACTION: u64 = 16;

/// What the kernel spends on a process that has so many bytes in memory.
pub fn process_overhead(resident: u64) -> u64 {
    PROCESS_OVERHEAD + resident / BYTES_MAPPED_PER_PAGE_TABLE_BYTE
}

/// A parked worker.
pub struct Checkpoint {
    /// The worker.
    pub worker: Arc<Worker>,
    /// With the pages that it is charged for as its private ones.
    memory: Memory,
    /// The bytes that packing it has saved, once it has had its turn.
    saved: Option<u64>,
    maker: Maker,
}

/// What left a checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    /// The pass over the whole recording.
    Pass,
    /// A motion, or the preparation for one.
    Motion,
}

impl Checkpoint {
    fn cost(&self) -> u64 {
        let Memory { private, resident } = self.memory;
        private.min(resident).saturating_add(process_overhead(resident))
    }
}

fn cost_of<'a>(checkpoints: impl Iterator<Item = &'a Checkpoint>) -> u64 {
    checkpoints.map(Checkpoint::cost).fold(0, u64::saturating_add)
}

/// The checkpoints of one image. The earliest is never given up to make room.
pub struct Checkpoints {
    parked: BTreeMap<Position, Checkpoint>,
    end: Position,
    /// The bytes that they may take, beyond one copy of the program's memory.
    pub budget: u64,
    /// The bytes that they may take in all.
    pub limit: u64,
    /// Where the user is, or is going.
    pub focus: Position,
    /// How far the pass over the recording has got, or else the end. Lines that reach beyond it share nothing
    /// with the pass's own, and may take one more copy of the program's memory until it gets there.
    pub frontier: Position,
}

impl Checkpoints {
    /// None yet.
    pub fn new(end: Position, budget: u64) -> Self {
        Self { parked: BTreeMap::new(), budget, limit: u64::MAX, end, focus: end, frontier: end }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.parked.len()
    }

    /// About how much memory they take.
    pub fn memory(&self) -> u64 {
        cost_of(self.parked.values())
    }

    /// All of them.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.parked.values().map(|checkpoint| &*checkpoint.worker)
    }

    /// The latest at or before `target`.
    pub fn before(&self, target: Position) -> Option<&Arc<Worker>> {
        self.parked.range(..=target).next_back().map(|(_, checkpoint)| &checkpoint.worker)
    }

    /// The position of the first at or after `target`.
    pub fn after(&self, target: Position) -> Option<Position> {
        self.parked.range(target..).next().map(|(&position, _)| position)
    }

    /// Adds a worker, unless there is one at its position.
    pub fn park(&mut self, worker: Worker, mut memory: Memory, maker: Maker) {
        // What it shares with a runner is nobody else's.
        if !self.workers().any(|parked| parked.is_kin_of(&worker)) {
            memory.private = memory.resident;
        }
        let position = worker.position();
        let checkpoint = Checkpoint { worker: Arc::new(worker), memory, saved: None, maker };
        self.parked.entry(position).or_insert(checkpoint);
    }

    /// Gives up one that no longer works.
    pub fn discard(&mut self, position: Position) {
        if let Some(checkpoint) = self.parked.remove(&position) {
            self.bequeath(&checkpoint, 0);
        }
    }

    /// Gives up all that lie after `position`.
    pub fn discard_after(&mut self, position: Position) {
        self.parked.retain(|&parked, _| parked <= position);
    }

    /// Those that come from one loading of the image, for each such line, in order of position.
    fn lines(&self) -> Vec<Vec<&Checkpoint>> {
        let mut lines: Vec<Vec<&Checkpoint>> = Vec::new();
        for checkpoint in self.parked.values() {
            match lines.iter_mut().find(|line| line[0].worker.is_kin_of(&checkpoint.worker)) {
                Some(line) => line.push(checkpoint),
                None => lines.push(vec![checkpoint]),
            }
        }
        lines
    }

    fn is_ahead(&self, line: &[&Checkpoint]) -> bool {
        line.last().is_some_and(|last| last.worker.position() > self.frontier)
    }

    fn is_too_large(&self, share: f64) -> bool {
        let live = self.parked.values().map(|it| it.memory.resident).max().unwrap_or(0);
        let ahead = self.lines().into_iter().skip(1).filter(|line| self.is_ahead(line)).flatten();
        let allowed = live as f64 + cost_of(ahead).min(live) as f64 + self.budget as f64 * share;
        self.memory() as f64 > allowed.min(self.limit as f64 * share)
    }

    /// While they fill more than `share` of what they may, gives up costly lines that others can
    /// stand in for. One at a time, their checkpoints would each seem to free next to nothing.
    pub fn discard_redundant_lines(&mut self, share: f64) {
        while self.is_too_large(share) {
            // With a longer way than a tick for each byte, a seek would load a snapshot again.
            let has_stand_in = |member: &&Checkpoint| {
                let here = member.worker.position();
                let earlier = self.parked.range(..here).rev();
                let mut near = earlier
                    .take_while(|(at, _)| here.ticks.0 - at.ticks.0 <= member.memory.resident);
                near.any(|(_, other)| !other.worker.is_kin_of(&member.worker))
            };
            let redundant = self.lines().into_iter().find(|line| {
                cost_of(line.iter().copied()) > self.budget / COSTLY_FRACTION
                    && !self.is_ahead(line)
                    && line.iter().all(has_stand_in)
            });
            let Some(member) = redundant.map(|line| Arc::clone(&line[0].worker)) else { return };
            self.parked.retain(|_, it| !it.worker.is_kin_of(&member));
        }
    }

    /// The one to pack next, if they fill more than `share` of what they may. It is never offered again.
    pub fn take_turn_to_pack(&mut self, share: f64) -> Option<Arc<Worker>> {
        if !self.is_too_large(share) {
            return None;
        }
        // Unpacking would slow the next step back.
        let serving = self.before(self.focus).map(|worker| worker.position());
        let behind = self.parked.range_mut(..self.frontier).map(|(_, checkpoint)| checkpoint);
        let candidates = behind.filter(|it| {
            it.saved.is_none() && it.worker.can_be_packed() && Some(it.worker.position()) != serving
        });
        let largest = candidates.filter(|it| it.memory.private >= WORTH_PACKING);
        let largest = largest.max_by_key(|it| it.memory.private)?;
        largest.saved = Some(0);
        Some(Arc::clone(&largest.worker))
    }

    /// Takes what packing saved off a checkpoint's charge, unless it has gone meanwhile.
    pub fn credit(&mut self, worker: &Arc<Worker>, saved: u64) {
        let parked = self.parked.get_mut(&worker.position());
        if let Some(checkpoint) = parked.filter(|it| Arc::ptr_eq(&it.worker, worker)) {
            checkpoint.memory.private = checkpoint.memory.private.saturating_sub(saved);
            checkpoint.saved = Some(saved);
        }
    }

    /// Takes out the least useful, if they fill more than `share` of what they may.
    pub fn take_surplus(&mut self, share: f64) -> Option<Checkpoint> {
        let is_too_large = self.is_too_large(share);
        if !is_too_large && self.len() as f64 <= MAX_CHECKPOINTS as f64 * share {
            return None;
        }
        let positions: Vec<Position> = self.parked.keys().copied().collect();
        let all: Vec<&Checkpoint> = self.parked.values().collect();
        // Only pages that differ from both of its neighbours' go with it, packed or not.
        let unpacked_cost = |it: &&Checkpoint| it.cost().saturating_add(it.saved.unwrap_or(0));
        let gain = |index: usize| match is_too_large {
            true => all[index].cost().min(all.get(index + 1).map_or(u64::MAX, unpacked_cost)),
            false => 1,
        };
        let makers: Vec<Maker> = all.iter().map(|it| it.maker).collect();
        let victim = left_behind(&positions, &makers, self.focus, self.end)
            .or_else(|| least_useful(&positions, gain, self.focus, self.end))?;
        self.parked.remove(&victim)
    }

    /// Charges the next of kin for what did not go with one that was taken out.
    pub fn bequeath(&mut self, gone: &Checkpoint, freed: u64) {
        let kin = self.parked.values_mut().filter(|it| it.worker.is_kin_of(&gone.worker));
        let is_too_early = |it: &Checkpoint| it.worker.position() < gone.worker.position();
        let next = kin.reduce(|heir, later| if is_too_early(heir) { later } else { heir });
        // The pass holds no page that a motion wrote.
        if let Some(next) = next.filter(|it| gone.maker == Maker::Pass || it.maker == Maker::Motion)
        {
            let pages = next.memory.private.saturating_add(gone.memory.private);
            next.memory.private = pages.saturating_sub(freed).min(next.memory.resident);
        }
    }
}

/// The distance beyond which all count the same.
fn far(positions: &[Position], end: Position) -> u64 {
    let start = positions.first().map_or(0, |first| first.ticks.0);
    (end.ticks.0.saturating_sub(start) / FAR_FRACTION).max(NEAR)
}

/// The farthest of these rising positions that a motion has left far from the user, among the pass's.
fn left_behind(
    positions: &[Position],
    makers: &[Maker],
    focus: Position,
    end: Position,
) -> Option<Position> {
    let passed = makers.iter().rposition(|&maker| maker == Maker::Pass)?;
    let distance = |position: &Position| position.ticks.0.abs_diff(focus.ticks.0);
    let of_motions = (1..passed).filter(|&index| makers[index] == Maker::Motion);
    let farthest = of_motions.map(|index| positions[index]).max_by_key(distance);
    farthest.filter(|it| distance(it) > far(positions, end))
}

/// Which of these rising positions to give up, never the first: the least harm for its `gain`.
fn least_useful(
    positions: &[Position],
    gain: impl Fn(usize) -> u64,
    focus: Position,
    end: Position,
) -> Option<Position> {
    let far = far(positions, end);
    let harm = |index: usize| {
        let (previous, this) = (positions[index - 1].ticks.0, positions[index].ticks.0);
        let next = positions.get(index + 1).map_or(end.ticks.0.max(this), |next| next.ticks.0);
        // Without it, every seek from it up to the next starts at the previous one.
        let nearest_served = focus.ticks.0.clamp(this, next);
        let distance = focus.ticks.0.abs_diff(nearest_served).clamp(NEAR, far);
        let longest_replay =
            if next > focus.ticks.0 && this <= focus.ticks.0 { nearest_served } else { next };
        (longest_replay - previous) as f64 / distance as f64 / gain(index) as f64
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
    fn what_motions_left_far_away_goes_first_where_the_pass_has_been() {
        use Maker::{Motion, Pass};
        let positions = [0, 100, 110, 200, 210, 300, 310].map(|it| at(it << 20));
        let makers = [Motion, Pass, Motion, Pass, Motion, Pass, Motion];
        let victim = |count, focus: u64| {
            left_behind(&positions[..count], &makers[..count], at(focus << 20), at(400 << 20))
        };
        assert_eq!(victim(7, 0), Some(positions[4]));
        assert_eq!(victim(7, 399), Some(positions[2]));
        assert_eq!(victim(5, 115), None, "one is near, and the other is ahead of the pass");
    }

    #[test]
    fn thinning_keeps_the_first_and_leaves_gaps_in_proportion_to_distance() {
        let (step, count) = (1 << 16, 2000);
        let (focus, end) = (at(step * 1500), at(step * count));
        let mut positions: Vec<Position> = (0..count).map(|index| at(index * step)).collect();
        while positions.len() > 64 {
            let victim = least_useful(&positions, |_| 1, focus, end).unwrap();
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
