//! The history index: which code ran and which pages were written in each stretch of time.
//!
//! It is a by-product of long runs, and lets a backward search skip stretches in which no probe can
//! hit. Both sets may be too large but never too small, so it changes speed and never an answer.
//! The code is what the worker had to translate. The pages are those that it no longer shares with
//! the checkpoint at the start of the stretch, since the first write to each made a copy.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use backspool_replay_engine::protocol::Survey;
use backspool_trace_format::{Address, Mapping, PAGE_SIZE, Position, Protection, Span};

use crate::{Probes, WatchKind};

/// A set with more spans than this is made coarser.
const MAX_SPANS_IN_A_SET: usize = 4096;
/// The index stops growing at 128 MiB.
const MAX_SPANS: usize = 8 << 20;
/// Mappings beyond so many bytes are taken as written, since reading their page tables is slow.
const MAX_SCANNED: u64 = 8 << 30;

/// Rising spans that do not touch.
struct SpanSet(Box<[Span]>);

impl SpanSet {
    /// A set that holds at least these.
    fn covering(mut spans: Vec<Span>) -> Self {
        spans.sort_unstable_by_key(|span| span.start);
        let mut bridged_gap = 0u64;
        loop {
            spans.dedup_by(|next, kept| {
                let is_near = next.start.0 <= kept.end().0.saturating_add(bridged_gap);
                if is_near {
                    *kept = Span::between(kept.start, kept.end().max(next.end()));
                }
                is_near
            });
            if spans.len() <= MAX_SPANS_IN_A_SET {
                return Self(spans.into());
            }
            bridged_gap = bridged_gap.saturating_mul(2).max(16);
        }
    }

    fn everything() -> Self {
        Self([Span::new(Address(0), u64::MAX)].into())
    }

    fn touches(&self, span: Span) -> bool {
        let first = self.0.partition_point(|known| known.end() <= span.start);
        self.0.get(first).is_some_and(|known| known.start < span.end())
    }
}

/// What is known of one stretch of time.
pub struct Stretch {
    range: Range<Position>,
    code: SpanSet,
    written: SpanSet,
}

impl Stretch {
    /// `page_map` is that of the worker that ran `range`, having forked at its start and not since.
    pub fn new(range: Range<Position>, survey: Survey, page_map: Option<File>) -> Self {
        let copied = page_map.and_then(|page_map| unshared_pages(&page_map, &survey.mappings));
        let written = copied.map(|copied| [copied, survey.replaced].concat());
        let set =
            |spans: Option<Vec<Span>>| spans.map_or_else(SpanSet::everything, SpanSet::covering);
        Self { range, code: set(survey.code), written: set(written) }
    }

    fn may_hit(&self, probes: &Probes) -> bool {
        probes.breakpoints.iter().any(|probe| self.code.touches(Span::new(probe.address, 1)))
            || (probes.watchpoints.iter())
                .any(|probe| probe.kind != WatchKind::Write || self.written.touches(probe.span))
    }
}

/// The pages that no other process maps, by the kernel's `admin-guide/mm/pagemap`.
fn unshared_pages(page_map: &File, mappings: &[Mapping]) -> Option<Vec<Span>> {
    const EXCLUSIVE: u64 = 1 << 56;
    const OF_A_FILE: u64 = 1 << 61;
    const SWAPPED: u64 = 1 << 62;
    const PAGES_PER_READ: u64 = 8192;
    let mut unshared: Vec<Span> = Vec::new();
    let mut allowance = MAX_SCANNED;
    let mut entries = vec![[0; 8]; PAGES_PER_READ as usize];
    for &Mapping { span, protection, .. } in mappings {
        if protection == Protection::NONE || span.length > allowance {
            unshared.push(span);
            continue;
        }
        allowance -= span.length;
        let pages = span.start.0 / PAGE_SIZE..span.end().0 / PAGE_SIZE;
        for first in pages.clone().step_by(PAGES_PER_READ as usize) {
            let entries = &mut entries[..(pages.end - first).min(PAGES_PER_READ) as usize];
            page_map.read_exact_at(entries.as_flattened_mut(), first * 8).ok()?;
            for (page, &entry) in (first..).zip(entries.iter()) {
                let entry = u64::from_ne_bytes(entry);
                if entry & (EXCLUSIVE | OF_A_FILE) == EXCLUSIVE || entry & SWAPPED != 0 {
                    let start = Address(page * PAGE_SIZE);
                    match unshared.last_mut() {
                        Some(last) if last.end() == start => last.length += PAGE_SIZE,
                        _ => unshared.push(Span::new(start, PAGE_SIZE)),
                    }
                }
            }
        }
    }
    Some(unshared)
}

/// Stretches that do not overlap, by their start.
#[derive(Default)]
pub struct Index {
    stretches: BTreeMap<Position, Stretch>,
    spans: usize,
}

impl Index {
    /// How many stretches it has.
    pub fn len(&self) -> usize {
        self.stretches.len()
    }

    fn last_before(&self, end: Position) -> Option<&Stretch> {
        self.stretches.range(..end).next_back().map(|(_, stretch)| stretch)
    }

    /// Whether it has room for `range`, and knows nothing of it yet.
    pub fn wants(&self, range: &Range<Position>) -> bool {
        let is_unknown =
            self.last_before(range.end).is_none_or(|known| known.range.end <= range.start);
        is_unknown && !range.is_empty() && self.spans < MAX_SPANS
    }

    /// Adds a stretch, if it still [wants](Self::wants) it.
    pub fn add(&mut self, stretch: Stretch) {
        if self.wants(&stretch.range) {
            self.spans += stretch.code.0.len() + stretch.written.0.len();
            self.stretches.insert(stretch.range.start, stretch);
        }
    }

    /// The earliest position from which no probe can hit before `end`.
    pub fn quiet_since(&self, mut end: Position, probes: &Probes) -> Position {
        while let Some(stretch) = self.last_before(end)
            && stretch.range.end >= end
            && !stretch.may_hit(probes)
        {
            end = stretch.range.start;
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarsened_set_still_holds_every_span() {
        let spans: Vec<Span> =
            (1..20_000).rev().map(|n| Span::new(Address(n * n), n % 7 + 1)).collect();
        let set = SpanSet::covering(spans.clone());
        assert!(set.0.len() <= MAX_SPANS_IN_A_SET);
        assert!(spans.iter().all(|span| set.touches(Span::new(span.end() - 1, 1))));
        assert!(!set.touches(Span::new(Address(0), 1)));
        assert!(!set.touches(Span::new(spans[1].end(), 100)));
    }
}
