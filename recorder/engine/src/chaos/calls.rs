//! What the chaotic scheduler makes of a system call: how long it can wait, and what it claims.

use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::Ordering;

use backspool_runtime::sys::Sysno;
use backspool_runtime::sys::Sysno::*;
use backspool_trace_format::{Address, ImageId};
use linux_raw_sys::general::{
    AT_FDCWD, CLOCK_MONOTONIC, CLOCK_REALTIME, FUTEX_CLOCK_REALTIME, FUTEX_CMD_MASK, FUTEX_LOCK_PI,
    FUTEX_WAIT, FUTEX_WAIT_BITSET, TIMER_ABSTIME,
};
use linux_raw_sys::net::{AF_INET, AF_INET6, AF_UNIX};

use super::files::absolute;
use crate::clock::{NANOSECONDS, Time};
use crate::image::{Image, Running};
use crate::protocol::Message;
use crate::threads::host::HostThread;

/// In [`Tree::wakers`](crate::protocol::Tree::wakers): a descriptor may become ready by itself.
const DESCRIPTORS: u32 = 1;
/// A timer may send a signal.
const TIMERS: u32 = 2;
const NEVER: u64 = u64::MAX;

fn nanoseconds([seconds, fraction]: Time) -> u64 {
    seconds.saturating_mul(NANOSECONDS).saturating_add(fraction).max(0) as u64
}

impl Image {
    pub(super) fn has_handlers(&self) -> bool {
        self.thread().actions.borrow().handles_asynchronous()
    }

    /// Whether anything but this image's own threads could act while one of them is held.
    pub(super) fn has_strangers(&self) -> bool {
        self.journal.tree().next_image.load(Ordering::Relaxed) > ImageId::ROOT.0 + 1
            || self.has_handlers()
    }

    /// When a wait ends that is given the time at `address`: on `clock`, or else from now.
    fn timeout_at(&self, address: u64, clock: Option<u32>) -> Option<u64> {
        if address == 0 {
            return Some(NEVER);
        }
        let origin = clock.map_or(Ok([0; 2]), |clock| self.clock.read(clock)).ok()?;
        let wanted = nanoseconds(self.read_value(Address(address)).ok()?);
        Some(self.clock.now().saturating_add(wanted.saturating_sub(nanoseconds(origin))))
    }

    /// When the call ends by itself, if it is one that waits and only the recording can wake it.
    fn wakes_at(&self, name: Sysno, arguments: &[u64; 6]) -> Option<u64> {
        let after_milliseconds = |count: u64| {
            Some(
                u64::try_from(count as i32)
                    .map_or(NEVER, |count| self.clock.now() + count * 1_000_000),
            )
        };
        let for_descriptors = match name {
            futex => {
                let operation = arguments[1] as u32;
                let clock = if operation & FUTEX_CLOCK_REALTIME == 0 {
                    CLOCK_MONOTONIC
                } else {
                    CLOCK_REALTIME
                };
                return match operation & FUTEX_CMD_MASK as u32 {
                    FUTEX_WAIT => self.timeout_at(arguments[3], None),
                    FUTEX_WAIT_BITSET => self.timeout_at(arguments[3], Some(clock)),
                    FUTEX_LOCK_PI => self.timeout_at(arguments[3], Some(CLOCK_REALTIME)),
                    _ => None,
                };
            }
            nanosleep => return self.timeout_at(arguments[0], None),
            clock_nanosleep => {
                return self.timeout_at(
                    arguments[2],
                    (arguments[1] as u32 & TIMER_ABSTIME != 0).then_some(arguments[0] as u32),
                );
            }
            rt_sigtimedwait => return self.timeout_at(arguments[2], None),
            wait4 | waitid | pause | rt_sigsuspend => return Some(NEVER),
            // The program may have been given a terminal, or a pipe from outside.
            read | readv if arguments[0] as i32 == 0 => None,
            read | readv | recvfrom | recvmsg => Some(NEVER),
            write | writev if self.thread().descriptors().output(arguments[0] as i32).is_none() => {
                Some(NEVER)
            }
            poll => after_milliseconds(arguments[2]),
            epoll_wait | epoll_pwait => after_milliseconds(arguments[3]),
            ppoll => self.timeout_at(arguments[2], None),
            epoll_pwait2 => self.timeout_at(arguments[3], None),
            pselect6 => self.timeout_at(arguments[4], None),
            _ => None,
        };
        for_descriptors
            .filter(|_| self.journal.tree().wakers.load(Ordering::Relaxed) & DESCRIPTORS == 0)
    }

    /// Tells the supervisor how long the whole image will sleep unless it is woken.
    fn publish_sleep(&self) {
        let live = self.threads.iter().filter(|(_, thread)| !thread.has_ended);
        let earliest = live
            .map(|(_, thread)| thread.chaos.wakes_at)
            .try_fold(NEVER, |earliest, own| Some(earliest.min(own?)));
        let has_timers = self.journal.tree().wakers.load(Ordering::Relaxed) & TIMERS != 0;
        self.journal.publish_sleep(earliest.filter(|_| !has_timers).unwrap_or(0));
    }

    /// Called as a thread that has ended gives up the token.
    pub fn chaotic_exit(&mut self) {
        if self.chaos.is_some() {
            self.survey_exit();
            self.publish_sleep();
        }
    }

    /// Tells the hunt of something that two runs side by side could not both have.
    pub(super) fn claim(&mut self, name: Vec<u8>) {
        if let (true, Some(channel)) = (self.journal.is_news(&name), self.journal.channel()) {
            let _ = channel.send(&Message::Claim(name), &[]);
        }
    }

    fn claim_address(&mut self, address: Address, length: u64) {
        let mut bytes = [0; 110];
        self.read_some(address, &mut bytes[..length.min(110) as usize]);
        let (port, name) = (
            u16::from_be_bytes([bytes[2], bytes[3]]),
            bytes[3..].split(|&byte| byte == 0).next().unwrap_or_default(),
        );
        match u32::from(bytes[0]) {
            AF_INET | AF_INET6 if port != 0 => self.claim(format!("port {port}").into()),
            AF_UNIX if bytes[2] != 0 => self.claim(absolute(AT_FDCWD, &bytes[2..3 + name.len()])),
            AF_UNIX if !name.is_empty() => self.claim([b"the socket @", name].concat()),
            _ => {}
        }
    }
}

impl Running {
    /// Returns false if a signal came meanwhile, and must be delivered before the call.
    pub fn before_chaotic_call(&mut self, number: u32, arguments: &[u64; 6]) -> bool {
        let Some(name) = Sysno::new(number as usize) else { return true };
        if self.chaos().strategy.reports && name == bind {
            self.claim_address(Address(arguments[1]), arguments[2]);
        }
        if self.chaos().strategy.reports
            && let Some((file, writes)) = self.file_used(name, arguments)
        {
            self.survey_file(file, writes);
        }
        if !self.was_just_resumed()
            && !matches!(
                name,
                mmap | mprotect | munmap | brk | rt_sigaction | rt_sigprocmask | sigaltstack
            )
        {
            self.point();
        }
        let wakers = match name {
            socket | setsockopt | timerfd_create | inotify_init | inotify_init1 | mknod
            | mknodat => DESCRIPTORS,
            alarm | setitimer | timer_create => TIMERS,
            _ => 0,
        };
        self.journal.tree().wakers.fetch_or(wakers, Ordering::Relaxed);
        if HostThread::current().is_interrupted() {
            return false;
        }
        let wakes_at = self.wakes_at(name, arguments);
        let own = &mut self.thread_mut().chaos;
        own.wakes_at = wakes_at;
        own.handlers = own.handlers.saturating_sub((name == rt_sigreturn).into());
        if wakes_at.is_some() {
            self.publish_sleep();
        }
        true
    }

    /// Called once the call has retired, or has been put off.
    pub fn after_chaotic_call(&mut self, number: u32) {
        if self.thread_mut().chaos.wakes_at.take().is_some() {
            self.journal.publish_sleep(0);
        }
        self.survey_if_due();
        // A signal that the call brought on must be delivered before anything else.
        if HostThread::current().is_interrupted() {
            return;
        }
        let may_spawn = matches!(Sysno::new(number as usize), Some(fork | vfork | clone | clone3));
        if may_spawn && self.has_strangers() {
            self.maybe_delay_process();
        }
        self.yield_to_priority();
    }
}
