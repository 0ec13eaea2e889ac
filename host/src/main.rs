//! The freestanding binary that runs a guest under either engine.
//!
//! It has no C library and no interpreter, so the guest's environment, limits and root folder
//! cannot change how it starts.

#![no_std]
#![no_main]

mod intrinsics;

use backspool_record_engine::protocol::RECORDER_FAILED;
use backspool_runtime::heap::{self, Heap};
use backspool_runtime::{startup, sys};

#[global_allocator]
// SAFETY: it is the only one, and both engines allocate on one thread at a time.
static HEAP: Heap = unsafe { heap::empty() };

core::arch::global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call {}", sym start);

extern "C" fn start(first_stack: *mut u64) -> ! {
    // SAFETY: `_start` passes the stack pointer that the kernel gave it.
    unsafe { startup::start(first_stack, main) }
}

extern "C" fn main() -> ! {
    // A recorded image gets the guest's own arguments.
    if startup::arguments().eq([c"backspool-replay-worker"]) {
        backspool_replay_engine::main()
    } else {
        backspool_record_engine::main()
    }
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    match panic.location() {
        Some(place) => {
            sys::complain(format_args!("internal error at {place}: {}", panic.message()))
        }
        None => sys::complain(format_args!("internal error: {}", panic.message())),
    }
    sys::exit(RECORDER_FAILED)
}
