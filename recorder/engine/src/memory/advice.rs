//! Calls about memory that is already mapped: `madvise`, `msync`, `mincore` and locking.

use alloc::vec;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Backing, Effect, PAGE_SIZE, Span};
use linux_raw_sys::general::*;

use super::mapping::pages_at;
use crate::image::Image;

impl Image {
    /// Calls `action` for what is mapped in `span`, and then fails if that has a hole.
    fn for_each_part(
        &mut self,
        span: Span,
        mut action: impl FnMut(&mut Self, Span, Backing) -> Result<()>,
    ) -> Result {
        let parts: Vec<_> = self.machine.memory.regions().within(span).collect();
        for &(part, region) in &parts {
            action(self, part, region.backing)?;
        }
        let mapped: u64 = parts.iter().map(|(part, _)| part.length).sum();
        if mapped == span.length { Ok(0) } else { Err(Errno::ENOMEM) }
    }

    /// Makes a call that takes a range and changes no private contents, wherever `span` really is.
    fn ask_kernel(&self, call: Sysno, span: Span, argument: u64) -> Result<()> {
        self.memory.shared.divide(span).into_iter().try_for_each(|(part, live)| {
            // SAFETY: the range is the guest's.
            unsafe { sys::call(call, [live.unwrap_or(part.start.0), part.length, argument]) }
                .map(drop)
        })
    }

    pub(super) fn discard(&mut self, span: Span) -> Result<()> {
        self.machine.memory.discard(span)?;
        self.journal.effect(Effect::Discard(span));
        Ok(())
    }

    pub fn madvise(&mut self, address: u64, length: u64, advice: u32) -> Result {
        let span = pages_at(address, length).map_err(|_| Errno::EINVAL)?;
        // Guard regions and poisoned pages would fault where a replay does not.
        if advice > MADV_COLLAPSE || (5..MADV_FREE).contains(&advice) {
            return Err(Errno::EINVAL);
        }
        self.for_each_part(span, |image, part, backing| {
            let memory = &mut image.memory;
            match advice {
                MADV_FREE | MADV_WIPEONFORK if backing != Backing::Anonymous => {
                    return Err(Errno::EINVAL);
                }
                MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE if backing != Backing::Shared => {
                    image.discard(part)?
                }
                MADV_REMOVE if backing == Backing::Anonymous => return Err(Errno::EINVAL),
                MADV_REMOVE if backing != Backing::Shared => return Err(Errno::EACCES),
                MADV_DONTFORK => memory.not_forked.insert(part, ()),
                MADV_DOFORK => memory.not_forked.remove(part),
                MADV_WIPEONFORK => memory.wiped_on_fork.insert(part, ()),
                MADV_KEEPONFORK => memory.wiped_on_fork.remove(part),
                _ => {
                    if advice == MADV_POPULATE_WRITE {
                        image.machine.memory.expect_writes(part);
                    }
                    image.ask_kernel(Sysno::madvise, part, advice.into())?;
                }
            }
            Ok(())
        })
    }

    pub fn msync(&mut self, address: u64, length: u64, flags: u64) -> Result {
        self.for_each_part(pages_at(address, length)?, |image, part, _| {
            image.ask_kernel(Sysno::msync, part, flags)
        })
    }

    /// `mlock`, `mlock2` and `munlock`. Private pages are only brought in, since the kernel will
    /// not discard locked ones and a replay always does.
    pub fn lock_memory(&mut self, call: Sysno, address: u64, length: u64, flags: u64) -> Result {
        let span = Span::new(Address(address), length).pages();
        self.for_each_part(span, |image, part, backing| {
            image.ask_kernel(call, part, flags)?;
            if backing == Backing::Shared {
                Ok(())
            } else {
                image.ask_kernel(Sysno::munlock, part, 0)
            }
        })
    }

    /// A byte for each page of `span`, whose low bit says that it is resident.
    pub(super) fn residence(&self, span: Span) -> Result<Vec<u8>> {
        let mut pages = vec![0; (span.length / PAGE_SIZE) as usize];
        for (part, live) in self.memory.shared.divide(span) {
            let answers =
                sys::output(&mut pages[((part.start.0 - span.start.0) / PAGE_SIZE) as usize..]);
            // SAFETY: the kernel writes a byte for each page of the part.
            unsafe {
                sys::call(Sysno::mincore, [live.unwrap_or(part.start.0), part.length, answers])
            }?;
        }
        Ok(pages)
    }

    pub fn mincore(&mut self, address: u64, length: u64, answers: Address) -> Result {
        let span = pages_at(address, length)?;
        if self.machine.memory.regions().leading(span, |_| true) < span.length {
            return Err(Errno::ENOMEM);
        }
        self.store(answers, &self.residence(span)?).map(|()| 0)
    }
}
