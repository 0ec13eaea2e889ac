//! Running until something happens.
//!
//! Every motion is made of searches. A search looks for its caller's own sites and, unless it is a
//! quiet one, for whatever the user has asked to stop at. Most of that is a probe in the replay.
//! What the notes already place in time, such as a panic, is an appointment: a limit on the run.

use backspool_replayer::{self as replayer, Direction, ProbeId, Probes, Stop as ReplayStop};
use backspool_trace_format::{Position, ThreadId};

use super::hooks::Hook;
use super::{BreakpointId, Notice, Reason, Result, Stop, Timeline};

/// Probe ids from here up number the caller's sites. Those below are the user's breakpoints.
const FIRST_SITE: u64 = 1 << 32;
/// The probe on the dynamic loader, after which breakpoints are bound again.
const LOADER: ProbeId = ProbeId(0);

/// Whose breakpoints may end a search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    /// None: the search is a part of a larger motion, and prints nothing.
    Quiet,
    /// Those that this thread hits, so that a step stays in its thread.
    Thread(ThreadId),
    /// All.
    Everyone,
    /// Just this one, whatever its hit condition and log message. It prints nothing.
    Counting(BreakpointId),
}

impl Audience {
    pub fn is_user(self) -> bool {
        matches!(self, Self::Thread(_) | Self::Everyone)
    }

    pub fn includes(self, thread: ThreadId) -> bool {
        self == Self::Everyone || self == Self::Thread(thread)
    }
}

/// What a search ended at.
pub(super) enum Found {
    /// The sites with these indexes.
    Sites(Vec<usize>),
    /// The limit.
    Limit,
    /// A breakpoint, the failure or an end of the recording.
    Stop(Stop),
}

/// Whether `first` comes before `second` when time runs in `direction`.
pub(super) fn comes_before(direction: Direction, first: Position, second: Position) -> bool {
    match direction {
        Direction::Forward => first < second,
        Direction::Backward => first > second,
    }
}

impl Timeline {
    /// Runs to whatever the user would want to stop at.
    pub(super) fn run(&mut self, direction: Direction) -> Result<Stop> {
        match self.search(direction, &[], None, Audience::Everyone)? {
            Found::Stop(stop) => Ok(stop),
            Found::Sites(_) | Found::Limit => Ok(Stop::new(self.running_thread(), Reason::Jump)),
        }
    }

    pub(super) fn search(
        &mut self,
        direction: Direction,
        sites: &[replayer::Breakpoint],
        limit: Option<Position>,
        audience: Audience,
    ) -> Result<Found> {
        let mut probes = None;
        loop {
            self.check_cancelled()?;
            if limit.is_some_and(|limit| !comes_before(direction, self.position(), limit)) {
                return Ok(Found::Limit);
            }
            if audience != Audience::Quiet && self.bind_breakpoints() {
                probes = None;
            }
            let probes = probes.get_or_insert_with(|| self.probes(direction, sites, audience));
            let appointment = self.next_appointment(direction, audience);
            let nearest = [limit, appointment].into_iter().flatten().reduce(|first, second| {
                if comes_before(direction, first, second) { first } else { second }
            });
            let stop =
                self.drive(|replay, control| replay.run(direction, probes, nearest, control));
            if audience.is_user() {
                self.announce_output();
            }
            let stop = stop?;
            // A limit need not be a position that the program ever had.
            let is_at_limit = stop == ReplayStop::Arrived && nearest == limit;
            let (hit, edge) = match stop {
                ReplayStop::Hit(hit) => (hit, None),
                ReplayStop::Start => (Default::default(), Some(Reason::Start)),
                ReplayStop::End => (Default::default(), Some(Reason::End)),
                ReplayStop::Arrived | ReplayStop::Cancelled => (Default::default(), None),
            };
            let is_appointment = appointment == Some(self.position());
            if let Some(stop) = self.judge(direction, &hit, is_appointment, audience)? {
                return Ok(Found::Stop(stop));
            }
            let indexes = hit.ids().filter_map(|id| id.0.checked_sub(FIRST_SITE));
            let indexes: Vec<usize> = indexes.map(|index| index as usize).collect();
            // What a worker says is not trusted.
            if !indexes.is_empty() && indexes.iter().all(|&index| index < sites.len()) {
                return Ok(Found::Sites(indexes));
            }
            if is_at_limit {
                return Ok(Found::Limit);
            }
            if let Some(reason) = edge {
                return Ok(Found::Stop(Stop::new(self.running_thread(), reason)));
            }
        }
    }

    pub(super) fn announce_output(&mut self) {
        for output in self.target.replay.take_output() {
            (self.listener)(Notice::Output(output.stream, &output.bytes));
        }
    }

    fn probes(
        &self,
        direction: Direction,
        sites: &[replayer::Breakpoint],
        audience: Audience,
    ) -> Probes {
        let mut probes = self.breakpoints.probes(audience, direction, self.position());
        if self.breakpoints.depend_on_modules(audience) {
            let hook = self.hook(Hook::Loader).into_iter();
            probes.breakpoints.extend(hook.map(|hook| replayer::Breakpoint::new(LOADER, hook)));
        }
        let numbered = sites.iter().zip(FIRST_SITE..);
        let numbered =
            numbered.map(|(site, id)| replayer::Breakpoint { id: ProbeId(id), ..site.clone() });
        probes.breakpoints.extend(numbered);
        probes
    }
}
