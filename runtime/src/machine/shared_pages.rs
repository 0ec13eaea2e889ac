//! What translated code is told about where shared memory is.

use backspool_trace_format::{Address, PAGE_SIZE, Span};
use backspool_translator::abi;

use super::Machine;

type Table = [u64; abi::TABLE_ENTRIES];

impl Machine {
    /// Tells translated code that `span` may hold hidden shared memory from now on.
    pub fn expect_shared(&mut self, span: Span) {
        let filter: &mut [u8; abi::TABLE_ENTRIES] = self.fixed(abi::SHARED_FILTER);
        let first = span.start.0.saturating_sub(abi::WATCH_REACH) >> 32;
        filter[first as usize..=(span.end().0 >> 32) as usize].fill(1);
        self.forget_located_pages();
    }

    /// Lets translated code use the page of `address` by itself: in its live view, at `live` for
    /// that address, or as private memory if that is `address` itself.
    ///
    /// # Safety
    /// A live view must have its copy, and stay as it is until [`Self::forget_located_pages`].
    /// The page after it must be of the same view and allow as much, or else fault.
    pub unsafe fn locate_page(&mut self, address: Address, live: u64, is_writable: bool) {
        let page = address.0 / PAGE_SIZE;
        let (index, tag) = (page as u16, (page << 16).wrapping_neg());
        if self.fixed::<Table>(abi::SHARED_READ_TAGS)[usize::from(index)] == 0 && tag != 0 {
            self.located_pages.push(index);
        }
        let entries = [tag, if is_writable { tag } else { 0 }, live.wrapping_sub(address.0)];
        self.set_entries(index, entries);
    }

    /// Undoes every [`Self::locate_page`].
    pub fn forget_located_pages(&mut self) {
        while let Some(index) = self.located_pages.pop() {
            self.set_entries(index, [0; 3]);
        }
    }

    fn set_entries(&mut self, index: u16, entries: [u64; 3]) {
        let tables = [abi::SHARED_READ_TAGS, abi::SHARED_WRITE_TAGS, abi::SHARED_DISTANCES];
        for (table, entry) in tables.into_iter().zip(entries) {
            self.fixed::<Table>(table)[usize::from(index)] = entry;
        }
    }
}
