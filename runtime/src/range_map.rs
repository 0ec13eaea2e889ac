//! A map from disjoint spans to values that can be cut and joined.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cell::Cell;

use backspool_trace_format::{Address, Span};

/// A value that describes a span from its first byte on.
pub trait Piece: Copy + PartialEq {
    /// The value for the same span without its first `bytes`.
    fn advanced(self, bytes: u64) -> Self;
}

impl Piece for () {
    fn advanced(self, _: u64) {}
}

/// Spans with values. Neighbours that continue each other are kept as one.
#[derive(Clone, Debug)]
pub struct RangeMap<T: Piece> {
    spans: BTreeMap<Address, (Address, T)>,
    /// The last spans that were searched for: most often the stack, the heap and some data.
    recent: [Cell<Option<(Span, T)>>; 4],
}

impl<T: Piece> Default for RangeMap<T> {
    fn default() -> Self {
        Self { spans: BTreeMap::new(), recent: Default::default() }
    }
}

impl<T: Piece> RangeMap<T> {
    /// Whether it holds no span.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The whole span that holds `address`, with its value.
    pub fn around(&self, address: Address) -> Option<(Span, T)> {
        let mut recent = self.recent.iter().filter_map(Cell::get);
        recent.find(|found| found.0.contains(address)).or_else(|| {
            let (&start, &(end, value)) = self.spans.range(..=address).next_back()?;
            let found = (address < end).then(|| (Span::between(start, end), value))?;
            self.recent.iter().try_fold(found, |newer, older| older.replace(Some(newer)));
            Some(found)
        })
    }

    /// The span from `address` to the end of the one that holds it, with its value.
    pub fn at(&self, address: Address) -> Option<(Span, T)> {
        let (span, value) = self.around(address)?;
        Some((Span::between(address, span.end()), value.advanced(address.0 - span.start.0)))
    }

    /// The parts of the map inside `span`, in rising order.
    pub fn within(&self, span: Span) -> impl DoubleEndedIterator<Item = (Span, T)> {
        let first =
            self.spans.range(..=span.start).next_back().map_or(span.start, |(&start, _)| start);
        self.spans.range(first..span.end()).filter_map(move |(&start, &(end, value))| {
            let part = Span::between(start, end).intersection(span)?;
            Some((part, value.advanced(part.start.0 - start.0)))
        })
    }

    /// Everything, in rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Span, T)> {
        self.spans.iter().map(|(&start, &(end, value))| (Span::between(start, end), value))
    }

    /// Whether any byte of `span` has a value.
    pub fn touches(&self, span: Span) -> bool {
        let last = || self.spans.range(..span.end()).next_back();
        span.length > 0 && !self.is_empty() && last().is_some_and(|(_, &(end, _))| end > span.start)
    }

    /// How many bytes at the start of `span` have values that `accept` takes.
    pub fn leading(&self, span: Span, accept: impl Fn(T) -> bool) -> u64 {
        let mut reached = span.start;
        while reached < span.end()
            && let Some((part, _)) = self.at(reached).filter(|&(_, value)| accept(value))
        {
            reached = part.end().min(span.end());
        }
        reached.0 - span.start.0
    }

    /// The highest `length` bytes of `zone` that have no value.
    pub fn highest_gap(&self, zone: Span, length: u64) -> Option<Span> {
        let mut top = zone.end();
        for (part, _) in self.within(zone).rev() {
            if top.0 - part.end().0 >= length {
                break;
            }
            top = part.start;
        }
        (top.0 - zone.start.0 >= length).then(|| Span::new(top - length, length))
    }

    /// Takes `span` out.
    pub fn remove(&mut self, span: Span) {
        if !self.touches(span) {
            return;
        }
        let tail = self.at(span.end());
        self.recent = Default::default();
        let inside: Vec<Address> =
            self.spans.range(span.start..span.end()).map(|entry| *entry.0).collect();
        for start in inside {
            self.spans.remove(&start);
        }
        if let Some((_, (end, _))) = self.spans.range_mut(..span.start).next_back() {
            *end = span.start.min(*end);
        }
        if let Some((tail, value)) = tail {
            self.spans.insert(tail.start, (tail.end(), value));
        }
    }

    /// Gives all of `span` this value.
    pub fn insert(&mut self, span: Span, value: T) {
        if span.length == 0 {
            return;
        }
        self.remove(span);
        self.recent = Default::default();
        let mut end = span.end();
        if let Some(&(next_end, next)) = self.spans.get(&end)
            && value.advanced(span.length) == next
        {
            self.spans.remove(&end);
            end = next_end;
        }
        match self.spans.range_mut(..span.start).next_back() {
            Some((start, (last_end, last)))
                if *last_end == span.start && last.advanced(span.start.0 - start.0) == value =>
            {
                *last_end = end;
            }
            _ => drop(self.spans.insert(span.start, (end, value))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Piece for u64 {
        fn advanced(self, bytes: u64) -> u64 {
            self + bytes
        }
    }

    #[test]
    fn agrees_with_an_array() {
        let (mut map, mut model) = (RangeMap::<u64>::default(), [None; 64]);
        let mut state = 1u64;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % bound
        };
        for _ in 0..5000 {
            let span = Span::new(Address(below(52)), below(12));
            let value = (below(2) == 0).then(|| span.start.0 + 100 * below(2));
            match value {
                Some(value) => map.insert(span, value),
                None => map.remove(span),
            }
            for offset in 0..span.length {
                model[(span.start.0 + offset) as usize] = value.map(|value| value + offset);
            }
            for (address, expected) in model.iter().enumerate() {
                assert_eq!(map.at(Address(address as u64)).map(|found| found.1), *expected);
            }
            let runs = model.chunk_by(|a, b| a.map(|a| a + 1) == *b).filter(|run| run[0].is_some());
            assert_eq!(map.iter().count(), runs.count());
            let length = 1 + below(6) as usize;
            let gap = model.windows(length).rposition(|window| window.iter().all(Option::is_none));
            let found = map.highest_gap(Span::new(Address(0), 64), length as u64);
            assert_eq!(found.map(|span| span.start.0 as usize), gap);
        }
    }
}
