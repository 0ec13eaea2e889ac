//! The guest's own seccomp filters. The engine runs them, or they would bind its calls as well.

use alloc::rc::Rc;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, SignalSummary};
use linux_raw_sys::general::{SIGKILL, SIGSYS, SYS_SECCOMP};
use linux_raw_sys::prctl::{PR_GET_NO_NEW_PRIVS, PR_GET_SECCOMP};
use linux_raw_sys::ptrace::*;

use super::filter_program::{self, Data};
use crate::image::Running;
use crate::kernel::{self, Plain};
use crate::threads::host::RESTART;

const ACTION: u32 = 0xffff_0000;

/// What binds one thread.
#[derive(Clone, Default)]
pub struct Filters {
    /// Oldest first.
    programs: Vec<Rc<[u64]>>,
    is_strict: bool,
}

impl From<Vec<Vec<u64>>> for Filters {
    fn from(programs: Vec<Vec<u64>>) -> Self {
        Self { programs: programs.into_iter().map(Rc::from).collect(), is_strict: false }
    }
}

impl Filters {
    pub fn programs(&self) -> Vec<Vec<u64>> {
        self.programs.iter().map(|program| program.to_vec()).collect()
    }

    pub fn mode(&self) -> u32 {
        if self.programs.is_empty() {
            kernel::plain(Sysno::prctl, [PR_GET_SECCOMP.into()]).unwrap_or_default() as u32
        } else {
            SECCOMP_MODE_FILTER
        }
    }

    /// Makes the filters real, for a program that will run without the engine.
    pub fn install_in_kernel(&self) {
        for program in &self.programs {
            let header = [program.len() as u64, sys::input(&program[..])];
            // SAFETY: the kernel reads a `sock_fprog` and its instructions.
            let _ = unsafe {
                sys::call(Sysno::seccomp, [SECCOMP_SET_MODE_FILTER.into(), 0, sys::input(&header)])
            };
        }
    }
}

impl Running {
    pub(super) fn seccomp(&mut self, operation: u32, flags: u32, argument: Address) -> Result {
        const KNOWN_FLAGS: u32 = SECCOMP_FILTER_FLAG_TSYNC
            | SECCOMP_FILTER_FLAG_LOG
            | SECCOMP_FILTER_FLAG_SPEC_ALLOW
            | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
        match operation {
            SECCOMP_SET_MODE_STRICT
                if flags == 0 && argument.0 == 0 && self.thread().filters.programs.is_empty() =>
            {
                self.thread_mut().filters.is_strict = true;
                Ok(0)
            }
            SECCOMP_SET_MODE_FILTER if flags & SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 => {
                self.refuse(Errno::EINVAL, "a seccomp listener")
            }
            SECCOMP_SET_MODE_FILTER if flags & !KNOWN_FLAGS == 0 => {
                self.add_filter(argument, flags)
            }
            SECCOMP_GET_ACTION_AVAIL if flags == 0 => {
                let action: u32 = self.read_value(argument)?;
                if action == SECCOMP_RET_USER_NOTIF {
                    return Err(Errno::EOPNOTSUPP);
                }
                // SAFETY: the kernel reads only the action.
                unsafe { sys::call(Sysno::seccomp, [operation.into(), 0, sys::input(&action)]) }
            }
            _ => Err(Errno::EINVAL),
        }
    }

    fn add_filter(&mut self, header: Address, flags: u32) -> Result {
        let [count, address] = self.read_value::<[u64; 2]>(header)?;
        let count = u64::from(count as u16);
        if count == 0 || count > BPF_MAXINSNS.into() {
            return Err(Errno::EINVAL);
        }
        if kernel::plain(Sysno::prctl, [PR_GET_NO_NEW_PRIVS.into()]) != Ok(1)
            && kernel::plain(Sysno::geteuid, []) != Ok(0)
        {
            return Err(Errno::EACCES);
        }
        let program: Rc<[u64]> = (0..count)
            .map(|index| self.read_value(Address(address) + 8 * index))
            .collect::<Result<_>>()?;
        if !filter_program::is_valid(&program) {
            return Err(Errno::EINVAL);
        }
        let (pid, mut filters) = (self.thread().pid, self.thread().filters.clone());
        let is_bound = |slot, other_pid| {
            slot == self.current || flags & SECCOMP_FILTER_FLAG_TSYNC != 0 && other_pid == pid
        };
        let bound: Vec<_> = self
            .threads
            .iter()
            .filter(|(slot, thread)| is_bound(*slot, thread.pid))
            .map(|entry| entry.0)
            .collect();
        if let Some(&slot) = bound
            .iter()
            .find(|&&slot| !filters.programs.starts_with(&self.threads[slot].filters.programs))
        {
            return if flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH == 0 {
                Ok(self.threads[slot].tid.into())
            } else {
                Err(Errno::ESRCH)
            };
        }
        filters.programs.push(program);
        for slot in bound {
            self.threads[slot].filters = filters.clone();
        }
        Ok(0)
    }

    /// The result of the call, if a filter keeps it from being made.
    #[inline]
    pub(super) fn apply_filters(&mut self, number: u32, arguments: &[u64; 6]) -> Option<Result> {
        let filters = &self.thread().filters;
        if filters.programs.is_empty() && !filters.is_strict {
            None
        } else {
            self.judge(number, arguments)
        }
    }

    #[cold]
    fn judge(&mut self, number: u32, arguments: &[u64; 6]) -> Option<Result> {
        let death = |signal: u32, code: u32| SignalSummary {
            number: signal as u8,
            code: code as i32,
            address: Address(0),
        };
        if self.thread().filters.is_strict {
            if ![Sysno::read, Sysno::write, Sysno::exit, Sysno::rt_sigreturn]
                .iter()
                .any(|&call| call as u32 == number)
            {
                self.die(death(SIGKILL, 0));
            }
            return None;
        }
        let (after, mut data) = (self.machine.pc + 2, Data::default());
        data[..4].copy_from_slice(&[
            number,
            AUDIT_ARCH_X86_64,
            after.0 as u32,
            (after.0 >> 32) as u32,
        ]);
        data.bytes_mut()[16..].copy_from_slice(arguments.bytes());
        let answers = self
            .thread()
            .filters
            .programs
            .iter()
            .rev()
            .map(|program| filter_program::run(program, &data));
        let answer = answers.min_by_key(|answer| (answer & ACTION) as i32)?;
        Some(match answer & ACTION {
            SECCOMP_RET_ALLOW | SECCOMP_RET_LOG => return None,
            SECCOMP_RET_ERRNO => sys::result_of(-i64::from((answer & !ACTION).min(4095))),
            SECCOMP_RET_TRACE | SECCOMP_RET_USER_NOTIF => Err(Errno::ENOSYS),
            SECCOMP_RET_TRAP => {
                let fields = [
                    SIGSYS,
                    answer & !ACTION,
                    SYS_SECCOMP,
                    0,
                    data[2],
                    data[3],
                    number,
                    AUDIT_ARCH_X86_64,
                ];
                let mut info = [0; 128];
                info[..size_of_val(&fields)].copy_from_slice(fields.bytes());
                self.retire_call(number, number.into());
                self.raise(info, [0; 3]);
                Err(RESTART)
            }
            SECCOMP_RET_KILL_THREAD if self.has_companions() => self.exit_thread(0),
            _ => self.die(death(SIGSYS, SYS_SECCOMP)),
        })
    }
}
