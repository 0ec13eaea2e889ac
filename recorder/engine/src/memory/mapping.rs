//! `mmap`, `munmap` and `mprotect`. The engine picks every address itself.

use alloc::boxed::Box;

use backspool_runtime::layout;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Backing, Effect, Mapping, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::*;

use super::files::Source;
use super::shared::live_protection;
use crate::image::Image;
use crate::kernel;

const HUGE_PAGE: u64 = 2 << 20;
/// The usual `vm.mmap_min_addr`.
const LOWEST_ADDRESS: u64 = 0x1_0000;
const ADDRESS_LIMIT: u64 = (1 << 47) - PAGE_SIZE;
const ZERO_DEVICE: u64 = 0x105;
/// The flags that change no contents, and go to the kernel.
const HARMLESS_FLAGS: u32 = MAP_NORESERVE | MAP_POPULATE | MAP_STACK | MAP_NONBLOCK;

/// The whole pages from `address`, which must start one, that hold `length` bytes.
pub(super) fn pages_at(address: u64, length: u64) -> Result<Span> {
    if !address.is_multiple_of(PAGE_SIZE) {
        return Err(Errno::EINVAL);
    }
    let length = length
        .checked_next_multiple_of(PAGE_SIZE)
        .filter(|&length| address.checked_add(length).is_some());
    Ok(Span::new(Address(address), length.ok_or(Errno::ENOMEM)?))
}

impl Image {
    /// Maps over whatever is there, and logs it.
    pub fn map(&mut self, mapping: Mapping, file: Option<i32>, flags: u32) -> Result<()> {
        self.clock.give_way_to(mapping.span);
        self.machine.memory.map_with_flags(mapping, file, flags)?;
        self.forget(mapping.span);
        self.journal.effect(Effect::Map(Box::new(mapping)));
        Ok(())
    }

    pub fn map_zeros(&mut self, span: Span, protection: Protection) -> Result<()> {
        self.map(Mapping { span, protection, backing: Backing::Anonymous }, None, MAP_NORESERVE)
    }

    /// Drops what is known of memory that has been replaced.
    pub(super) fn forget(&mut self, span: Span) {
        self.forget_marks(span);
        if self.memory.shared.touches(span) {
            self.machine.forget_shared(span);
            self.memory.shared.remove(span);
        }
        self.memory.not_forked.remove(span);
        self.memory.wiped_on_fork.remove(span);
    }

    /// Unmaps what the guest has in `span`, and logs it.
    pub(super) fn unmap(&mut self, span: Span) -> Result<()> {
        for part in layout::guest_parts(span) {
            if self.machine.memory.regions().touches(part) {
                self.clock.give_way_to(part);
                self.machine.memory.unmap(part)?;
                self.forget(part);
                self.journal.effect(Effect::Unmap(part));
            }
        }
        Ok(())
    }

    /// Picks a free place for a mapping with these `mmap` flags: at `hint` if that is one.
    pub fn find_room(&self, hint: Address, length: u64, flags: u32) -> Result<Span> {
        let occupied = self.machine.memory.occupied();
        let hinted = Span::new(Address((hint.0 & !(PAGE_SIZE - 1)).max(LOWEST_ADDRESS)), length);
        if hint.0 >= PAGE_SIZE && !occupied.touches(hinted) && hinted.end().0 <= ADDRESS_LIMIT {
            return Ok(hinted);
        }
        let zones: &[Span] = match flags {
            _ if flags & MAP_32BIT != 0 => &[layout::LOW_MAPPINGS],
            _ if flags & MAP_SHARED != 0 => &[layout::SHARED_MAPPINGS, layout::MAPPINGS],
            // Only a dynamic loader still passes this flag.
            _ if flags & MAP_DENYWRITE != 0 => &[layout::LIBRARIES, layout::MAPPINGS],
            _ => &[layout::MAPPINGS, Span::between(Address(1 << 32), layout::LIBRARIES.start)],
        };
        let alignment = if length.is_multiple_of(HUGE_PAGE) { HUGE_PAGE } else { PAGE_SIZE };
        let padded = length.saturating_add(alignment - PAGE_SIZE);
        let room = zones
            .iter()
            .find_map(|&zone| occupied.highest_gap(zone, padded))
            .ok_or(Errno::ENOMEM)?;
        Ok(Span::new(Address(room.start.0.next_multiple_of(alignment)), length))
    }

    /// Checks a place that the guest insists on.
    pub(super) fn check_fixed(&mut self, span: Span) -> Result<()> {
        if span.end().0 > ADDRESS_LIMIT {
            return Err(Errno::ENOMEM);
        }
        if layout::is_reserved(span) {
            self.warn("a fixed mapping over the recorder's own addresses fails with ENOMEM");
            return Err(Errno::ENOMEM);
        }
        Ok(())
    }

    /// The status of a file that is to be mapped, or `None` if it stands for anonymous memory.
    fn mappable_file(&mut self, descriptor: i32) -> Result<Option<stat>> {
        let status = kernel::status(descriptor)?;
        match kernel::file_type(&status) {
            S_IFREG => Ok(Some(status)),
            S_IFCHR if status.st_rdev == ZERO_DEVICE => Ok(None),
            S_IFDIR | S_IFIFO => Err(Errno::ENODEV),
            _ => {
                self.warn("device memory cannot be recorded: mapping it fails with ENODEV");
                Err(Errno::ENODEV)
            }
        }
    }

    pub fn mmap(
        &mut self,
        &[address, length, protection, flags, descriptor, offset]: &[u64; 6],
    ) -> Result {
        let (protection, flags, descriptor) =
            (Protection(protection as u8 & 7), flags as u32, descriptor as i32);
        if !offset.is_multiple_of(PAGE_SIZE) {
            return Err(Errno::EINVAL);
        }
        let file = if flags & MAP_ANONYMOUS == 0 { self.mappable_file(descriptor)? } else { None };
        if length == 0
            || !matches!(flags & MAP_TYPE, MAP_SHARED | MAP_PRIVATE | MAP_SHARED_VALIDATE)
        {
            return Err(Errno::EINVAL);
        }
        // As on a machine where no huge pages are set aside.
        if flags & MAP_HUGETLB != 0 {
            return Err(Errno::ENOMEM);
        }
        let is_library = flags & MAP_DENYWRITE != 0;
        let is_live = flags & MAP_SHARED != 0
            || file.is_some_and(|status| !is_library && self.is_volatile_data(descriptor, &status));
        let span = if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) == 0 {
            let zone = flags | if is_live { MAP_SHARED } else { 0 };
            self.find_room(Address(address), pages_at(0, length)?.length, zone)?
        } else {
            let span = pages_at(address, length)?;
            if flags & MAP_FIXED_NOREPLACE != 0
                && (self.machine.memory.regions().touches(span) || layout::is_reserved(span))
            {
                return Err(Errno::EEXIST);
            }
            self.check_fixed(span)?;
            span
        };
        let is_data = protection.allows(Protection::WRITE) && flags & MAP_SHARED == 0;
        self.check_memory_limits(span, span.length, is_data)?;
        if is_live {
            let flags = flags & !(MAP_FIXED_NOREPLACE | MAP_32BIT);
            self.map_shared(span, protection, |view| {
                // SAFETY: the view's place is free.
                unsafe { sys::map_at(view, live_protection(protection), flags, descriptor, offset) }
            })?;
        } else if let Some(status) = file {
            let source = self.offer_file(descriptor, &status)?;
            self.map_file(span, protection, &source, offset, flags & HARMLESS_FLAGS)?;
        } else {
            self.map(
                Mapping { span, protection, backing: Backing::Anonymous },
                None,
                flags & HARMLESS_FLAGS,
            )?;
        }
        Ok(span.start.0)
    }

    pub fn map_file(
        &mut self,
        span: Span,
        protection: Protection,
        source: &Source,
        offset: u64,
        flags: u32,
    ) -> Result<()> {
        self.map(
            Mapping { span, protection, backing: source.backing(offset) },
            Some(source.descriptor()),
            flags,
        )?;
        if protection.allows(Protection::EXECUTE) {
            self.add_marks(span, offset, &source.marks());
        }
        Ok(())
    }

    pub fn munmap(&mut self, address: u64, length: u64) -> Result {
        let span = pages_at(address, length).map_err(|_| Errno::EINVAL)?;
        if length == 0 || span.end().0 > ADDRESS_LIMIT {
            return Err(Errno::EINVAL);
        }
        self.unmap(span).map(|()| 0)
    }

    pub fn mprotect(&mut self, address: u64, length: u64, bits: u64) -> Result {
        let mut span = pages_at(address, length)?;
        if span.length == 0 {
            return Ok(0);
        }
        if bits & u64::from(PROT_GROWSDOWN) != 0 && self.memory.stack.contains(span.start) {
            span = Span::between(self.memory.stack.start, span.end());
        } else if bits & !u64::from(7 | PROT_SEM) != 0 {
            return Err(Errno::EINVAL);
        }
        let protection = Protection(bits as u8 & 7);
        // The kernel too changes what comes before a hole.
        let mapped = Span::new(span.start, self.machine.memory.regions().leading(span, |_| true));
        for (part, live) in self.memory.shared.divide(mapped) {
            if let Some(live) = live {
                self.machine.forget_located_pages();
                // SAFETY: it is a live view.
                unsafe {
                    sys::call(
                        Sysno::mprotect,
                        [live, part.length, live_protection(protection).into()],
                    )
                }?;
            }
            let changed = self.machine.memory.protect(part, protection);
            let done = self
                .machine
                .memory
                .regions()
                .leading(part, |region| region.protection == protection);
            if done > 0 {
                self.journal
                    .effect(Effect::Protect(Box::new((Span::new(part.start, done), protection))));
            }
            changed?;
        }
        if mapped == span { Ok(0) } else { Err(Errno::ENOMEM) }
    }
}
