//! Handing pages over to the controller, which keeps them compressed, and taking them back.
//!
//! They go straight between guest memory and the socket, since a buffer would cost what this saves.

use core::ptr;

use backspool_runtime::AddressSpace;
use backspool_trace_format::{Protection, Span};
use syscalls::Sysno;

use crate::link::Link;

fn transfer(memory: &mut AddressSpace, run: Span, call: Sysno, link: &Link) {
    assert_eq!(memory.accessible(run, Protection::WRITE), run.length, "the pages were writable");
    memory.forget_writes();
    memory.expect_writes(run);
    let start = ptr::with_exposed_provenance_mut(run.start.0 as usize);
    // SAFETY: it is writable guest memory, with no guard.
    unsafe { link.transfer_bare(call, ptr::slice_from_raw_parts_mut(start, run.length as usize)) };
}

pub fn surrender(memory: &mut AddressSpace, runs: &[Span], link: &Link) {
    for &run in runs {
        transfer(memory, run, Sysno::sendmsg, link);
        memory.discard(run).expect("they are whole pages");
    }
}

pub fn refill(memory: &mut AddressSpace, runs: &[Span], link: &Link) {
    runs.iter().for_each(|&run| transfer(memory, run, Sysno::recvmsg, link));
}
