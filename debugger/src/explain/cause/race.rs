//! Naming a conflict between two threads.

use backspool_replayer::WatchKind;
use backspool_replayer::detour::Touch;
use backspool_trace_format::file::Topics;
use backspool_trace_format::{NoteKind, ThreadId};

use super::Turning;
use super::conflict::{Conflict, Side, overlap};
use crate::explain::case::Symptom;
use crate::explain::deadlock::waits_for_lock;
use crate::explain::script::at_ticks;
use crate::explain::sites::{last_access, memory_name};
use crate::explain::{Finding, Kind, Site};
use crate::session::{Result, Timeline};

/// An access so many ticks before a thread was switched out is part of what it was doing.
pub const RECENT_TICKS: u64 = 4000;
const FREEING: [&str; 5] = ["free", "operator delete", "dealloc", "munmap", "tcache_put"];

/// What a touch does, as in "it reads" and as in "to read".
pub fn verbs(touch: &Touch) -> (&'static str, &'static str) {
    match (touch.reads, touch.writes) {
        (true, true) => ("updates", "update"),
        (_, true) => ("writes", "write"),
        _ => ("reads", "read"),
    }
}

impl Turning<'_> {
    pub(super) fn race(&self, timeline: &mut Timeline, conflict: Conflict) -> Result<Finding> {
        let Conflict { mut early, mut late, sequel } = conflict;
        let (this, that) = (early.thread, late.thread);
        let memory = memory_name(timeline, early.touch.span.start.max(late.touch.span.start));
        let ((does, _), (other_does, to_do)) = (verbs(&early.touch), verbs(&late.touch));
        let standstill = self.standstill(timeline, that)?;
        if let Some(standstill) = standstill.as_ref().filter(|_| !late.site.reached) {
            late.site.position.clone_from(&standstill.position);
        }
        let earlier = self.earlier_access(timeline, &late, &memory)?;

        let is_overwritten = late.site.reached
            && late.touch.writes
            && earlier.as_ref().is_some_and(|(wrote, _)| !wrote)
            && sequel.iter().any(|touch| {
                // An `xchg` reads as well, so there it shows in both storing the same.
                touch.writes
                    && overlap(touch, &late.touch)
                    && (!late.touch.reads || touch.after == late.touch.after)
            });
        let (kind, summary, roles) = if early.touch.writes && early.site.is_inside(&FREEING) {
            let summary =
                format!("Thread {this} frees {memory} while thread {that} has yet to {to_do} it.");
            (
                Kind::UseAfterFree,
                summary,
                ["frees it".to_owned(), format!("{other_does} it too late")],
            )
        } else if self.waits_for_good(timeline, that, &late.site)? {
            let summary =
                format!("Thread {this} signals just before thread {that} begins to wait for that.");
            (Kind::LostWakeUp, summary, ["signals".to_owned(), "waits for ever".to_owned()])
        } else if is_overwritten {
            let summary = format!(
                "Thread {this} changes {memory} between thread {that}'s read and its write."
            );
            (
                Kind::LostUpdate,
                summary,
                [format!("{does} it in between"), "writes it back".to_owned()],
            )
        } else {
            let summary =
                format!("Thread {this} {does} {memory} before thread {that} {other_does} it.");
            (
                Kind::Race,
                summary,
                [format!("{does} it too soon"), format!("{other_does} it too late")],
            )
        };
        for (side, role) in [&mut early, &mut late].into_iter().zip(roles) {
            side.site.role = format!("thread {} {role}", side.thread);
        }
        Ok(Finding {
            kind,
            summary,
            evidence: format!("Run again from there with thread {that} first, the program passes."),
            places: vec![early.site, late.site],
            context: earlier.map(|(_, site)| site).into_iter().chain(standstill).collect(),
        })
    }

    /// The lost update, if the step is a switch to a thread that was stopped inside an instruction,
    /// between its load and its store. Chaos acts that out by putting the loaded value back.
    pub(super) fn stale_load(&self, timeline: &mut Timeline) -> Result<Option<Finding>> {
        let next = at_ticks(self.position.ticks.0.saturating_add(2));
        let notes = timeline.history().notes();
        let stale = notes.between(Topics::STALE_LOADS, self.position, next).find_map(|note| {
            match note.kind {
                NoteKind::StaleLoad(span) => Some((note.position, note.thread, span)),
                _ => None,
            }
        });
        let Some((position, that, span)) = stale else { return Ok(None) };
        let late =
            self.scribe.at(timeline, position, that, format!("thread {that} writes it back"))?;
        let memory = memory_name(timeline, span.start);
        timeline.seek(self.position)?;
        let write = last_access(timeline, &[span], WatchKind::Write, None, |it| it.thread != that)?;
        let Some(this) = write.map(|write| write.thread) else { return Ok(None) };
        let early = self.scribe.here(timeline, this, format!("thread {this} writes it in between"));
        Ok(Some(Finding {
            kind: Kind::LostUpdate,
            summary: format!("Thread {this} changes {memory} between thread {that}'s read and its write."),
            evidence: "Those are one instruction, but it has no `lock`. Run again with it whole, the program passes.".to_owned(),
            places: vec![early, late],
            context: Vec::new(),
        }))
    }

    /// The late thread's use of the same memory just before it was switched out, and if that wrote.
    fn earlier_access(
        &self,
        timeline: &mut Timeline,
        late: &Side,
        memory: &str,
    ) -> Result<Option<(bool, Site)>> {
        let Some(stop) = self.case.script.last_stop(late.thread, self.position) else {
            return Ok(None);
        };
        timeline.seek(stop)?;
        let limit = Some(at_ticks(stop.ticks.0.saturating_sub(RECENT_TICKS)));
        let access =
            last_access(timeline, &[late.touch.span], WatchKind::ReadWrite, limit, |it| {
                it.thread == late.thread
            })?;
        Ok(access.map(|access| {
            let did = if access.wrote { "written" } else { "read" };
            let role = format!("thread {} had {did} {memory}", late.thread);
            (access.wrote, self.scribe.here(timeline, late.thread, role))
        }))
    }

    /// Whether the run hangs with `thread` asleep on the line of `site`, and not for a lock.
    fn waits_for_good(
        &self,
        timeline: &mut Timeline,
        thread: ThreadId,
        site: &Site,
    ) -> Result<bool> {
        if self.case.symptom != Symptom::Hang {
            return Ok(false);
        }
        let last = self.scribe.at(timeline, self.case.position, thread, String::new())?;
        Ok(last.is_on_line_of(site) && !waits_for_lock(&last))
    }
}
