//! The host binary's allocator.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use backspool_trace_format::Span;
use talc::base::Talc;
use talc::base::binning::Binning;
use talc::cell::TalcSyncCell;
use talc::source::Source;
use talc::{DefaultBinning, TalcCell};

use crate::{layout, sys};

/// An allocator without a lock: only the holder of the run token may allocate or free.
///
/// That also makes it sound in the child of a `fork`.
pub type Heap = TalcSyncCell<Growth, DefaultBinning>;

/// A heap that has not mapped anything yet.
///
/// # Safety
/// There may be only one, and its uses may not overlap in time.
pub const unsafe fn empty() -> Heap {
    // SAFETY: the caller orders all uses.
    unsafe { Heap::new(TalcCell::new(Growth { mapped: 0, claimed_end: None })) }
}

/// Maps more of the heap's zone as it is needed.
#[derive(Debug)]
pub struct Growth {
    mapped: u64,
    claimed_end: Option<NonNull<u8>>,
}

// SAFETY: growing allocates nothing.
unsafe impl Source for Growth {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, wanted: Layout) -> Result<(), ()> {
        const STEP: u64 = 4 << 20;
        let Self { mapped, claimed_end } = talc.source;
        let more = (wanted.size() as u64 + 4096).next_multiple_of(STEP);
        if more > layout::HEAP.length - mapped {
            return Err(());
        }
        let base = ptr::with_exposed_provenance_mut::<u8>(layout::HEAP.start.0 as usize);
        let size = (mapped + more) as usize;
        // SAFETY: the heap's zone past `mapped` is unused, and becomes the allocator's alone.
        let end = unsafe {
            sys::map_zeros(Span::new(layout::HEAP.start + mapped, more), 0).map_err(drop)?;
            match claimed_end {
                None => talc.claim(base, size).ok_or(())?,
                Some(end) => talc.extend(end, base.add(size)),
            }
        };
        talc.source = Self { mapped: mapped + more, claimed_end: Some(end) };
        Ok(())
    }
}
