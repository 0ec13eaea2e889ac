//! The user's breakpoints: what was asked for, and the probes that it comes to.
//!
//! A breakpoint is bound to the modules of the present moment, and again whenever they change, in
//! either direction. So it works in a library that is loaded later or was unloaded earlier, and not
//! in another library that takes the same addresses.

mod count;
mod exceptions;
mod hit_condition;
mod judge;
mod numbering;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use backspool_replayer::{
    self as replayer, Condition, Direction, ProbeId, Probes, WatchKind, Watchpoint,
};
use backspool_trace_format::Position;

pub use count::{Census, Totals};
pub use exceptions::ExceptionFilter;
use hit_condition::HitCondition;
use numbering::Numbering;
pub use watch::Watched;

use super::lifetime::Lifetime;
use super::search::Audience;
use super::{Error, Result, Timeline, View};
use crate::expression::{check_log_message, check_syntax};
use crate::symbols::{BreakpointSite, Modules};
use crate::target::Address;

/// The user's name for a breakpoint. It is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BreakpointId(pub u32);

/// What a breakpoint is on.
#[derive(Clone)]
pub enum Trigger {
    /// A line of a source file, or one statement of it.
    Line {
        /// The file, as the user knows it.
        path: PathBuf,
        /// From 1.
        line: u32,
        /// From 1.
        column: Option<u32>,
    },
    /// Every function with this name.
    Function(String),
    /// One instruction.
    Instruction(Address),
    /// Accesses to memory.
    Data(Watched, WatchKind),
    /// Exceptions of one kind.
    Exception(ExceptionFilter),
}

impl Trigger {
    /// A place as people write it: `FILE:LINE`, or else a function.
    pub fn at(place: &str) -> Self {
        match place.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?))) {
            Some((path, line)) => Self::Line { path: path.into(), line, column: None },
            None => Self::Function(place.to_owned()),
        }
    }
}

/// A breakpoint as the user gave it.
#[derive(Clone)]
pub struct BreakpointSpec {
    /// What it is on.
    pub trigger: Trigger,
    /// An expression that must hold; for an exception, the words that [`ExceptionFilter`] explains.
    pub condition: Option<String>,
    /// A test on the number of the hit, counted from the start of the recording.
    pub hit_condition: Option<String>,
    /// A message to print in place of stopping.
    pub log_message: Option<String>,
}

impl From<Trigger> for BreakpointSpec {
    fn from(trigger: Trigger) -> Self {
        Self { trigger, condition: None, hit_condition: None, log_message: None }
    }
}

/// A breakpoint in a timeline.
pub struct Breakpoint {
    /// What was asked for.
    pub spec: BreakpointSpec,
    /// Where it was last bound. It is empty as long as no module has had code for it.
    pub known_sites: Vec<BreakpointSite>,
    /// Its sites in the present modules, each with as much of the condition as a replay can test.
    sites: Vec<(BreakpointSite, Condition)>,
    /// Whether that is all of it, at each.
    is_condition_compiled: bool,
    hit_condition: Option<HitCondition>,
    /// Of the call whose frame it watches.
    lifetime: Option<Lifetime>,
    numbering: Numbering,
}

impl Breakpoint {
    /// Whether it waits for a library that has code for it.
    pub fn is_pending(&self) -> bool {
        self.is_on_source() && self.known_sites.is_empty()
    }

    fn is_on_source(&self) -> bool {
        matches!(self.spec.trigger, Trigger::Line { .. } | Trigger::Function(_))
    }

    /// Whether it needs its probes right after `position`, when time runs in `direction`.
    fn is_armed(&self, audience: Audience, direction: Direction, position: Position) -> bool {
        !(audience.is_user() && self.numbering.is_in_gap(direction, position))
            && self.lifetime.is_none_or(|it| it.may_be_ahead(direction, position))
    }

    fn bind(&mut self, view: View<'_>) {
        let sites = match &self.spec.trigger {
            Trigger::Line { path, line, column } => view.modules.resolve_line(path, *line, *column),
            Trigger::Function(name) => view.modules.resolve_function(name),
            _ => return,
        };
        if !sites.is_empty() {
            self.known_sites.clone_from(&sites);
        }
        let inspector = view.inspector();
        self.is_condition_compiled = self
            .spec
            .condition
            .as_deref()
            .is_none_or(|text| sites.iter().all(|site| inspector.compiles_whole(text, site)));
        let compile = |site: BreakpointSite| {
            let text = self.spec.condition.as_deref();
            let condition = text.and_then(|text| inspector.compile_condition(text, &site));
            (site, condition.unwrap_or_default())
        };
        self.sites = sites.into_iter().map(compile).collect();
    }
}

#[derive(Default)]
pub(super) struct Breakpoints {
    all: BTreeMap<BreakpointId, Breakpoint>,
    /// The modules that they are bound to.
    modules: Modules,
    /// Whether the probes have changed for another reason than the modules.
    is_changed: bool,
    totals: Totals,
}

impl Breakpoints {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn heard_by(&self, audience: Audience) -> impl Iterator<Item = (BreakpointId, &Breakpoint)> {
        let all = self.all.iter().map(|(id, breakpoint)| (*id, breakpoint));
        all.filter(move |(id, _)| match audience {
            Audience::Quiet => false,
            Audience::Counting(counted) => counted == *id,
            Audience::Thread(_) | Audience::Everyone => true,
        })
    }

    pub fn depend_on_modules(&self, audience: Audience) -> bool {
        self.heard_by(audience).any(|(_, breakpoint)| breakpoint.is_on_source())
    }

    /// The probes for a run that begins at `position`.
    pub fn probes(&self, audience: Audience, direction: Direction, position: Position) -> Probes {
        let mut probes = Probes::default();
        let thread = if let Audience::Thread(thread) = audience { Some(thread) } else { None };
        for (id, breakpoint) in self.heard_by(audience) {
            let id = ProbeId(id.0.into());
            let at =
                |address| replayer::Breakpoint { thread, ..replayer::Breakpoint::new(id, address) };
            match &breakpoint.spec.trigger {
                _ if !breakpoint.is_armed(audience, direction, position) => {}
                Trigger::Instruction(address) => probes.breakpoints.push(at(*address)),
                Trigger::Data(watched, kind) => {
                    probes.watchpoints.push(Watchpoint::new(id, watched.span, *kind));
                }
                _ => probes.breakpoints.extend(breakpoint.sites.iter().map(|(site, condition)| {
                    replayer::Breakpoint { condition: condition.clone(), ..at(site.address) }
                })),
            }
        }
        probes
    }
}

impl Timeline {
    /// Adds or replaces a breakpoint.
    pub fn set_breakpoint(
        &mut self,
        id: BreakpointId,
        spec: BreakpointSpec,
    ) -> Result<&Breakpoint> {
        self.remove_breakpoint(id);
        if !matches!(spec.trigger, Trigger::Exception(_)) {
            spec.condition.as_deref().map(check_syntax).transpose()?;
        }
        spec.log_message.as_deref().map(check_log_message).transpose()?;
        if let Trigger::Instruction(address) = spec.trigger
            && !self.view().may_start_instruction(address)
        {
            return Err(Error::NoInstruction(address));
        }
        let lifetime = match &spec.trigger {
            Trigger::Data(watched, _) => watched.lifetime,
            _ => None,
        };
        let mut breakpoint = Breakpoint {
            lifetime,
            hit_condition: spec.hit_condition.as_deref().map(str::parse).transpose()?,
            spec,
            known_sites: Vec::new(),
            sites: Vec::new(),
            is_condition_compiled: true,
            numbering: Numbering::default(),
        };
        self.bind_breakpoints();
        breakpoint.bind(self.view());
        Ok(self.breakpoints.all.entry(id).or_insert(breakpoint))
    }

    /// Removes a breakpoint, if there is one with this id.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) {
        self.breakpoints.all.remove(&id);
    }

    /// The breakpoint with this id.
    pub fn breakpoint(&self, id: BreakpointId) -> Option<&Breakpoint> {
        self.breakpoints.all.get(&id)
    }

    /// Binds the breakpoints to the present modules, and says whether the probes have changed.
    pub(super) fn bind_breakpoints(&mut self) -> bool {
        let bound = self.breakpoints.modules.iter().map(Arc::as_ptr);
        if bound.eq(self.modules.iter().map(Arc::as_ptr)) {
            return std::mem::take(&mut self.breakpoints.is_changed);
        }
        let mut all = std::mem::take(&mut self.breakpoints.all);
        all.values_mut().for_each(|breakpoint| breakpoint.bind(self.view()));
        self.breakpoints.all = all;
        self.breakpoints.modules = self.modules.clone();
        self.breakpoints.is_changed = false;
        true
    }
}
