//! A run of the same command that passed.

use std::sync::Arc;

use backspool_replayer::{Breakpoint, Control, Direction, ProbeId, Probes, Stop};
use backspool_trace_format::ThreadId;
use backspool_trace_format::file::{Image, Trace};

use super::sites::Scribe;
use super::{Finding, Site};
use crate::session::{Result, Timeline};
use crate::symbols::Locator;

/// How many hits of a line are looked at for one by another thread.
const HITS: usize = 256;

/// Opens the process of `passing` that plays the part of `image`, if it has one.
pub fn open(
    passing: &Arc<Trace>,
    image: &Image,
    locator: Locator,
    control: Control,
) -> Result<Option<Timeline>> {
    let alike = passing.images().filter(|other| other.start.executable == image.start.executable);
    let best =
        alike.max_by_key(|it| (it.start.arguments == image.start.arguments, it.id == image.id));
    best.map(|best| Timeline::open(passing.clone(), best.id, locator, control)).transpose()
}

/// Adds to a race where the passing run has its two lines, if it has them in the other order.
pub fn compare(scribe: Scribe<'_>, passing: &mut Timeline, finding: &mut Finding) -> Result<()> {
    let [early, late] = finding.places.as_slice() else { return Ok(()) };
    passing.seek(passing.replay().end())?;
    let [Some(first), Some(second)] = [late, early].map(|site| probes_for(passing, site)) else {
        return Ok(());
    };
    passing.seek(passing.replay().start())?;
    let Some(leader) = next_hit(passing, &first, None)? else { return Ok(()) };
    let leading = scribe.here(
        passing,
        leader,
        format!("in the passing run, thread {leader} gets here first"),
    );
    let Some(follower) = next_hit(passing, &second, Some(leader))? else { return Ok(()) };
    let following =
        scribe.here(passing, follower, format!("and thread {follower} gets here later"));
    finding.context.extend([leading, following].map(|site| Site { in_passing_run: true, ..site }));
    Ok(())
}

fn probes_for(timeline: &Timeline, site: &Site) -> Option<Probes> {
    let (path, address) = site.code.as_ref()?;
    let module = timeline.view().modules.iter().find(|module| module.path() == path)?;
    let breakpoints = vec![Breakpoint::new(ProbeId(0), module.address(*address))];
    Some(Probes { breakpoints, ..Probes::default() })
}

fn next_hit(
    timeline: &mut Timeline,
    probes: &Probes,
    except: Option<ThreadId>,
) -> Result<Option<ThreadId>> {
    for _ in 0..HITS {
        let stop =
            timeline.drive(|it, control| it.run(Direction::Forward, probes, None, control))?;
        let thread = timeline.replay().running_thread();
        match stop {
            Stop::Hit(_) if Some(thread) == except => {}
            Stop::Hit(_) => return Ok(Some(thread)),
            _ => break,
        }
    }
    Ok(None)
}
