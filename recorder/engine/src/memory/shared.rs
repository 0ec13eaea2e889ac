//! Where shared memory really is.
//!
//! At the guest's own address there is only a placeholder that faults. The real mapping is the
//! *live view*. Beside it lies a private copy of what the image has *seen* there, which is exactly
//! what a replay holds at the guest's address.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_runtime::{Live, RangeMap, layout};
use backspool_trace_format::{Address, Backing, Mapping, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::{MADV_DOFORK, MADV_DONTFORK, MAP_SHARED, PROT_READ};

use crate::image::Image;
use crate::kernel::Plain;

/// From a live view to its copy.
pub const TO_SEEN: u64 = layout::LIVE_TO_SEEN;
const LIVE_VIEWS: Span = Span::new(layout::SHARED_VIEWS.start, TO_SEEN);

#[derive(Default)]
pub struct Views {
    by_guest_address: RangeMap<Live>,
    taken: RangeMap<()>,
    /// The lengths of System V segments, by where they are attached.
    segments: BTreeMap<Address, u64>,
}

/// A live view's protection. It is read for instruction fetches too, and never run.
pub fn live_protection(protection: Protection) -> u32 {
    if protection == Protection::NONE {
        0
    } else {
        PROT_READ | u32::from(protection.0 & Protection::WRITE.0)
    }
}

impl Views {
    pub fn is_empty(&self) -> bool {
        self.by_guest_address.is_empty()
    }

    #[inline]
    pub fn touches(&self, span: Span) -> bool {
        !self.is_empty() && self.by_guest_address.touches(span)
    }

    pub fn live_address(&self, address: Address) -> Option<u64> {
        self.by_guest_address.at(address).map(|(_, live)| live.0)
    }

    /// The live address of `span`, if it lies in one view.
    pub fn live_span(&self, span: Span) -> Option<u64> {
        let (part, live) = self.by_guest_address.at(span.start)?;
        (part.length >= span.length).then_some(live.0)
    }

    /// The shared parts of `span`, with their live addresses.
    pub fn within(&self, span: Span) -> Vec<(Span, u64)> {
        self.by_guest_address.within(span).map(|(part, live)| (part, live.0)).collect()
    }

    /// All of `span`, in parts that are private or have a live address.
    pub fn divide(&self, span: Span) -> Vec<(Span, Option<u64>)> {
        let (mut parts, mut reached) = (Vec::new(), span.start);
        for (part, live) in self.by_guest_address.within(span) {
            parts.extend([(Span::between(reached, part.start), None), (part, Some(live.0))]);
            reached = part.end();
        }
        parts.push((Span::between(reached, span.end()), None));
        parts.retain(|(part, _)| part.length > 0);
        parts
    }

    /// The arguments of a call with those that point into shared memory sent to its live view, if any do.
    pub fn rebased(&self, arguments: [u64; 6]) -> Option<[u64; 6]> {
        let live = |argument| self.live_address(Address(argument)).unwrap_or(argument);
        (!self.is_empty()).then(|| arguments.map(live)).filter(|rebased| *rebased != arguments)
    }

    /// All of `span` in parts, each with where the contents that a replay has there can be read.
    pub fn as_replayed(&self, span: Span) -> impl Iterator<Item = (Span, Address)> + use<> {
        self.divide(span)
            .into_iter()
            .map(|(part, live)| (part, live.map_or(part.start, |live| Address(live + TO_SEEN))))
    }

    /// Calls `fork` so that the copy lacks the real shared memory. Even for a moment, that would
    /// keep a file locked or open for writing.
    pub fn without_live_views<T>(&self, fork: impl FnOnce() -> T) -> T {
        let advise = |advice: u32| {
            let arguments = [LIVE_VIEWS.start.0, LIVE_VIEWS.length, advice.into()];
            // SAFETY: that zone holds nothing else. The gaps in it make the call fail at its end.
            let _ = (!self.is_empty()).then(|| unsafe { sys::call(Sysno::madvise, arguments) });
        };
        advise(MADV_DONTFORK);
        let result = fork();
        advise(MADV_DOFORK);
        result
    }

    /// Drops the views of whatever was at `span`.
    pub(super) fn remove(&mut self, span: Span) {
        for (part, live) in self.within(span) {
            self.release(Span::new(Address(live), part.length));
        }
        self.by_guest_address.remove(span);
    }

    fn release(&mut self, view: Span) {
        for start in [view.start, view.start + TO_SEEN] {
            // SAFETY: nothing refers to the view any more.
            let _ = unsafe { sys::unmap(Span::new(start, view.length)) };
        }
        self.taken.remove(view);
    }
}

impl Image {
    /// Makes `span` shared memory. `attach` maps the real thing at the place that it is given.
    pub(super) fn map_shared(
        &mut self,
        span: Span,
        protection: Protection,
        attach: impl FnOnce(Span) -> Result<()>,
    ) -> Result<()> {
        // Huge pages need the alignment, and the gap keeps two views from looking like one.
        const ALIGNMENT: u64 = 2 << 20;
        let Some(room) =
            self.memory.shared.taken.highest_gap(LIVE_VIEWS, span.length + 2 * ALIGNMENT)
        else {
            self.warn("over 192 GiB of shared mappings cannot be recorded: the next one fails with ENOMEM");
            return Err(Errno::ENOMEM);
        };
        let view = Span::new(Address((room.start.0 + 1).next_multiple_of(ALIGNMENT)), span.length);
        attach(view)?;
        // SAFETY: the place is the copy's own.
        let mapped = unsafe { sys::map_zeros(Span::new(view.start + TO_SEEN, view.length), 0) }
            .and_then(|()| {
                self.map(Mapping { span, protection, backing: Backing::Shared }, None, 0)
            });
        let views = &mut self.memory.shared;
        mapped.inspect_err(|_| views.release(view))?;
        views.taken.insert(view, ());
        views.by_guest_address.insert(span, Live(view.start.0));
        // SAFETY: `forget` tells the machine before it drops a view.
        unsafe { self.machine.expect_shared(span, Live(view.start.0)) };
        Ok(())
    }

    /// Lets translated code use the page of `address` by itself, as far as it can.
    pub(super) fn locate_page(&mut self, address: Address) {
        let reach = Span::new(address, 1 + PAGE_SIZE);
        let (live, is_writable) = match self.memory.shared.by_guest_address.at(address) {
            // An operand may run on into the next page.
            Some((view, live)) => {
                let reach = Span::new(address, reach.length.min(view.length));
                (live.0, self.machine.memory.accessible(reach, Protection::WRITE) == reach.length)
            }
            None => (address.0, true),
        };
        // SAFETY: a gap follows each view, and any change to one has the pages forgotten.
        unsafe { self.machine.locate_page(address, live, is_writable) };
    }

    pub fn shmat(&mut self, &[id, address, flags, ..]: &[u64; 6]) -> Result {
        const IPC_STAT: u64 = 2;
        const READ_ONLY: u64 = 0o10000;
        const ROUND: u64 = 0o20000;
        const REPLACE: u64 = 0o40000;
        const EXECUTE: u64 = 0o100000;
        let mut status = <[u64; 14]>::zeroed();
        // SAFETY: the kernel writes only a `shmid64_ds`.
        unsafe { sys::call(Sysno::shmctl, [id, IPC_STAT, sys::output(&mut status)]) }?;
        let length = status[6].next_multiple_of(PAGE_SIZE);
        let address = if flags & ROUND == 0 { address } else { address & !(PAGE_SIZE - 1) };
        let span = match address {
            0 if flags & REPLACE == 0 => self.find_room(Address(0), length, MAP_SHARED)?,
            _ => Span::new(Address(address), length),
        };
        let is_taken = flags & REPLACE == 0 && self.machine.memory.occupied().touches(span);
        if span.start.0 == 0 || !span.start.0.is_multiple_of(PAGE_SIZE) || is_taken {
            return Err(Errno::EINVAL);
        }
        let protection = Protection(
            if flags & READ_ONLY == 0 { 3 } else { 1 } | if flags & EXECUTE == 0 { 0 } else { 4 },
        );
        self.map_shared(span, protection, |view| {
            // SAFETY: the view's place is free.
            unsafe { sys::call(Sysno::shmat, [id, view.start.0, flags & READ_ONLY]) }.map(drop)
        })?;
        self.memory.shared.segments.insert(span.start, length);
        Ok(span.start.0)
    }

    pub fn shmdt(&mut self, address: Address) -> Result {
        let length = self.memory.shared.segments.remove(&address).ok_or(Errno::EINVAL)?;
        let parts = self.memory.shared.within(Span::new(address, length));
        if parts.is_empty() {
            return Err(Errno::EINVAL);
        }
        parts.into_iter().try_for_each(|(part, _)| self.unmap(part)).map(|()| 0)
    }
}
