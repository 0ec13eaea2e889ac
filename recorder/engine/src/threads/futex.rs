//! Futexes in private memory, whose queues the engine keeps.
//!
//! The kernel would compare and write futex words without the run token. Futexes in shared memory
//! do go to the kernel, since other processes wait there too.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, NoteKind};
use linux_raw_sys::general::*;

use super::host::HostThread;
use super::token;
use crate::clock::{NANOSECONDS, Time};
use crate::image::{Image, Running};

pub const ANY: u32 = FUTEX_BITSET_MATCH_ANY;
pub const MIXED_FUTEXES: &str = "a futex operation on both shared and private memory";

#[derive(Default)]
pub struct Futexes(BTreeMap<Address, VecDeque<(Slot, u32)>>);

/// When a wait gives up.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub time: Time,
    pub is_realtime: bool,
}

impl Futexes {
    /// Takes up to `count` waiters whose bits match off a queue.
    pub(super) fn take(&mut self, address: Address, count: usize, bits: u32) -> Vec<(Slot, u32)> {
        let mut taken = Vec::new();
        let Some(queue) = self.0.get_mut(&address) else { return taken };
        let mut index = 0;
        while taken.len() < count && index < queue.len() {
            if queue[index].1 & bits == 0 {
                index += 1;
            } else {
                taken.extend(queue.remove(index));
            }
        }
        if queue.is_empty() {
            self.0.remove(&address);
        }
        taken
    }

    pub(super) fn has_waiters(&self, address: Address) -> bool {
        self.0.contains_key(&address)
    }

    fn leave(&mut self, address: Address, slot: Slot) {
        if let Some(queue) = self.0.get_mut(&address) {
            queue.retain(|waiter| waiter.0 != slot);
            if queue.is_empty() {
                self.0.remove(&address);
            }
        }
    }
}

/// Sleeps until the token is handed to this thread, the deadline passes or a signal is caught.
pub fn sleep_until_granted(deadline: Option<Deadline>) -> Result {
    let host = HostThread::current();
    let clock = if deadline.is_some_and(|deadline| deadline.is_realtime) {
        FUTEX_CLOCK_REALTIME
    } else {
        0
    };
    let timeout = deadline.as_ref().map_or(0, |deadline| sys::input(&deadline.time));
    let operation = FUTEX_WAIT_BITSET_PRIVATE | clock;
    while host.granted.load(core::sync::atomic::Ordering::Acquire) == 0 {
        let arguments = [sys::input(&host.granted), operation.into(), 0, timeout, 0, ANY.into()];
        // SAFETY: the kernel reads only the word and the time.
        match unsafe { host.call(Sysno::futex, arguments) } {
            Ok(_) | Err(Errno::EAGAIN) => {}
            error => return error,
        }
    }
    Ok(0)
}

impl Image {
    /// Readies a thread that has been taken from the queue at `address`.
    pub(super) fn resume_waiter(&mut self, slot: Slot, address: Address) {
        let thread = &mut self.threads[slot];
        // It may have named the word twice.
        let Some(index) = thread.waits_on.iter().position(|&word| word == address) else { return };
        thread.waits_on.swap_remove(index);
        thread.woken_by = index;
        self.stop_waiting(slot);
        token::enqueue(slot);
        self.note(NoteKind::Wake(self.threads[slot].id));
    }

    /// Takes a thread out of its futexes' queues, and returns whether it was still in any.
    pub(super) fn stop_waiting(&mut self, slot: Slot) -> bool {
        let words = self.threads[slot].waits_on.drain(..);
        let was_waiting = words.len() > 0;
        words.for_each(|address| self.futexes.leave(address, slot));
        was_waiting
    }

    /// Wakes up to `count` waiters, wherever the word is.
    pub(super) fn wake(&mut self, address: Address, count: u32, bits: u32) -> u64 {
        if let Some(live) = self.memory.shared.live_address(address) {
            let arguments = [live, FUTEX_WAKE_BITSET.into(), count.into(), 0, 0, bits.into()];
            // SAFETY: waking touches no memory.
            return unsafe { sys::call(Sysno::futex, arguments) }.unwrap_or(0);
        }
        self.wake_private(address, count, bits)
    }

    fn wake_private(&mut self, address: Address, count: u32, bits: u32) -> u64 {
        // The kernel counts a waiter before it compares, so it never wakes fewer than one.
        let woken = self.futexes.take(address, (count as i32).max(1) as usize, bits);
        for &(slot, _) in &woken {
            self.resume_waiter(slot, address);
        }
        woken.len() as u64
    }

    fn requeue(&mut self, from: Address, to: Address, wake: u32, moves: u32) -> Result {
        if (wake as i32) < 0 || (moves as i32) < 0 {
            return Err(Errno::EINVAL);
        }
        let woken = if wake == 0 { 0 } else { self.wake_private(from, wake, ANY) };
        let moved = self.futexes.take(from, moves as usize, ANY);
        for &waiter in &moved {
            let mut words = self.threads[waiter.0].waits_on.iter_mut();
            words.find(|word| **word == from).into_iter().for_each(|word| *word = to);
            self.futexes.0.entry(to).or_default().push_back(waiter);
        }
        Ok(woken + moved.len() as u64)
    }

    fn wake_after_operation(
        &mut self,
        [first, second]: [Address; 2],
        counts: [u32; 2],
        encoded: u32,
    ) -> Result {
        let field = |shift: u32| (encoded << (20 - shift)) as i32 >> 20;
        let operand = if encoded >> 31 == 0 { field(12) } else { 1 << (field(12) & 31) };
        let old: i32 = self.read_value(second)?;
        let new = match encoded >> 28 & 7 {
            FUTEX_OP_SET => operand,
            FUTEX_OP_ADD => old.wrapping_add(operand),
            FUTEX_OP_OR => old | operand,
            FUTEX_OP_ANDN => old & !operand,
            FUTEX_OP_XOR => old ^ operand,
            _ => return Err(Errno::ENOSYS),
        };
        self.store_value(second, new)?;
        let holds = match encoded >> 24 & 15 {
            FUTEX_OP_CMP_EQ => old == field(0),
            FUTEX_OP_CMP_NE => old != field(0),
            FUTEX_OP_CMP_LT => old < field(0),
            FUTEX_OP_CMP_LE => old <= field(0),
            FUTEX_OP_CMP_GT => old > field(0),
            FUTEX_OP_CMP_GE => old >= field(0),
            _ => return Err(Errno::ENOSYS),
        };
        let woken = self.wake_private(first, counts[0], ANY);
        Ok(woken + if holds { self.wake_private(second, counts[1], ANY) } else { 0 })
    }

    pub(super) fn deadline(
        &self,
        timeout: u64,
        command: u32,
        is_realtime: bool,
    ) -> Result<Option<Deadline>> {
        if timeout == 0 {
            return Ok(None);
        }
        let time: Time = self.read_value(Address(timeout))?;
        if time[0] < 0 || !(0..NANOSECONDS).contains(&time[1]) {
            return Err(Errno::EINVAL);
        }
        Ok(Some(match command {
            FUTEX_WAIT => Deadline { time: self.clock.deadline(time), is_realtime: false },
            _ => Deadline { time, is_realtime: is_realtime || command == FUTEX_LOCK_PI },
        }))
    }
}

impl Running {
    /// Waits in the queues of futexes until another thread takes this one out, and says of which.
    pub(super) fn wait_in_queues(
        &mut self,
        words: &[Address],
        bits: u32,
        deadline: Option<Deadline>,
    ) -> Result {
        let slot = self.current;
        // Linux promises no order among waiters.
        let goes_first = self.chaos.as_mut().is_some_and(|chaos| chaos.random.one_in(2));
        for &address in words {
            let queue = self.futexes.0.entry(address).or_default();
            queue.insert(if goes_first { 0 } else { queue.len() }, (slot, bits));
        }
        self.thread_mut().waits_on.extend(words);
        self.note(NoteKind::Wait(words[0]));
        let result = self.blocking(|| sleep_until_granted(deadline));
        if self.stop_waiting(slot) { result } else { Ok(self.thread().woken_by as u64) }
    }

    pub fn futex(&mut self, arguments: &[u64; 6]) -> Result {
        let [address, operation, value, timeout, second, third] = *arguments;
        let (address, second) = (Address(address), Address(second));
        let (operation, value, third) = (operation as u32, value as u32, third as u32);
        let command = operation & FUTEX_CMD_MASK as u32;
        let is_realtime = operation & FUTEX_CLOCK_REALTIME != 0;
        let has_second = matches!(command, FUTEX_REQUEUE | FUTEX_CMP_REQUEUE | FUTEX_WAKE_OP);
        let has_timeout =
            matches!(command, FUTEX_WAIT | FUTEX_WAIT_BITSET | FUTEX_LOCK_PI | FUTEX_LOCK_PI2);
        let deadline =
            if has_timeout { self.deadline(timeout, command, is_realtime)? } else { None };
        if is_realtime && !matches!(command, FUTEX_WAIT_BITSET | FUTEX_LOCK_PI2) {
            return Err(Errno::ENOSYS);
        }
        if !address.0.is_multiple_of(4) || has_second && !second.0.is_multiple_of(4) {
            return Err(Errno::EINVAL);
        }
        if self.memory.shared.live_address(address).is_some() {
            if has_second && self.memory.shared.live_address(second).is_none() {
                return self.refuse(Errno::ENOSYS, MIXED_FUTEXES);
            }
            return self.shared_futex(arguments, has_timeout);
        }
        if operation & FUTEX_PRIVATE_FLAG == 0 {
            self.read_value::<u32>(address)?;
        }
        let bits =
            if matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET) { third } else { ANY };
        match command {
            _ if bits == 0 => Err(Errno::EINVAL),
            FUTEX_WAIT | FUTEX_WAIT_BITSET if self.read_value::<u32>(address)? != value => {
                Err(Errno::EAGAIN)
            }
            FUTEX_WAIT | FUTEX_WAIT_BITSET => self.wait_in_queues(&[address], bits, deadline),
            FUTEX_WAKE | FUTEX_WAKE_BITSET => Ok(self.wake_private(address, value, bits)),
            FUTEX_CMP_REQUEUE if self.read_value::<u32>(address)? != third => Err(Errno::EAGAIN),
            FUTEX_REQUEUE | FUTEX_CMP_REQUEUE => {
                self.requeue(address, second, value, timeout as u32)
            }
            FUTEX_WAKE_OP => {
                self.wake_after_operation([address, second], [value, timeout as u32], third)
            }
            FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => self.lock_owned(address, true, deadline),
            FUTEX_TRYLOCK_PI => self.lock_owned(address, false, None),
            FUTEX_UNLOCK_PI => self.unlock_owned(address),
            FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => {
                self.refuse(Errno::ENOSYS, "requeueing to a priority-inheriting futex")
            }
            _ => Err(Errno::ENOSYS),
        }
    }

    fn shared_futex(&mut self, arguments: &[u64; 6], may_block: bool) -> Result {
        let arguments = self.memory.shared.rebased(*arguments).unwrap_or(*arguments);
        // SAFETY: the kernel writes only the futex words, which are in live shared memory.
        let call = || unsafe { HostThread::current().call(Sysno::futex, arguments) };
        if may_block { self.blocking(call) } else { call() }
    }
}
