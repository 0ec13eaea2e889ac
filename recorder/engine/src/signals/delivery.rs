//! Entering and leaving the guest's handlers, and dying of a signal.

use alloc::boxed::Box;

use backspool_runtime::faults::{self, Fault, SignalInfo};
use backspool_runtime::sys::{self, Result, Sysno};
use backspool_runtime::{Machine, RED_ZONE};
use backspool_trace_format::{
    Address, Ending, EventKind, Gpr, NoteKind, SignalDelivery, SignalSummary, Span,
};
use linux_raw_sys::general::{
    SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTORER, SIGSEGV, SS_AUTODISARM,
};

use super::actions::{Action, DEFAULT, IGNORE, swap_host_action};
use super::{AlternateStack, UNBLOCKABLE, bit, block_everything, set_host_mask};
use crate::image::Running;
use crate::kernel;
use crate::threads::host::{HostThread, RESTART};

/// The resume flag, which the CPU sets in the flags that it saves at a fault.
const RESUME_FLAG: u64 = 1 << 16;

impl Running {
    #[inline]
    pub fn deliver_caught_signals(&mut self) {
        let host = HostThread::current();
        while host.is_interrupted() {
            host.set_interrupted(false);
            let signals = &self.thread().signals;
            if let Some(info) = host.take_signal(signals.wait_mask.unwrap_or(signals.mask)) {
                self.deliver(&info, [0; 3]);
                host.set_interrupted(true);
                continue;
            }
            self.thread_mut().signals.wait_mask = None;
            // This may catch the next at once, whose handler then runs first, as it does natively.
            self.restore_signal_mask();
        }
    }

    /// Delivers a signal that the running thread brought on itself, and cannot block or ignore.
    pub fn raise(&mut self, info: SignalInfo, trap: [u64; 3]) {
        let (signal, thread) = (u32::from(info[0]), self.thread());
        if thread.signals.mask & bit(signal) != 0
            || thread.actions.borrow().get(signal).handler == IGNORE
        {
            self.die(faults::summarise(&info));
        }
        self.deliver(&info, trap);
        self.restore_signal_mask();
    }

    fn deliver(&mut self, info: &SignalInfo, trap: [u64; 3]) {
        let (summary, signal) = (faults::summarise(info), u32::from(info[0]));
        let action = self.thread().actions.borrow().get(signal);
        if action.kills(signal) {
            self.die(summary);
        }
        if action.handler == DEFAULT || action.handler == IGNORE {
            return;
        }
        if !action.has(SA_RESTORER) || !self.enter_handler(info, trap, action) {
            if signal == SIGSEGV {
                self.die(summary);
            }
            return self.raise(Fault::PROTECTION.info(), trap);
        }
        let thread = self.thread_mut();
        thread.chaos.handlers += 1;
        let deferred = if action.has(SA_NODEFER) { 0 } else { bit(signal) };
        thread.signals.mask =
            thread.signals.wait_mask.take().unwrap_or(thread.signals.mask) & !UNBLOCKABLE;
        thread.signals.mask |= action.mask | deferred;
        if thread.signals.alternate.flags & SS_AUTODISARM != 0 {
            thread.signals.alternate = AlternateStack::DISABLED;
        }
        if action.has(SA_RESETHAND) {
            thread.actions.borrow_mut().set(signal, Action { handler: DEFAULT, ..action });
        }
    }

    /// Returns false, having changed nothing, if there is no room for the frame.
    fn enter_handler(&mut self, info: &SignalInfo, trap: [u64; 3], action: Action) -> bool {
        const TRAPS: [u64; 3] = [0, 1, 3];
        let (rsp, signals) = (self.machine[Gpr::Rsp], &self.thread().signals);
        let alternate = signals.alternate;
        let below_red_zone = rsp.wrapping_sub(RED_ZONE);
        let moves = action.has(SA_ONSTACK) && alternate.state(below_red_zone) == 0;
        let is_fault = faults::summarise(info).code > 0
            && (trap[1] == 0 && info[0] == 8 || !TRAPS.contains(&trap[1]));
        let delivery = SignalDelivery {
            info: *info,
            handler: Address(action.handler),
            restorer: Address(action.restorer),
            stack_top: Address(if moves {
                alternate.base.wrapping_add(alternate.size)
            } else {
                below_red_zone
            }),
            alternate_stack: [alternate.base, alternate.flags.into(), alternate.size],
            saved_mask: signals.mask,
            flags: self.machine.flags | if is_fault { RESUME_FLAG } else { 0 },
            trap,
        };
        let bottom = Address(if moves || alternate.holds(rsp) { alternate.base } else { 0 });
        let frame = Machine::largest_signal_frame(delivery.stack_top);
        let before = self.machine.park();
        let ticks = self.machine.ticks;
        if !self.with_shared_memory_open(&[(frame, true)], |machine| {
            machine.enter_handler_above(&delivery, bottom)
        }) {
            return false;
        }
        self.log_as_if_at(&before, ticks, |running| {
            running.note(NoteKind::SignalHandled(faults::summarise(info)));
            running.commit(EventKind::Signal(Box::new(delivery)));
        });
        true
    }

    /// Logs something that had to be tried first, at the position from which it was tried.
    fn log_as_if_at(
        &mut self,
        before: &backspool_runtime::Parked,
        ticks: backspool_trace_format::Ticks,
        log: impl FnOnce(&mut Self),
    ) {
        let after = (self.machine.park(), self.machine.ticks);
        self.machine.unpark(before);
        self.machine.ticks = ticks;
        log(self);
        self.machine.unpark(&after.0);
        self.machine.ticks = after.1;
    }

    pub fn rt_sigreturn(&mut self) -> Result {
        block_everything()?;
        let (before, ticks) = (self.machine.park(), self.machine.ticks);
        let rsp = self.machine[Gpr::Rsp];
        let frame = Span::new(Address(rsp), Machine::largest_signal_frame(Address(rsp)).length);
        match self.with_shared_memory_open(&[(frame, false)], Machine::leave_handler) {
            Some(saved) => {
                self.log_as_if_at(&before, ticks, |running| {
                    running.commit(EventKind::SignalReturn)
                });
                let rsp = self.machine[Gpr::Rsp];
                let signals = &mut self.thread_mut().signals;
                signals.mask = saved.mask & !UNBLOCKABLE;
                let _ = signals.alternate.set(saved.alternate_stack, rsp);
                // That looks for held signals which the old mask lets through, and sets the host's.
                HostThread::current().set_interrupted(true);
            }
            None => self.raise(Fault::PROTECTION.info(), [0; 3]),
        }
        Err(RESTART)
    }

    /// Ends the process as this signal's default action does.
    pub fn die(&mut self, signal: SignalSummary) -> ! {
        set_host_mask(super::EVERYTHING);
        self.end_process(Ending::Signalled(signal));
        die_of(signal.number)
    }
}

/// Really ends the process with this signal.
pub fn die_of(signal: u8) -> ! {
    swap_host_action(signal.into(), Some(Action::default()));
    let _ =
        kernel::plain(Sysno::tgkill, [kernel::pid().into(), kernel::tid().into(), signal.into()]);
    set_host_mask(!bit(signal.into()));
    // The first process of a pid namespace cannot be killed by a signal from inside.
    sys::exit(128 + signal)
}
