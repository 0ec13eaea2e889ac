//! The second generation of futex calls, in terms of the first.

use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::Address;
use linux_raw_sys::general::*;

use super::futex::{ANY, MIXED_FUTEXES};
use super::host::HostThread;
use crate::image::{Image, Running};

/// A `futex_waitv`: the expected value, the word's address, and flags in the low half.
type Waiter = [u64; 3];

/// The first generation's flag for these. Only words of 32 bits exist, with no NUMA node.
fn privacy(flags: u64) -> Result<u32> {
    let is_valid = flags & !u64::from(FUTEX2_PRIVATE) == u64::from(FUTEX2_SIZE_U32);
    if is_valid { Ok(flags as u32 & FUTEX_PRIVATE_FLAG) } else { Err(Errno::EINVAL) }
}

fn word(value: u64) -> Result<u64> {
    if value >> 32 == 0 { Ok(value) } else { Err(Errno::EINVAL) }
}

/// The first generation's flag for the clock of a timeout.
fn clock_flag(timeout: u64, clock: u64) -> Result<u32> {
    match clock as u32 {
        _ if timeout == 0 => Ok(0),
        CLOCK_MONOTONIC => Ok(0),
        CLOCK_REALTIME => Ok(FUTEX_CLOCK_REALTIME),
        _ => Err(Errno::EINVAL),
    }
}

impl Image {
    fn read_waiters(&self, list: u64, count: u64) -> Result<Vec<Waiter>> {
        if list == 0 || !(1..=FUTEX_WAITV_MAX.into()).contains(&count) {
            return Err(Errno::EINVAL);
        }
        let read = |index| {
            let waiter @ [value, _, flags] =
                self.read_value::<Waiter>(Address(list) + 24 * index)?;
            word(value).and(privacy(flags)).map(|_| waiter)
        };
        (0..count).map(read).collect()
    }
}

impl Running {
    pub fn futex2(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let low = |argument: u64| u64::from(argument as u32);
        match (name, *arguments) {
            (Sysno::futex_wake, [address, bits, count, flags, ..]) => {
                let (operation, bits) = (FUTEX_WAKE_BITSET | privacy(low(flags))?, word(bits)?);
                // The first generation would wake one.
                if low(count) == 0 && bits != 0 {
                    return Ok(0);
                }
                self.futex(&[address, operation.into(), count, 0, 0, bits])
            }
            (Sysno::futex_wait, [address, value, bits, flags, timeout, clock]) => {
                let flags = privacy(low(flags))? | clock_flag(timeout, clock)?;
                let operation = FUTEX_WAIT_BITSET | flags;
                self.futex(&[address, operation.into(), word(value)?, timeout, 0, word(bits)?])
            }
            (Sysno::futex_requeue, [list, flags, woken, moved, ..]) if low(flags) == 0 => {
                let waiters = self.read_waiters(list, 2)?;
                let ([value, from, flags], [_, to, _]) = (waiters[0], waiters[1]);
                let operation = FUTEX_CMP_REQUEUE | privacy(flags)?;
                self.futex(&[from, operation.into(), woken, moved, to, value])
            }
            (Sysno::futex_waitv, [list, count, flags, timeout, clock, _]) if low(flags) == 0 => {
                let waiters = self.read_waiters(list, low(count))?;
                self.wait_for_any(&waiters, timeout, clock)
            }
            _ => Err(Errno::EINVAL),
        }
    }

    fn wait_for_any(&mut self, waiters: &[Waiter], timeout: u64, clock: u64) -> Result {
        let is_realtime = clock_flag(timeout, clock)? != 0;
        let deadline = self.deadline(timeout, FUTEX_WAIT_BITSET, is_realtime)?;
        let words: Vec<Address> = waiters.iter().map(|waiter| Address(waiter[1])).collect();
        if words.iter().any(|word| !word.0.is_multiple_of(4)) {
            return Err(Errno::EINVAL);
        }
        let to_live = |&[value, address, flags]: &Waiter| {
            Some([value, self.memory.shared.live_address(Address(address))?, flags])
        };
        let shared: Vec<Waiter> = waiters.iter().filter_map(to_live).collect();
        if shared.len() == waiters.len() {
            let time = deadline.as_ref().map_or(0, |deadline| sys::input(&deadline.time));
            let arguments = [sys::input(&shared[..]), shared.len() as u64, 0, time, clock];
            // SAFETY: the kernel writes nothing.
            return self
                .blocking(|| unsafe { HostThread::current().call(Sysno::futex_waitv, arguments) });
        }
        if !shared.is_empty() {
            return self.refuse(Errno::ENOSYS, MIXED_FUTEXES);
        }
        for &[value, address, _] in waiters {
            if u64::from(self.read_value::<u32>(Address(address))?) != value {
                return Err(Errno::EAGAIN);
            }
        }
        self.wait_in_queues(&words, ANY, deadline)
    }
}
