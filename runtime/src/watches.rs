//! Watched memory, and the filter that translated code looks its addresses up in.

use alloc::vec::Vec;

use backspool_trace_format::Span;
use backspool_translator::Access;
use backspool_translator::abi::TABLE_ENTRIES;

/// Memory whose use stops a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    /// The bytes.
    pub span: Span,
    /// Whether reads stop it.
    pub reads: bool,
    /// Whether writes stop it.
    pub writes: bool,
}

impl Watch {
    /// Whether `access` is one that this watch is for.
    pub fn catches(&self, access: &Access) -> bool {
        (self.reads && access.reads || self.writes && access.writes)
            && self.span.intersection(access.span).is_some()
    }
}

#[derive(Default)]
pub struct Watches(pub Vec<Watch>);

impl Watches {
    /// Sets the entries of the watched bytes, and of those up to `reach` before them. Entries past
    /// the 16 bits repeat the first.
    pub fn fill_filter(&self, filter: &mut [u8], reach: u64) {
        filter.fill(0);
        for Watch { span, .. } in &self.0 {
            for offset in 0..span.length.saturating_add(reach).min(TABLE_ENTRIES as u64) {
                filter[usize::from((span.start - reach + offset).0 as u16)] = 1;
            }
        }
        filter.copy_within(..filter.len() - TABLE_ENTRIES, TABLE_ENTRIES);
    }

    pub fn catch(&self, accesses: &[Access]) -> bool {
        self.0.iter().any(|watch| accesses.iter().any(|access| watch.catches(access)))
    }
}
