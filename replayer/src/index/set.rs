//! A compact set of addresses, which tells them apart as far as a survey does.

use backspool_replay_engine::protocol::SURVEY_PERIOD;
use backspool_trace_format::Span;

/// A set that would have more runs holds everything.
const MAX_RUNS: usize = 1 << 17;

/// The first and last address of a run, modulo [`SURVEY_PERIOD`].
type Run = [u32; 2];

/// Rising runs that do not touch.
#[derive(Debug, PartialEq)]
pub struct AddressSet(Box<[Run]>);

fn runs_of(span: Span) -> impl Iterator<Item = Run> {
    let first = span.start.0 as u32;
    let last = first.wrapping_add((span.length as u32).wrapping_sub(1));
    let runs = match span.length {
        0 => [None, None],
        SURVEY_PERIOD.. => [Some([0, u32::MAX]), None],
        _ if first <= last => [Some([first, last]), None],
        _ => [Some([first, u32::MAX]), Some([0, last])],
    };
    runs.into_iter().flatten()
}

impl AddressSet {
    /// A set that holds at least these.
    pub fn covering(spans: &[Span]) -> Self {
        let mut runs: Vec<Run> = spans.iter().copied().flat_map(runs_of).collect();
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next[0] <= kept[1].saturating_add(1);
            if touches {
                kept[1] = kept[1].max(next[1]);
            }
            touches
        });
        Self(if runs.len() <= MAX_RUNS { runs.into() } else { [[0, u32::MAX]].into() })
    }

    /// Whether it may hold a byte of `span`.
    pub fn touches(&self, span: Span) -> bool {
        runs_of(span).any(|[first, last]| {
            let next = self.0.get(self.0.partition_point(|known| known[1] < first));
            next.is_some_and(|known| known[0] <= last)
        })
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// What [`Self::from_bytes`] reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The set that gave these bytes.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let runs = bytes.as_chunks::<4>().0.as_chunks::<2>().0;
        Self(runs.iter().map(|run| run.map(u32::from_le_bytes)).collect())
    }
}

#[cfg(test)]
mod tests {
    use backspool_trace_format::Address;

    use super::*;

    #[test]
    fn a_set_holds_its_bytes_and_no_neighbours_even_across_the_period() {
        let span = |start, length| Span::new(Address(start), length);
        let set = AddressSet::covering(&[span(100, 4), span(3 * SURVEY_PERIOD - 2, 5), span(9, 0)]);
        let held = |start| set.touches(span(start, 1));
        assert_eq!(
            (0..200).filter(|&it| held(it)).collect::<Vec<_>>(),
            [0, 1, 2, 100, 101, 102, 103]
        );
        assert!(held(SURVEY_PERIOD - 2) && !held(SURVEY_PERIOD - 3));
        assert!(set.touches(span(200, SURVEY_PERIOD)) && !set.touches(span(3, 97)));
        assert_eq!(AddressSet::from_bytes(&set.to_bytes()), set);
    }
}
