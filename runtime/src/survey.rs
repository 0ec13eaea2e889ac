//! Which code has run and which bytes were written, from the marks that translated code leaves.
//!
//! Both answers may say too much, and never too little.

use alloc::vec::Vec;
use core::{mem, ptr, slice};

use backspool_trace_format::{Address, PAGE_SIZE, Span};
use backspool_translator::abi::{self, TABLE_ENTRIES};
use hashbrown::HashMap;

use crate::{RangeMap, layout, sys};

/// Stores are told apart by their addresses modulo this.
pub const SURVEY_PERIOD: u64 = 1 << 32;
const CHUNK_SIZE: u64 = SURVEY_PERIOD / TABLE_ENTRIES as u64;
/// The skew, and a store near the end of the period, spill into the extra page.
const SHADOW: Span = Span::new(Address(abi::WRITE_SHADOW), SURVEY_PERIOD + PAGE_SIZE);
/// No store that translated code marks is longer.
const LINE: u64 = abi::WATCH_REACH + 1;
/// Beyond so many spans of stores, neighbours are joined.
const MAX_SPANS: usize = 16384;
const EVERYTHING: Span = Span::new(Address(0), u64::MAX);

/// # Safety
/// `span` must be mapped marks, and translated code must not run while the result lives.
unsafe fn marks<'a>(span: Span) -> &'a mut [u8] {
    let start = ptr::with_exposed_provenance_mut(span.start.0 as usize);
    // SAFETY: passed on to the caller.
    unsafe { slice::from_raw_parts_mut(start, span.length as usize) }
}

/// The blocks of code that have a byte each in [`layout::COVERAGE`].
#[derive(Default)]
pub struct Coverage {
    blocks: Vec<Span>,
    numbers: HashMap<(Address, u64), u32>,
}

impl Coverage {
    /// The address of the byte that says that `block` has run.
    pub fn mark_of(&mut self, block: Span) -> u64 {
        let is_last = self.blocks.len() as u64 >= layout::COVERAGE.length - 1;
        let block = if is_last { EVERYTHING } else { block };
        let number = self.numbers.entry((block.start, block.length)).or_insert_with(|| {
            self.blocks.push(block);
            self.blocks.len() as u32 - 1
        });
        layout::COVERAGE.start.0 + u64::from(*number)
    }

    /// The blocks that have run since the last call.
    pub fn take(&mut self) -> Vec<Span> {
        // SAFETY: the marks are part of the code cache, which is borrowed along with `self`.
        let marks = unsafe { marks(Span::new(layout::COVERAGE.start, self.blocks.len() as u64)) };
        let blocks = self.blocks.iter().zip(marks);
        blocks.filter_map(|(block, mark)| (mem::take(mark) != 0).then_some(*block)).collect()
    }
}

/// The marks of stores: a byte of the shadow for each byte, and one of a table for each chunk.
pub struct Stores {
    /// What translated code left for the runtime to mark.
    others: RangeMap<()>,
}

impl Stores {
    /// Maps the shadow, with no marks.
    pub fn new() -> Self {
        // SAFETY: a replay has no other use for that zone.
        unsafe { sys::map_zeros(SHADOW, 0) }.expect("no room for the shadow of a survey");
        Self { others: RangeMap::default() }
    }

    /// Marks `span`.
    pub fn mark(&mut self, span: Span) {
        if self.others.leading(span, |()| true) < span.length {
            self.others.insert(span, ());
        }
    }

    /// The bytes that are marked, each give or take a multiple of [`SURVEY_PERIOD`].
    pub fn finish(self) -> Vec<Span> {
        let (mut parts, mut total, mut most_in_a_chunk) = (Vec::new(), 0, MAX_SPANS);
        // SAFETY: the table is mapped with the code cache, and `self` came from the machine.
        let chunks =
            unsafe { marks(Span::new(Address(abi::WRITTEN_CHUNKS), TABLE_ENTRIES as u64)) };
        for number in 0..=u16::MAX {
            if mem::take(&mut chunks[usize::from(number.swap_bytes())]) != 0 {
                let chunk = Span::new(Address(u64::from(number) * CHUNK_SIZE), CHUNK_SIZE + LINE);
                let mut spans = marked(chunk);
                total += coarsen(&mut spans, most_in_a_chunk);
                parts.push(spans);
                // Only the busiest chunks lose detail, so a scattered array hides no quiet global.
                while total > MAX_SPANS && most_in_a_chunk > 1 {
                    most_in_a_chunk /= 2;
                    total = parts.iter_mut().map(|spans| coarsen(spans, most_in_a_chunk)).sum();
                }
            }
        }
        // SAFETY: the shadow is ours, and is mapped again before any more code runs.
        let _ = unsafe { sys::unmap(SHADOW) };
        parts.into_iter().flatten().chain(self.others.iter().map(|(span, ())| span)).collect()
    }
}

/// Bridges the shortest gaps between rising spans, until there are `most`. Returns how many there are.
fn coarsen(spans: &mut Vec<Span>, most: usize) -> usize {
    let mut gap = 4;
    while spans.len() > most {
        spans.dedup_by(|next, kept| {
            let is_near = next.start <= kept.end() + gap;
            if is_near {
                *kept = Span::between(kept.start, next.end());
            }
            is_near
        });
        gap *= 2;
    }
    spans.shrink_to_fit();
    spans.len()
}

/// The runs of marks in a part of the shadow.
fn marked(part: Span) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut add = |start: Address, length: u64| match spans.last_mut() {
        Some(last) if last.end() == start => last.length += length,
        _ => spans.push(Span::new(start, length)),
    };
    // SAFETY: it lies within the shadow, which the caller owns.
    let marks = unsafe {
        marks(Span::new(SHADOW.start + abi::WRITE_SHADOW_SKEW + part.start.0, part.length))
    };
    for (line, offset) in marks.as_chunks::<{ LINE as usize }>().0.iter().zip(0..) {
        let start = part.start + offset * LINE;
        let words = line.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        match words.fold((0, u64::MAX), |(any, all), word| (any | word, all & word)) {
            (0, _) => {}
            (_, u64::MAX) => add(start, LINE),
            _ => (0..LINE).filter(|&at| line[at as usize] != 0).for_each(|at| add(start + at, 1)),
        }
    }
    spans
}
