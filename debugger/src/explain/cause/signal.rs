//! A race between a handler and the code that it interrupted.

use backspool_replayer::WatchKind;
use backspool_replayer::detour::Touch;
use backspool_trace_format::{SignalDelivery, Span};
use syscalls::Sysno;

use super::Turning;
use super::conflict::{
    BOOK_KEEPING, LOG_LENGTH, Rival, changes, counterpart, is_loaders, log, overlap,
};
use super::race::{RECENT_TICKS, verbs};
use crate::dump::Signal;
use crate::explain::script::{after, at_ticks};
use crate::explain::sites::{last_access, memory_name};
use crate::explain::{Finding, Kind, Site};
use crate::session::{Result, Timeline};

/// A handler's own frames lie within so many bytes of where its stack begins.
const HANDLER_STACK: u64 = 1 << 20;
const MAX_SPANS: usize = 64;

impl Turning<'_> {
    pub(super) fn signal_race(
        &self,
        timeline: &mut Timeline,
        delivery: &SignalDelivery,
    ) -> Result<Finding> {
        let number = delivery.info[0].into();
        let name = Signal::new(number).map_or_else(|| format!("signal {number}"), |it| it.name());
        let arrival = self.site(timeline, format!("{name} interrupts thread {}", self.thread))?;
        let stack = Span::between(delivery.stack_top - HANDLER_STACK, delivery.stack_top);
        let mut handler = self.going_on(timeline, after(self.position))?;
        let mut touches =
            log(&mut handler, self.thread, LOG_LENGTH, |it| it == Sysno::rt_sigreturn)?;
        touches.retain(|touch| !stack.contains(touch.span.start) && !is_loaders(timeline, touch));

        let evidence =
            "Run again with the signal held back until the thread blocks, the program passes."
                .to_owned();
        let Some((touch, interrupted)) = self.interrupted_access(timeline, &touches)? else {
            let summary = format!("The failure depends on {name} arriving at this point.");
            return Ok(Finding {
                kind: Kind::SignalRace,
                summary,
                evidence,
                places: vec![arrival],
                context: Vec::new(),
            });
        };
        let trial = self.going_on(timeline, after(self.position))?;
        let handler = self.site_in(timeline, trial, touch.step)?;
        let (memory, (does, _)) = (memory_name(timeline, touch.span.start), verbs(&touch));
        Ok(Finding {
            kind: Kind::SignalRace,
            summary: format!(
                "The handler of {name} {does} {memory} while the code that it interrupted is using it."
            ),
            evidence,
            places: vec![Site { role: format!("the handler {does} it"), ..handler }, interrupted],
            context: vec![arrival],
        })
    }

    /// One of the handler's `touches`, and the interrupted code's access that conflicts with it: the
    /// next before it makes a system call, or else the last before the signal.
    fn interrupted_access(
        &self,
        timeline: &mut Timeline,
        touches: &[Touch],
    ) -> Result<Option<(Touch, Site)>> {
        let written: Vec<_> = touches.iter().filter(|it| changes(it)).take(MAX_SPANS).collect();
        if let Some(late) =
            self.first_conflicting(timeline, touches, Rival::Interrupted, &BOOK_KEEPING[..2])?
        {
            let write = written.iter().copied().find(|it| overlap(it, &late.touch));
            let role = format!("the interrupted code {} it afterwards", verbs(&late.touch).0);
            let touch = write.or(counterpart(touches, &late.touch));
            return Ok(touch.map(|&touch| (touch, Site { role, ..late.site })));
        }
        let spans: Vec<_> = written.iter().map(|touch| touch.span).collect();
        let limit = Some(at_ticks(self.position.ticks.0.saturating_sub(RECENT_TICKS)));
        timeline.seek(self.position)?;
        let last = last_access(timeline, &spans, WatchKind::ReadWrite, limit, |it| {
            it.thread == self.thread
        })?;
        Ok(last.and_then(|access| {
            let touch =
                written.iter().find(|touch| touch.span.intersection(access.shown).is_some())?;
            let role = format!(
                "the interrupted code had {} it",
                if access.wrote { "written" } else { "read" }
            );
            Some((**touch, self.scribe.here(timeline, self.thread, role)))
        }))
    }
}
