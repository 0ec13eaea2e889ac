//! How often each breakpoint's place is reached in the whole recording.

use std::collections::BTreeMap;

use backspool_replayer::{self as replayer, Control, ProbeId, Probes, Replay};

use super::{Breakpoint, Trigger};
use crate::session::Timeline;
use crate::target::Address;

/// Totals, by the addresses that were counted together.
#[derive(Default)]
pub struct Totals(BTreeMap<Vec<Address>, Option<u64>>);

/// Counting that is yet to be done. It has a replay of its own, so any thread can do it.
pub struct Census {
    replay: Replay,
    places: Vec<Vec<Address>>,
}

impl Census {
    /// Replays the whole recording, unless `control` cancels it.
    pub fn take(self, control: &Control) -> Totals {
        let numbered = || self.places.iter().zip((1..).map(ProbeId));
        let sites = numbered()
            .flat_map(|(place, id)| place.iter().map(move |&at| replayer::Breakpoint::new(id, at)));
        let probes = Probes { breakpoints: sites.collect(), ..Probes::default() };
        let counts = match self.replay.count_hits(&probes, control) {
            Ok(None) => return Totals::default(),
            Ok(counts) => counts,
            // The user hears of a broken replay when a motion comes to the place.
            Err(_) => None,
        };
        let total = |id| counts.as_ref().map(|counts| counts.get(&id).copied().unwrap_or(0));
        Totals(numbered().map(|(place, id)| (place.clone(), total(id))).collect())
    }
}

impl Breakpoint {
    fn addresses(&self) -> Vec<Address> {
        let mut addresses: Vec<_> = match self.spec.trigger {
            Trigger::Instruction(address) => vec![address],
            _ => self.known_sites.iter().map(|site| site.address).collect(),
        };
        addresses.sort();
        addresses.dedup();
        addresses
    }
}

impl Timeline {
    /// How often a breakpoint's place is reached, whatever its conditions, if that has been counted.
    pub fn total(&self, breakpoint: &Breakpoint) -> Option<u64> {
        *self.breakpoints.totals.0.get(&breakpoint.addresses())?
    }

    /// The counting that the breakpoints are waiting for, if any.
    pub fn census(&self) -> Option<Census> {
        let is_wanted =
            |place: &Vec<_>| !place.is_empty() && !self.breakpoints.totals.0.contains_key(place);
        let places: Vec<_> =
            self.breakpoints.all.values().map(Breakpoint::addresses).filter(is_wanted).collect();
        (!places.is_empty()).then(|| Census { replay: self.replay().sibling(), places })
    }

    /// Keeps the result of a census.
    pub fn add_totals(&mut self, totals: Totals) {
        self.breakpoints.totals.0.extend(totals.0);
    }
}
