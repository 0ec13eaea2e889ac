//! The frozen copies of one image: which stay alive, and which are worth writing once it ends.

use std::os::fd::OwnedFd;
use std::time::Duration;

use backspool_record_engine::protocol::{Frozen, Occasion};

use crate::store::{Copy, Item};

/// Each copy can come to hold as much memory as the image has. Together they keep to about this.
const MEMORY: u64 = 2 << 30;
const FEWEST: u64 = 3;
const MOST: u64 = 12;
/// Copies that no failure needs are written while all have taken under one part in this many of the
/// image's life.
const SHARE: u64 = 100;

/// Writing a copy takes about 2% of an image's life if it has lived this long for each byte.
const NANOSECONDS_OF_LIFE_PER_BYTE: u64 = 80;

/// A panic is marked after its hook, which may take this many nanoseconds to print a backtrace.
const LONGEST_HOOK: u64 = 300_000_000;

/// Oldest first.
#[derive(Default)]
pub struct Copies(Vec<Copy>);

impl Copies {
    /// Whether it is a failure, or a copy from which the first step back from one may start.
    fn serves_failure(&self, index: usize) -> bool {
        let is_failure = |copy: &Copy| copy.frozen.occasion == Occasion::Failure;
        self.0[index..].iter().take(2).any(is_failure)
            || matches!(&self.0[index..], [_, next, then, ..]
                if is_failure(then) && then.frozen.time < next.frozen.time + LONGEST_HOOK)
    }

    pub fn add(&mut self, frozen: Frozen, socket: OwnedFd) {
        let allowed = (MEMORY / frozen.resident.max(1)).clamp(FEWEST, MOST) as usize;
        self.0.push(Copy { frozen, socket, begins_image: false, is_needed: false });
        let (times, last): (Vec<u64>, _) =
            (self.0.iter().map(|copy| copy.frozen.time).collect(), self.0.len() - 1);
        let droppable =
            (0..last).filter(|&index| self.0[index].frozen.occasion != Occasion::Anchor);
        let (needed, spare): (Vec<_>, Vec<_>) =
            droppable.partition(|&index| self.serves_failure(index));
        // Dropping where the gap is smallest for its age keeps them denser towards the present. A few
        // are spread evenly, or none would be near the middle.
        let bias = if allowed > MOST as usize / 2 { 0.5 } else { 0.0 };
        let loss = |index: usize| {
            let gap = times[index + 1]
                .saturating_sub(index.checked_sub(1).map_or(0, |before| times[before]));
            gap as f64 / (times[last].saturating_sub(times[index]) as f64).powf(bias)
        };
        if spare.len() >= allowed {
            // The one before the newest may yet serve a failure.
            let victims =
                spare.iter().copied().filter(|&it| it + 1 < last || spare.len() <= FEWEST as usize);
            let victim = victims.min_by(|&one, &other| loss(one).total_cmp(&loss(other)));
            self.0.remove(victim.unwrap_or_default());
        }
        // Of many failures, the first and the last tend to matter.
        else if needed.len() > allowed {
            self.0.remove(needed[needed.len() / 2]);
        }
    }

    /// Drops all that are older than the latest anchor up to `time`, and returns that.
    pub fn forget_before(&mut self, time: u64) -> Option<&Frozen> {
        let anchor = self.0.iter().rposition(|copy| {
            copy.frozen.occasion == Occasion::Anchor && copy.frozen.time <= time
        })?;
        self.0.drain(..anchor);
        self.first()
    }

    pub fn first(&self) -> Option<&Frozen> {
        self.0.first().map(|copy| &copy.frozen)
    }

    /// Makes the first copy the start of its image, whose events are numbered from there.
    pub fn begin_image(&mut self) {
        let Some(first) = self.0.first_mut() else { return };
        (first.begins_image, first.is_needed) = (true, true);
        let dropped = first.frozen.next_event;
        self.0.iter_mut().for_each(|copy| {
            copy.frozen.next_event = copy.frozen.next_event.saturating_sub(dropped)
        });
    }

    /// Orders the copies from `first` on so that each is as far as can be from those before it.
    fn spread(&mut self, first: usize, life: u64) {
        let latest = self.0.iter().map(|copy| copy.frozen.time).max().unwrap_or(0);
        let mut times = vec![latest.saturating_sub(life)];
        for index in 0..self.0.len() {
            if index >= first {
                let gap = |at: &usize| {
                    times.iter().map(|time| time.abs_diff(self.0[*at].frozen.time)).min()
                };
                let farthest = (index..self.0.len()).max_by_key(gap).unwrap_or(index);
                self.0.swap(index, farthest);
            }
            times.push(self.0[index].frozen.time);
        }
    }

    /// What to write, now that the image has lived for so many nanoseconds and is over.
    pub fn into_item(mut self, has_failed: bool, life: u64) -> Option<Item> {
        let last = self.0.len().checked_sub(1)?;
        let has_failure = self.0.iter().any(|copy| copy.frozen.occasion == Occasion::Failure);
        for index in 0..=last {
            self.0[index].is_needed |=
                has_failed && (self.serves_failure(index) || !has_failure && index == last);
        }
        self.0.reverse();
        self.0.sort_by_key(|copy| !copy.is_needed);
        let needed = self.0.partition_point(|copy| copy.is_needed);
        self.spread(needed, life);
        // One in the middle lets two cores search a long run at once, however large it is.
        if let Some(middle) = self.0.get_mut(needed).filter(|_| has_failed) {
            middle.is_needed = middle.frozen.resident <= life / NANOSECONDS_OF_LIFE_PER_BYTE;
        }
        Some(Item::Snapshots { copies: self.0, allowance: Duration::from_nanos(life / SHARE) })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    const STEP: u64 = 400_000_000;

    fn copies_at(failures: &[u64], resident: u64) -> Copies {
        let mut copies = Copies::default();
        for time in 1..=200 {
            let occasion =
                if failures.contains(&time) { Occasion::Failure } else { Occasion::Routine };
            copies.add(
                Frozen { time: time * STEP, occasion, resident, ..Frozen::default() },
                UnixStream::pair().unwrap().0.into(),
            );
        }
        copies
    }

    fn times(copies: &Copies) -> Vec<u64> {
        copies.0.iter().map(|copy| copy.frozen.time / STEP).collect()
    }

    #[test]
    fn a_few_are_kept_spread_over_the_run() {
        let times = times(&copies_at(&[], 1 << 20));
        assert_eq!((times.len(), times.last()), (12, Some(&200)));
        assert!(
            times[0] <= 60 && times.windows(2).all(|pair| pair[1] - pair[0] <= 60),
            "{times:?}"
        );
    }

    #[test]
    fn an_early_failure_keeps_its_copy_and_the_one_before() {
        let times = times(&copies_at(&[20], 8 << 30));
        assert!(times.contains(&19) && times.contains(&20) && times.len() <= 5, "{times:?}");
    }

    #[test]
    fn after_those_of_the_failure_the_middle_one_is_written_first() {
        let Some(Item::Snapshots { copies, .. }) = copies_at(&[200], 1).into_item(true, 200 * STEP)
        else {
            panic!()
        };
        let written = times(&Copies(copies));
        assert!(written[..2] == [200, 199] && (75..=125).contains(&written[2]), "{written:?}");
    }

    #[test]
    fn a_copy_that_may_be_inside_a_panics_hook_is_not_the_only_one_before_it() {
        let mut copies = copies_at(&[], 1);
        let (time, occasion) = (200 * STEP + 1000, Occasion::Failure);
        copies.add(
            Frozen { time, occasion, ..Frozen::default() },
            UnixStream::pair().unwrap().0.into(),
        );
        let Some(Item::Snapshots { copies, .. }) = copies.into_item(true, time) else { panic!() };
        assert!(copies[..3].iter().all(|copy| copy.is_needed));
        assert_eq!(times(&Copies(copies))[..3], [200, 200, 199]);
    }

    #[test]
    fn a_large_image_always_has_one_near_the_middle() {
        for resident in [500 << 20, 8 << 30] {
            let mut copies = Copies::default();
            for time in 1..=300 {
                let frozen = Frozen { time: time * STEP, resident, ..Frozen::default() };
                copies.add(frozen, UnixStream::pair().unwrap().0.into());
                let is_near = |it: &u64| (30..=70).contains(&(it * 100 / time));
                assert!(time < 10 || times(&copies).iter().any(is_near), "{:?}", times(&copies));
            }
        }
    }

    #[test]
    fn endless_failures_keep_few() {
        assert!(copies_at(&Vec::from_iter(1..=200), 1 << 20).0.len() <= 13);
    }
}
