//! The system calls that a trial models, and who gets the rest.

use backspool_replayer::detour::LegEnd;
use backspool_trace_format::{EventKind, Gpr};
use nix::libc::{self, ENOSYS};
use syscalls::Sysno;

use super::Trial;
use super::threads::{Birth, Sequel, State};
use crate::session::Result;

/// The arguments of the system call that these registers make.
pub fn arguments(general: &[u64; 16]) -> [u64; 6] {
    use Gpr::*;
    [Rdi, Rsi, Rdx, R10, R8, R9].map(|register| general[register as usize])
}

/// The result of a call that fails.
pub fn error(number: i32) -> i64 {
    (-number).into()
}

impl Trial<'_> {
    pub(super) fn system_call(&mut self, end: &LegEnd) -> Result<()> {
        use Sysno::*;
        let arguments = arguments(&end.general);
        let [first, second, third, ..] = arguments;
        self.thread().context = (end.general[Gpr::Rsp as usize], end.flags);
        let Some(name) = Sysno::new(end.general[Gpr::Rax as usize] as u32 as usize) else {
            self.retire(error(ENOSYS));
            return Ok(());
        };
        if let Some(birth) = Birth::of(name, &arguments, |address| self.read_u64(address)) {
            return self.start_thread(&birth);
        }
        match name {
            futex => self.futex(&arguments),
            sched_yield => {
                self.retire(0);
                self.give_way(false);
            }
            // Only the child of a `vfork` gets this far with an `execve`, and it then leaves.
            exit | execve | execveat if self.kernel.order.len() > 1 => self.end_thread(first),
            // To exit before the failing thread has had its turn avoids nothing.
            exit_group if self.is_ready(self.case.thread) && !self.kernel.has_lingered => {
                self.kernel.has_lingered = true;
                self.give_way(false);
            }
            exit | exit_group => self.end_process(first),
            gettid => {
                let tid = self.thread().tid;
                self.retire(tid.into());
            }
            nanosleep => {
                self.sleep(self.read_time(first).map(|length| self.kernel.clock.after(length)))
            }
            clock_nanosleep => self.sleep(self.read_time(third).map(|moment| {
                match second as i32 & libc::TIMER_ABSTIME {
                    0 => self.kernel.clock.after(moment),
                    _ => self.kernel.clock.at(moment, first as i32 == libc::CLOCK_REALTIME),
                }
            })),
            clock_gettime | gettimeofday | time => self.tell_time(name, &arguments),
            mmap if arguments[3] as i32 & libc::MAP_ANONYMOUS == 0 => self.answer(name, end),
            mmap | munmap | mprotect | madvise | mremap | brk => {
                self.change_memory(name, &arguments)
            }
            pause => self.sleep(None),
            rt_sigsuspend => {
                self.thread().wait_mask = self.read_u64(backspool_trace_format::Address(first));
                self.sleep(None);
            }
            rt_sigprocmask => self.change_signal_mask(&arguments),
            rt_sigreturn => {
                let thread = self.thread();
                thread.signal_mask = thread.saved_masks.pop().unwrap_or(0);
                self.happen(EventKind::SignalReturn);
            }
            arch_prctl => self.set_segment(first, second),
            _ => self.answer(name, end),
        }
        Ok(())
    }

    fn sleep(&mut self, deadline: Option<u64>) {
        self.thread().block(State::Asleep, deadline.map(|time| (time, Sequel::Return(0))));
    }
}
