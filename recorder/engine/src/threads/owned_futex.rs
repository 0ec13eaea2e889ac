//! Futexes that hold their owner's tid: the priority-inheriting and the robust.

use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::Address;
use linux_raw_sys::general::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS, ROBUST_LIST_LIMIT};

use super::futex::{ANY, Deadline};
use super::host::RESTART;
use crate::image::{Image, Running};

impl Running {
    pub(super) fn lock_owned(
        &mut self,
        address: Address,
        waits: bool,
        deadline: Option<Deadline>,
    ) -> Result {
        let (word, tid) = (self.read_value::<u32>(address)?, self.thread().tid);
        match word & FUTEX_TID_MASK {
            0 => self.store_value(address, word & FUTEX_OWNER_DIED | tid).map(|()| 0),
            owner if owner == tid => Err(Errno::EDEADLK),
            owner if self.threads.with_tid(owner).is_none() => Err(Errno::ESRCH),
            _ if !waits => Err(Errno::EAGAIN),
            _ => {
                self.store_value(address, word | FUTEX_WAITERS)?;
                // No signal makes this call fail.
                self.wait_in_queues(&[address], ANY, deadline).map_err(|errno| match errno {
                    Errno::EINTR => RESTART,
                    other => other,
                })
            }
        }
    }
}

impl Image {
    /// Gives the lock to its first waiter, or frees it. `kept` stays set in its word.
    fn hand_on(&mut self, address: Address, kept: u32) -> Result<()> {
        let next = self.futexes.take(address, 1, ANY).pop().map(|waiter| waiter.0);
        let word = next.map_or(0, |slot| self.threads[slot].tid | FUTEX_WAITERS);
        self.store_value(address, word | kept)?;
        next.into_iter().for_each(|slot| self.resume_waiter(slot, address));
        Ok(())
    }

    pub(super) fn unlock_owned(&mut self, address: Address) -> Result {
        if self.read_value::<u32>(address)? & FUTEX_TID_MASK != self.thread().tid {
            return Err(Errno::EPERM);
        }
        self.hand_on(address, 0).map(|()| 0)
    }

    /// Marks the robust locks of a thread that has ended, and wakes a waiter of each.
    pub(super) fn release_robust_locks(&mut self, head: Address, tid: u32) -> Result<()> {
        if head.0 == 0 {
            return Ok(());
        }
        let [mut entry, offset, pending] = self.read_value::<[u64; 3]>(head)?;
        for _ in 0..ROBUST_LIST_LIMIT {
            if entry & !1 == head.0 {
                break;
            }
            let next = self.read_value(Address(entry & !1));
            if entry != pending {
                self.release_robust_lock(entry, offset, tid, false)?;
            }
            entry = next?;
        }
        if pending == 0 { Ok(()) } else { self.release_robust_lock(pending, offset, tid, true) }
    }

    /// The low bit of `entry` says that the lock inherits priority.
    fn release_robust_lock(
        &mut self,
        entry: u64,
        offset: u64,
        tid: u32,
        was_pending: bool,
    ) -> Result<()> {
        let (address, inherits) = (Address(entry & !1) + offset, entry & 1 != 0);
        loop {
            let word = self.read_value::<u32>(address)?;
            if word & FUTEX_TID_MASK != tid {
                // It died between unlocking and waking.
                if was_pending && !inherits && word & FUTEX_TID_MASK == 0 {
                    self.wake(address, 1, ANY);
                }
                return Ok(());
            }
            if inherits && self.futexes.has_waiters(address) {
                return self.hand_on(address, FUTEX_OWNER_DIED);
            }
            if self.exchange_word(address, word, word & FUTEX_WAITERS | FUTEX_OWNER_DIED)? {
                if word & FUTEX_WAITERS != 0 && !inherits {
                    self.wake(address, 1, ANY);
                }
                return Ok(());
            }
        }
    }
}
