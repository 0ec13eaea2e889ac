//! Saying what the step at the point of no return did.

mod conflict;
mod race;
mod signal;

use backspool_trace_format::{Position, ThreadId};
use syscalls::Sysno;

use super::case::Case;
use super::script::Line;
use super::search::Escape;
use super::sites::Scribe;
use super::trial::{Plan, Trial, Twist};
use super::{Finding, Kind, Site};
use crate::session::{Result, Timeline};

/// The step after which the failure can no longer be avoided.
#[derive(Clone, Copy)]
pub struct Turning<'a> {
    case: &'a Case,
    scribe: Scribe<'a>,
    position: Position,
    /// The thread that makes the step.
    thread: ThreadId,
    /// What passes if it comes before the step.
    plan: Plan,
}

pub fn at(
    case: &Case,
    scribe: Scribe<'_>,
    timeline: &mut Timeline,
    escape: Escape,
) -> Result<Finding> {
    timeline.seek(escape.position)?;
    let thread = timeline.replay().running_thread();
    let turning = Turning { case, scribe, position: escape.position, thread, plan: escape.plan };
    let line = case.script.line_at(escape.position);
    if let Some(delivery) = line.and_then(Line::signal) {
        return turning.signal_race(timeline, delivery);
    }
    if let Some(finding) = turning.stale_load(timeline)? {
        return Ok(finding);
    }
    if escape.plan.twist.is_none()
        && let Some(conflict) = turning.conflict(timeline)?
    {
        return turning.race(timeline, conflict);
    }
    match line.and_then(Line::call) {
        Some((name, result)) if escape.plan.twist.is_some() || input_of(name).is_some() => {
            turning.input(timeline, name, result)
        }
        _ => turning.switch(timeline),
    }
}

/// What a call takes in that differs from run to run by its nature.
fn input_of(name: Sysno) -> Option<&'static str> {
    match name {
        Sysno::getrandom => Some("random bytes, such as seed the order of a hash table"),
        Sysno::clock_gettime | Sysno::gettimeofday | Sysno::time => Some("the time"),
        Sysno::getpid => Some("the id of its process"),
        _ => None,
    }
}

impl<'a> Turning<'a> {
    /// The trial that passes.
    fn escape(&self, timeline: &mut Timeline) -> Result<Trial<'a>> {
        Trial::new(self.case, timeline, self.position, self.plan)
    }

    /// A trial in which the running thread goes on from `position`, as it did in the recording.
    fn going_on(&self, timeline: &mut Timeline, position: Position) -> Result<Trial<'a>> {
        Trial::new(
            self.case,
            timeline,
            position,
            Plan { first: Some(self.thread), ..Plan::default() },
        )
    }

    fn site(&self, timeline: &mut Timeline, role: String) -> Result<Site> {
        self.scribe.at(timeline, self.position, self.thread, role)
    }

    /// Where `thread` stands still while the step is made: where it was switched out, or started.
    fn standstill(&self, timeline: &mut Timeline, thread: ThreadId) -> Result<Option<Site>> {
        let (position, who, role) = match self.case.script.last_stop(thread, self.position) {
            Some(position) => (position, thread, format!("thread {thread} was switched out")),
            None => {
                let birth = self.case.births.get(&thread).filter(|birth| birth.0 < self.position);
                let Some(&(position, parent, _)) = birth else { return Ok(None) };
                (position, parent, format!("thread {thread} was started, and has not run"))
            }
        };
        self.scribe.at(timeline, position, who, role).map(Some)
    }

    fn input(&self, timeline: &mut Timeline, name: Sysno, result: i64) -> Result<Finding> {
        let thread = self.thread;
        let got = match input_of(name) {
            Some(input) => input.to_owned(),
            None if result < 0 => {
                format!("the error {}", nix::errno::Errno::from_raw(result.wrapping_neg() as i32))
            }
            None => format!("the result {result}"),
        };
        let other = match self.plan.twist {
            Some(Twist::Passing) => "what the passing run got",
            _ => "another answer",
        };
        Ok(Finding {
            kind: Kind::Input,
            summary: format!(
                "The failure depends on what thread {thread} got from `{name}`: {got}."
            ),
            evidence: format!("Run again from there with {other}, the program passes."),
            places: vec![self.site(timeline, format!("thread {thread} calls `{name}`"))?],
            context: Vec::new(),
        })
    }

    fn switch(&self, timeline: &mut Timeline) -> Result<Finding> {
        let thread = self.thread;
        let mut places = vec![self.site(timeline, format!("thread {thread} runs"))?];
        if let Some(first) = self.plan.first.filter(|&first| first != thread) {
            places.extend(self.standstill(timeline, first)?);
        }
        Ok(Finding {
            kind: Kind::Switch,
            summary: format!("The failure depends on when thread {thread} passes this point."),
            evidence: "Run again from there under another schedule, the program passes.".to_owned(),
            places,
            context: Vec::new(),
        })
    }
}
