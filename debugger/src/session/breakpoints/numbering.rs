//! The numbers of a breakpoint's hits, which count from the start of the recording.
//!
//! Hits are listed one by one, as far as a hit condition needs. Those long before the first that it
//! wants are only counted, which the replay does without stopping.

use backspool_replayer::{Direction, ProbeId};
use backspool_trace_format::{Address, Position, Ticks};

use super::judge::just_after;
use super::{Breakpoint, BreakpointId, HitCondition, Trigger};
use crate::session::search::{Audience, Found};
use crate::session::{Error, Reason, Result, Stop, Timeline};

/// Hits are listed at least so many at a time, since each round ends in a seek.
const BATCH: u64 = 64;
/// The ticks in the first stretch that is counted.
const FIRST_STRIDE: u64 = 1 << 16;

impl Timeline {
    /// Whether the hit at `position` meets the hit condition. It counts as far as that takes.
    pub(super) fn has_wanted_number(
        &mut self,
        id: BreakpointId,
        position: Position,
    ) -> Result<bool> {
        let here = self.position();
        loop {
            let Some(breakpoint) = self.breakpoint(id) else { return Ok(false) };
            let Some(condition) = breakpoint.hit_condition else { return Ok(true) };
            let (counted, passed) = (&breakpoint.counted, breakpoint.passed_hits());
            let holds = match counted.binary_search(&position) {
                _ if breakpoint.passed.is_some_and(|(until, _)| position <= until) => false,
                Ok(index) => condition.holds(passed + index as u64 + 1),
                Err(index) if index < counted.len() => false,
                Err(_) if breakpoint.is_counted => {
                    condition.settles().is_some_and(|(_, holds)| holds)
                }
                Err(_) => {
                    if let HitCondition::Between(first, _) = condition
                        && first > BATCH
                        && breakpoint.can_pass_hits()
                    {
                        self.pass_hits(id, first)?;
                        continue;
                    }
                    let most = condition
                        .settles()
                        .map_or(u64::MAX, |(number, _)| number.saturating_sub(passed));
                    let goal = most.min(BATCH.max(2 * counted.len() as u64));
                    self.list_hits(id, goal as usize, goal == most)?;
                    continue;
                }
            };
            self.seek(here)?;
            return Ok(holds);
        }
    }

    /// Finds a position shortly before hit number `first`, in strides that grow and then shrink.
    fn pass_hits(&mut self, id: BreakpointId, first: u64) -> Result<()> {
        let (mut until, mut passed) = (self.replay().start(), 0);
        let probes = self.breakpoints.probes(Audience::Counting(id), Direction::Forward, until);
        let (mut stride, mut growth) = (FIRST_STRIDE, 2);
        while stride > 0 && first - passed > BATCH && until < self.replay().end() {
            self.seek(Position {
                ticks: Ticks(until.ticks.0.saturating_add(stride)),
                pc: Address(0),
            })?;
            let bounds = [until, self.position()].map(|it| just_after(it).min(self.replay().end()));
            let counts = self.replay().count_hits_between(bounds, &probes, &self.control)?;
            let hits =
                counts.ok_or(Error::Cancelled)?.get(&ProbeId(id.0.into())).copied().unwrap_or(0);
            if hits < first - passed {
                (until, passed, stride) =
                    (self.position(), passed + hits, stride.saturating_mul(growth));
            } else {
                (stride, growth) = (stride / 2, 1);
            }
        }
        self.breakpoints.all.entry(id).and_modify(|it| it.passed = Some((until, passed)));
        self.breakpoints.is_changed = true;
        Ok(())
    }

    /// Goes on until `goal` hits are listed, or all of them.
    fn list_hits(&mut self, id: BreakpointId, goal: usize, is_enough: bool) -> Result<()> {
        let last = self
            .breakpoint(id)
            .and_then(|it| it.counted.last().copied().or(it.passed.map(|(until, _)| until)));
        self.seek(last.unwrap_or(self.replay().start()))?;
        let mut is_over = false;
        while !is_over && self.breakpoint(id).is_some_and(|it| it.counted.len() < goal) {
            let found = self.search(Direction::Forward, &[], None, Audience::Counting(id))?;
            is_over =
                !matches!(found, Found::Stop(Stop { reason: Reason::Breakpoints { .. }, .. }));
        }
        self.breakpoints.all.entry(id).and_modify(|it| it.is_counted = is_over || is_enough);
        self.breakpoints.is_changed = true;
        Ok(())
    }
}

impl Breakpoint {
    /// Whether none is counted yet, and the replay alone can tell a hit at any time.
    fn can_pass_hits(&self) -> bool {
        self.passed.is_none()
            && self.counted.is_empty()
            && self.spec.condition.is_none()
            && !matches!(self.spec.trigger, Trigger::Data(..))
            && self.sites.iter().all(|(site, _)| site.module.is_program)
    }

    fn passed_hits(&self) -> u64 {
        self.passed.map_or(0, |(_, hits)| hits)
    }

    /// Whether it may stop right after `position`, when time runs in `direction`.
    pub(super) fn is_armed(&self, direction: Direction, position: Position) -> bool {
        let is_past =
            |(until, _)| position > until || position == until && direction == Direction::Forward;
        self.passed.is_none_or(is_past)
            && self.lifetime.is_none_or(|it| it.may_be_ahead(direction, position))
    }

    pub(super) fn note_hit(&mut self, position: Position) {
        if self.counted.last().is_none_or(|last| *last < position) {
            self.counted.push(position);
        }
    }

    /// The hits listed so far that meet the hit condition.
    pub(super) fn wanted_hits(&self) -> impl Iterator<Item = Position> {
        let numbered = self.counted.iter().zip(self.passed_hits() + 1..);
        let wanted =
            numbered.filter(|(_, number)| self.hit_condition.is_none_or(|it| it.holds(*number)));
        wanted.map(|(position, _)| *position)
    }
}
