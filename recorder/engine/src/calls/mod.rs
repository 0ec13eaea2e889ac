//! The guest's system calls: who performs each, and the event that it leaves.

mod descriptors;
mod direct;
mod exec;
mod filter_program;
mod limits;
mod output;
mod pass;
mod paths;
mod placement;
mod process;
mod seccomp;
mod simple;

use alloc::format;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Gpr};
pub use exec::Strings;
pub use limits::Limits;
use linux_raw_sys::general::{CLOCK_REALTIME, CLONE_NEWPID};
pub use output::forget_writers;
pub use pass::Call;
pub use seccomp::Filters;

use self::simple::Step;
use crate::image::{Image, Running};
use crate::plan::{Inspect, Treatment};
use crate::table;
use crate::threads::host::{HostThread, RESTART};

impl Inspect for Image {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        Image::read(self, Address(address), bytes).is_ok()
    }

    fn is_alone(&self) -> bool {
        self.threads.is_single()
    }

    unsafe fn query(&self, number: u32, arguments: [u64; 6]) -> i64 {
        // SAFETY: passed on to the caller.
        unsafe { sys::raw(number, arguments) }
    }
}

impl Running {
    /// Performs the `syscall` at the pc. If a signal must come first, the pc stays there.
    #[inline(always)]
    pub fn system_call(&mut self) {
        use Gpr::*;
        let number = self.machine[Rax] as u32;
        let mut arguments = [Rdi, Rsi, Rdx, R10, R8, R9].map(|register| self.machine[register]);
        self.schedule.charge_for_call();
        let is_chaotic = self.chaos.is_some();
        if is_chaotic && !self.before_chaotic_call(number, &arguments) {
            return;
        }
        self.make_call(number, &mut arguments);
        if is_chaotic {
            self.after_chaotic_call(number);
        }
    }

    /// It is inlined because the kernel's own calls overwrite the predictions of returns.
    #[inline(always)]
    fn make_call(&mut self, number: u32, arguments: &mut [u64; 6]) {
        let result = match self.apply_filters(number, arguments) {
            Some(result) => result,
            None if self.chaos.is_none() && self.transfer_directly(number, arguments) => return,
            None => {
                let step = self.dispatch(number, arguments);
                let result = self.complete(step, number, arguments);
                self.follow_descriptors(number, arguments, result)
            }
        };
        if result == Err(RESTART) {
            return self.commit_effects();
        }
        if self.chaos.is_some() {
            self.note_file_use(number, arguments, result);
        }
        self.retire_call(number, sys::rax_of(result));
    }

    fn retire_call(&mut self, number: u32, result: i64) {
        self.check_memory_if_due();
        self.commit_call(number, result);
        self.machine.finish_syscall(result);
    }

    /// Sends the calls that need more than the table says to where that is added.
    #[inline(never)]
    fn dispatch(&mut self, number: u32, arguments: &mut [u64; 6]) -> Step {
        use Sysno::*;
        let Some(name) = Sysno::new(number as usize) else {
            return self.begin(number, arguments);
        };
        self.hide_reserved(name, arguments);
        let arguments = &*arguments;
        Step::Done(match name {
            clock_gettime => (self.clock.read(arguments[0] as u32))
                .and_then(|now| self.store_value(Address(arguments[1]), now))
                .map(|()| 0),
            gettimeofday if arguments[1] == 0 => (self.clock.read(CLOCK_REALTIME))
                .and_then(|[seconds, nanoseconds]| {
                    self.store_unless_null(Address(arguments[0]), [seconds, nanoseconds / 1000])
                })
                .map(|()| 0),
            futex => self.futex(arguments),
            dup2 | dup3 => {
                self.vacate(arguments[1] as i32).and_then(|()| self.perform(number, arguments))
            }
            open | openat if paths::opens_folder(name, arguments) => {
                return self.begin(number, arguments);
            }
            open | openat | openat2 | creat => self.open_file(name, arguments),
            stat | newfstatat | statx | readlink | readlinkat
                if !self.may_name_host(name, arguments) =>
            {
                return self.begin(number, arguments);
            }
            stat | newfstatat | statx | readlink | readlinkat | truncate => {
                self.call_on_path(name, arguments)
            }
            sendfile | copy_file_range | splice | tee => self.transfer(name, arguments),
            wait4 | waitid => self.wait_for_child(name, arguments),
            getrlimit | setrlimit | prlimit64 => self.call_on_limit(name, arguments),
            prctl => self.control_process(arguments),
            unshare | setns => {
                // The next child would be the first process of a new pid namespace.
                self.snapshots.are_off |=
                    name == setns || arguments[0] & u64::from(CLONE_NEWPID) != 0;
                if name == unshare {
                    self.unshare(arguments)
                } else {
                    self.perform(number, arguments)
                }
            }
            // A `vfork` child that kills itself must not take the token along.
            kill | tkill | tgkill if self.is_lodger() => {
                // SAFETY: these take only numbers.
                self.blocking(|| unsafe { HostThread::current().call(name, *arguments) })
            }
            _ => return self.begin(number, arguments),
        })
    }

    /// Does what the table says.
    #[inline(never)]
    fn perform(&mut self, number: u32, arguments: &[u64; 6]) -> Result {
        let step = self.begin(number, arguments);
        self.complete(step, number, arguments)
    }

    /// As [`Self::perform`], but it leaves a simple call to its caller.
    fn begin(&mut self, number: u32, arguments: &[u64; 6]) -> Step {
        let mut call = self.spare_calls.pop().unwrap_or_default();
        call.clear();
        let step = match table::describe(number, arguments, &**self, &mut call.plan) {
            Treatment::Pass => match self.simplify(&call.plan, arguments) {
                Some(simple) => Step::Ready(simple),
                None => Step::Done(self.pass(number, arguments, &mut call)),
            },
            Treatment::Engine => {
                // Some of these never return, and would take the storage with them.
                self.spare_calls.push(call);
                return Step::Done(self.perform_in_engine(Sysno::from(number), arguments));
            }
            Treatment::Decline(errno) => Step::Done(Err(Errno::new(errno as i32))),
            Treatment::Refuse { errno, feature } => {
                Step::Done(self.refuse(Errno::new(errno as i32), feature))
            }
        };
        self.spare_calls.push(call);
        step
    }

    pub fn refuse(&mut self, errno: Errno, feature: &str) -> Result {
        self.warn(format!(
            "{feature} cannot be recorded: the program gets {}",
            errno.name().unwrap_or("an error")
        ));
        Err(errno)
    }

    fn perform_in_engine(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        use Sysno::*;
        let [first, second, third, ..] = *arguments;
        match name {
            mmap => self.mmap(arguments),
            munmap => self.munmap(first, second),
            mprotect => self.mprotect(first, second, third),
            pkey_mprotect if arguments[3] as i32 == -1 => self.mprotect(first, second, third),
            pkey_mprotect => Err(Errno::EINVAL),
            mremap => self.mremap(arguments),
            madvise => self.madvise(first, second, third as u32),
            brk => Ok(self.brk(Address(first))),
            msync => self.msync(first, second, third),
            mincore => self.mincore(first, second, Address(third)),
            mlock | mlock2 | munlock => self.lock_memory(name, first, second, third),
            // It would pin the code cache and every reserve, and only timing shows that it did not.
            mlockall => {
                if matches!(first, 1..=3 | 5..=7) {
                    Ok(0)
                } else {
                    Err(Errno::EINVAL)
                }
            }
            shmat => self.shmat(arguments),
            shmdt => self.shmdt(Address(first)),
            clone | clone3 | fork | vfork => self.clone_call(name, arguments),
            execve | execveat => self.exec(name, arguments),
            exit => self.exit_thread(first as u8),
            exit_group => self.exit_process(first as u8),
            set_tid_address => {
                self.thread_mut().tid_word = Address(first);
                Ok(self.thread().tid.into())
            }
            set_robust_list | get_robust_list => self.robust_list(name, arguments),
            sched_yield => self.sched_yield(),
            arch_prctl => self.arch_prctl(first as u32, second),
            rt_sigaction => self.rt_sigaction(arguments),
            rt_sigprocmask => self.rt_sigprocmask(arguments),
            rt_sigreturn => self.rt_sigreturn(),
            rt_sigsuspend => self.rt_sigsuspend(arguments),
            rt_sigpending => self.rt_sigpending(arguments),
            sigaltstack => self.sigaltstack(arguments),
            seccomp => self.seccomp(first as u32, second as u32, Address(third)),
            ptrace => self.ptrace(arguments),
            close_range => self.close_range(first as u32, second as u32, third),
            _ => self.futex2(name, arguments),
        }
    }
}
