//! Ranges of guest memory and what is mapped there.

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Address, FileId};

/// The size of a page, which is the unit of every mapping.
pub const PAGE_SIZE: u64 = 4096;

/// A run of guest bytes.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first byte.
    pub start: Address,
    /// How many bytes.
    pub length: u64,
}

impl Span {
    /// The `length` bytes at `start`.
    pub const fn new(start: Address, length: u64) -> Self {
        Self { start, length }
    }

    /// The bytes from `start` up to `end`, or none if `end` comes first.
    pub const fn between(start: Address, end: Address) -> Self {
        Self::new(start, end.0.saturating_sub(start.0))
    }

    /// The address after the last byte.
    pub const fn end(self) -> Address {
        Address(self.start.0.saturating_add(self.length))
    }

    /// Whether the byte at `address` is inside.
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end()
    }

    /// The bytes in both spans, if there are any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let common = Self::between(self.start.max(other.start), self.end().min(other.end()));
        (common.length > 0).then_some(common)
    }

    /// The whole pages that the span touches.
    pub fn pages(self) -> Self {
        let end = self.end().0.saturating_add(PAGE_SIZE - 1);
        Self::between(Address(self.start.0 & !(PAGE_SIZE - 1)), Address(end & !(PAGE_SIZE - 1)))
    }
}

/// What the guest may do with a mapping: the `PROT_READ`, `PROT_WRITE` and `PROT_EXEC` bits.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection(pub u8);

impl Protection {
    /// Every access faults.
    pub const NONE: Self = Self(0);
    /// Data may be read.
    pub const READ: Self = Self(1);
    /// Data may be written.
    pub const WRITE: Self = Self(2);
    /// Code may run.
    pub const EXECUTE: Self = Self(4);
    /// Ordinary data.
    pub const READ_WRITE: Self = Self(3);

    /// Whether every bit of `access` is granted.
    pub const fn allows(self, access: Self) -> bool {
        self.0 & access.0 == access.0
    }
}

/// A place in a stored file.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOffset {
    /// The file.
    pub file: FileId,
    /// Bytes from its start.
    pub offset: u64,
}

/// What a mapping holds before anything is written to it.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Zeros.
    Anonymous,
    /// A private copy of a stored file.
    File(FileOffset),
    /// Memory that something else can change. A replay starts it as zeros, and it then holds what
    /// the image last saw there.
    Shared,
}

/// One mapping of guest memory.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Whole pages.
    pub span: Span,
    /// As the guest asked for it.
    pub protection: Protection,
    /// Its first contents.
    pub backing: Backing,
}
