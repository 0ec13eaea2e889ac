//! Names for things and moments in a recording.

use core::fmt;
use core::ops::{Add, Sub};

use rkyv::{Archive, Deserialize, Serialize};

macro_rules! number_type {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Archive, Serialize, Deserialize)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, $format, self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, out)
            }
        }

        impl From<&<$name as Archive>::Archived> for $name {
            fn from(archived: &<$name as Archive>::Archived) -> Self {
                Self(archived.0.to_native())
            }
        }
    };
}

number_type!(
    /// An address in the guest's memory. Arithmetic wraps, as the CPU's does.
    Address(u64),
    "{:#x}"
);
number_type!(
    /// The ticks that an image has counted, over all its threads.
    Ticks(u64),
    "{}"
);
number_type!(
    /// One address space, from exec or fork until exec or exit. The command itself is image 1.
    ImageId(u32),
    "{}"
);
number_type!(
    /// A thread of one image, numbered from 1 in order of creation.
    ThreadId(u32),
    "{}"
);
number_type!(
    /// One version of one file that a guest mapped.
    FileId(u64),
    "{:016x}"
);
number_type!(
    /// The order of notes across the whole process tree.
    Sequence(u64),
    "{}"
);

impl ImageId {
    /// The image that `record` started.
    pub const ROOT: Self = Self(1);
}

impl ThreadId {
    /// The thread that an exec starts with. A forked image keeps the id of the thread that forked.
    pub const FIRST: Self = Self(1);
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub<u64> for Address {
    type Output = Self;

    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

/// A moment in one image: the instruction at `pc` is next, and has not begun.
///
/// The pc only rises between two ticks, so the derived order is the order in time.
#[derive(
    Archive,
    Serialize,
    Deserialize,
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
)]
pub struct Position {
    /// Ticks so far. A forked image counts on from its parent.
    pub ticks: Ticks,
    /// The next instruction of the running thread.
    pub pc: Address,
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.ticks, self.pc)
    }
}
