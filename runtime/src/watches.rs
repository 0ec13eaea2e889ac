//! Watched memory, and the filter that translated code looks its addresses up in.
//!
//! The filter slows every store. So watched pages are guarded instead, which costs nothing until one
//! is written and then a fault. Where that happens often, the instructions that write the page get
//! the filter and a way around the guard. If faults go on even so, the filter takes over for a while.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Span, Ticks};
use backspool_translator::Access;
use backspool_translator::abi::TABLE_ENTRIES;

/// A fault on a guard costs about as much as filtering the stores of so many ticks.
const TICKS_PER_FAULT: u64 = 1 << 13;
/// A way around the guard slows little, so it pays even if faults are so many ticks apart.
const TICKS_PER_AVOIDABLE_FAULT: u64 = 1 << 19;
/// Changing to the filter means translating again, which costs about as much as so many faults.
const FAULTS_IN_A_BURST: u64 = 256;
/// The guards are tried again after so many ticks.
const FILTERED_TICKS: u64 = 1 << 28;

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
pub struct Watches {
    pub list: Vec<Watch>,
    /// By these ticks, the guards will have saved what their faults have cost.
    faults_repaid: u64,
    filtered_until: Ticks,
    /// The page whose faults first cost more than that.
    pub busy_page: Option<Address>,
}

impl Watches {
    pub fn new(list: &[Watch]) -> Self {
        Self { list: list.to_vec(), ..Self::default() }
    }

    /// The pages in which writes are watched.
    pub fn written_pages(&self) -> impl Iterator<Item = Span> {
        self.list.iter().filter(|watch| watch.writes).map(|watch| watch.span.pages())
    }

    /// Whether those pages should be guarded now.
    pub fn are_guarded(&self, now: Ticks) -> bool {
        now >= self.filtered_until && self.written_pages().next().is_some()
    }

    pub fn count_fault(&mut self, now: Ticks, page: Address) {
        let cost = self.busy_page.map_or(TICKS_PER_AVOIDABLE_FAULT, |_| TICKS_PER_FAULT);
        self.faults_repaid = self.faults_repaid.max(now.0).saturating_add(cost);
        if self.faults_repaid - now.0 > FAULTS_IN_A_BURST * cost {
            self.faults_repaid = now.0;
            match self.busy_page.take() {
                None => self.busy_page = Some(page),
                Some(_) => self.filtered_until = Ticks(now.0.saturating_add(FILTERED_TICKS)),
            }
        }
    }

    /// Sets the entries of the watched bytes, and of those up to `reach` before them. Entries past
    /// the 16 bits repeat the first.
    pub fn fill_filter(&self, filter: &mut [u8], reach: u64) {
        filter.fill(0);
        for Watch { span, .. } in &self.list {
            for offset in 0..span.length.saturating_add(reach).min(TABLE_ENTRIES as u64) {
                filter[usize::from((span.start - reach + offset).0 as u16)] = 1;
            }
        }
        filter.copy_within(..filter.len() - TABLE_ENTRIES, TABLE_ENTRIES);
    }

    pub fn catch(&self, accesses: &[Access]) -> bool {
        self.list.iter().any(|watch| accesses.iter().any(|access| watch.catches(access)))
    }
}
