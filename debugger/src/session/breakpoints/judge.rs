//! Whether a hit is a stop.
//!
//! The answer depends on the position alone, never on the way there. So a hit's number counts from
//! the start of the recording, and a data breakpoint's condition is of the state after the access
//! even when time runs backwards.

use std::sync::Arc;

use backspool_replayer::{Access, Direction, Hit, ProbeId};
use backspool_trace_format::{Address, Note, Position};

use super::{Breakpoint, BreakpointId, Trigger, exceptions};
use crate::session::search::{Audience, comes_before};
use crate::session::{ExceptionKind, Focus, Notice, Reason, Result, Stop, Timeline};
use crate::stack::Frame;

/// The first position after `position`.
pub(super) fn just_after(position: Position) -> Position {
    Position { pc: position.pc + 1, ..position }
}

impl Timeline {
    /// The nearest position, beyond this one, at which a stop is due without any probe.
    pub(in crate::session) fn next_appointment(
        &self,
        direction: Direction,
        audience: Audience,
    ) -> Option<Position> {
        let here = self.position();
        let lifetimes = self.breakpoints.heard_by(audience).filter_map(|(_, it)| it.lifetime);
        let thresholds = lifetimes.map(|life| life.threshold(direction));
        let wishes = audience.is_user().then(|| self.users_appointments(direction, audience));
        let all = thresholds.flatten().chain(wishes.into_iter().flatten());
        let ahead = all.filter(|&position| comes_before(direction, here, position));
        if direction == Direction::Forward { ahead.min() } else { ahead.max() }
    }

    fn users_appointments(
        &self,
        direction: Direction,
        audience: Audience,
    ) -> impl Iterator<Item = Position> {
        let here = self.position();
        let is_due = |note: &&Note| self.is_due(direction, note, audience);
        let has_filters = self
            .breakpoints
            .all
            .values()
            .any(|breakpoint| matches!(breakpoint.spec.trigger, Trigger::Exception(_)));
        let last = Position { pc: Address(u64::MAX), ..self.replay().end() };
        let between = |from, to| self.history().notes().between(ExceptionKind::TOPICS, from, to);
        let note = match direction {
            _ if !has_filters => self.failure_note.iter().flatten().find(is_due),
            Direction::Forward => between(just_after(here), last).find(is_due),
            Direction::Backward => between(Position::default(), here).rfind(is_due),
        };
        let gaps = self.breakpoints.all.values().flat_map(|it| it.numbering.appointments());
        gaps.chain(note.map(|note| note.position))
    }

    /// The failure is a stop only on the way forward. On the way back it has been seen.
    fn is_due(&self, direction: Direction, note: &Note, audience: Audience) -> bool {
        let is_failure = self.failure_note.iter().flatten().any(|it| it == note);
        audience.includes(note.thread)
            && (is_failure && direction == Direction::Forward
                || self.filters_for(note).next().is_some())
    }

    fn filters_for(&self, note: &Note) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all.values().filter(move |breakpoint| {
            matches!(breakpoint.spec.trigger, Trigger::Exception(filter) if filter.covers(note))
        })
    }

    /// The stop that is due where the timeline stands, if any. Logpoints are printed.
    pub(in crate::session) fn judge(
        &mut self,
        direction: Direction,
        hit: &Hit,
        is_appointment: bool,
        audience: Audience,
    ) -> Result<Option<Stop>> {
        let here = self.position();
        let mut candidates: Vec<(BreakpointId, Option<&Access>)> = Vec::new();
        let users = |id: ProbeId| u32::try_from(id.0).ok().map(BreakpointId);
        candidates.extend(hit.breakpoints.iter().filter_map(|&id| Some((users(id)?, None))));
        let accesses =
            hit.accesses.iter().filter(|it| !audience.is_user() || audience.includes(it.thread));
        candidates.extend(accesses.filter_map(|access| Some((users(access.id)?, Some(access)))));
        if is_appointment {
            if let Some(stop) = self.judge_exceptions(direction, audience) {
                return Ok(Some(stop));
            }
            let due = self.breakpoints.all.iter().filter(|(_, breakpoint)| {
                breakpoint.numbering.appointments().any(|position| position == here)
            });
            let is_heard = audience.includes(self.running_thread());
            candidates.extend(due.filter(|_| is_heard).map(|(id, _)| (*id, None)));
            self.bind_breakpoints();
            self.breakpoints.is_changed = true;
        }
        candidates.sort_by_key(|(id, _)| *id);
        candidates.dedup_by_key(|(id, _)| *id);

        let mut stop = Stop::new(self.running_thread(), Reason::Jump);
        let (mut ids, mut detail) = (Vec::new(), None);
        for (id, access) in candidates {
            let Some(spec) = self.breakpoint(id).map(|it| it.spec.clone()) else { continue };
            if !self.is_in_scope(id)? {
                continue;
            }
            let focus = self.focus_of(id);
            let holds = match &spec.condition {
                Some(condition) => self.test(condition, focus.as_ref(), access, direction)?,
                None => Ok(true),
            };
            let position = access.map_or(here, |access| access.position);
            if holds == Ok(false)
                || audience.is_user() && !self.has_wanted_number(id, position, direction)?
            {
                continue;
            }
            if let (Some(message), true) = (&spec.log_message, audience.is_user() && holds.is_ok())
            {
                if let Some(frame) = self.frame_in_focus(focus.as_ref()) {
                    let text = self.view().inspector().log_message(message, &frame);
                    (self.listener)(Notice::Log(&text));
                }
                continue;
            }
            if let (Trigger::Data(watched, _), Some(access)) = (&spec.trigger, access) {
                detail = Some(watched.describe(self.view(), access));
                stop.thread = access.thread;
            }
            if matches!(audience, Audience::Counting(_)) {
                self.breakpoints.all.entry(id).and_modify(|it| it.numbering.latest_hit = position);
            }
            detail = holds.err().map(|error| format!("the condition failed: {error}")).or(detail);
            stop.focus = stop.focus.or(focus);
            ids.push(id);
        }
        Ok((!ids.is_empty()).then(|| Stop { reason: Reason::Breakpoints { ids, detail }, ..stop }))
    }

    fn judge_exceptions(&mut self, direction: Direction, audience: Audience) -> Option<Stop> {
        let (history, here) = (self.target.history.clone(), self.position());
        // The failure need not be among the notes.
        let failure = self.failure_note.clone().flatten().filter(|note| note.position == here);
        let notes = history.notes().between(ExceptionKind::TOPICS, here, just_after(here));
        for note in notes.chain(&failure) {
            if !self.is_due(direction, note, audience) {
                continue;
            }
            let exception = self.exception_of(note)?;
            let is_asked_for = self.filters_for(note).any(|filter| {
                let condition = filter.spec.condition.as_deref();
                condition
                    .is_none_or(|words| exceptions::meets(words, self.view(), note, &exception))
            });
            if is_asked_for || exception.is_failure && direction == Direction::Forward {
                return Some(Stop::new(self.thread_to_blame(note), Reason::Exception(exception)));
            }
        }
        None
    }

    /// False if the breakpoint watches the frame of a call that is not in progress.
    fn is_in_scope(&mut self, id: BreakpointId) -> Result<bool> {
        let Some(mut lifetime) = self.breakpoint(id).and_then(|it| it.lifetime) else {
            return Ok(true);
        };
        let is_alive = self.is_alive(&mut lifetime)?;
        self.breakpoints.all.entry(id).and_modify(|it| it.lifetime = Some(lifetime));
        self.breakpoints.is_changed |= !is_alive;
        Ok(is_alive)
    }

    /// The function and statement that a breakpoint at the pc stands for.
    fn focus_of(&self, id: BreakpointId) -> Option<Focus> {
        let breakpoint = self.breakpoint(id)?;
        let (site, _) =
            breakpoint.sites.iter().find(|(site, _)| site.address == self.position().pc)?;
        let is_line = matches!(breakpoint.spec.trigger, Trigger::Line { .. });
        Some(Focus {
            function: site.function.clone()?,
            place: site.place.clone().filter(|_| is_line),
        })
    }

    pub(in crate::session) fn frame_in_focus(&self, focus: Option<&Focus>) -> Option<Arc<Frame>> {
        let view = self.view();
        view.focused_stack(self.running_thread(), focus).ok()?.frame(view, 0)
    }

    /// Whether `condition` holds, or why that cannot be told.
    fn test(
        &mut self,
        condition: &str,
        focus: Option<&Focus>,
        access: Option<&Access>,
        direction: Direction,
    ) -> Result<std::result::Result<bool, String>> {
        let here = self.position();
        if let (Some(access), Direction::Backward) = (access, direction) {
            self.drive(|replay, control| {
                replay.step_instruction(Direction::Forward, access.thread, control)
            })?;
        }
        let view = self.view();
        let frame = match access {
            Some(access) => {
                view.focused_stack(access.thread, None).ok().and_then(|mut it| it.shown_frame(view))
            }
            None => self.frame_in_focus(focus),
        };
        let holds = frame.map_or(Ok(true), |frame| view.inspector().holds(condition, &frame));
        self.seek(here)?;
        Ok(holds.map_err(|error| error.to_string()))
    }
}
