//! Undoing a few writes to the guest's memory, in a time that does not depend on its size.
//!
//! All writable pages are guarded as code is, and each is saved when its guard is first lifted.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::mem;

use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::{MADV_DONTNEED, PROT_READ};

use crate::AddressSpace;
use crate::address_space::protect_host;
use crate::sys::{self, Sysno};

/// Over all levels. Each costs a fault of some microseconds.
const MAX_SAVED_PAGES: usize = 2048;
/// Each costs a system call, and saved pages must not pass the kernel's limit on mappings.
const MAX_REGIONS: usize = 4096;

/// For each level, the slots that have what pages held when it began. Writable pages are guarded
/// unless the last has them.
pub type SavedPages = Vec<BTreeMap<Address, usize>>;

/// Room for saved pages. Memory that is merely freed would stay in every later checkpoint.
#[derive(Default)]
pub struct Slots {
    bytes: Vec<u8>,
    free: Vec<usize>,
}

impl Slots {
    const SIZE: usize = PAGE_SIZE as usize;

    fn take(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.bytes.reserve_exact(MAX_SAVED_PAGES * Self::SIZE - self.bytes.len());
            self.bytes.extend_from_slice(&[0; Self::SIZE]);
            self.bytes.len() / Self::SIZE - 1
        })
    }

    fn page(&mut self, slot: usize) -> &mut [u8] {
        &mut self.bytes[slot * Self::SIZE..][..Self::SIZE]
    }

    fn release(&mut self) {
        let start = sys::output(&mut self.bytes[..]);
        let end = (start + self.bytes.len() as u64) & !(PAGE_SIZE - 1);
        let start = start.next_multiple_of(PAGE_SIZE);
        let arguments = [start, end.saturating_sub(start), MADV_DONTNEED.into()];
        // SAFETY: it zeroes only whole pages within `bytes`.
        let _ = unsafe { sys::call(Sysno::madvise, arguments) };
        self.bytes.clear();
        self.free.clear();
    }
}

impl AddressSpace {
    /// Begins another level: a moment that [`Self::undo_writes`] can go back to, if that is cheap.
    ///
    /// [`Self::forget_writes`] must come before any change but a store to writable memory.
    pub fn remember_writes(&mut self) {
        self.close_bypass();
        let unguarded: Vec<Span> = match self.undo.last() {
            Some(saved) => saved.keys().map(|&page| Span::new(page, PAGE_SIZE)).collect(),
            None if self.regions().iter().nth(MAX_REGIONS).is_some() => return,
            None => (self.regions().iter())
                .filter_map(|(span, it)| it.protection.allows(Protection::WRITE).then_some(span))
                .collect(),
        };
        for run in unguarded.chunk_by(|low, high| low.end() == high.start) {
            let span = Span::between(run[0].start, run[run.len() - 1].end());
            protect_host(span, PROT_READ).expect("guarding adds no mappings");
            self.guarded.insert(span, ());
        }
        self.undo.push(BTreeMap::new());
    }

    /// How many levels there are. All are forgotten once too many pages are written.
    pub fn undo_levels(&self) -> usize {
        self.undo.len()
    }

    /// Lets memory be written at full speed again.
    pub fn forget_writes(&mut self) {
        if !mem::take(&mut self.undo).is_empty() {
            self.slots.release();
            self.expect_writes(Span::new(Address(0), u64::MAX));
        }
    }

    /// Puts back what was written since `level` began, which is then the last.
    pub fn undo_writes(&mut self, level: usize) {
        self.close_bypass();
        let (mut levels, mut slots) = (mem::take(&mut self.undo), mem::take(&mut self.slots));
        // What an earlier level saved replaces what a later one did.
        let mut saved = BTreeMap::new();
        for (page, slot) in levels.drain(level..).rev().flatten() {
            slots.free.extend(saved.insert(page, slot));
        }
        for (&page, &slot) in &saved {
            self.store(page, slots.page(slot));
        }
        levels.push(saved);
        (self.undo, self.slots) = (levels, slots);
    }

    pub(crate) fn save_for_undo(&mut self, pages: Span) {
        let Some(last) = self.undo.len().checked_sub(1) else { return };
        let count = self.undo.iter().map(BTreeMap::len).sum::<usize>() as u64;
        if count + pages.length / PAGE_SIZE > MAX_SAVED_PAGES as u64 {
            return self.forget_writes();
        }
        for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize).map(Address) {
            if !self.undo[last].contains_key(&page) {
                let mut slots = mem::take(&mut self.slots);
                let slot = slots.take();
                self.read(page, slots.page(slot));
                self.undo[last].insert(page, slot);
                self.slots = slots;
            }
        }
    }
}
