//! What the kernel gave the host binary on its first stack.

use core::ffi::{CStr, c_char};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use crate::stacks::Slot;

static FIRST_STACK: AtomicPtr<u64> = AtomicPtr::new(ptr::null_mut());

/// Moves to the stacks of slot zero, and calls `main` there.
///
/// # Safety
/// It must be the first thing that the process does, with the stack pointer it started with.
pub unsafe fn start(first_stack: *mut u64, main: extern "C" fn() -> !) -> ! {
    FIRST_STACK.store(first_stack, Ordering::Relaxed);
    // SAFETY: nothing uses the slot yet, and nothing returns to the stack that is left.
    unsafe {
        Slot(0).map().and_then(|()| Slot(0).take_signals()).expect("no memory for a stack");
        core::arch::asm!(
            "mov rsp, {}", "call {}", in(reg) Slot(0).stack_top().0, in(reg) main, options(noreturn)
        )
    }
}

/// Whether this process is the host binary, rather than a test that has a C library.
pub(crate) fn is_host() -> bool {
    !FIRST_STACK.load(Ordering::Relaxed).is_null()
}

/// The words after `argc`: arguments, environment and auxiliary vector, each ending in a zero.
fn words() -> impl Iterator<Item = u64> + Clone {
    let first = FIRST_STACK.load(Ordering::Relaxed);
    // SAFETY: callers stop at the terminators that the kernel wrote.
    (1..).map(move |index| if first.is_null() { 0 } else { unsafe { *first.add(index) } })
}

fn strings(words: impl Iterator<Item = u64>) -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the kernel wrote these strings, and nothing changes them.
    words.take_while(|&word| word != 0).map(|word| unsafe { string_at(word) })
}

/// The string that an entry of the auxiliary vector points to.
///
/// # Safety
/// `address` must be the value of such an entry.
pub unsafe fn string_at(address: u64) -> &'static CStr {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(ptr::with_exposed_provenance::<c_char>(address as usize)) }
}

fn after_list(mut words: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    words.find(|&word| word == 0);
    words
}

/// The host's arguments.
pub fn arguments() -> impl Iterator<Item = &'static CStr> {
    strings(words())
}

/// The host's environment.
pub fn environment() -> impl Iterator<Item = &'static CStr> {
    strings(after_list(words()))
}

/// The host's auxiliary vector, as types and values.
pub fn auxiliary_vector() -> impl Iterator<Item = (u32, u64)> {
    let mut words = after_list(after_list(words()));
    core::iter::from_fn(move || Some((words.next()? as u32, words.next()?)))
        .take_while(|&(kind, _)| kind != 0)
}

/// One entry of the host's auxiliary vector.
pub fn auxiliary(kind: u32) -> Option<u64> {
    auxiliary_vector().find(|entry| entry.0 == kind).map(|entry| entry.1)
}
