//! A trial's clocks. They go on from what the program last read, and skip the time in which all sleep.

use backspool_trace_format::Address;
use nix::libc::{self, ETIMEDOUT};
use syscalls::Sysno;

use super::calls::error;
use super::{Trial, Twist};
use crate::explain::case::Case;
use crate::explain::script::{Line, Script};

const SECOND: u64 = 1_000_000_000;
/// An event does not say which clock was read. The time of day is past 2001, and no uptime is.
const EARLIEST_DATE: u64 = 1_000_000_000 * SECOND;
/// How many readings are looked through for one of the right clock.
const READINGS: usize = 64;

#[derive(Clone)]
pub struct Clock {
    /// Nanoseconds since the trial began.
    elapsed: u64,
    /// What the monotonic clock and the time of day showed then.
    origins: [u64; 2],
    /// The readings since time last passed.
    readings: u32,
}

fn reading(line: &Line) -> Option<u64> {
    let word = |index: usize| {
        Some(u64::from_le_bytes(*line.writes.first()?.1.get(8 * index..)?.first_chunk()?))
    };
    let (seconds, nanoseconds) = match line.call()? {
        (Sysno::clock_gettime, _) => (word(0)?, word(1)?),
        (Sysno::gettimeofday, _) => (word(0)?, word(1)?.saturating_mul(1000)),
        (_, seconds) => (seconds.try_into().ok()?, 0),
    };
    Some(seconds.saturating_mul(SECOND).saturating_add(nanoseconds))
}

/// What a clock showed at line `index`: the last reading, unless a sleep has ended since.
fn origin(script: &Script, index: usize, is_date: bool) -> Option<u64> {
    let of_clock = |&index: &usize| {
        let time = reading(&script.lines[index])?;
        ((time >= EARLIEST_DATE) == is_date).then_some((index, time))
    };
    let calls =
        [Sysno::clock_gettime, Sysno::gettimeofday, Sysno::time].map(|it| script.calls(it, index));
    let earlier = calls.iter().flat_map(|it| it.0.iter().rev().take(READINGS)).filter_map(of_clock);
    let last = earlier.max_by_key(|&(index, time)| (time, index));
    let later = calls.iter().flat_map(|it| it.1.iter().take(READINGS)).filter_map(of_clock);
    let has_slept = |since: usize| {
        script.lines[since..index].iter().filter_map(Line::call).any(|(name, result)| {
            matches!(name, Sysno::nanosleep | Sysno::clock_nanosleep) || result == error(ETIMEDOUT)
        })
    };
    last.filter(|&(since, _)| !has_slept(since)).or(later.min()).or(last).map(|(_, time)| time)
}

impl Clock {
    pub fn new(case: &Case, index: usize, twist: Option<Twist>) -> Self {
        let uptime = origin(&case.script, index, false).unwrap_or(SECOND);
        let date = origin(&case.script, index, true).unwrap_or(2 * EARLIEST_DATE);
        let date = match twist {
            None => date,
            Some(Twist::Passing) => {
                case.passing.as_ref().and_then(|it| origin(it, 0, true)).unwrap_or(date)
            }
            // It differs in every digit up to the seconds.
            Some(Twist::Chance(number)) => date.saturating_add(number * 1_371_317_113),
        };
        Self { elapsed: 0, origins: [uptime, date], readings: 0 }
    }

    /// The deadline that is `length` from now.
    pub fn after(&self, length: u64) -> u64 {
        self.elapsed.saturating_add(length)
    }

    /// The deadline at which a clock shows `time`.
    pub fn at(&self, time: u64, is_date: bool) -> u64 {
        time.saturating_sub(self.origins[usize::from(is_date)])
    }

    pub fn advance_to(&mut self, deadline: u64) {
        (self.elapsed, self.readings) = (self.elapsed.max(deadline), 0);
    }

    /// Each reading takes longer than those before, so that a loop which watches the clock ends.
    fn read(&mut self, is_date: bool) -> u64 {
        let now = self.after(self.origins[usize::from(is_date)]);
        self.elapsed = self.after(100 << (self.readings / 16).min(18));
        self.readings = self.readings.saturating_add(1);
        now
    }
}

impl Trial<'_> {
    /// The nanoseconds of a `timespec`, unless its address is null.
    pub(super) fn read_time(&self, address: u64) -> Option<u64> {
        let time = u128::from_le_bytes(self.read(Address(Some(address).filter(|&it| it != 0)?))?);
        Some((time as u64).saturating_mul(SECOND).saturating_add((time >> 64) as u64))
    }

    pub(super) fn tell_time(&mut self, name: Sysno, &[first, second, ..]: &[u64; 6]) {
        let is_date = name != Sysno::clock_gettime
            || matches!(
                first as i32,
                libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI
            );
        let now = self.kernel.clock.read(is_date);
        let (seconds, rest) = (now / SECOND, now % SECOND);
        let (address, words, result) = match name {
            Sysno::clock_gettime => (second, vec![seconds, rest], 0),
            Sysno::gettimeofday => (first, vec![seconds, rest / 1000], 0),
            _ => (first, vec![seconds], seconds as i64),
        };
        self.write(address, &words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        self.retire(result);
    }
}
