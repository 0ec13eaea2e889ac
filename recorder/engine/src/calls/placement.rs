//! Moves a call's buffers to where the kernel may use them.
//!
//! While other threads run, the kernel must not write private memory, so it gets scratch memory.
//! It cannot reach shared memory at the guest's address at all, so it gets the live view.

use alloc::vec::Vec;

use backspool_runtime::layout;
use backspool_runtime::sys::{self, Result, Sysno};
use backspool_trace_format::{PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::{PROT_NONE, PROT_READ, PROT_WRITE};

use super::Call;
use crate::image::Image;
use crate::kernel::Plain;
use crate::plan::{Pointer, Written};

/// Memory of the engine's that stands in for a buffer.
struct Scratch {
    /// Only its capacity is used.
    storage: Vec<u8>,
    start: usize,
    length: usize,
    /// Whether an inaccessible page follows, as one follows the guest's buffer.
    is_fenced: bool,
    /// What it held at first, if the kernel may leave some of it alone.
    original: Option<Vec<u8>>,
}

impl Scratch {
    fn new(length: usize, is_fenced: bool) -> Self {
        const PAGE: usize = PAGE_SIZE as usize;
        let mut storage = Vec::<u8>::with_capacity(length + if is_fenced { 2 * PAGE } else { 0 });
        let base = storage.as_mut_ptr().expose_provenance();
        let start =
            if is_fenced { (base + length).next_multiple_of(PAGE) - length - base } else { 0 };
        let scratch = Self { storage, start, length, is_fenced, original: None };
        scratch.protect_fence(PROT_NONE);
        scratch
    }

    fn address(&self) -> u64 {
        (self.storage.as_ptr().addr() + self.start) as u64
    }

    fn protect_fence(&self, protection: u32) {
        if self.is_fenced {
            let arguments = [self.address() + self.length as u64, PAGE_SIZE, protection.into()];
            // SAFETY: the page lies within the storage, and nothing reads it.
            unsafe { sys::call(Sysno::mprotect, arguments) }
                .expect("too many mappings to fence a buffer");
        }
    }

    /// # Safety
    /// The first `length` bytes must have been written.
    unsafe fn bytes(&self, length: usize) -> &[u8] {
        // SAFETY: passed on to the caller.
        unsafe {
            core::slice::from_raw_parts(
                self.storage.as_ptr().add(self.start),
                length.min(self.length),
            )
        }
    }

    fn put(&mut self, offset: usize, bytes: &[u8]) {
        if offset + bytes.len() <= self.length {
            // SAFETY: it is within the storage.
            unsafe {
                self.storage
                    .as_mut_ptr()
                    .add(self.start + offset)
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.protect_fence(PROT_READ | PROT_WRITE);
    }
}

enum Host {
    Guests,
    /// The guest has nothing there. The runtime may, or another thread may map something meanwhile.
    Nowhere,
    Live(u64),
    Scratch(Scratch),
}

/// Where a buffer is for the guest, and for the kernel.
pub struct Place {
    pub span: Span,
    host: Host,
}

impl Place {
    pub fn at(span: Span) -> Self {
        Self { span, host: Host::Guests }
    }

    pub fn is_guests(&self) -> bool {
        matches!(self.host, Host::Guests)
    }

    fn host_address(&self) -> u64 {
        match &self.host {
            Host::Guests => self.span.start.0,
            Host::Nowhere => PAGE_SIZE / 2,
            Host::Live(address) => *address,
            Host::Scratch(scratch) => scratch.address(),
        }
    }

    /// The 32-bit length that the kernel has left at `offset`.
    pub fn length_at(&self, image: &Image, offset: u64) -> u64 {
        let length = match &self.host {
            Host::Scratch(scratch) => {
                // SAFETY: a buffer that holds a length is copied in.
                let bytes = unsafe { scratch.bytes(usize::MAX) };
                bytes
                    .get(offset as usize..)
                    .and_then(<[u8]>::first_chunk)
                    .copied()
                    .map(u32::from_le_bytes)
            }
            _ => image.read_value(self.span.start + offset).ok(),
        };
        length.unwrap_or(0).into()
    }
}

impl Call {
    /// Writes each buffer's address into the scratch copy of the buffer that points to it.
    fn set_pointers(&mut self, address_of: fn(&Place) -> u64) {
        for (index, buffer) in self.plan.buffers.iter().enumerate() {
            let address = address_of(&self.places[index]);
            if let Pointer::Field(parent, offset) = buffer.pointer
                && let Host::Scratch(scratch) = &mut self.places[parent.0].host
            {
                scratch.put(offset as usize, address.bytes());
            }
        }
    }

    pub(super) fn restore_pointers(&mut self) {
        self.set_pointers(|place| place.span.start.0);
    }
}

impl Image {
    fn scratch_for(&self, span: Span, written: Written, holds_pointers: bool) -> Host {
        /// Ancillary data has padding that the kernel skips.
        const SMALL: u64 = 4096;
        let access = if written == Written::Never || holds_pointers {
            Protection::READ
        } else {
            Protection::WRITE
        };
        let usable = self.machine.memory.accessible(span, access);
        if usable == 0 {
            let is_readable = self.machine.memory.accessible(span, Protection::READ) > 0;
            return if is_readable { Host::Guests } else { Host::Nowhere };
        }
        let mut scratch = Scratch::new(usable as usize, usable < span.length);
        let is_read = match written {
            Written::ResultTimes(_) | Written::ShareOfResult => false,
            Written::UpToLengthAt(..) => usable <= SMALL,
            _ => true,
        };
        if is_read {
            let mut original = alloc::vec![0; usable as usize];
            self.read_some(span.start, &mut original);
            scratch.put(0, &original);
            scratch.original = Some(original);
        }
        Host::Scratch(scratch)
    }

    /// Moves the buffers that need it, and points `arguments` at them. Returns whether any did.
    pub(super) fn move_buffers(
        &self,
        call: &mut Call,
        arguments: &mut [u64; 6],
        others_run: bool,
    ) -> bool {
        let mut holds_moved = Vec::new();
        let mut is_moved = false;
        // A buffer comes after the one that points to it.
        for (index, (buffer, place)) in
            call.plan.buffers.iter().zip(&mut call.places).enumerate().rev()
        {
            let holds_pointers = holds_moved.contains(&index);
            place.host = match self.memory.shared.live_span(place.span) {
                _ if place.span.length == 0 => continue,
                Some(live) if !holds_pointers => Host::Live(live),
                _ if holds_pointers
                    || others_run && buffer.written != Written::Never
                    || self.memory.shared.touches(place.span)
                    || layout::is_reserved(place.span) =>
                {
                    self.scratch_for(place.span, buffer.written, holds_pointers)
                }
                _ => continue,
            };
            is_moved = true;
            match buffer.pointer {
                Pointer::Argument(argument) => arguments[argument] = place.host_address(),
                Pointer::Field(parent, _) if holds_moved.last() != Some(&parent.0) => {
                    holds_moved.push(parent.0)
                }
                Pointer::Field(..) => {}
            }
        }
        if !holds_moved.is_empty() {
            call.set_pointers(Place::host_address);
        }
        is_moved
    }

    /// Gives the guest what the kernel wrote within the first `length` bytes of a moved buffer.
    pub(super) fn store_scratch(&mut self, place: &Place, length: u64) -> Result<()> {
        let Host::Scratch(scratch) = &place.host else { return Ok(()) };
        // SAFETY: the kernel wrote them, or they were copied in.
        let bytes = unsafe { scratch.bytes(length as usize) };
        let Some(original) = &scratch.original else { return self.store(place.span.start, bytes) };
        // Another thread may have changed what the kernel left alone.
        let mut current = original[..bytes.len()].to_vec();
        let Some(first) = (0..bytes.len()).find(|&index| bytes[index] != original[index]) else {
            return Ok(());
        };
        self.read(place.span.start, &mut current)?;
        let mut end = first;
        for index in (first..bytes.len()).filter(|&index| bytes[index] != original[index]) {
            (current[index], end) = (bytes[index], index + 1);
        }
        self.store(place.span.start + first as u64, &current[first..end])
    }
}
