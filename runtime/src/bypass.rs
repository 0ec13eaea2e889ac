//! A second, writable mapping of one guarded page, at [`abi::BYPASS`].
//!
//! Only shared memory can be mapped twice, so a shared page stands in for the guest's own, which
//! waits nearby. It must be put back before a fork, and before its mapping changes.

use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use backspool_translator::abi;
use linux_raw_sys::general::{
    MAP_ANONYMOUS, MAP_SHARED, MREMAP_FIXED, MREMAP_MAYMOVE, PROT_READ, PROT_WRITE,
};

use crate::address_space::move_host;
use crate::sys::{self, Sysno};
use crate::{AddressSpace, faults};

const SECOND: Span = Span::new(Address(abi::BYPASS), PAGE_SIZE);
const SET_ASIDE: Span = Span::new(Address(abi::BYPASS + 2 * PAGE_SIZE), PAGE_SIZE);

/// Returns whether all of the page could be copied.
fn copy_page(from: Span, to: Span) -> bool {
    // SAFETY: both are guest memory or its stand-in.
    unsafe { faults::copy(to.start.0, from.start.0, PAGE_SIZE) == PAGE_SIZE }
}

impl AddressSpace {
    /// Maps the page at `start` a second time, if it is writable and can hold no code.
    pub(crate) fn open_bypass(&mut self, start: Address) -> bool {
        let page = Span::new(start, PAGE_SIZE);
        if self.bypassed == Some(page) {
            return true;
        }
        self.close_bypass();
        if self.accessible(page, Protection::WRITE) == 0
            || self.accessible(page, Protection::EXECUTE) > 0
        {
            return false;
        }
        // That saves it for an undo, which will not hear of the stores to come.
        self.expect_writes(page);
        let how = u64::from(MREMAP_MAYMOVE | MREMAP_FIXED);
        // SAFETY: a replay has nothing else at these two addresses.
        let mapped = unsafe {
            sys::map_at(SECOND, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
        };
        if mapped.is_ok()
            && copy_page(page, SECOND)
            && move_host(page, SET_ASIDE.start, 0, 0).is_ok()
        {
            self.bypassed = Some(page);
            // SAFETY: with an old length of zero it fills the gap just made, and unmaps nothing.
            if unsafe { sys::call(Sysno::mremap, [abi::BYPASS, 0, PAGE_SIZE, how, start.0]) }
                .is_ok()
            {
                return true;
            }
            self.close_bypass();
        } else {
            // SAFETY: as above.
            let _ = unsafe { sys::unmap(SECOND) };
        }
        false
    }

    /// Leaves no memory that a fork would share.
    pub fn close_bypass(&mut self) {
        if let Some(page) = self.bypassed.take() {
            assert!(copy_page(SECOND, SET_ASIDE), "both pages are writable");
            move_host(SET_ASIDE, page.start, 0, 0).expect("the page goes where it was");
            // SAFETY: translated code is not let run until it is mapped again.
            unsafe { sys::unmap(SECOND) }.expect("it is a whole mapping");
            self.guarded.remove(page);
        }
    }

    pub(crate) fn close_bypass_in(&mut self, span: Span) {
        if self.bypassed.is_some_and(|page| page.intersection(span).is_some()) {
            self.close_bypass();
        }
    }
}
