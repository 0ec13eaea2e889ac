//! Finds the range that holds an address.

use super::{FileAddress, FileRange};

/// Ranges with a value each. They may overlap.
#[derive(Debug)]
pub(crate) struct RangeMap<T> {
    /// Sorted by start. With each, the highest end of it and those before it.
    entries: Vec<(FileRange, FileAddress, T)>,
}

impl<T> RangeMap<T> {
    /// The values whose ranges hold `address`, the one that starts latest first.
    pub fn containing(&self, address: FileAddress) -> impl Iterator<Item = &T> {
        let after = self.entries.partition_point(|(range, ..)| range.start <= address);
        self.entries[..after]
            .iter()
            .rev()
            .take_while(move |(_, reach, _)| *reach > address)
            .filter(move |(range, ..)| range.end > address)
            .map(|(.., value)| value)
    }

    /// Every value, in the order in which their ranges start.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(.., value)| value)
    }
}

impl<T> FromIterator<(FileRange, T)> for RangeMap<T> {
    fn from_iter<I: IntoIterator<Item = (FileRange, T)>>(ranges: I) -> Self {
        let entries = ranges.into_iter().map(|(range, value)| (range, FileAddress(0), value));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(range, ..)| range.start);
        let mut highest = FileAddress(0);
        for (range, reach, _) in &mut entries {
            highest = highest.max(range.end);
            *reach = highest;
        }
        Self { entries }
    }
}
