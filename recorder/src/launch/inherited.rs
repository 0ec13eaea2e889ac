//! What this process was started with, which the command must get unchanged.
//!
//! Before `main`, Rust's runtime ignores `SIGPIPE` and opens `/dev/null` on a closed stdin, stdout
//! or stderr. A constructor runs earlier still, and notes how things were.

use std::ffi::{CStr, CString, c_char};
use std::os::fd::RawFd;
use std::sync::OnceLock;

use nix::libc;
use nix::sys::signal::Signal;

use super::descriptors::is_open;
use crate::system::set_ignored;

#[derive(Clone, Copy)]
struct AtStart {
    ignores_sigpipe: bool,
    is_open: [bool; 3],
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn note() {
        at_start();
    }
    note
};

fn at_start() -> AtStart {
    *AT_START.get_or_init(|| AtStart {
        ignores_sigpipe: set_ignored(Signal::SIGPIPE, true),
        is_open: [0, 1, 2].map(is_open),
    })
}

pub struct Inherited {
    at_start: AtStart,
    ignores_sigxfsz: bool,
}

impl Inherited {
    /// From here until [`Self::restore`], passing the file size limit is an error and no death.
    pub fn take_over() -> Self {
        // Naming the constructor keeps the linker from leaving it out.
        std::hint::black_box(&CONSTRUCTOR);
        Self { at_start: at_start(), ignores_sigxfsz: set_ignored(Signal::SIGXFSZ, true) }
    }

    /// Whether this is one of the three standard descriptors, and was closed.
    pub fn was_closed(&self, descriptor: RawFd) -> bool {
        self.at_start.is_open.get(descriptor as usize) == Some(&false)
    }

    /// Makes the next exec pass on what this process was given.
    pub fn restore(&self) {
        set_ignored(Signal::SIGPIPE, self.at_start.ignores_sigpipe);
        set_ignored(Signal::SIGXFSZ, self.ignores_sigxfsz);
        for descriptor in (0..3).filter(|&descriptor| self.was_closed(descriptor)) {
            // SAFETY: it takes no pointer, and the descriptor stays open until the exec.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// The environment as it is. `std::env` would drop entries that have no `=`.
pub fn environment() -> Vec<CString> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: it is an array of C strings that ends with null, and nothing here ever changes it.
    unsafe {
        let entries = (0..).map(|index| *environ.add(index)).take_while(|entry| !entry.is_null());
        entries.map(|entry| CStr::from_ptr(entry).to_owned()).collect()
    }
}
