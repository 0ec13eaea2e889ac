//! The guest's memory: what is mapped where, and reading and writing it without faulting.
//!
//! Guest memory is real memory of this process at the guest's own addresses, with two differences.
//! Nothing is executable, since only translations run. And a writable page is *guarded*, read-only
//! on the host, while it holds translated code: a store to it faults, and the code is dropped.

use alloc::vec::Vec;

use backspool_trace_format::{
    Address, Backing, FileOffset, Mapping, PAGE_SIZE, Protection, Remap, Span,
};
use linux_raw_sys::general::{
    BUS_ADRERR, MADV_DONTNEED, MAP_ANONYMOUS, MAP_NORESERVE, MAP_PRIVATE, MREMAP_DONTUNMAP,
    MREMAP_FIXED, MREMAP_MAYMOVE, PROT_NONE, PROT_READ, PROT_WRITE, SEGV_ACCERR, SEGV_MAPERR,
    SIGBUS, SIGSEGV,
};

use crate::faults::{self, Fault};
use crate::layout;
use crate::range_map::{Piece, RangeMap};
use crate::sys::{self, Errno, Sysno};
use crate::undo::{SavedPages, Slots};

/// What is mapped at a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// As the guest asked for it.
    pub protection: Protection,
    /// Its first contents.
    pub backing: Backing,
}

impl Piece for Region {
    fn advanced(mut self, bytes: u64) -> Self {
        if let Backing::File(FileOffset { offset, .. }) = &mut self.backing {
            *offset = offset.wrapping_add(bytes);
        }
        self
    }
}

/// All of the guest's memory.
pub struct AddressSpace {
    regions: RangeMap<Region>,
    /// The regions and the runtime's zones, whatever they hold: few entries, to find gaps in.
    occupied: RangeMap<()>,
    pub(crate) guarded: RangeMap<()>,
    /// The page that is mapped a second time.
    pub(crate) bypassed: Option<Span>,
    /// What pages held before they were first written, while writes can be undone.
    pub(crate) undo: SavedPages,
    pub(crate) slots: Slots,
    /// Code from files that has never been writable, and so is what the file holds.
    unchanged: RangeMap<Region>,
    /// The last regions that [`Self::is_plain_data`] found: mostly a stack and a heap.
    plain_data: [Span; 2],
    /// Executable memory that has changed since the code cache last looked.
    pub(crate) stale_code: Vec<Span>,
    /// Whether shared regions are placeholders that fault at every access, as in a recording.
    hides_shared: bool,
}

pub(crate) fn protect_host(span: Span, protection: u32) -> sys::Result<()> {
    // SAFETY: every caller passes guest memory.
    unsafe { sys::call(Sysno::mprotect, [span.start.0, span.length, protection.into()]) }.map(drop)
}

/// Moves pages to where nothing is mapped, and extends the last of them by `growth` bytes.
pub(crate) fn move_host(from: Span, to: Address, growth: u64, flags: u32) -> sys::Result<()> {
    let how = u64::from(flags | MREMAP_MAYMOVE | MREMAP_FIXED);
    // SAFETY: every caller passes guest memory.
    let moved = unsafe {
        sys::call(Sysno::mremap, [from.start.0, from.length, from.length + growth, how, to.0])
    };
    // The kernel takes one of its own mappings at a time, and may have split what was one.
    if moved == Err(Errno::EFAULT) && from.length > PAGE_SIZE {
        let half = from.length / PAGE_SIZE / 2 * PAGE_SIZE;
        move_host(Span::new(from.start, half), to, 0, flags)?;
        return move_host(Span::between(from.start + half, from.end()), to + half, growth, flags);
    }
    moved.map(drop)
}

impl AddressSpace {
    pub(crate) fn new(hides_shared: bool) -> Self {
        let mut occupied = RangeMap::default();
        for zone in layout::RESERVED {
            occupied.insert(zone, ());
        }
        let (regions, guarded, unchanged) = Default::default();
        Self {
            regions,
            occupied,
            guarded,
            bypassed: None,
            undo: Vec::new(),
            slots: Slots::default(),
            unchanged,
            plain_data: Default::default(),
            stale_code: Vec::new(),
            hides_shared,
        }
    }

    /// What is mapped.
    pub fn regions(&self) -> &RangeMap<Region> {
        &self.regions
    }

    /// What is mapped, in rising order.
    pub fn mappings(&self) -> impl Iterator<Item = Mapping> {
        self.regions.iter().map(|(span, Region { protection, backing })| Mapping {
            span,
            protection,
            backing,
        })
    }

    /// Everything that a new mapping must not overlap.
    pub fn occupied(&self) -> &RangeMap<()> {
        &self.occupied
    }

    /// Keeps new mappings away from `span`, which holds something of the host's.
    pub fn avoid(&mut self, span: Span) {
        self.occupied.insert(span, ());
    }

    /// Whether `region` is shared memory that only the recorder can reach.
    pub fn is_hidden(&self, region: Region) -> bool {
        self.hides_shared && region.backing == Backing::Shared
    }

    /// Whether `address` is where the recorder keeps the real shared memory.
    pub(crate) fn is_live_view(&self, address: Address) -> bool {
        self.hides_shared && layout::SHARED_VIEWS.contains(address)
    }

    fn host_protection(&self, region: Region) -> u32 {
        match region.protection {
            _ if self.is_hidden(region) => PROT_NONE,
            Protection::NONE => PROT_NONE,
            protection if protection.allows(Protection::WRITE) => PROT_READ | PROT_WRITE,
            _ => PROT_READ,
        }
    }

    fn code_changes(&mut self, span: Span) {
        let code =
            self.regions.within(span).filter(|part| part.1.protection.allows(Protection::EXECUTE));
        self.stale_code.extend(code.map(|part| part.0));
        self.unchanged.remove(span);
    }

    /// All of the mapping at `address`, if it is code that is still as its file has it.
    pub(crate) fn unchanged_code(&self, address: Address) -> Option<(Span, FileOffset)> {
        match self.unchanged.around(address)? {
            (span, Region { backing: Backing::File(place), .. }) => Some((span, place)),
            _ => None,
        }
    }

    /// Checks that `span` is whole pages that the guest may map, before their mapping changes.
    fn prepare_change(&mut self, span: Span) -> sys::Result<()> {
        if !(span.start.0 | span.length).is_multiple_of(PAGE_SIZE) || span.length == 0 {
            return Err(Errno::EINVAL);
        }
        self.close_bypass_in(span);
        if layout::is_reserved(span) { Err(Errno::ENOMEM) } else { Ok(()) }
    }

    fn forget(&mut self, span: Span) {
        self.plain_data = Default::default();
        self.code_changes(span);
        self.regions.remove(span);
        self.guarded.remove(span);
    }

    /// Maps over whatever is there. `file` is needed for [`Backing::File`].
    pub fn map(&mut self, mapping: Mapping, file: Option<i32>) -> sys::Result<()> {
        self.map_with_flags(mapping, file, MAP_NORESERVE)
    }

    /// As [`Self::map`], with `mmap` flags that change no contents.
    pub fn map_with_flags(
        &mut self,
        mapping: Mapping,
        file: Option<i32>,
        flags: u32,
    ) -> sys::Result<()> {
        let Mapping { span, protection, backing } = mapping;
        self.prepare_change(span)?;
        let region = Region { protection, backing };
        let (kind, file, offset) = match backing {
            Backing::File(place) => (0, file.ok_or(Errno::EBADF)?, place.offset),
            Backing::Anonymous | Backing::Shared => (MAP_ANONYMOUS, -1, 0),
        };
        // SAFETY: `prepare_change` keeps it away from the runtime's memory.
        unsafe {
            sys::map_at(
                span,
                self.host_protection(region),
                MAP_PRIVATE | kind | flags,
                file,
                offset,
            )?
        };
        self.forget(span);
        self.regions.insert(span, region);
        self.occupied.insert(span, ());
        if file >= 0
            && protection.allows(Protection::EXECUTE)
            && !protection.allows(Protection::WRITE)
        {
            self.unchanged.insert(span, region);
        }
        Ok(())
    }

    /// Unmaps whatever of the guest's is there.
    pub fn unmap(&mut self, span: Span) -> sys::Result<()> {
        self.prepare_change(span)?;
        let parts: Vec<Span> = self.occupied.within(span).map(|part| part.0).collect();
        for part in parts {
            // SAFETY: `prepare_change` keeps it away from the runtime's memory.
            unsafe { sys::unmap(part)? };
            self.forget(part);
            self.occupied.remove(part);
        }
        Ok(())
    }

    /// Changes the protection of what is mapped there.
    pub fn protect(&mut self, span: Span, protection: Protection) -> sys::Result<()> {
        self.prepare_change(span)?;
        let changed = self.regions.within(span).filter(|part| part.1.protection != protection);
        for (part, region) in changed.collect::<Vec<_>>() {
            let region = Region { protection, ..region };
            protect_host(part, self.host_protection(region))?;
            self.forget(part);
            self.regions.insert(part, region);
        }
        Ok(())
    }

    /// Moves or resizes what is mapped at `from`, which must have no gap.
    pub fn remap(&mut self, Remap { from, to, keep_source }: Remap) -> sys::Result<()> {
        self.prepare_change(from)?;
        self.prepare_change(to)?;
        if self.regions.leading(from, |_| true) < from.length {
            return Err(Errno::EFAULT);
        }
        self.expect_writes(from);
        let kept = Span::new(from.start, from.length.min(to.length));
        let growth = to.length - kept.length;
        let mut parts: Vec<(Span, Region)> = self.regions.within(kept).collect();
        if to.start != from.start {
            if to.intersection(from).is_some() {
                return Err(Errno::EINVAL);
            }
            move_host(kept, to.start, growth, if keep_source { MREMAP_DONTUNMAP } else { 0 })?;
        } else if growth > 0 {
            // SAFETY: without `MREMAP_MAYMOVE` it takes only what is free.
            unsafe {
                sys::call(Sysno::mremap, [from.end().0 - PAGE_SIZE, PAGE_SIZE, PAGE_SIZE + growth])?
            };
        }
        if keep_source {
            self.code_changes(from);
        } else if to.start != from.start {
            self.unmap(from)?;
        } else if to.length < from.length {
            self.unmap(Span::between(to.end(), from.end()))?;
        }
        if let Some((last, _)) = parts.last_mut() {
            last.length += growth;
        }
        self.forget(to);
        for (part, region) in parts {
            self.regions
                .insert(Span::new(to.start + (part.start.0 - from.start.0), part.length), region);
        }
        self.occupied.insert(to, ());
        Ok(())
    }

    /// Gives pages their first contents again.
    pub fn discard(&mut self, span: Span) -> sys::Result<()> {
        self.prepare_change(span)?;
        self.code_changes(span);
        // SAFETY: `prepare_change` keeps it away from the runtime's memory.
        unsafe { sys::call(Sysno::madvise, [span.start.0, span.length, MADV_DONTNEED.into()]) }
            .map(drop)
    }

    /// Makes stores to the pages of `span` fault: code was translated from them, or they are watched.
    pub(crate) fn guard(&mut self, span: Span) {
        for (part, region) in self.regions.within(span.pages()) {
            if region.protection.allows(Protection::WRITE)
                && !self.is_hidden(region)
                && self.guarded.leading(part, |()| true) < part.length
            {
                protect_host(part, PROT_READ).expect("too many mappings to guard pages");
                self.guarded.insert(part, ());
            }
        }
    }

    /// Lifts the guard from any code in `span`, so that a store or the kernel can write it.
    /// Returns whether there was any.
    pub fn expect_writes(&mut self, span: Span) -> bool {
        let pages = span.pages();
        if !self.guarded.touches(pages) {
            return false;
        }
        self.save_for_undo(pages);
        for (part, ()) in self.guarded.within(pages).collect::<Vec<_>>() {
            protect_host(part, PROT_READ | PROT_WRITE).expect("too many mappings to unguard code");
            self.code_changes(part);
        }
        self.guarded.remove(pages);
        true
    }

    /// Whether `span` is private, writable memory that holds no code, and where no access faults.
    #[inline]
    pub fn is_plain_data(&mut self, span: Span) -> bool {
        const PLAIN: Region =
            Region { protection: Protection::READ_WRITE, backing: Backing::Anonymous };
        if !self.is_known_plain(span)
            && let Some((plain, PLAIN)) = self.regions.around(span.start)
        {
            self.plain_data = [plain, self.plain_data[0]];
        }
        self.is_known_plain(span)
    }

    #[inline]
    fn is_known_plain(&self, span: Span) -> bool {
        self.plain_data.iter().any(|plain| plain.contains(span.start) && span.end() <= plain.end())
    }

    /// The bytes of `span`, if [`Self::is_plain_data`] has lately said that of it.
    #[inline]
    pub fn plain_bytes(&self, span: Span) -> Option<&[u8]> {
        let start = core::ptr::with_exposed_provenance(span.start.0 as usize);
        // SAFETY: it is mapped, and changes only while this is borrowed mutably.
        self.is_known_plain(span)
            .then(|| unsafe { core::slice::from_raw_parts(start, span.length as usize) })
    }

    /// How many bytes at the start of `span` the guest may use in this way.
    pub fn accessible(&self, span: Span, access: Protection) -> u64 {
        if Protection::READ_WRITE.allows(access) && self.is_known_plain(span) {
            return span.length;
        }
        self.regions.leading(span, |region| match access {
            // The CPU cannot deny reads of a page that it lets be written or run.
            Protection::READ => region.protection != Protection::NONE,
            _ => region.protection.allows(access),
        })
    }

    /// Reads as the guest would, up to the first byte that it could not. Returns how many it got.
    pub fn read(&self, address: Address, bytes: &mut [u8]) -> usize {
        let span = Span::new(address, bytes.len() as u64);
        let mapped = match self.is_known_plain(span) {
            true => span.length,
            false => self.regions.leading(span, |_| true),
        };
        // SAFETY: it writes only within `bytes`.
        unsafe { faults::copy(sys::output(bytes), address.0, mapped) as usize }
    }

    /// Writes as the guest would, up to the first byte that it could not. Returns how many it did.
    pub fn store(&mut self, address: Address, bytes: &[u8]) -> usize {
        let span = Span::new(address, bytes.len() as u64);
        let writable = Span::new(address, self.accessible(span, Protection::WRITE));
        self.expect_writes(writable);
        // SAFETY: it writes only guest memory.
        unsafe { faults::copy(address.0, sys::input(bytes), writable.length) as usize }
    }

    /// Writes mapped memory whatever its protection.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> sys::Result<()> {
        let stored = self.store(address, bytes);
        if stored == bytes.len() {
            return Ok(());
        }
        let span = Span::new(address, bytes.len() as u64);
        if self.regions.leading(span, |_| true) < span.length {
            return Err(Errno::EFAULT);
        }
        // SAFETY: it writes only guest memory.
        let copy = || unsafe { faults::copy(address.0, sys::input(bytes), span.length) };
        let copied = self.while_unprotected(span, copy)?;
        self.code_changes(span);
        if copied == span.length { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// Calls `action` while the host lets it read and write all that is mapped in `span`.
    pub fn while_unprotected<T>(
        &mut self,
        span: Span,
        action: impl FnOnce() -> T,
    ) -> sys::Result<T> {
        self.set_unprotected(span, true)?;
        let result = action();
        self.set_unprotected(span, false)?;
        Ok(result)
    }

    /// Lets the host read and write all that is mapped in `span`, or takes that back.
    pub fn set_unprotected(&mut self, span: Span, unprotected: bool) -> sys::Result<()> {
        self.expect_writes(span);
        self.regions.within(span.pages()).try_for_each(|(part, region)| {
            let usual = self.host_protection(region);
            protect_host(part, if unprotected { PROT_READ | PROT_WRITE } else { usual })
        })
    }

    /// The fault that the guest gets for using `address` in this way.
    pub fn fault_at(&self, address: Address, access: Protection) -> Fault {
        const PAGE_FAULT: u64 = 14;
        if !(-1..=0).contains(&(address.0 as i64 >> 47)) {
            return Fault::PROTECTION;
        }
        let region = self.regions.at(address);
        let present = u64::from(region.is_some_and(|part| part.1.protection != Protection::NONE));
        let error = match access {
            Protection::WRITE => 0b110,
            Protection::EXECUTE => 0b1_0100,
            _ => 0b100,
        };
        let trap = [error | present, PAGE_FAULT, address.0];
        match region {
            None => Fault::new(SIGSEGV, SEGV_MAPERR, address, trap),
            Some(_) if self.accessible(Span::new(address, 1), access) == 0 => {
                Fault::new(SIGSEGV, SEGV_ACCERR, address, trap)
            }
            // It is past the end of its file.
            Some(_) => Fault::new(SIGBUS, BUS_ADRERR, address, [error, PAGE_FAULT, address.0]),
        }
    }
}
