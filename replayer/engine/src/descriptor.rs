//! An owned file descriptor, where there is no std.

use syscalls::{Sysno, syscall};

/// Closes its descriptor when dropped.
pub struct Descriptor(i32);

impl Descriptor {
    /// Takes over a descriptor.
    ///
    /// # Safety
    /// It must be open, and nothing else may close it.
    pub unsafe fn own(number: i32) -> Self {
        Self(number)
    }

    pub fn number(&self) -> i32 {
        self.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall!(Sysno::close, self.0) };
    }
}
