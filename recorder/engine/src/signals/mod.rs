//! The guest's signals.
//!
//! The kernel keeps doing what it can: each host thread has its guest thread's mask, and a signal
//! that is ignored, or stops the process, has that disposition on the host too. Every other signal
//! is caught, so that its handler or the death that it brings happens at a recorded position.

mod actions;
mod delivery;

pub use actions::Actions;
use backspool_runtime::faults;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Gpr};
pub use delivery::die_of;
use linux_raw_sys::general::{
    MINSIGSTKSZ, SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGKILL, SIGSTOP, SS_AUTODISARM, SS_DISABLE,
    SS_ONSTACK,
};

use crate::image::{Image, Running};
use crate::kernel::Plain;
use crate::threads::host::HostThread;

const fn bit(signal: u32) -> u64 {
    1 << (signal - 1)
}

const FAULTS: u64 = {
    let [a, b, c, d, e] = faults::SIGNALS;
    bit(a) | bit(b) | bit(c) | bit(d) | bit(e)
};
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
/// All that the host ever blocks.
pub const EVERYTHING: u64 = !FAULTS;

/// A `stack_t`.
#[derive(Clone, Copy, Default)]
struct AlternateStack {
    base: u64,
    flags: u32,
    size: u64,
}

impl AlternateStack {
    const DISABLED: Self = Self { base: 0, flags: SS_DISABLE, size: 0 };

    fn holds(&self, rsp: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && rsp > self.base && rsp - self.base <= self.size
    }

    /// Whether a thread at `rsp` is on it, could go there, or has none.
    fn state(&self, rsp: u64) -> u32 {
        match self.size {
            0 => SS_DISABLE,
            _ if self.holds(rsp) => SS_ONSTACK,
            _ => 0,
        }
    }

    fn set(&mut self, [base, flags, size]: [u64; 3], rsp: u64) -> Result<()> {
        let flags = flags as u32;
        *self = match flags & !SS_AUTODISARM {
            _ if self.holds(rsp) => return Err(Errno::EPERM),
            SS_DISABLE => Self { flags, ..Self::DISABLED },
            0 | SS_ONSTACK if size < MINSIGSTKSZ.into() => return Err(Errno::ENOMEM),
            0 | SS_ONSTACK => Self { base, flags, size },
            _ => return Err(Errno::EINVAL),
        };
        Ok(())
    }
}

pub struct ThreadSignals {
    pub mask: u64,
    /// The mask of a wait that a signal has just ended. The handler starts from that one.
    pub wait_mask: Option<u64>,
    alternate: AlternateStack,
}

impl ThreadSignals {
    pub fn new(mask: u64) -> Self {
        Self { mask, wait_mask: None, alternate: AlternateStack::default() }
    }

    pub fn for_child(&self, keeps_stack: bool) -> Self {
        let alternate = if keeps_stack { self.alternate } else { AlternateStack::DISABLED };
        Self { alternate, ..Self::new(self.mask) }
    }
}

/// Sets the host's mask, and returns the old one.
pub fn set_host_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: the kernel reads one set and writes the other.
    let _ = unsafe {
        sys::call(
            Sysno::rt_sigprocmask,
            [SIG_SETMASK.into(), sys::input(&mask), sys::output(&mut old), 8],
        )
    };
    old
}

/// Sets the host's mask, unless a signal has been caught that must be delivered first.
fn set_host_mask_unless_interrupted(mask: u64) -> Result<()> {
    let mask = mask & EVERYTHING;
    // SAFETY: the kernel reads only the set.
    unsafe {
        HostThread::current()
            .call(Sysno::rt_sigprocmask, [SIG_SETMASK.into(), sys::input(&mask), 0, 8])
    }
    .map(drop)
}

/// Makes sure that no signal is held or will be caught, until [`Image::restore_signal_mask`].
pub fn block_everything() -> Result<()> {
    set_host_mask_unless_interrupted(EVERYTHING)
}

fn check_set_size(size: u64) -> Result<()> {
    if size == 8 { Ok(()) } else { Err(Errno::EINVAL) }
}

impl Image {
    /// Gives the host the guest's mask, unless a caught signal has blocked everything for now.
    pub fn restore_signal_mask(&self) {
        let _ = set_host_mask_unless_interrupted(self.thread().signals.mask);
    }

    fn set_signal_mask(&mut self, mask: u64) -> Result<()> {
        let signals = &mut self.thread_mut().signals;
        let (mask, host) = (mask & !UNBLOCKABLE, HostThread::current());
        if mask != signals.mask {
            set_host_mask_unless_interrupted(mask)?;
            signals.mask = mask;
        }
        if host.held_signals() & !mask != 0 {
            host.set_interrupted(true);
        }
        Ok(())
    }

    pub fn rt_sigprocmask(&mut self, &[how, set, old_set, size, ..]: &[u64; 6]) -> Result {
        check_set_size(size)?;
        let old = self.thread().signals.mask;
        if set != 0 {
            let set: u64 = self.read_value(Address(set))?;
            self.set_signal_mask(match how as u32 {
                SIG_BLOCK => old | set,
                SIG_UNBLOCK => old & !set,
                SIG_SETMASK => set,
                _ => return Err(Errno::EINVAL),
            })?;
        }
        self.store_unless_null(Address(old_set), old).map(|()| 0)
    }

    pub fn rt_sigpending(&mut self, &[set, size, ..]: &[u64; 6]) -> Result {
        let (mut pending, host) = (0u64, HostThread::current());
        // SAFETY: the kernel writes at most the set.
        unsafe { host.call(Sysno::rt_sigpending, [sys::output(&mut pending), size]) }?;
        let pending = (pending | host.held_signals()) & self.thread().signals.mask;
        self.store(Address(set), &pending.bytes()[..size as usize]).map(|()| 0)
    }

    pub fn sigaltstack(&mut self, &[new, old, ..]: &[u64; 6]) -> Result {
        let (rsp, was) = (self.machine[Gpr::Rsp], self.thread().signals.alternate);
        if new != 0 {
            let new = self.read_value(Address(new))?;
            self.thread_mut().signals.alternate.set(new, rsp)?;
        }
        let flags = was.state(rsp) | was.flags & SS_AUTODISARM;
        self.store_unless_null(Address(old), [was.base, flags.into(), was.size]).map(|()| 0)
    }

    /// Notes that a wait under the mask at `address` gave `result`.
    pub fn waited_with_mask(&mut self, address: Address, result: Result) {
        if result == Err(Errno::EINTR) && address.0 != 0 && HostThread::current().is_interrupted() {
            self.thread_mut().signals.wait_mask = self.read_value::<u64>(address).ok();
        }
    }
}

impl Running {
    pub fn rt_sigsuspend(&mut self, &[set, size, ..]: &[u64; 6]) -> Result {
        check_set_size(size)?;
        let (mask, host) = (self.read_value::<u64>(Address(set))?, HostThread::current());
        let result = if host.held_signals() & FAULTS & !mask == 0 {
            // SAFETY: the kernel reads only the set.
            self.blocking(|| unsafe { host.call(Sysno::rt_sigsuspend, [sys::input(&mask), 8]) })
        } else {
            host.set_interrupted(true);
            Err(Errno::EINTR)
        };
        self.waited_with_mask(Address(set), result);
        result
    }
}
