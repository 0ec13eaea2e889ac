//! Writes to translated code, and to the tables that lead into it.

use core::ptr;

use backspool_trace_format::{Address, Span};
use backspool_translator::abi;

use crate::layout;

pub fn write_code(address: u64, code: &[u8]) {
    let span = Span::new(Address(address), code.len() as u64);
    assert!(span.start >= layout::CODE_CACHE.start && span.end() <= layout::CODE_CACHE.end());
    let to = ptr::with_exposed_provenance_mut(address as usize);
    // SAFETY: callers name code that is mapped for as long as the cache exists.
    unsafe { ptr::copy_nonoverlapping(code.as_ptr(), to, code.len()) };
}

/// Points the 32-bit displacement at `site` to `target`.
pub fn link(site: u64, target: u64) {
    write_code(site, &(target.wrapping_sub(site + 4) as u32).to_le_bytes());
}

pub fn write_jump(address: u64, target: u64) {
    write_code(address, &[0xe9]);
    link(address + 1, target);
}

/// Where the chain of the branch table goes on after the indirect entry at `entry`.
pub fn next_in_chain(entry: u64) -> u64 {
    let site = entry - abi::CHAIN_JUMP + 1;
    // SAFETY: as in `write_code`.
    let displacement =
        unsafe { ptr::with_exposed_provenance::<i32>(site as usize).read_unaligned() };
    (site + 4).wrapping_add_signed(displacement.into())
}

pub fn set_next_in_chain(entry: u64, next: u64) {
    // A write costs a bundle a copy of the page.
    if next_in_chain(entry) != next {
        link(entry - abi::CHAIN_JUMP + 1, next);
    }
}
