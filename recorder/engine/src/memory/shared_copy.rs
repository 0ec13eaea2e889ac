//! Keeping an image's copy of shared memory and the live view in step.

use alloc::vec;
use alloc::vec::Vec;
use core::arch::asm;
use core::{mem, ptr, slice};

use backspool_runtime::{CODE_WINDOW, faults, sys};
use backspool_trace_format::{Address, PAGE_SIZE, Span};

use super::shared::TO_SEEN;
use super::shared_access::LONGEST_INSTRUCTION;
use crate::image::Image;
use crate::kernel::Plain;

/// How much is caught up with at least. The rest of a busy page may change again before it is read.
const BLOCK: u64 = 256;

/// What the image has seen of the live view at `live`.
///
/// # Safety
/// The bytes must lie in one view, and the result must not outlive it or the run token.
pub unsafe fn seen<'a>(live: u64, length: u64) -> &'a mut [u8] {
    // SAFETY: every view has a private, writable copy there.
    unsafe {
        slice::from_raw_parts_mut(
            ptr::with_exposed_provenance_mut((live + TO_SEEN) as usize),
            length as usize,
        )
    }
}

/// A locked compare-and-swap of 1, 2, 4, 8 or 16 bytes.
///
/// # Safety
/// The bytes must be writable and no Rust object's.
pub unsafe fn exchange(address: u64, size: u64, old: u128, new: u128) -> bool {
    let swapped: u8;
    macro_rules! narrow {
        ($instruction:literal) => {
            asm!($instruction, "sete {swapped}", address = in(reg) address, new = in(reg) new as u64,
                swapped = lateout(reg_byte) swapped, inout("rax") old as u64 => _, options(nostack))
        };
    }
    // SAFETY: passed on to the caller. The compiler keeps rbx for itself, so that is put back.
    unsafe {
        match size {
            1 => narrow!("lock cmpxchg [{address}], {new:l}"),
            2 => narrow!("lock cmpxchg [{address}], {new:x}"),
            4 => narrow!("lock cmpxchg [{address}], {new:e}"),
            8 => narrow!("lock cmpxchg [{address}], {new:r}"),
            _ => asm!("xchg rsi, rbx", "lock cmpxchg16b [rdi]", "sete r8b", "mov rbx, rsi",
                in("rdi") address, inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") old as u64 => _, inout("rdx") (old >> 64) as u64 => _,
                lateout("r8b") swapped, options(nostack)),
        }
    }
    swapped != 0
}

/// Stores those words of `after` that differ from `before`, each in one piece.
///
/// # Safety
/// The live view must be writable there.
pub unsafe fn publish(live: u64, before: &[u8], after: &[u8]) {
    let mut done = 0;
    while done < after.len() {
        let address = live as usize + done;
        let size = 1 << (after.len() - done).min(8).ilog2().min(address.trailing_zeros());
        let part = &after[done..done + size];
        if part != &before[done..done + size] {
            let mut word = 0u64;
            word.bytes_mut()[..size].copy_from_slice(part);
            // SAFETY: passed on to the caller, and each store is aligned.
            unsafe {
                match size {
                    1 => ptr::with_exposed_provenance_mut::<u8>(address).write_volatile(word as u8),
                    2 => {
                        ptr::with_exposed_provenance_mut::<u16>(address).write_volatile(word as u16)
                    }
                    4 => {
                        ptr::with_exposed_provenance_mut::<u32>(address).write_volatile(word as u32)
                    }
                    _ => ptr::with_exposed_provenance_mut::<u64>(address).write_volatile(word),
                }
            }
        }
        done += size;
    }
}

/// Whether the live view can be read at `live`, and holds what the image has seen.
///
/// # Safety
/// The bytes must lie in one view.
unsafe fn is_as_seen(live: u64, length: u64) -> bool {
    let mut now = [0; 64];
    // SAFETY: passed on to the caller.
    let parts = unsafe { seen(live, length) }.chunks(now.len());
    parts.zip((live..).step_by(now.len())).all(|(part, live)| {
        let now = &mut now[..part.len()];
        // SAFETY: it writes only `now`.
        let length = unsafe { faults::copy_words(sys::output(now), live, part.len() as u64) };
        length == part.len() as u64 && now == part
    })
}

impl Image {
    /// Logs how whole words of one page differ from what was seen. False if it lies past the end
    /// of its file.
    fn catch_up_words(&mut self, span: Span, live: u64) -> bool {
        /// Equal words that are cheaper to log than to skip.
        const BRIDGED: usize = 4;
        let mut now = [[0u8; 8]; PAGE_SIZE as usize / 8];
        let now = &mut now[..span.length as usize / 8];
        // SAFETY: it writes only `now`, and the span is in a view.
        let seen = unsafe {
            if faults::copy_words(sys::output(now), live, span.length) < span.length {
                return false;
            }
            seen(live, span.length).as_chunks_mut::<8>().0
        };
        let mut next = 0;
        while let Some(start) = (next..now.len()).find(|&word| now[word] != seen[word]) {
            next = start + 1;
            while let Some(word) =
                (next..now.len().min(next + BRIDGED)).rfind(|&word| now[word] != seen[word])
            {
                next = word + 1;
            }
            seen[start..next].copy_from_slice(&now[start..next]);
            let change = Span::new(span.start + 8 * start as u64, 8 * (next - start) as u64);
            self.journal.wrote(change.start, now[start..next].as_flattened());
            self.machine.shared_memory_changed(change);
            let instruction = Span::new(self.machine.pc, LONGEST_INSTRUCTION);
            self.memory.has_new_instruction |= change.intersection(instruction).is_some();
        }
        true
    }

    /// Catches up with `span`, which lies in the view at `live`. Fails with the address of a hole.
    pub(super) fn catch_up_view(&mut self, span: Span, live: u64) -> Result<(), Address> {
        // SAFETY: the span is in a view.
        if span.length <= CODE_WINDOW as u64 && unsafe { is_as_seen(live, span.length) } {
            return Ok(());
        }
        // A page is probably being read through if it, or the one before, was out of date last.
        let page = span.pages().start;
        let last = mem::replace(&mut self.memory.last_stale_page, page);
        let is_scan = page == last || page == last + PAGE_SIZE;
        let block = if is_scan { PAGE_SIZE } else { BLOCK };
        let (mut start, end) = (span.start.0 & !(block - 1), span.end().0.next_multiple_of(block));
        while start < end {
            let part =
                Span::between(Address(start), Address(end.min((start | (PAGE_SIZE - 1)) + 1)));
            if !self.catch_up_words(part, live.wrapping_add(start.wrapping_sub(span.start.0))) {
                return Err(span.start.max(part.start));
            }
            start = part.end().0;
        }
        Ok(())
    }

    /// Reads what a replay will hold at `span`, having caught up with its shared parts.
    pub fn read_as_replayed(&mut self, span: Span) -> Vec<u8> {
        let mut bytes = vec![0; span.length as usize];
        if !self.memory.shared.touches(span) {
            let length = self.machine.memory.read(span.start, &mut bytes);
            bytes.truncate(length);
            return bytes;
        }
        let mut done = 0;
        for (part, live) in self.memory.shared.divide(span) {
            let rest = &mut bytes[done..][..part.length as usize];
            let length = match live {
                None => self.machine.memory.read(part.start, rest),
                Some(live) => {
                    let end = self.catch_up_view(part, live).err().unwrap_or(part.end());
                    // SAFETY: the part is in a view.
                    rest.copy_from_slice(unsafe { seen(live, part.length) });
                    (end.0 - part.start.0) as usize
                }
            };
            done += length;
            if length < rest.len() {
                break;
            }
        }
        bytes.truncate(done);
        bytes
    }
}
