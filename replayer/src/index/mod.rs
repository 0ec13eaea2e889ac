//! The history index: which code ran and which bytes were written in each stretch of time.
//!
//! It lets a search skip stretches in which no probe can hit. Both sets may be too large but never
//! too small, so it changes speed and never an answer.

mod cache;
mod set;

use std::ops::Range;

use backspool_replay_engine::protocol::Survey;
use backspool_trace_format::{Position, Span};

pub use self::cache::{Cache, default_folder};
use self::set::AddressSet;
use crate::{Probes, WatchKind};

/// The index stops growing at so many bytes.
const MAX_SIZE: usize = 128 << 20;

/// What is known of one stretch of time.
#[derive(Debug, PartialEq)]
pub struct Stretch {
    range: Range<Position>,
    code: AddressSet,
    written: AddressSet,
    has_output: bool,
}

impl Stretch {
    /// From the survey of a run through `range`.
    pub fn new(range: Range<Position>, survey: &Survey) -> Self {
        let [code, written] = [&survey.code, &survey.written].map(|it| AddressSet::covering(it));
        Self { range, code, written, has_output: survey.has_output }
    }

    fn may_hit(&self, probes: &Probes) -> bool {
        probes.breakpoints.iter().any(|probe| self.code.touches(Span::new(probe.address, 1)))
            || (probes.watchpoints.iter())
                .any(|probe| probe.kind != WatchKind::Write || self.written.touches(probe.span))
    }
}

/// Stretches in order, each beginning where the one before it ends.
#[derive(Default)]
pub struct Index {
    stretches: Vec<Stretch>,
    size: usize,
}

impl Index {
    /// How many stretches it has.
    pub fn len(&self) -> usize {
        self.stretches.len()
    }

    /// Whether it takes more.
    pub fn has_room(&self) -> bool {
        self.size < MAX_SIZE
    }

    /// Adds a stretch, if it follows the last.
    pub fn push(&mut self, stretch: Stretch) -> bool {
        let follows = self.stretches.last().is_none_or(|it| it.range.end == stretch.range.start);
        let is_taken = follows && !stretch.range.is_empty() && self.has_room();
        if is_taken {
            self.size += size_of::<Stretch>() + stretch.code.size() + stretch.written.size();
            self.stretches.push(stretch);
        }
        is_taken
    }

    /// The stretches from the one that holds `position` on.
    fn from(&self, position: Position) -> &[Stretch] {
        let rest = &self.stretches[self.stretches.partition_point(|it| it.range.end <= position)..];
        if rest.first().is_some_and(|it| it.range.contains(&position)) { rest } else { &[] }
    }

    /// The end of the stretch that holds `position`.
    pub fn end_of_stretch(&self, position: Position) -> Option<Position> {
        self.from(position).first().map(|stretch| stretch.range.end)
    }

    /// The latest position up to which no probe can hit from `start`, nor any output come that is
    /// wanted.
    pub fn quiet_until(&self, start: Position, probes: &Probes, wants_output: bool) -> Position {
        let is_quiet = |it: &&Stretch| !(wants_output && it.has_output || it.may_hit(probes));
        let quiet = self.from(start).iter().take_while(is_quiet);
        quiet.last().map_or(start, |stretch| stretch.range.end)
    }

    /// The earliest position from which no probe can hit before `end`.
    pub fn quiet_since(&self, end: Position, probes: &Probes) -> Position {
        let before = &self.stretches[..self.stretches.partition_point(|it| it.range.start < end)];
        if before.last().is_none_or(|stretch| stretch.range.end < end) {
            return end;
        }
        let quiet = before.iter().rev().take_while(|stretch| !stretch.may_hit(probes));
        quiet.last().map_or(end, |stretch| stretch.range.start)
    }
}
