//! The state of the image being recorded, and the run token that guards it.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use backspool_runtime::Machine;
use backspool_runtime::stacks::Slot;

use crate::calls::Call;
use crate::chaos::Chaos;
use crate::clock::Clock;
use crate::launch::Identity;
use crate::marks::Marks;
use crate::memory::Memory;
use crate::snapshot::Snapshots;
use crate::threads::{Futexes, Schedule, Thread, Threads};
use crate::trace::Journal;

/// Everything about one image. Only the holder of the run token may touch it.
pub struct Image {
    pub machine: Machine,
    pub memory: Memory,
    pub threads: Threads,
    /// The thread whose registers are in the machine: the one that last held the token.
    pub current: Slot,
    pub schedule: Schedule,
    pub chaos: Option<Box<Chaos>>,
    pub futexes: Futexes,
    pub journal: Journal,
    pub clock: Clock,
    pub marks: Marks,
    pub snapshots: Snapshots,
    pub identity: Identity,
    /// Spare storage, so that a system call allocates nothing.
    pub spare_calls: Vec<Call>,
}

impl Image {
    pub fn thread(&self) -> &Thread {
        &self.threads[self.current]
    }

    pub fn thread_mut(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }
}

/// The image, as the thread that holds the run token sees it.
///
/// Whatever gives the token up for a while takes `&mut Running`, so no reference into the image
/// can be kept across that.
pub struct Running(NonNull<Image>);

impl Running {
    /// # Safety
    /// The image must live for ever, and the result may be dereferenced only under the token.
    pub unsafe fn new(image: NonNull<Image>) -> Self {
        Self(image)
    }

    pub fn pointer(&self) -> NonNull<Image> {
        self.0
    }
}

impl Deref for Running {
    type Target = Image;

    fn deref(&self) -> &Image {
        // SAFETY: see `new`.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Image {
        // SAFETY: see `new`.
        unsafe { self.0.as_mut() }
    }
}
