//! The host binary's allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::ptr::{self, NonNull};

use backspool_trace_format::Span;
use talc::{OomHandler, Talc};

use crate::{layout, sys};

/// An allocator without a lock: only the holder of the run token may allocate or free.
///
/// That also makes it sound in the child of a `fork`.
pub struct Heap(UnsafeCell<Talc<Growth>>);

// SAFETY: the run token orders all uses.
unsafe impl Sync for Heap {}

struct Growth {
    mapped: u64,
    claimed: talc::Span,
}

impl OomHandler for Growth {
    fn handle_oom(talc: &mut Talc<Self>, wanted: Layout) -> Result<(), ()> {
        const STEP: u64 = 4 << 20;
        let Self { mapped, claimed } = talc.oom_handler;
        let more = (wanted.size() as u64 + 4096).next_multiple_of(STEP);
        if more > layout::HEAP.length - mapped {
            return Err(());
        }
        let base = ptr::with_exposed_provenance_mut(layout::HEAP.start.0 as usize);
        let whole = talc::Span::from_base_size(base, (mapped + more) as usize);
        // SAFETY: the heap's zone past `mapped` is unused, and becomes the allocator's alone.
        let claimed = unsafe {
            sys::map_zeros(Span::new(layout::HEAP.start + mapped, more), 0).map_err(drop)?;
            if mapped == 0 { talc.claim(whole)? } else { talc.extend(claimed, whole) }
        };
        talc.oom_handler = Self { mapped: mapped + more, claimed };
        Ok(())
    }
}

impl Heap {
    /// A heap that has not mapped anything yet.
    ///
    /// # Safety
    /// There may be only one, and its uses may not overlap in time.
    pub const unsafe fn new() -> Self {
        Self(UnsafeCell::new(Talc::new(Growth { mapped: 0, claimed: talc::Span::empty() })))
    }
}

// SAFETY: talc keeps the contract, given the exclusive access that `new` demands.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { (*self.0.get()).malloc(layout).map_or(ptr::null_mut(), NonNull::as_ptr) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe { (*self.0.get()).free(NonNull::new_unchecked(pointer), layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            let (talc, old) = (&mut *self.0.get(), NonNull::new_unchecked(pointer));
            if size <= layout.size() {
                talc.shrink(old, layout, size);
                return pointer;
            }
            talc.grow(old, layout, size).map_or(ptr::null_mut(), NonNull::as_ptr)
        }
    }
}
