//! The run token, and the queue of threads that wait for it.
//!
//! It is handed straight to the first in the queue, so a thread that gives it up cannot take it
//! back ahead of the others. A thread that is woken from a futex is only put in the queue: the
//! kernel wakes it once, when its turn has come.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use backspool_runtime::stacks::Slot;
use linux_raw_sys::general::{FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE};

use super::host::HostThread;
use crate::kernel;

/// Guards the rest: 0 if unlocked, 1 if locked, 2 if a thread may be asleep on it.
static LOCK: AtomicU32 = AtomicU32::new(0);
static IS_FREE: AtomicU32 = AtomicU32::new(0);
/// The slot that the token last went to.
static HOLDER: AtomicU32 = AtomicU32::new(0);
/// One more than the slots at the ends of the queue, or zero.
static FIRST: AtomicU32 = AtomicU32::new(0);
static LAST: AtomicU32 = AtomicU32::new(0);
static WAITING: AtomicU32 = AtomicU32::new(0);
/// A process that is ending. Its threads never get the token, which they would take with them.
static ENDING_PID: AtomicU32 = AtomicU32::new(0);

fn locked<T>(action: impl FnOnce() -> T) -> T {
    let try_lock = |_| {
        core::hint::spin_loop();
        LOCK.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
    };
    if LOCK.compare_exchange(0, 1, Acquire, Relaxed).is_err() && !(0..50).any(try_lock) {
        while LOCK.swap(2, Acquire) != 0 {
            let _ = kernel::futex(&LOCK, FUTEX_WAIT_PRIVATE, 2, None);
        }
    }
    let result = action();
    if LOCK.swap(0, Release) == 2 {
        let _ = kernel::futex(&LOCK, FUTEX_WAKE_PRIVATE, 1, None);
    }
    result
}

fn linked(link: u32) -> Option<&'static HostThread> {
    link.checked_sub(1).map(|slot| HostThread::of(Slot(slot)))
}

fn push(slot: Slot) {
    let thread = HostThread::of(slot);
    if thread.granted.load(Relaxed) != 0 || thread.is_queued.load(Relaxed) {
        return;
    }
    thread.is_queued.store(true, Relaxed);
    thread.behind.store(0, Relaxed);
    linked(LAST.load(Relaxed)).map_or(&FIRST, |last| &last.behind).store(slot.0 + 1, Relaxed);
    LAST.store(slot.0 + 1, Relaxed);
    WAITING.store(WAITING.load(Relaxed) + 1, Relaxed);
}

fn pop() -> Option<Slot> {
    let link = FIRST.load(Relaxed);
    let thread = linked(link)?;
    FIRST.store(thread.behind.load(Relaxed), Relaxed);
    if FIRST.load(Relaxed) == 0 {
        LAST.store(0, Relaxed);
    }
    thread.is_queued.store(false, Relaxed);
    WAITING.store(WAITING.load(Relaxed) - 1, Relaxed);
    Some(Slot(link - 1))
}

fn is_ending(thread: &HostThread) -> bool {
    thread.pid.load(Relaxed) == ENDING_PID.load(Relaxed)
}

/// Makes the calling thread the holder, with nobody else about.
pub fn hold_token_alone() {
    for word in [&LOCK, &IS_FREE, &FIRST, &LAST, &WAITING, &ENDING_PID] {
        word.store(0, Relaxed);
    }
    HOLDER.store(Slot::current().0, Relaxed);
    HostThread::current().reset(kernel::pid());
}

/// How many threads wait for the token.
pub fn waiting() -> u32 {
    WAITING.load(Relaxed)
}

/// Puts a sleeping thread in the queue, or the holder itself. Only the holder may.
pub fn enqueue(slot: Slot) {
    locked(|| push(slot));
}

/// Brings the thread of the highest rank to the front, and returns that. Only the holder may.
pub fn promote(mut rank: impl FnMut(Slot) -> i64) -> Option<i64> {
    locked(|| {
        let next = |&link: &u32| Some(linked(link)?.behind.load(Relaxed));
        let links =
            core::iter::successors(Some(FIRST.load(Relaxed)), next).take_while(|&link| link != 0);
        let (best, place) = links.map(|link| rank(Slot(link - 1))).zip(0..).max()?;
        (0..place).filter_map(|_| pop()).for_each(push);
        Some(best)
    })
}

/// Keeps the token from the threads of a process that is about to end. Only the holder may.
pub fn exclude(pid: u32) {
    locked(|| ENDING_PID.store(pid, Relaxed));
}

/// Makes sure that a `vfork` child that has gone neither holds the token nor waits for it. Returns
/// whether it was killed while it used it.
pub fn take_from_dead(slot: Slot, pid: u32) -> bool {
    let thread = HostThread::of(slot);
    // Another thread may have the slot by now.
    let is_holder = locked(|| {
        thread.pid.load(Relaxed) == pid && {
            if thread.is_queued.load(Relaxed) {
                (0..waiting()).filter_map(|_| pop()).filter(|&other| other != slot).for_each(push);
            }
            IS_FREE.load(Relaxed) == 0 && HOLDER.load(Relaxed) == slot.0
        }
    });
    let was_running = is_holder && thread.granted.load(Relaxed) == 0;
    if is_holder {
        release();
    }
    was_running
}

pub fn release() {
    let next = locked(|| {
        let next = core::iter::from_fn(pop).find(|&slot| !is_ending(HostThread::of(slot)));
        let next = next.inspect(|slot| HOLDER.store(slot.0, Relaxed)).map(HostThread::of);
        next.map_or(&IS_FREE, |next| &next.granted).store(1, Release);
        next
    });
    if let Some(next) = next {
        let _ = kernel::futex(&next.granted, FUTEX_WAKE_PRIVATE, 1, None);
    }
}

/// Waits for the token, unless it has been handed over already.
pub fn acquire() {
    let slot = Slot::current();
    let thread = HostThread::of(slot);
    if thread.granted.load(Acquire) == 0 {
        locked(|| {
            if IS_FREE.load(Relaxed) == 0 || is_ending(thread) {
                push(slot);
            } else {
                IS_FREE.store(0, Relaxed);
                HOLDER.store(slot.0, Relaxed);
                thread.granted.store(1, Relaxed);
            }
        });
    }
    while thread.granted.load(Acquire) == 0 {
        let _ = kernel::futex(&thread.granted, FUTEX_WAIT_PRIVATE, 0, None);
    }
    thread.granted.store(0, Relaxed);
}
