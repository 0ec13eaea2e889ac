//! Counting the hits of probes over a recording.

use std::collections::BTreeMap;

use backspool_replay_engine::protocol::{Goal, Progress};
use backspool_trace_format::Position;

use crate::timeline::{Arrival, Journey, Runner, Timeline};
use crate::{Control, ProbeId, Probes, Result};

/// How often each probe hits from `start` to just before `end`, or `None` if it is cancelled.
pub fn hits(
    timeline: &Timeline,
    probes: &Probes,
    [start, end]: [Position; 2],
    control: &Control,
) -> Result<Option<BTreeMap<ProbeId, u64>>> {
    let ids =
        probes.breakpoints.iter().map(|it| it.id).chain(probes.watchpoints.iter().map(|it| it.id));
    let mut counts: BTreeMap<ProbeId, u64> = ids.map(|id| (id, 0)).collect();
    let (mut counted, mut last) = (start, None::<Runner>);
    loop {
        let from = timeline.index().quiet_until(counted, probes, false);
        if from >= end {
            return Ok(Some(counts));
        }
        let limit = timeline.index().end_of_stretch(from).map_or(end, |limit| limit.min(end));
        let reached = match last.filter(|runner| runner.position() == from) {
            None => timeline.reach(from, timeline.end, control, &|| false)?,
            runner => runner,
        };
        let Some(mut runner) = reached else { return Ok(None) };
        runner.worker.set_probes(probes)?;
        let mut add = |progress: &Progress| {
            for (id, hits) in &progress.hits {
                counts.entry(*id).and_modify(|count| *count = count.saturating_add(*hits));
            }
            false
        };
        let journey = Journey { is_enough: Some(&mut add), ..Journey::new(Goal::CountHits, limit) };
        if let Arrival::Interrupted = timeline.travel(&mut runner, journey, control)? {
            return Ok(None);
        }
        (counted, last) = (limit, Some(runner));
    }
}
