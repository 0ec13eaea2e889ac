//! Finding the point of no return: the last position from which some trial still passes.
//!
//! The search strides back from the failure until a plan passes. It then bisects with that plan
//! alone, because one plan's verdict changes only at a step that conflicts with what the plan puts
//! first. If another plan still passes after that step, it goes on from there.

use std::cmp::Reverse;

use backspool_trace_format::Position;
use syscalls::Sysno;

use super::case::Case;
use super::script::{FutexWait, after, at_ticks};
use super::trial::{Plan, Trial, Twist, Verdict};
use crate::session::{Result, Timeline};

/// How many of the threads that could run are each tried first.
const RIVALS: usize = 6;
const PATIENCES: [u32; 2] = [2, 32];
/// One in 16 failures that half of all inputs cause will be missed.
const CHANCES: u64 = 4;
const CHANCE_CALLS: [Sysno; 4] =
    [Sysno::getrandom, Sysno::clock_gettime, Sysno::gettimeofday, Sysno::time];
const LAST_SWITCHES: usize = 24;
const FIRST_STRIDE: u64 = 64;
const STRIDE_GROWTH: u64 = 8;

/// A position from which a plan passes.
#[derive(Clone, Copy)]
pub struct Escape {
    pub position: Position,
    pub plan: Plan,
}

pub enum Outcome {
    /// No plan passes from the next position.
    Turning(Escape),
    /// A plan passes even from the end, so the program did not bring that on itself.
    NeverDoomed,
    /// No plan passes from as far back as trials can start.
    AlwaysDoomed,
}

pub struct Search<'a> {
    case: &'a Case,
    pub trials: u32,
    /// How many of those came to no end, and the last call that one had no answer to.
    undecided: u32,
    unanswered: Option<Sysno>,
    /// The earliest position from which all plans were seen to fail.
    doomed: Position,
    escape: Option<Escape>,
}

impl<'a> Search<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self {
            case,
            trials: 0,
            undecided: 0,
            unanswered: None,
            doomed: case.position,
            escape: None,
        }
    }

    pub fn run(&mut self, timeline: &mut Timeline) -> Result<Outcome> {
        if self.try_plans(timeline, self.doomed)?.is_some() {
            return Ok(Outcome::NeverDoomed);
        }
        let Some(mut escape) = self.find_escape(timeline)? else {
            return Ok(Outcome::AlwaysDoomed);
        };
        timeline.seek(self.doomed)?;
        self.doomed = timeline.position();
        loop {
            // This plan may not be among those that were tried there.
            if self.passes(timeline, self.doomed, escape.plan)? {
                if self.doomed == self.case.position {
                    return Ok(Outcome::NeverDoomed);
                }
                (escape.position, self.doomed) = (self.doomed, self.case.position);
                continue;
            }
            let next = self.bisect(timeline, &mut escape)?;
            match if next < self.doomed { self.try_plans(timeline, next)? } else { None } {
                Some(later) => escape = later,
                None => return Ok(Outcome::Turning(escape)),
            }
        }
    }

    fn find_escape(&mut self, timeline: &mut Timeline) -> Result<Option<Escape>> {
        let (script, mut stride) = (&self.case.script, FIRST_STRIDE);
        while self.doomed > script.start {
            let earlier = at_ticks(self.doomed.ticks.0.saturating_sub(stride)).max(script.start);
            if let Some(escape) = self.try_plans(timeline, earlier)? {
                return Ok(Some(escape));
            }
            (self.doomed, stride) = (earlier, stride.saturating_mul(STRIDE_GROWTH));
        }
        // If the likeliest schedules fail, a stride can pass over the one stretch that has a way out.
        let lines = script.lines[..script.index_at(self.case.position)].iter().rev();
        let changes = lines.filter(|line| line.switches_to().is_some() || line.signal().is_some());
        for line in changes.take(LAST_SWITCHES) {
            let turn = if line.signal().is_some() { line.position } else { after(line.position) };
            if let Some(escape) = self.try_plans(timeline, turn)? {
                self.doomed = self.case.position;
                return Ok(Some(escape));
            }
        }
        Ok(None)
    }

    /// What the user should know of a search that came to `outcome`, or was cut short.
    pub fn notes(&self, timeline: &Timeline, outcome: Option<&Outcome>) -> Vec<String> {
        let (failed, doomed) = (self.trials - self.undecided, timeline.place(self.doomed));
        let mut notes = Vec::from_iter(match (outcome, self.escape) {
            (Some(Outcome::Turning(_)), _) => return Vec::new(),
            (Some(Outcome::NeverDoomed), _) => Some(
                "Left to run on from its end, the process passes. It was slow, or was ended from outside.".to_owned(),
            ),
            _ if failed == 0 => None,
            (Some(Outcome::AlwaysDoomed), _) if self.case.script.is_whole => Some(format!(
                "It failed in {failed} trials with other schedules or input, from its start on."
            )),
            (_, None) => Some(format!(
                "It failed in {failed} trials with other schedules or input. None began before {doomed}."
            )),
            (_, Some(escape)) => Some(format!(
                "The failure can be avoided from {}, and not from {doomed}.",
                timeline.place(escape.position)
            )),
        });
        if self.undecided > 0 {
            let cause = self
                .unanswered
                .map(|call| format!(": the recording has no answer to a call of `{call}`"));
            notes.push(format!(
                "{} trials came to no end{}.",
                self.undecided,
                cause.unwrap_or_default()
            ));
        }
        notes
    }

    /// Moves `escape` on for as long as its plan passes, and returns the position after that.
    fn bisect(&mut self, timeline: &mut Timeline, escape: &mut Escape) -> Result<Position> {
        let (script, mut end, mut stride) = (&self.case.script, self.doomed, FIRST_STRIDE);
        loop {
            let start = escape.position;
            let events = &script.lines[script.index_at(after(start))..script.index_at(end)];
            let gap = end.ticks.0 - start.ticks.0;
            // A race is most often just after a switch, so events narrow it down first.
            let middle = match events.get(events.len() / 2) {
                Some(event) => event.position,
                None if gap > 1 => at_ticks(start.ticks.0 + stride.min(gap / 2)),
                None => match middle_instruction(timeline, start, end)? {
                    Some(position) => position,
                    None => return Ok(end),
                },
            };
            if self.passes(timeline, middle, escape.plan)? {
                escape.position = timeline.position();
                self.escape = Some(*escape);
                stride =
                    if events.is_empty() { stride.saturating_mul(STRIDE_GROWTH) } else { stride };
            } else {
                end = timeline.position();
            }
            // Only a trace that lies has events at positions that never come.
            if timeline.position() > self.doomed || (escape.position >= end) {
                return Ok(self.doomed);
            }
        }
    }

    fn passes(&mut self, timeline: &mut Timeline, position: Position, plan: Plan) -> Result<bool> {
        let verdict = Trial::new(self.case, timeline, position, plan)?.finish()?;
        self.trials += 1;
        if let Verdict::Undecided(call) = verdict {
            self.undecided += 1;
            self.unanswered = call.or(self.unanswered);
        }
        Ok(verdict == Verdict::Passed)
    }

    fn try_plans(&mut self, timeline: &mut Timeline, position: Position) -> Result<Option<Escape>> {
        timeline.seek(position)?;
        let position = timeline.position();
        for plan in self.plans(timeline) {
            if self.passes(timeline, position, plan)? {
                self.escape = Some(Escape { position, plan });
                return Ok(self.escape);
            }
        }
        Ok(None)
    }

    /// What is worth trying from where the timeline stands, the smallest change first.
    fn plans(&self, timeline: &Timeline) -> Vec<Plan> {
        let (case, replay) = (self.case, timeline.replay());
        let (running, position) = (replay.running_thread(), replay.position());
        let held_back = Plan { last: Some(running), ..Plan::default() };
        let going_on = Plan { first: Some(running), ..Plan::default() };

        let mut rivals: Vec<_> = replay.threads().keys().copied().collect();
        rivals.retain(|&thread| {
            let wait = case.script.futex_wait(thread, position);
            thread != running && !matches!(wait, Some(FutexWait::Queued(_)))
        });
        rivals.sort_by_cached_key(|&thread| Reverse(case.script.last_stop(thread, position)));
        let firsts = rivals.into_iter().take(RIVALS).map(Some);
        let mut plans: Vec<_> = firsts.map(|first| Plan { first, ..held_back }).collect();
        let starts_threads = case.births.values().any(|(born, ..)| *born >= position);
        plans.extend(starts_threads.then_some(held_back));
        plans.push(going_on);
        if starts_threads || replay.threads().len() > 1 {
            plans.extend(PATIENCES.map(|patience| Plan { patience, ..held_back }));
            let failing =
                Plan { last: Some(case.thread), patience: PATIENCES[1], ..Plan::default() };
            plans.extend((running != case.thread).then_some(failing));
        }

        // Other input from `doomed` on has been tried, so it needs some that comes before that.
        let [now, end] = [position, self.doomed].map(|it| case.script.index_at(it));
        let comes = |name| case.script.calls(name, now).1.first().is_some_and(|&it| it < end);
        let chances = if CHANCE_CALLS.into_iter().any(comes) { CHANCES } else { 0 };
        let twists = (case.passing.is_some() && now < end).then_some(Twist::Passing).into_iter();
        let twists = twists.chain((1..=chances).map(Twist::Chance));
        plans.extend(twists.map(|twist| Plan { twist: Some(twist), ..going_on }));
        plans
    }
}

/// The middle one of the positions between two that are a tick apart at most.
fn middle_instruction(
    timeline: &mut Timeline,
    start: Position,
    end: Position,
) -> Result<Option<Position>> {
    let mut between = Vec::new();
    let mut last = start;
    loop {
        timeline.seek(after(last))?;
        if !(after(last)..end).contains(&timeline.position()) {
            return Ok(between.get(between.len() / 2).copied());
        }
        last = timeline.position();
        between.push(last);
    }
}
