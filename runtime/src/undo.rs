//! Undoing a few writes to the guest's memory, in a time that does not depend on its size.
//!
//! All writable pages are guarded as code is, and each is saved when its guard is first lifted.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::PROT_READ;

use crate::AddressSpace;
use crate::address_space::protect_host;

/// Each costs a fault of about 10 µs.
const MAX_SAVED_PAGES: usize = 384;
/// Each costs a system call, and saved pages must not pass the kernel's limit on mappings.
const MAX_REGIONS: usize = 4096;

pub type SavedPages = BTreeMap<Address, Box<[u8]>>;

impl AddressSpace {
    /// Makes now the moment that [`Self::undo_writes`] goes back to, if that is cheap.
    ///
    /// [`Self::forget_writes`] must come before any change but a store to writable memory.
    pub fn remember_writes(&mut self) {
        self.undo = None;
        if self.regions().iter().nth(MAX_REGIONS).is_some() {
            return self.forget_writes();
        }
        let writable =
            self.regions().iter().filter(|part| part.1.protection.allows(Protection::WRITE));
        for span in writable.map(|part| part.0).collect::<Vec<_>>() {
            protect_host(span, PROT_READ).expect("whole mappings can be protected");
            self.guarded.insert(span, ());
        }
        self.undo = Some(SavedPages::new());
    }

    /// Whether writes can be undone. That ends by itself once too many pages are written.
    pub fn remembers_writes(&self) -> bool {
        self.undo.is_some()
    }

    /// Lets memory be written at full speed again.
    pub fn forget_writes(&mut self) {
        self.undo = None;
        self.expect_writes(Span::new(Address(0), u64::MAX));
    }

    /// Puts back what was written since [`Self::remember_writes`]. It can be done again and again.
    pub fn undo_writes(&mut self) {
        let Some(saved) = self.undo.take() else { return };
        for (&page, bytes) in &saved {
            self.store(page, bytes);
        }
        self.undo = Some(saved);
    }

    pub(crate) fn save_for_undo(&mut self, pages: Span) {
        let Some(mut saved) = self.undo.take() else { return };
        for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize).map(Address) {
            if saved.len() >= MAX_SAVED_PAGES {
                return self.forget_writes();
            }
            saved.entry(page).or_insert_with(|| {
                let mut bytes = vec![0; PAGE_SIZE as usize];
                self.read(page, &mut bytes);
                bytes.into()
            });
        }
        self.undo = Some(saved);
    }
}
