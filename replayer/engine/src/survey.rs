//! What the image has done since the worker last forked, for the history index.

use alloc::vec::Vec;

use backspool_runtime::{Machine, RangeMap};
use backspool_trace_format::Span;

use crate::protocol::Survey;

/// Adds to what the code cache and the page tables remember.
#[derive(Default)]
pub struct Surveyor {
    /// The code cache's generation at the fork, unless code has since run unseen.
    generation: Option<u64>,
    /// Code that ran without being kept in the cache.
    code: RangeMap<()>,
    replaced: RangeMap<()>,
}

impl Surveyor {
    pub fn new(machine: &Machine) -> Self {
        let mut surveyor = Self { generation: Some(machine.code_generation()), ..Self::default() };
        // The machine may have stopped at a system call here, which it will not run again.
        surveyor.ran(Span::new(machine.pc, 1));
        surveyor
    }

    /// Notes that instructions that start in `span` may have been attempted.
    pub fn ran(&mut self, span: Span) {
        if self.code.leading(span, |()| true) < span.length {
            self.code.insert(span, ());
        }
    }

    /// Notes that the pages of `span` are no longer those that were there.
    pub fn replaced(&mut self, span: Span) {
        if span.length > 0 {
            self.replaced.insert(span, ());
        }
    }

    /// Notes that any code may have run.
    pub fn lose_track(&mut self) {
        self.generation = None;
    }

    pub fn survey(&self, machine: &Machine) -> Survey {
        let spans = |map: &RangeMap<()>| map.iter().map(|(span, ())| span).collect::<Vec<_>>();
        let is_complete = self.generation == Some(machine.code_generation());
        Survey {
            code: is_complete
                .then(|| machine.translated_spans().chain(spans(&self.code)).collect()),
            replaced: spans(&self.replaced),
            mappings: machine.memory.mappings().collect(),
        }
    }
}
