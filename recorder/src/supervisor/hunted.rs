//! What the supervisor does for a run that is part of a hunt.

use std::collections::BTreeSet;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use backspool_record_engine::strategy::Sighting;

use super::Supervisor;
use crate::store::Item;
use crate::{Exchange, Findings};

/// A large build would otherwise report without end.
const MOST_FINDINGS: usize = 50_000;

impl Supervisor<'_> {
    pub(super) fn add_sightings(&mut self, sightings: Vec<Sighting>) {
        if self.findings.sightings.len() < MOST_FINDINGS {
            self.findings.sightings.extend(sightings);
        }
    }

    pub(super) fn add_claim(&mut self, name: Vec<u8>) {
        if self.findings.claims.len() < MOST_FINDINGS {
            self.findings.claims.push(name);
        }
    }

    pub(super) fn look_for_deadlock(&mut self) {
        let timeout = self.options.timeout.filter(|_| {
            self.options.exchange.is_some() && self.escalation == 0 && self.end.is_none()
        });
        let Some(timeout) = timeout else { return };
        if self.detector.is_stuck(
            &mut self.images,
            self.tree.images_begun(),
            self.tree.clock_at(timeout),
        ) {
            self.deadlocked_at = Some(Duration::from_nanos(self.tree.elapsed()));
            let warning = "every thread was waiting, and none would have woken before the timeout";
            self.store.submit([Item::Warning(warning.to_owned())]);
        }
    }

    pub(super) fn answer_hunt(&mut self) {
        let Some(path) = &self.options.exchange else { return };
        let ids: BTreeSet<_> = self
            .findings
            .sightings
            .iter()
            .flat_map(|sighting| &sighting.code)
            .map(|place| place.file)
            .collect();
        let files = ids
            .into_iter()
            .filter_map(|id| Some((id, self.files.path(id)?.as_os_str().as_bytes().to_vec())))
            .collect();
        let (schedule, is_deadlock) = (self.tree.schedule(), self.deadlocked_at.is_some());
        // The hunt then only learns less.
        let _ = Exchange(path).answer(&Findings {
            schedule,
            is_deadlock,
            files,
            ..mem::take(&mut self.findings)
        });
    }
}
