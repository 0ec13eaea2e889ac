//! Counting hits without stopping at them: between two moments, or in the whole recording.

use std::collections::BTreeMap;
use std::path::PathBuf;

use backspool_replayer::{self as replayer, Control, Direction, ProbeId, Probes};
use backspool_trace_format::Position;

use super::judge::just_after;
use super::{Breakpoint, BreakpointId, Trigger};
use crate::session::hooks::Hook;
use crate::session::search::{Audience, Found};
use crate::session::{Error, Result, Timeline};
use crate::target::Address;

/// What a breakpoint is on, where that is code. Addresses would not do: libraries come and go.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    Line(PathBuf, u32, Option<u32>),
    Function(String),
    Instruction(Address),
}

impl Code {
    fn of(trigger: &Trigger) -> Option<Self> {
        Some(match trigger.clone() {
            Trigger::Line { path, line, column } => Self::Line(path, line, column),
            Trigger::Function(name) => Self::Function(name),
            Trigger::Instruction(address) => Self::Instruction(address),
            Trigger::Data(..) | Trigger::Exception(_) => return None,
        })
    }
}

/// How often places are reached. There is no number for one that could not be counted.
#[derive(Default)]
pub struct Totals(BTreeMap<Code, Option<u64>>);

/// Counting that is yet to be done. It has a timeline of its own, so any thread can do it.
pub struct Census {
    timeline: Timeline,
    places: BTreeMap<BreakpointId, Trigger>,
}

impl Census {
    /// Replays the whole recording, unless it is cancelled.
    pub fn take(mut self) -> Totals {
        let counts = match self.count() {
            Err(Error::Cancelled) => return Totals::default(),
            // The user hears of a broken replay when a motion comes to the place.
            counts => counts.unwrap_or_default(),
        };
        let total = |(id, trigger)| Some((Code::of(trigger)?, counts.get(id).copied()));
        Totals(self.places.iter().filter_map(total).collect())
    }

    fn count(&mut self) -> Result<BTreeMap<BreakpointId, u64>> {
        let timeline = &mut self.timeline;
        for (id, trigger) in &self.places {
            // An instruction that is no longer there has no total.
            _ = timeline.set_breakpoint(*id, trigger.clone().into());
        }
        timeline.seek(timeline.replay().start())?;
        let ids: Vec<_> = timeline.breakpoints.all.keys().copied().collect();
        timeline.count_hits(&ids, timeline.replay().end())
    }
}

impl Timeline {
    /// Goes forward to the first position at or after `goal`, and says how often the probes of some
    /// breakpoints hit on the way: there too, but not where it began. One whose probes
    /// cannot tell its hits has no number.
    pub(super) fn count_hits(
        &mut self,
        ids: &[BreakpointId],
        goal: Position,
    ) -> Result<BTreeMap<BreakpointId, u64>> {
        let mut totals: BTreeMap<_, _> = ids.iter().map(|&id| (id, 0)).collect();
        loop {
            self.bind_breakpoints();
            let (from, mut probes) = (self.position(), Probes::default());
            totals.retain(|&id, _| self.breakpoint(id).is_some_and(Breakpoint::is_countable));
            for &id in totals.keys() {
                let own = self.breakpoints.probes(Audience::Counting(id), Direction::Forward, from);
                probes.breakpoints.extend(own.breakpoints);
            }
            // The probes are right for as long as the libraries stay.
            let loader = self.hook(Hook::Loader).into_iter();
            let loader: Vec<_> =
                loader.map(|at| replayer::Breakpoint::new(ProbeId(0), at)).collect();
            let found = self.search(Direction::Forward, &loader, Some(goal), Audience::Quiet)?;
            let bounds = [from, self.position()].map(|it| just_after(it).min(self.replay().end()));
            let counts = self.replay().count_hits_between(bounds, &probes, &self.control)?;
            let counts = counts.ok_or(Error::Cancelled)?;
            for (id, total) in &mut totals {
                *total += counts.get(&ProbeId(id.0.into())).copied().unwrap_or(0);
            }
            if !matches!(found, Found::Sites(_)) {
                return Ok(totals);
            }
        }
    }

    /// How often a breakpoint's place is reached, whatever its conditions, if that has been counted.
    pub fn total(&self, breakpoint: &Breakpoint) -> Option<u64> {
        *self.breakpoints.totals.0.get(&Code::of(&breakpoint.spec.trigger)?)?
    }

    /// The counting that the breakpoints are waiting for, if any. `control` cancels it.
    pub fn census(&self, control: Control) -> Option<Census> {
        let is_wanted = |trigger: &Trigger| {
            Code::of(trigger).is_some_and(|code| !self.breakpoints.totals.0.contains_key(&code))
        };
        let bound = self.breakpoints.all.iter().filter(|(_, breakpoint)| !breakpoint.is_pending());
        let places = bound.map(|(id, breakpoint)| (*id, breakpoint.spec.trigger.clone()));
        let places: BTreeMap<_, _> = places.filter(|(_, trigger)| is_wanted(trigger)).collect();
        (!places.is_empty()).then(|| Census { timeline: self.sibling(control), places })
    }

    /// Keeps the result of a census.
    pub fn add_totals(&mut self, totals: Totals) {
        self.breakpoints.totals.0.extend(totals.0);
    }
}
