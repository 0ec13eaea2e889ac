//! What translated code is told about where shared memory is.

use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use backspool_translator::abi;

use super::Machine;
use crate::range_map::Piece;

type Table = [u64; abi::TABLE_ENTRIES];

/// Where shared memory really is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live(pub u64);

impl Piece for Live {
    fn advanced(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl Machine {
    /// Tells translated code that `span` is hidden shared memory from now on.
    ///
    /// # Safety
    /// The view at `live` and its copy must stay until [`Self::forget_shared`].
    pub unsafe fn expect_shared(&mut self, span: Span, live: Live) {
        let filter: &mut [u8; abi::TABLE_ENTRIES] = self.fixed(abi::SHARED_FILTER);
        let first = span.start.0.saturating_sub(abi::WATCH_REACH) >> 32;
        filter[first as usize..=(span.end().0 >> 32) as usize].fill(1);
        self.cache.directory.live_views.insert(span, live);
        self.forget_located_pages();
    }

    /// Undoes [`Self::expect_shared`].
    pub fn forget_shared(&mut self, span: Span) {
        self.cache.directory.live_views.remove(span);
        self.shared_code.remove(span);
        self.forget_located_pages();
    }

    /// Notes that code was translated from `span`. If that is shared, stores there must now leave
    /// translated code, and end in [`Self::shared_memory_changed`].
    pub(super) fn guard_shared_code(&mut self, span: Span) {
        let pages = span.pages();
        if self.cache.directory.live_views.touches(span)
            && self.shared_code.leading(pages, |()| true) < pages.length
        {
            self.shared_code.insert(pages, ());
            let mut regions = self.memory.regions().within(pages);
            if regions.any(|(_, region)| region.protection.allows(Protection::WRITE)) {
                drop(regions);
                self.forget_located_pages();
            }
        }
    }

    /// Drops any code that was translated from what the image had seen at `span`.
    pub fn shared_memory_changed(&mut self, span: Span) {
        if self.shared_code.touches(span) {
            self.memory.stale_code.push(span);
        }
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
        let reach = Span::new(Address(page * PAGE_SIZE), PAGE_SIZE + abi::WATCH_REACH);
        let is_writable = is_writable && !self.shared_code.touches(reach);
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
