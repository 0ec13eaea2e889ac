//! The way through a list, tree or hash table, from one of its ends.
//!
//! The target does the walking, and a mark is kept every so often. Reaching an element for the
//! first time costs the way there; any page on that way then costs only its own size. The marks can
//! be laid ahead of need by another thread, so no lock is held during a walk.

use std::sync::Mutex;

use backspool_replayer::walk::{Cursor, Ending, Links, Mark, Trail, Walk};

use super::{Error, Result};
use crate::symbols::lock;
use crate::target::Target;

/// How many runs lie between two marks.
const STRIDE: u32 = 64;
/// The most marks that one walk lays, which takes a few milliseconds.
const MOST_AT_ONCE: usize = 4096;
/// The way to a billion elements has fewer marks.
const MOST_MARKS: usize = 1 << 24;

pub(super) const ENDS_EARLY: Error =
    Error::Corrupt("there are fewer elements than the length says");
pub(super) const MISSHAPEN: Error = Error::Corrupt("the nodes do not form a tree");

impl From<Ending> for Error {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Over => ENDS_EARLY,
            Ending::Unreadable(address) => Self::Unreadable(address),
            Ending::Cycle => Self::Corrupt("the links form a cycle"),
            Ending::Misshapen => MISSHAPEN,
        }
    }
}

/// Where an element is.
pub(super) struct Spot {
    pub cursor: Cursor,
    /// How many elements of that run the route passes before it.
    pub before: u64,
    /// How many it passes after it.
    pub after: u64,
}

pub(super) struct Route {
    links: Links,
    length: u64,
    known: Mutex<Known>,
}

struct Known {
    /// One for every stride from the start.
    marks: Vec<Mark>,
    /// How many elements can be reached, once that is known, and why no more.
    end: Option<(u64, Ending)>,
    /// Every run of the stride that was visited last, and then where that ends.
    near: Vec<Mark>,
}

impl Known {
    fn last(&self) -> Mark {
        self.marks[self.marks.len() - 1]
    }

    fn spot(&self, wanted: u64) -> Option<Spot> {
        let next = self.near.partition_point(|mark| mark.index <= wanted);
        let (run, end) = (self.near.get(next.checked_sub(1)?)?, self.near.get(next)?.index);
        let (before, after) = (wanted.checked_sub(run.index)?, end.checked_sub(wanted + 1)?);
        Some(Spot { cursor: run.cursor, before, after })
    }

    /// Takes in the trail that began at the last of `count` marks, unless another was sooner.
    fn extend(&mut self, count: usize, marks: &[Mark], end: Option<(u64, Ending)>) {
        if self.marks.len() == count && self.end.is_none() {
            self.marks.extend(marks);
            let is_stuck = marks.is_empty() || self.marks.len() > MOST_MARKS;
            self.end = end.or(is_stuck.then_some((self.last().index, Ending::Misshapen)));
        }
    }
}

impl Route {
    /// A route that begins at `start`, and ends after `length` elements at the latest.
    pub fn new(links: Links, start: Cursor, length: u64) -> Self {
        let marks = vec![Mark { cursor: start, index: 0 }];
        Self { links, length, known: Mutex::new(Known { marks, end: None, near: Vec::new() }) }
    }

    /// The walk from mark number `from`.
    fn walk(&self, known: &Known, from: usize, stride: u32, marks: u32) -> Walk {
        // A cycle comes back to the mark at a power of two, once that is far enough along.
        let passed = known.marks[from.checked_ilog2().map_or(0, |power| 1 << power)].cursor;
        Walk {
            links: self.links,
            from: known.marks[from],
            passed,
            length: self.length,
            stride,
            marks,
        }
    }

    /// Lays some more marks on the way to element `wanted`, and says whether any were needed.
    pub fn advance(&self, target: &dyn Target, wanted: u64) -> Result<bool> {
        let known = lock(&self.known);
        let (count, reached) = (known.marks.len(), known.last().index);
        let per_mark = (reached / count as u64).max(STRIDE.into());
        let needed = wanted.saturating_sub(reached) / per_mark;
        if needed == 0 || known.end.is_some() {
            return Ok(false);
        }
        let marks = needed.min(count.min(MOST_AT_ONCE) as u64);
        let walk = self.walk(&known, count - 1, STRIDE, marks as u32);
        drop(known);
        let Trail { marks, end } = target.follow(&walk)?;
        lock(&self.known).extend(count, &marks, end);
        Ok(true)
    }

    /// How many elements there are, for a structure that does not say.
    pub fn count(&self, target: &dyn Target) -> Result<u64> {
        while self.advance(target, u64::MAX)? {}
        match lock(&self.known).end.unwrap_or((0, Ending::Misshapen)) {
            (count, Ending::Over) => Ok(count),
            (_, ending) => Err(ending.into()),
        }
    }

    pub fn find(&self, target: &dyn Target, wanted: u64) -> Result<Spot> {
        loop {
            if let Some(spot) = lock(&self.known).spot(wanted) {
                return Ok(spot);
            }
            while self.advance(target, wanted)? {}
            let known = lock(&self.known);
            if let Some((_, ending)) = known.end.filter(|(count, _)| wanted >= *count) {
                return Err(ending.into());
            }
            let from = known.marks.partition_point(|mark| mark.index <= wanted).saturating_sub(1);
            let was_passed = from + 1 < known.marks.len() || known.end.is_some();
            let walk = self.walk(&known, from, 1, STRIDE);
            drop(known);
            let Trail { marks, end } = target.follow(&walk)?;
            let mut known = lock(&self.known);
            known.extend(from + 1, marks.get(STRIDE as usize - 1..).unwrap_or_default(), end);
            let last = end.map(|(index, _)| Mark { index, ..walk.from });
            known.near = [walk.from].into_iter().chain(marks).chain(last).collect();
            if was_passed {
                return known.spot(wanted).ok_or(Error::Corrupt("it changed while it was read"));
            }
        }
    }
}
