//! Digests of all memory, so that a write which the recorder missed is found where it happened.

use alloc::boxed::Box;
use alloc::vec::Vec;

use backspool_trace_format::{Backing, Effect, PAGE_SIZE, Protection, Span};
use xxhash_rust::xxh3::xxh3_64;

use crate::image::Image;

/// Larger mappings are a sanitiser's shadow, and it would take seconds to list their pages.
const LARGEST_CHECKED: u64 = 64 << 30;
const PAGES_IN_DIGEST: usize = 64;

impl Image {
    #[inline]
    pub fn check_memory_if_due(&mut self) {
        let interval = self.journal.tree().settings.memory_check_interval;
        // A replay looks for a fork in the last frame of its event, which digests would overflow.
        if interval != 0 && !self.journal.is_forking() {
            self.memory.calls_since_check += 1;
            if self.memory.calls_since_check >= interval {
                self.memory.calls_since_check = 0;
                self.check_memory();
            }
        }
    }

    /// Covers the private pages that can be written and are resident.
    fn check_memory(&mut self) {
        let checked = self.machine.memory.mappings().filter(|mapping| {
            mapping.protection.allows(Protection::WRITE)
                && mapping.backing != Backing::Shared
                && mapping.span.length <= LARGEST_CHECKED
        });
        for mapping in checked.collect::<Vec<_>>() {
            let mut start = mapping.span.start;
            let pages = self.residence(mapping.span).unwrap_or_default();
            for run in pages
                .chunks(PAGES_IN_DIGEST)
                .flat_map(|pages| pages.chunk_by(|a, b| (a ^ b) & 1 == 0))
            {
                let span = Span::new(start, run.len() as u64 * PAGE_SIZE);
                start = span.end();
                if run[0] & 1 != 0 {
                    let bytes = self.read_as_replayed(span);
                    let span = Span::new(span.start, bytes.len() as u64);
                    self.journal.effect(Effect::CheckMemory(Box::new((span, xxh3_64(&bytes)))));
                }
            }
        }
    }
}
