//! The two accesses whose order decides.
//!
//! One is the step at the point of no return. The other is the first that conflicts with it in the
//! trial that passes. If the step takes a lock, the lock only keeps the order, and what matters is
//! the memory that the two threads use under it.

use std::collections::{BTreeMap, BTreeSet};

use backspool_replayer::detour::{Pause, Touch, Traps};
use backspool_trace_format::{Address, Gpr, Span, ThreadId};
use nix::libc;
use syscalls::Sysno;

use super::Turning;
use crate::explain::Site;
use crate::explain::script::Line;
use crate::explain::trial::{Trial, Turn, arguments};
use crate::session::{Result, Timeline};

/// How many instructions of a critical section or a handler are looked at.
pub const LOG_LENGTH: u16 = 30_000;
const MAX_SPANS: usize = 512;
/// How many accesses that turn out not to matter are passed over.
const MAX_CANDIDATES: usize = 200;
/// Parts of the names of functions that any two threads meet in, whatever they are about.
pub const BOOK_KEEPING: [&str; 9] = [
    "_dl_",
    "ld-linux",
    "malloc",
    "calloc",
    "realloc",
    "_int_free",
    "cfree",
    "__libc_free",
    "_IO_",
];
/// Where a `pthread_mutex_t` has its owner's id, and where what changes in it ends.
const MUTEX_OWNER: u64 = 8;
const MUTEX_STATE: u64 = 16;

/// Whose access is looked for.
#[derive(Clone, Copy)]
pub enum Rival {
    OtherThread,
    /// The running thread's own, up to its next system call, with a signal held back.
    Interrupted,
}

/// One side of a conflict.
pub struct Side {
    pub thread: ThreadId,
    pub touch: Touch,
    pub site: Site,
}

pub struct Conflict {
    /// What came too soon.
    pub early: Side,
    /// What comes first in a run that passes.
    pub late: Side,
    /// What the early side's thread touches from the point of no return on.
    pub sequel: Vec<Touch>,
}

/// What `thread` touches in its next `length` instructions, or until `is_last` or the trial ends.
pub fn log(
    trial: &mut Trial<'_>,
    thread: ThreadId,
    length: u16,
    is_last: impl Fn(Sysno) -> bool,
) -> Result<Vec<Touch>> {
    let (mut touches, mut done) = (Vec::new(), 0);
    while let Turn::Ran(ran, end) = trial.turn(|it| (it == thread).then_some(length - done))? {
        if ran != thread {
            continue;
        }
        touches.extend(
            end.touches.iter().map(|it| Touch { step: it.step.saturating_add(done), ..*it }),
        );
        done += end.length.min((length - done).into()) as u16;
        let call = Sysno::new(end.general[Gpr::Rax as usize] as usize);
        if end.pause == Pause::Arrived || end.pause == Pause::Syscall && call.is_some_and(&is_last)
        {
            break;
        }
    }
    Ok(touches)
}

pub fn overlap(first: &Touch, second: &Touch) -> bool {
    (first.writes || second.writes) && first.span.intersection(second.span).is_some()
}

/// Whether a store leaves other bytes than it found.
pub fn changes(touch: &Touch) -> bool {
    touch.writes && (touch.before != touch.after || touch.span.length > 8)
}

/// The first of `touches` for which it matters whether `late` comes before or after.
pub fn counterpart<'a>(touches: &'a [Touch], late: &Touch) -> Option<&'a Touch> {
    touches.iter().find(|early| overlap(early, late) && (changes(late) || changes(early)))
}

/// Whether it is of memory that the loader uses to bind a function, whoever first calls that.
pub fn is_loaders(timeline: &Timeline, touch: &Touch) -> bool {
    timeline.view().modules.at(touch.span.start).is_some_and(|loaded| {
        let address = loaded.file_address(touch.span.start);
        let mut sections = loaded.module().into_iter().flat_map(|module| module.sections());
        loaded.name().starts_with("ld-")
            || sections.any(|it| it.name == ".got.plt" && it.range().contains(&address))
    })
}

/// A system call's use of memory that threads can race over.
fn touch_of_call(general: &[u64; 16]) -> Option<Touch> {
    let [address, second, ..] = arguments(general);
    let (length, writes) = match Sysno::new(general[Gpr::Rax as usize] as usize)? {
        Sysno::futex => {
            let command = second as i32 & libc::FUTEX_CMD_MASK;
            (4, !matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET))
        }
        Sysno::munmap | Sysno::mprotect | Sysno::madvise => (second, true),
        _ => return None,
    };
    let span = Span::new(Address(address), length);
    Some(Touch {
        step: 0,
        span,
        reads: !writes,
        writes,
        atomic: false,
        before: 0,
        after: writes.into(),
    })
}

/// If `touches` begin by taking a lock, those that are made under it and are no part of it.
fn under_lock(touches: &[Touch], tid: u32) -> Option<Vec<Touch>> {
    let lock = touches.first().filter(|it| it.step == 0 && it.atomic && it.before != it.after)?;
    let release = touches.iter().position(|it| it.span == lock.span && it.after == lock.before);
    // A thread may well fail before it lets go, or wait for another lock.
    let next_lock = touches.iter().position(|it| it.atomic && it.span != lock.span);
    let unreleased = (lock.before == 0).then_some(next_lock.unwrap_or(touches.len()));
    let held = &touches[..release.or(unreleased)?];
    let mut changes: BTreeMap<Address, (u64, u64)> = BTreeMap::new();
    for touch in held.iter().filter(|it| it.writes && it.span.length <= 8) {
        changes.entry(touch.span.start).or_insert((touch.before, 0)).1 = touch.after;
    }
    let is_owner =
        |it: &Touch| it.span.start == lock.span.start + MUTEX_OWNER && it.after == u64::from(tid);
    let own =
        if held.iter().any(is_owner) { Span::new(lock.span.start, MUTEX_STATE) } else { lock.span };
    // What a thread puts back as it was is the lock's own book-keeping.
    let is_restored =
        |it: &Touch| changes.get(&it.span.start).is_some_and(|(first, last)| first == last);
    let inner_locks: BTreeSet<_> =
        held.iter().filter(|it| it.atomic).map(|it| it.span.start).collect();
    let is_data = |it: &&Touch| {
        own.intersection(it.span).is_none()
            && !is_restored(it)
            && !inner_locks.contains(&it.span.start)
    };
    Some(held.iter().filter(is_data).copied().collect())
}

impl Turning<'_> {
    pub(super) fn conflict(&self, timeline: &mut Timeline) -> Result<Option<Conflict>> {
        let mut trial = self.going_on(timeline, self.position)?;
        let is_call = self.case.script.line_at(self.position).and_then(Line::call).is_some();
        let (step, sequel) = if is_call {
            let registers = timeline.replay().threads().get(&self.thread);
            (Vec::from_iter(registers.and_then(|it| touch_of_call(&it.general))), Vec::new())
        } else {
            let sequel = log(&mut trial, self.thread, LOG_LENGTH, |_| false)?;
            (sequel.iter().take_while(|touch| touch.step == 0).copied().collect(), sequel)
        };
        let guarded = under_lock(&sequel, self.case.tid(self.thread));
        let guarded = guarded.map(|mut touches| {
            touches.retain(|touch| !is_loaders(timeline, touch));
            (touches, &BOOK_KEEPING[..])
        });
        for (touches, ignored) in guarded.into_iter().chain([(step, &[][..])]) {
            let late = self.first_conflicting(timeline, &touches, Rival::OtherThread, ignored)?;
            let Some((touch, late)) =
                late.and_then(|late| Some((*counterpart(&touches, &late.touch)?, late)))
            else {
                continue;
            };
            let early =
                Side { thread: self.thread, touch, site: self.site_after(timeline, touch.step)? };
            return Ok(Some(Conflict { early, late, sequel }));
        }
        Ok(None)
    }

    /// The running thread so many instructions after the point of no return.
    fn site_after(&self, timeline: &mut Timeline, steps: u16) -> Result<Site> {
        if steps == 0 {
            return self.site(timeline, String::new());
        }
        let trial = self.going_on(timeline, self.position)?;
        self.site_in(timeline, trial, steps)
    }

    /// The running thread so many instructions into `trial`, with its position in the recording.
    pub(super) fn site_in(
        &self,
        timeline: &mut Timeline,
        mut trial: Trial<'_>,
        steps: u16,
    ) -> Result<Site> {
        log(&mut trial, self.thread, steps, |_| false)?;
        let mut site = self.scribe.on_detour(timeline, &trial.detour, self.thread)?;
        self.scribe.find_in_recording(timeline, self.position, &mut site)?;
        Ok(site)
    }

    /// The first access of the passing trial that conflicts with `touches`, and comes before them.
    /// It is not inside any function that `ignored` names.
    pub(super) fn first_conflicting(
        &self,
        timeline: &mut Timeline,
        touches: &[Touch],
        rival: Rival,
        ignored: &[&str],
    ) -> Result<Option<Side>> {
        let spans = |writes: bool| {
            let mut spans: Vec<Span> = Vec::new();
            for touch in touches.iter().filter(|touch| touch.writes == writes) {
                if spans.len() < MAX_SPANS && !spans.contains(&touch.span) {
                    spans.push(touch.span);
                }
            }
            spans
        };
        let mut trial = self.escape(timeline)?;
        trial.watch(Traps { used: spans(true), written: spans(false), ..Traps::default() });
        let mut candidates = 0;
        while candidates < MAX_CANDIDATES
            && let Turn::Ran(thread, end) = trial.turn(|_| None)?
        {
            let found = match (rival, thread == self.thread, end.pause) {
                (Rival::OtherThread, true, _) | (Rival::Interrupted, true, Pause::Syscall) => break,
                (Rival::Interrupted, false, _) => continue,
                (.., Pause::Memory) => log(&mut trial.fork()?, thread, 1, |_| true)?,
                (.., Pause::Syscall) => Vec::from_iter(touch_of_call(&end.general)),
                _ => continue,
            };
            candidates += usize::from(end.pause == Pause::Memory);
            let Some(touch) = found.into_iter().find(|late| counterpart(touches, late).is_some())
            else {
                continue;
            };
            let mut site = self.scribe.on_detour(timeline, &trial.detour, thread)?;
            if !site.is_inside(ignored) {
                self.scribe.find_in_recording(timeline, self.position, &mut site)?;
                return Ok(Some(Side { thread, touch, site }));
            }
        }
        Ok(None)
    }
}
