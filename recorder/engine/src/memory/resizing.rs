//! Mappings that change size: `mremap`, the program break and the main stack.

use alloc::boxed::Box;
use alloc::vec::Vec;

use backspool_runtime::layout;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{
    Address, Backing, Effect, Mapping, PAGE_SIZE, Protection, Remap, Span,
};
use linux_raw_sys::general::{
    MAP_SHARED, MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE, RLIMIT_STACK,
};

use super::mapping::pages_at;
use crate::image::Image;
use crate::kernel;

/// What the main stack gets when its limit is higher.
const LARGEST_STACK: u64 = 16 << 30;

impl Image {
    fn is_free(&self, span: Span) -> bool {
        !self.machine.memory.occupied().touches(span)
    }

    pub fn mremap(
        &mut self,
        &[address, old_length, new_length, flags, target, _]: &[u64; 6],
    ) -> Result {
        let has = |flag: u32| flags & u64::from(flag) != 0;
        let from = pages_at(address, old_length).map_err(|_| Errno::EINVAL)?;
        let length = pages_at(0, new_length).map_err(|_| Errno::EINVAL)?.length;
        let (must_move, keep_source) =
            (has(MREMAP_FIXED | MREMAP_DONTUNMAP), has(MREMAP_DONTUNMAP));
        if flags >> 3 != 0
            || length == 0
            || must_move && !has(MREMAP_MAYMOVE)
            || keep_source && length != from.length
        {
            return Err(Errno::EINVAL);
        }
        let (whole, region) = self.machine.memory.regions().at(from.start).ok_or(Errno::EFAULT)?;
        if !must_move && length <= from.length {
            return self.unmap(Span::between(from.start + length, from.end())).map(|()| address);
        }
        let live = self.memory.shared.live_span(from);
        if whole.length < from.length || region.backing == Backing::Shared && live.is_none() {
            return Err(Errno::EFAULT);
        }
        if from.length == 0 && live.is_none() {
            return Err(Errno::EINVAL);
        }
        let is_data = region.protection.allows(Protection::WRITE) && live.is_none();
        self.check_memory_limits(
            if keep_source { Span::default() } else { from },
            length,
            is_data,
        )?;
        let to = if has(MREMAP_FIXED) {
            let to = pages_at(target, length)?;
            if to.intersection(from).is_some() {
                return Err(Errno::EINVAL);
            }
            self.check_fixed(to)?;
            self.unmap(to)?;
            to
        } else if !must_move && self.is_free(Span::new(from.end(), length - from.length)) {
            Span::new(from.start, length)
        } else if has(MREMAP_MAYMOVE) {
            self.find_room(Address(0), length, if live.is_some() { MAP_SHARED } else { 0 })?
        } else {
            return Err(Errno::ENOMEM);
        };
        match live {
            Some(live) => {
                self.remap_shared(Remap { from, to, keep_source }, live, region.protection)?
            }
            None => self.remap_private(Remap { from, to, keep_source })?,
        }
        Ok(to.start.0)
    }

    fn remap_private(&mut self, remap: Remap) -> Result<()> {
        let Remap { from, to, keep_source } = remap;
        self.clock.give_way_to(to);
        self.machine.memory.remap(remap)?;
        self.journal.effect(Effect::Remap(Box::new(remap)));
        let advised = [&self.memory.not_forked, &self.memory.wiped_on_fork]
            .map(|advice| advice.touches(from));
        if to.start != from.start && !keep_source {
            self.forget(from);
        }
        for (advice, applies) in
            [&mut self.memory.not_forked, &mut self.memory.wiped_on_fork].into_iter().zip(advised)
        {
            if applies {
                advice.insert(to, ());
            }
        }
        Ok(())
    }

    /// Maps the same pages anew, as memory that the image has not seen.
    fn remap_shared(
        &mut self,
        Remap { from, to, keep_source }: Remap,
        live: u64,
        protection: Protection,
    ) -> Result<()> {
        self.map_shared(to, protection, |view| {
            let how = u64::from(MREMAP_MAYMOVE | MREMAP_FIXED);
            // SAFETY: the view's place is free, and the old view is about to be dropped.
            let remap = |length| unsafe {
                sys::call(Sysno::mremap, [live, length, view.length, how, view.start.0])
            };
            // With an old length of zero it only adds a mapping, which a private file does not allow.
            remap(0)
                .or_else(|errno| if keep_source { Err(errno) } else { remap(from.length) })
                .map(drop)
        })?;
        if to.start == from.start || keep_source { Ok(()) } else { self.unmap(from) }
    }

    pub fn brk(&mut self, wanted: Address) -> u64 {
        let heap = self.memory.heap;
        let [old_end, new_end] =
            [heap.end(), wanted].map(|end| Span::between(heap.start, end).pages().end());
        let growth = Span::between(old_end, new_end);
        let is_done = match new_end.cmp(&old_end) {
            _ if wanted < heap.start => false,
            core::cmp::Ordering::Less => self.unmap(Span::between(new_end, old_end)).is_ok(),
            core::cmp::Ordering::Equal => true,
            core::cmp::Ordering::Greater => {
                let mapping = Mapping {
                    span: growth,
                    protection: Protection::READ_WRITE,
                    backing: Backing::Anonymous,
                };
                self.is_free(Span::new(old_end, growth.length.saturating_add(PAGE_SIZE)))
                    && self.check_memory_limits(growth, growth.length, true).is_ok()
                    && self.map(mapping, None, 0).is_ok()
            }
        };
        if is_done {
            self.memory.heap = Span::between(heap.start, wanted);
        }
        self.memory.heap.end().0
    }

    /// Gives the main stack all the room that its limit allows, and at least `needed` bytes.
    pub fn extend_stack(&mut self, needed: u64, protection: Protection) -> Result<()> {
        let size = (kernel::limit(RLIMIT_STACK).min(LARGEST_STACK) & !(PAGE_SIZE - 1))
            .max(needed.next_multiple_of(PAGE_SIZE));
        let top = layout::MAIN_STACK.end();
        let mut growth = Span::between(top - size, top - self.memory.stack.length);
        if growth.length == 0 || self.machine.memory.regions().touches(growth) {
            return Ok(());
        }
        // The host's vDSO can lie anywhere. It gives way, unless the kernel has sealed it.
        if let Err(errno) = self.map_zeros(growth, protection) {
            let vdso = self.clock.vdso.intersection(growth).ok_or(errno)?;
            growth = Span::between(vdso.end(), growth.end());
            self.map_zeros(growth, protection)?;
        }
        self.memory.stack = Span::between(growth.start, top);
        Ok(())
    }

    /// Does to the memory of a forked child what its parent advised.
    pub fn apply_fork_advice(&mut self) {
        for span in self.memory.not_forked.iter().map(|part| part.0).collect::<Vec<_>>() {
            let _ = self.unmap(span);
        }
        for span in self.memory.wiped_on_fork.iter().map(|part| part.0).collect::<Vec<_>>() {
            let _ = self.discard(span);
        }
    }
}
