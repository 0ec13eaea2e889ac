//! Clocks, sleeps and timers.

use linux_raw_sys::general::{TIMER_ABSTIME, itimerspec, itimerval, timespec, timeval, timezone};
use syscalls::Sysno::{self, *};

use super::call::Call;
use crate::plan::{Treatment, Written};

pub(super) const TIMEX_SIZE: u64 = 208;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        clock_gettime | clock_getres => call.writes::<timespec>(1),
        gettimeofday => {
            call.writes::<timeval>(0);
            call.writes::<timezone>(1);
        }
        time => call.writes::<i64>(0),
        times => call.writes::<[i64; 4]>(0),
        adjtimex => _ = call.buffer(0, TIMEX_SIZE, Written::Always),
        clock_adjtime => call.writes_bytes(1, TIMEX_SIZE),
        nanosleep => {
            call.may_block();
            call.always_writes::<timespec>(1);
        }
        clock_nanosleep => {
            call.may_block();
            if !call.has(1, TIMER_ABSTIME) {
                call.always_writes::<timespec>(3);
            }
        }
        getitimer => call.writes::<itimerval>(1),
        setitimer => call.writes::<itimerval>(2),
        timer_create => call.always_writes::<i32>(2),
        timer_gettime | timerfd_gettime => call.writes::<itimerspec>(1),
        timer_settime | timerfd_settime => call.writes::<itimerspec>(3),
        alarm | timer_getoverrun | timer_delete | timerfd_create | settimeofday | clock_settime => {
        }
        _ => return None,
    }
    Some(Treatment::Pass)
}
