//! `ptrace` of the image's own threads, which is how a leak checker stops the world.
//!
//! A stopped thread is simply never allowed to keep the run token, and the engine already has its
//! registers. Tracing another process would change it behind its recording's back, and is refused.

use alloc::vec::Vec;

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::{Address, Gpr, ThreadId};
use linux_raw_sys::general::SIGSTOP;
use linux_raw_sys::ptrace::{PTRACE_ATTACH, PTRACE_DETACH, PTRACE_GETREGS, PTRACE_GETREGSET};

use super::host::HostThread;
use super::token;
use crate::image::{Image, Running};
use crate::kernel::{self, Plain};

#[derive(Default)]
pub struct Tracing {
    tracer: Option<ThreadId>,
    /// Whether the tracer has yet to collect the stop with `wait4`.
    is_unreported: bool,
    /// Whether the thread wanted to run, and sleeps until it is let go.
    is_held_back: bool,
}

impl Tracing {
    pub fn is_stopped(&self) -> bool {
        self.tracer.is_some()
    }
}

impl Running {
    /// Gives the token up again, as a stopped thread, and takes it back after the tracer lets go.
    pub(super) fn wait_for_tracer(&mut self) {
        self.threads[Slot::current()].tracing.is_held_back = true;
        token::release();
        let granted = &HostThread::current().granted;
        while granted.load(core::sync::atomic::Ordering::Acquire) == 0 {
            let _ = kernel::futex(granted, linux_raw_sys::general::FUTEX_WAIT_PRIVATE, 0, None);
        }
        token::acquire();
    }
}

impl Image {
    fn tracee(&self, tid: u64) -> Option<Slot> {
        let slot = self.threads.with_tid(tid as u32)?;
        (self.threads[slot].tracing.tracer == Some(self.thread().id)).then_some(slot)
    }

    fn detach(&mut self, slot: Slot) {
        if core::mem::take(&mut self.threads[slot].tracing).is_held_back {
            token::enqueue(slot);
        }
    }

    pub(super) fn release_tracees(&mut self) {
        let tracer = Some(self.thread().id);
        let tracees = self.threads.iter().filter(|(_, thread)| thread.tracing.tracer == tracer);
        for slot in tracees.map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.detach(slot);
        }
    }

    /// A `user_regs_struct`.
    fn user_registers(&self, slot: Slot) -> [u64; 27] {
        use Gpr::*;
        let thread = &self.threads[slot];
        let (general, pc, flags) = match &thread.first_registers {
            Some(first) => (first.general, first.pc, first.flags),
            None => (thread.parked.general, thread.parked.pc, thread.parked.flags),
        };
        let mut words = [0; 27];
        let order = [R15, R14, R13, R12, Rbp, Rbx, R11, R10, R9, R8, Rax, Rcx, Rdx, Rsi, Rdi];
        words[..15].copy_from_slice(&order.map(|register| general[register as usize]));
        words[15..21].copy_from_slice(&[u64::MAX, pc.0, 0x33, flags, general[Rsp as usize], 0x2b]);
        words
    }

    pub fn ptrace(&mut self, &[request, tid, address, data, ..]: &[u64; 6]) -> Result {
        const NT_PRSTATUS: u64 = 1;
        match (request as u32, self.tracee(tid)) {
            (PTRACE_DETACH, Some(slot)) => self.detach(slot),
            (PTRACE_GETREGS, Some(slot)) => {
                self.store_value(Address(data), self.user_registers(slot))?
            }
            (PTRACE_GETREGSET, Some(slot)) if address == NT_PRSTATUS => {
                let [buffer, size] = self.read_value::<[u64; 2]>(Address(data))?;
                let registers = self.user_registers(slot);
                let bytes = &registers.bytes()[..size.min(size_of_val(&registers) as u64) as usize];
                self.store(Address(buffer), bytes)?;
                self.store_value(Address(data) + 8, bytes.len() as u64)?;
            }
            (PTRACE_GETREGSET, Some(_)) => return Err(Errno::EINVAL),
            (request, _) => {
                let target = self.threads.with_tid(tid as u32).filter(|&slot| {
                    let thread = &self.threads[slot];
                    thread.pid != self.thread().pid && !thread.tracing.is_stopped()
                });
                let (PTRACE_ATTACH, Some(slot)) = (request, target) else {
                    self.warn("ptrace of another process cannot be recorded: it fails with EPERM");
                    return Err(Errno::EPERM);
                };
                let tracer = Some(self.thread().id);
                self.threads[slot].tracing =
                    Tracing { tracer, is_unreported: true, is_held_back: false };
            }
        }
        Ok(0)
    }

    /// The result of `wait4`, if it asks for the stop of a thread that the caller has attached to.
    pub fn wait_for_tracee(&mut self, tid: u64, status: Address) -> Option<Result> {
        let slot = self.tracee(tid)?;
        core::mem::take(&mut self.threads[slot].tracing.is_unreported).then(|| {
            self.store_unless_null(status, SIGSTOP << 8 | 0x7f)?;
            Ok(tid as u32 as u64)
        })
    }
}
