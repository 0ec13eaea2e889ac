//! The numbers of a breakpoint's hits, which count from the start of the recording.
//!
//! What is known of them is a list of marks. Where the replay alone can tell a hit, it counts long
//! stretches without stopping, and only the few hits near a wanted one are visited. The hits between
//! two that are wanted make a gap, in which the breakpoint needs no probe.

use backspool_replayer::Direction::{self, Backward, Forward};
use backspool_trace_format::{Address, Position, Ticks};

use super::{Breakpoint, BreakpointId, Trigger};
use crate::session::search::{Audience, Found, comes_before};
use crate::session::{Reason, Result, Stop, Timeline};

/// So many hits are visited one by one sooner than counted.
const FEW: u64 = 32;
/// The ticks in the first stretch that is counted.
const FIRST_STRIDE: u64 = 1 << 16;

#[derive(Clone, Copy)]
struct Mark {
    position: Position,
    /// How many hits there are up to it and at it.
    hits: u64,
    is_hit: bool,
}

#[derive(Default)]
pub(super) struct Numbering {
    /// In order of time, from the start of the recording.
    marks: Vec<Mark>,
    /// Two hits with no wanted one between them. An end of the recording stands in for a missing one.
    gap: Option<[Option<Position>; 2]>,
    /// Whether it takes the debugger to tell some hit.
    must_visit: bool,
    /// Where the last search for its hits found one.
    pub latest_hit: Position,
}

impl Numbering {
    /// The hits at which it has to be judged again, probe or no probe.
    pub fn appointments(&self) -> impl Iterator<Item = Position> {
        self.gap.into_iter().flatten().flatten()
    }

    /// Whether no hit is wanted from `position` up to the next appointment in `direction`.
    pub fn is_in_gap(&self, direction: Direction, position: Position) -> bool {
        self.gap.is_some_and(|[earlier, later]| {
            let (behind, ahead) =
                if direction == Forward { (earlier, later) } else { (later, earlier) };
            behind.is_none_or(|it| !comes_before(direction, position, it))
                && ahead.is_none_or(|it| comes_before(direction, position, it))
        })
    }

    fn add(&mut self, mark: Mark) {
        match self.marks.binary_search_by_key(&mark.position, |it| it.position) {
            Ok(index) => self.marks[index].is_hit |= mark.is_hit,
            Err(index) => self.marks.insert(index, mark),
        }
    }

    /// The last mark that `is_early` accepts, as it must the first, and the one after it.
    fn around(&self, is_early: impl Fn(&Mark) -> bool) -> (Mark, Option<Mark>) {
        let next = self.marks.partition_point(is_early).max(1);
        (self.marks[next - 1], self.marks.get(next).copied())
    }
}

impl Breakpoint {
    /// Whether its probes hit just where its condition holds.
    pub(super) fn is_countable(&self) -> bool {
        match self.spec.trigger {
            Trigger::Data(..) => false,
            Trigger::Instruction(_) => self.spec.condition.is_none(),
            _ => self.is_condition_compiled,
        }
    }
}

fn at_tick(ticks: u64) -> Position {
    Position { ticks: Ticks(ticks), pc: Address(0) }
}

/// The numbering of one breakpoint, while it is out of that breakpoint to be added to.
struct Counter<'a> {
    timeline: &'a mut Timeline,
    id: BreakpointId,
    known: &'a mut Numbering,
}

impl Timeline {
    /// Whether the hit at `position` meets the hit condition. It counts as far as that takes, and
    /// if the answer is no, on to the next in `direction` that does.
    pub(super) fn has_wanted_number(
        &mut self,
        id: BreakpointId,
        position: Position,
        direction: Direction,
    ) -> Result<bool> {
        let (here, start) = (self.position(), self.replay().start());
        let Some(breakpoint) = self.breakpoints.all.get_mut(&id) else { return Ok(false) };
        let Some(condition) = breakpoint.hit_condition else { return Ok(true) };
        // An access is known only from its probe.
        let can_skip = !matches!(breakpoint.spec.trigger, Trigger::Data(..));
        let mut known = std::mem::take(&mut breakpoint.numbering);
        known.add(Mark { position: start, hits: 0, is_hit: false });
        known.must_visit |= !breakpoint.is_countable();
        let mut counter = Counter { timeline: self, id, known: &mut known };
        let is_wanted = counter.number_at(position, condition.horizon()).and_then(|number| {
            let Some(number) = number else { return Ok(false) };
            if !condition.holds(number) && can_skip {
                let other = counter.skip_to(condition.next(number, direction))?;
                let mut gap = [Some(position), other];
                gap.rotate_left((direction == Backward).into());
                counter.known.gap = Some(gap);
            }
            Ok(condition.holds(number))
        });
        self.breakpoints.all.entry(id).and_modify(|it| it.numbering = known);
        self.breakpoints.is_changed = true;
        let is_wanted = is_wanted?;
        self.seek(here)?;
        Ok(is_wanted)
    }
}

impl Counter<'_> {
    /// The number of the hit at `position`. Of one past `horizon`, it is some number past it.
    fn number_at(&mut self, position: Position, horizon: u64) -> Result<Option<u64>> {
        let mut stride = FIRST_STRIDE;
        loop {
            let (below, above) = self.known.around(|mark| mark.position <= position);
            if below.position == position {
                return Ok(Some(below.hits));
            }
            if below.hits >= horizon {
                return Ok(Some(below.hits + 1));
            }
            let between = above.map(|it| it.hits.saturating_sub(below.hits + u64::from(it.is_hit)));
            let is_near = between.map_or(below.is_hit && stride == FIRST_STRIDE, |it| it <= FEW);
            if between == Some(0) {
                return Ok(None);
            } else if is_near || self.known.must_visit {
                if !self.visit(below, FEW.min(horizon - below.hits))? {
                    return Ok(None);
                }
            } else {
                self.count(
                    below,
                    position.min(at_tick(below.position.ticks.0.saturating_add(stride))),
                )?;
            }
            stride = stride.saturating_mul(4);
        }
    }

    /// Where the hit with this number is, if there is one. Where every hit has to be visited, an
    /// earlier hit will do if it is the last that is known: the user may never go further.
    fn skip_to(&mut self, number: Option<u64>) -> Result<Option<Position>> {
        let Some(number) = number else { return Ok(None) };
        let (mut stride, mut round) = (FIRST_STRIDE, 0);
        loop {
            let (below, above) = self.known.around(|mark| mark.hits < number);
            let (from, missing) = (below.position.ticks.0, number - below.hits);
            let tick = match above {
                Some(above) if above.is_hit && above.hits == number => {
                    return Ok(Some(above.position));
                }
                None if below.position >= self.timeline.replay().end() => return Ok(None),
                None if self.known.must_visit && below.is_hit && round > 0 => {
                    return Ok(Some(below.position));
                }
                None => from.saturating_add(stride),
                // A guess that the hits come evenly takes turns with halving, in case they do not.
                Some(above) if round % 2 == 0 => {
                    let span = u128::from(above.position.ticks.0 - from);
                    let share = span * u128::from(missing.saturating_sub(FEW / 2));
                    from + (share / u128::from(above.hits - below.hits)) as u64
                }
                Some(above) => from.midpoint(above.position.ticks.0),
            };
            let is_narrowed = missing > FEW
                && !self.known.must_visit
                && self.count(below, at_tick(tick.max(from + 1)))?;
            if !is_narrowed && !self.visit(below, FEW.min(missing + 1))? {
                return Ok(None);
            }
            (stride, round) = (stride.saturating_mul(2), round + 1);
        }
    }

    /// Counts from `mark` to `goal`, and says whether that gave a new mark.
    fn count(&mut self, mark: Mark, goal: Position) -> Result<bool> {
        let before = self.known.marks.len();
        self.timeline.seek(mark.position)?;
        match self.timeline.count_hits(&[self.id], goal)?.get(&self.id) {
            Some(hits) => {
                let position = self.timeline.position();
                self.known.add(Mark { position, hits: mark.hits + hits, is_hit: false });
            }
            None => self.known.must_visit = true,
        }
        Ok(self.known.marks.len() > before)
    }

    /// Marks the next `count` hits after `mark`, and says whether any of that was new.
    fn visit(&mut self, mut mark: Mark, count: u64) -> Result<bool> {
        let (goal, mut is_new) = (mark.hits + count, false);
        self.timeline.seek(mark.position)?;
        while mark.hits < goal {
            let found = self.timeline.search(Forward, &[], None, Audience::Counting(self.id))?;
            let is_hit =
                matches!(found, Found::Stop(Stop { reason: Reason::Breakpoints { .. }, .. }));
            let latest = self.timeline.breakpoint(self.id).map(|it| it.numbering.latest_hit);
            let position = latest.filter(|_| is_hit).unwrap_or(self.timeline.replay().end());
            // Going on from an access finds it again.
            if position > mark.position {
                mark = Mark { position, hits: mark.hits + u64::from(is_hit), is_hit };
                let (known, _) = self.known.around(|it| it.position <= position);
                is_new |= (known.position, known.is_hit) != (position, is_hit);
                self.known.add(mark);
            }
            if !is_hit {
                break;
            }
        }
        Ok(is_new)
    }
}
