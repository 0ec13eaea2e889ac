//! Finds the pages that the guest has written, by way of `/proc/self/pagemap`.

use alloc::vec;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::{
    O_RDONLY, PAGE_IS_FILE, PAGE_IS_PFNZERO, PAGE_IS_PRESENT, PAGE_IS_SWAPPED, PROT_READ,
};

use crate::image::Image;
use crate::kernel::{self, File};

/// `_IOWR('f', 16, struct pm_scan_arg)`.
const PAGEMAP_SCAN: u64 = 0xc060_6610;
/// A sanitiser's shadow is far larger, and would take minutes to go through entry by entry.
const LARGEST_LISTED: u64 = 256 << 30;

fn extend(runs: &mut Vec<Span>, run: Span) {
    match runs.last_mut() {
        Some(last) if last.end() == run.start => last.length += run.length,
        _ => runs.push(run),
    }
}

/// Asks a kernel from Linux 6.7 on, which skips what is empty.
fn scan(pagemap: &File, span: Span) -> Result<Vec<Span>> {
    let (excluded, wanted) =
        (u64::from(PAGE_IS_FILE | PAGE_IS_PFNZERO), u64::from(PAGE_IS_PRESENT | PAGE_IS_SWAPPED));
    let (mut runs, mut found, mut start) = (Vec::new(), [[0u64; 3]; 512], span.start.0);
    while start < span.end().0 {
        let (vector, capacity) = (sys::output(&mut found), found.len() as u64);
        let mut request =
            [96, 0, start, span.end().0, 0, vector, capacity, 0, excluded, excluded, wanted, 0];
        // SAFETY: the kernel writes the `pm_scan_arg` and the vector.
        let count = unsafe {
            sys::call(Sysno::ioctl, [pagemap.0 as u64, PAGEMAP_SCAN, sys::output(&mut request)])
        }?;
        for &[start, end, _] in &found[..count as usize] {
            extend(&mut runs, Span::between(Address(start), Address(end)));
        }
        start = request[4];
    }
    Ok(runs)
}

fn list(pagemap: &File, span: Span) -> Result<Vec<Span>> {
    const IS_THERE: u64 = 0b11 << 62;
    const IS_FILE: u64 = 1 << 61;
    if span.length > LARGEST_LISTED {
        return Err(Errno::E2BIG);
    }
    let (mut runs, mut entries, mut page) = (Vec::new(), vec![[0u8; 8]; 8192], span.start);
    while page < span.end() {
        let entries = &mut entries[..8192.min((span.end().0 - page.0) / PAGE_SIZE) as usize];
        if kernel::read_at(pagemap.0, page.0 / PAGE_SIZE * 8, entries.as_flattened_mut())?
            != size_of_val(entries)
        {
            return Err(Errno::EIO);
        }
        for entry in entries.iter().copied().map(u64::from_le_bytes) {
            if entry & IS_THERE != 0 && entry & IS_FILE == 0 {
                extend(&mut runs, Span::new(page, PAGE_SIZE));
            }
            page = page + PAGE_SIZE;
        }
    }
    Ok(runs)
}

impl Image {
    /// The pages that may differ from their first contents, in rising order, and where each run can
    /// be read. It opens up protected memory, so only a copy may call it.
    pub(super) fn changed_pages(&self) -> Result<Vec<(Span, Address)>> {
        let (pagemap, mut changed) = (File::open(c"/proc/self/pagemap", O_RDONLY)?, Vec::new());
        for mapping in self.machine.memory.mappings() {
            for (part, source) in self.memory.shared.as_replayed(mapping.span) {
                let real = Span::new(source, part.length);
                let runs = scan(&pagemap, real).or_else(|_| list(&pagemap, real))?;
                if mapping.protection == Protection::NONE && !runs.is_empty() {
                    // SAFETY: it only lets more be read.
                    unsafe {
                        sys::call(Sysno::mprotect, [real.start.0, real.length, PROT_READ.into()])
                    }?;
                }
                changed.extend(runs.into_iter().map(|run| {
                    (Span::new(part.start + (run.start.0 - source.0), run.length), run.start)
                }));
            }
        }
        Ok(changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listing_finds_the_written_pages() {
        let length = 64 * PAGE_SIZE;
        // SAFETY: the kernel picks a free place.
        let start = unsafe { sys::call(Sysno::mmap, [0, length, 3, 0x22, u64::MAX]) }.unwrap();
        for page in [3, 4, 5, 63] {
            // SAFETY: it lies in that mapping.
            unsafe { *((start + page * PAGE_SIZE) as *mut u8) = 1 };
        }
        let pagemap = File::open(c"/proc/self/pagemap", O_RDONLY).unwrap();
        let run = |first, count| Span::new(Address(start + first * PAGE_SIZE), count * PAGE_SIZE);
        assert_eq!(list(&pagemap, run(0, 64)).unwrap(), [run(3, 3), run(63, 1)]);
    }
}
