//! A trial's signals: those of the recording, each as late as it can come.
//!
//! One that a call raised follows that call. Any other waits until its thread blocks, which is the
//! opposite of the untimely arrival that a failure would come from.

use backspool_trace_format::{Address, EventKind, Position, SignalDelivery};
use nix::libc::{self, EINTR, EPIPE};
use syscalls::Sysno;

use super::Trial;
use super::calls::error;
use super::threads::{Sequel, State};
use crate::explain::script::Script;

const RED_ZONE: u64 = 128;

/// Whether the signal of line `index` is the doing of the call before it.
pub fn is_raised_by_call(script: &Script, index: usize) -> bool {
    let Some([call, signal]) = index.checked_sub(1).and_then(|it| script.lines.get(it..=index))
    else {
        return false;
    };
    signal.signal().is_some()
        && call.position.ticks.0.wrapping_add(1) == signal.position.ticks.0
        && call.call().is_some_and(|(name, result)| {
            matches!(name, Sysno::kill | Sysno::tkill | Sysno::tgkill) || result == error(EPIPE)
        })
}

/// The signals from line `first` on that came from elsewhere, and when.
pub fn coming(
    script: &Script,
    first: usize,
    time_of: impl Fn(Position) -> u64,
) -> Vec<(usize, u64)> {
    let lines = script.lines.iter().enumerate().skip(first).filter(|&(index, line)| {
        // Go interrupts long goroutines with SIGURG, and does as well without.
        line.signal().is_some_and(|it| it.trap == [0; 3] && i32::from(it.info[0]) != libc::SIGURG)
            && (index == first || !is_raised_by_call(script, index))
    });
    lines.map(|(index, line)| (index, time_of(line.position))).collect()
}

fn bit(delivery: &SignalDelivery) -> u64 {
    1 << (delivery.info[0].wrapping_sub(1) % 64)
}

impl Trial<'_> {
    /// Interrupts a blocked thread with the first signal that is due by `deadline`, if there is one.
    pub(super) fn send_signal(&mut self, deadline: Option<u64>) -> bool {
        let (lines, kernel) = (&self.case.script.lines, &mut self.kernel);
        let can_come = |&(index, due): &(usize, u64)| {
            let line = &lines[index];
            deadline.is_none_or(|deadline| due <= deadline)
                && kernel.threads.get(&line.thread).zip(line.signal()).is_some_and(
                    |(thread, signal)| {
                        matches!(thread.state, State::Futex(_) | State::Asleep | State::Polling)
                            && thread.wait_mask.unwrap_or(thread.signal_mask) & bit(signal) == 0
                    },
                )
        };
        let Some(next) = kernel.signals.iter().position(can_come) else { return false };
        let (index, due) = kernel.signals.remove(next);
        kernel.clock.advance_to(due);
        kernel.threads.entry(lines[index].thread).and_modify(|thread| {
            let is_asleep = thread.state == State::Asleep;
            thread.unblock(Sequel::Return(error(EINTR)));
            // The other calls are made again once the handler returns.
            thread.sequel.take_if(|_| !is_asleep);
            thread.signal = Some(index);
        });
        true
    }

    pub(super) fn enter_handler(&mut self, index: usize) {
        let Some(recorded) = self.case.script.lines[index].signal() else { return };
        let thread = self.thread();
        let ((stack, flags), [base, _, size]) = (thread.context, recorded.alternate_stack);
        let stack_top = match recorded.stack_top {
            top if top.0 == base.wrapping_add(size) => top,
            _ => Address(stack) - RED_ZONE,
        };
        let saved_mask = thread.signal_mask;
        thread.saved_masks.push(saved_mask);
        thread.signal_mask = thread.wait_mask.take().unwrap_or(saved_mask) | bit(recorded);
        let delivery = SignalDelivery { stack_top, flags, saved_mask, ..recorded.clone() };
        self.happen(EventKind::Signal(Box::new(delivery)));
    }

    pub(super) fn change_signal_mask(&mut self, &[how, set, old, ..]: &[u64; 6]) {
        let mask = self.thread().signal_mask;
        if let Some(set) = (set != 0).then(|| self.read_u64(Address(set))).flatten() {
            self.thread().signal_mask = match how as i32 {
                libc::SIG_BLOCK => mask | set,
                libc::SIG_UNBLOCK => mask & !set,
                _ => set,
            };
        }
        self.write(old, &mask.to_le_bytes());
        self.retire(0);
    }
}
