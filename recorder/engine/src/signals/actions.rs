//! What the guest wants done about each signal, and what the host must do for that.

use backspool_runtime::faults;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::Address;
use linux_raw_sys::general::*;

use super::{FAULTS, UNBLOCKABLE, bit, block_everything, check_set_size};
use crate::image::Image;
use crate::kernel::Plain;

pub const DEFAULT: u64 = 0;
pub const IGNORE: u64 = 1;

/// The signals whose default action leaves the process alive.
const HARMLESS: u64 = bit(SIGCHLD)
    | bit(SIGCONT)
    | bit(SIGURG)
    | bit(SIGWINCH)
    | bit(SIGTSTP)
    | bit(SIGTTIN)
    | bit(SIGTTOU);
/// The flags that the kernel acts on before any handler runs.
const HOST_FLAGS: u32 = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_RESTART;
const KNOWN_FLAGS: u32 = HOST_FLAGS
    | SA_SIGINFO
    | SA_ONSTACK
    | SA_NODEFER
    | SA_RESETHAND
    | SA_RESTORER
    | SA_EXPOSE_TAGBITS;

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

// SAFETY: it is all words.
unsafe impl Plain for Action {}

impl Action {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    pub fn kills(&self, signal: u32) -> bool {
        self.handler == DEFAULT && bit(signal) & HARMLESS == 0
    }
}

/// Gives the host a disposition that runs no handler, and returns the one it had.
pub fn swap_host_action(signal: u32, action: Option<Action>) -> Action {
    let mut old = Action::default();
    let arguments =
        [signal.into(), action.as_ref().map_or(0, sys::input), sys::output(&mut old), 8];
    // SAFETY: the kernel reads one action and writes the other.
    let _ = unsafe { sys::call(Sysno::rt_sigaction, arguments) };
    old
}

/// One table of dispositions, as the threads of a process share it.
#[derive(Clone)]
pub struct Actions([Action; 64]);

fn catchable() -> impl Iterator<Item = u32> {
    (1..=64).filter(|&signal| bit(signal) & UNBLOCKABLE == 0)
}

impl Actions {
    /// Reads which signals the process ignored before its exec. The host must not have changed any.
    pub fn inherited() -> Self {
        let mut actions = Self([Action::default(); 64]);
        for signal in catchable() {
            actions.0[signal as usize - 1].handler = swap_host_action(signal, None).handler;
        }
        actions
    }

    /// Makes the host catch the signals that would kill a process with no handlers.
    pub fn catch_fatal(&mut self) {
        for signal in catchable().filter(|&signal| self.get(signal).kills(signal)) {
            let _ = faults::catch(signal, SA_RESTART);
        }
    }

    /// Has the kernel pass on, across an exec, the fault signals that the guest ignores.
    pub fn pass_on_ignored_faults(&self) {
        for signal in
            faults::SIGNALS.into_iter().filter(|&signal| self.get(signal).handler == IGNORE)
        {
            swap_host_action(signal, Some(Action { handler: IGNORE, ..Action::default() }));
        }
    }

    /// Undoes [`Self::pass_on_ignored_faults`].
    pub fn catch_faults(&mut self) {
        for signal in faults::SIGNALS {
            self.set(signal, self.get(signal));
        }
    }

    /// Whether it has a handler for a signal that can come at any moment, the C library's own aside.
    pub fn handles_asynchronous(&self) -> bool {
        const OF_THE_LIBRARY: u64 = bit(32) | bit(33);
        catchable().any(|signal| {
            bit(signal) & (FAULTS | OF_THE_LIBRARY) == 0 && self.get(signal).handler > IGNORE
        })
    }

    pub fn get(&self, signal: u32) -> Action {
        self.0[signal as usize - 1]
    }

    pub fn set(&mut self, signal: u32, action: Action) {
        self.0[signal as usize - 1] = action;
        let flags = action.flags as u32 & HOST_FLAGS;
        if action.handler > IGNORE {
            let _ = faults::catch(signal, flags);
        } else if action.kills(signal) || bit(signal) & FAULTS != 0 {
            let _ = faults::catch(signal, SA_RESTART);
        } else {
            swap_host_action(
                signal,
                Some(Action { handler: action.handler, flags: flags.into(), ..Action::default() }),
            );
        }
    }

    pub fn reset_handlers(&mut self) {
        for signal in catchable() {
            if self.get(signal).handler > IGNORE {
                self.set(signal, Action::default());
            }
        }
    }
}

impl Image {
    pub fn rt_sigaction(&mut self, &[signal, new, old, size, ..]: &[u64; 6]) -> Result {
        check_set_size(size)?;
        let new: Option<Action> = (new != 0).then(|| self.read_value(Address(new))).transpose()?;
        let signal = signal as u32;
        if !(1..=64).contains(&signal) || new.is_some() && bit(signal) & UNBLOCKABLE != 0 {
            return Err(Errno::EINVAL);
        }
        let was = self.thread().actions.borrow().get(signal);
        if let Some(new) = new {
            // A signal that was caught under the old action must be delivered under it.
            let may_race = was.kills(signal) || was.handler > IGNORE && new.handler != was.handler;
            if may_race {
                block_everything()?;
            }
            let new = Action {
                flags: new.flags & u64::from(KNOWN_FLAGS),
                mask: new.mask & !UNBLOCKABLE,
                ..new
            };
            self.thread().actions.borrow_mut().set(signal, new);
            if may_race {
                self.restore_signal_mask();
            }
        }
        self.store_unless_null(Address(old), was).map(|()| 0)
    }
}
