//! Who holds and who waits.
//!
//! The notes say which futex each thread waits on. If its stack shows that the futex is a lock, the
//! holder is the thread that last changed it from free, which a watchpoint finds. That needs no
//! field for the owner, and Rust's locks have none.

use std::collections::BTreeMap;

use backspool_replayer::{Access, WatchKind};
use backspool_trace_format::{Address, Span, ThreadId};

use super::case::{Case, Symptom};
use super::script::{FutexWait, after};
use super::sites::{Scribe, last_access, memory_name};
use super::{Finding, Kind, Site};
use crate::session::{Result, Timeline};

/// How many waiting threads are looked at, and how many a hang shows.
const MAX_WAITERS: usize = 256;
const SHOWN_WAITERS: usize = 8;

const LOCKING: [&str; 8] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "lll_lock_wait",
    "pthread_mutex_",
    "pthread_rwlock_",
    "mtx_lock",
    "std::mutex::lock",
];

/// Whether a thread that is asleep at `site` waits for a mutex or a read-write lock.
pub fn waits_for_lock(site: &Site) -> bool {
    site.is_inside(&LOCKING)
}

struct Waiter {
    site: Site,
    /// The thread that it waits for, if there is just one.
    awaited: Option<ThreadId>,
    /// The lock that it wants, and where that was taken.
    lock: Option<(String, Site)>,
}

/// The word that says who has a lock, and the bits of it that are all clear when nobody has.
fn lock_state(site: &Site, futex: Address) -> (Address, u32) {
    if site.is_inside(&["pthread_rwlock_"]) {
        // Its futexes follow `__readers`, whose lowest bit only tells the phase.
        (Address(futex.0 & !7) - 8, !1)
    } else if site.is_inside(&["write_contended"]) {
        // A writer sleeps on the word after the state, whose top bits only tell of waiters.
        (futex - 4, u32::MAX >> 2)
    } else {
        (futex, u32::MAX >> 2)
    }
}

fn waiter(
    case: &Case,
    scribe: Scribe<'_>,
    timeline: &mut Timeline,
    thread: ThreadId,
    futex: Address,
) -> Result<Waiter> {
    let mut site = scribe.at(timeline, case.position, thread, format!("thread {thread} waits"))?;
    if !waits_for_lock(&site) {
        let awaited = timeline
            .replay()
            .threads()
            .keys()
            .copied()
            .find(|&it| case.tid_word(it) == Some(futex));
        site.role.extend(awaited.map(|other| format!(" for thread {other} to end")));
        return Ok(Waiter { site, awaited, lock: None });
    }
    let (word, bits) = lock_state(&site, futex);
    let name = memory_name(timeline, word).replace("the memory", "the lock");
    let is_held =
        |bytes: &[u8]| bytes.first_chunk().is_some_and(|it| u32::from_le_bytes(*it) & bits != 0);
    let changes_hands = |access: &Access| is_held(&access.before) != is_held(&access.after);
    let last = last_access(timeline, &[Span::new(word, 4)], WatchKind::Write, None, changes_hands)?;
    let holder = last.filter(|access| is_held(&access.after)).map(|access| access.thread);
    site.role += &format!(" for {name}");
    let taken =
        holder.map(|holder| scribe.here(timeline, holder, format!("thread {holder} took {name}")));
    Ok(Waiter { site, awaited: holder, lock: taken.map(|taken| (name, taken)) })
}

/// The threads that wait on each other in a ring, or in a line that ends at a lock whose holder is gone.
fn stuck_chain(
    waiters: &BTreeMap<ThreadId, Waiter>,
    is_alive: impl Fn(ThreadId) -> bool,
) -> Option<Vec<ThreadId>> {
    waiters.keys().find_map(|&first| {
        let mut chain = vec![first];
        loop {
            let last = *chain.last()?;
            let next = waiters.get(&last)?.awaited?;
            if !is_alive(next) {
                return Some(vec![last]);
            }
            if let Some(start) = chain.iter().position(|&thread| thread == next) {
                return Some(chain.split_off(start));
            }
            chain.push(next);
        }
    })
}

/// A [`Kind::Deadlock`], or failing that a [`Kind::Hang`] if every thread waits on a futex.
pub fn find(case: &Case, scribe: Scribe<'_>, timeline: &mut Timeline) -> Result<Option<Finding>> {
    case.learn_threads(timeline, case.position)?;
    let threads: Vec<_> = timeline.replay().threads().keys().copied().collect();
    let asleep = threads.iter().filter_map(|&thread| {
        match case.script.futex_wait(thread, after(case.position))? {
            FutexWait::Queued(futex) => Some((thread, futex)),
            FutexWait::Woken => None,
        }
    });
    let mut waiters = BTreeMap::new();
    for (thread, futex) in asleep.take(MAX_WAITERS) {
        waiters.insert(thread, waiter(case, scribe, timeline, thread, futex)?);
    }
    let is_alive = |thread| {
        timeline
            .history()
            .thread(thread)
            .is_none_or(|it| it.end.is_none_or(|end| end > case.position))
    };
    if let Some(chain) = stuck_chain(&waiters, is_alive) {
        let chain: Vec<_> = chain.iter().filter_map(|thread| waiters.remove(thread)).collect();
        return Ok(Some(deadlock(chain, is_alive)));
    }
    let is_stuck = case.symptom == Symptom::Hang
        && threads.iter().all(|&thread| waiters.contains_key(&thread) || !is_alive(thread));
    Ok(is_stuck.then(|| {
        let (mut places, mut context) = (Vec::new(), Vec::new());
        for waiter in waiters.into_values().take(SHOWN_WAITERS) {
            places.push(waiter.site);
            context.extend(waiter.lock.map(|(_, taken)| taken));
        }
        Finding {
            kind: Kind::Hang,
            summary: "Every thread waits for another to wake it.".to_owned(),
            evidence: "They were all asleep when the recording ended.".to_owned(),
            places,
            context,
        }
    }))
}

fn deadlock(chain: Vec<Waiter>, is_alive: impl Fn(ThreadId) -> bool) -> Finding {
    let clauses = chain.iter().map(|Waiter { site, awaited, lock }| match (lock, awaited) {
        (Some((lock, _)), Some(holder)) if !is_alive(*holder) => {
            format!(
                "thread {} waits for {lock}, which thread {holder} held when it ended",
                site.thread
            )
        }
        (Some((lock, _)), Some(holder)) => {
            format!("thread {} waits for {lock}, which thread {holder} holds", site.thread)
        }
        _ => site.role.clone(),
    });
    let summary = format!("T{}.", &clauses.collect::<Vec<_>>().join("; ")[1..]);
    let sites = chain.into_iter().flat_map(|it| [Some(it.site), it.lock.map(|(_, taken)| taken)]);
    Finding {
        kind: Kind::Deadlock,
        summary,
        evidence: "No thread that could end one of these waits can run.".to_owned(),
        places: sites.flatten().collect(),
        context: Vec::new(),
    }
}
