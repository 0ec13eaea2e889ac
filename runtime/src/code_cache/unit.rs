//! What is remembered of a translated unit, in the cache and in a bundle alike.

use backspool_trace_format::{Address, Span};
use backspool_translator::{Fault, Spot, Translation};

use crate::layout;

/// How a unit is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Way {
    Direct,
    Indirect,
    Redirected,
}

/// An address in the code cache, in half the room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Offset(u32);

impl Offset {
    const BASE: u64 = layout::CODE_CACHE.start.0;

    /// Only the low half of `host` matters.
    pub const fn of(host: u64) -> Self {
        Self(host.wrapping_sub(Self::BASE) as u32)
    }

    pub const fn host(self) -> u64 {
        Self::BASE + self.0 as u64
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Unit {
    pub pc: Address,
    pub start: Offset,
    pub body: Offset,
    first_spot: u32,
    /// How far the entry for the branch table is before the body.
    entry_length: u8,
    pub way: Way,
    guest_length: u16,
}

impl Unit {
    pub fn new(
        pc: Address,
        way: Way,
        start: u64,
        first_spot: usize,
        code: &Translation<'_>,
    ) -> Self {
        Self {
            pc,
            start: Offset::of(start),
            body: Offset::of(code.body),
            first_spot: first_spot as u32,
            entry_length: code.body.wrapping_sub(code.table_entry) as u8,
            way,
            guest_length: code.guest_length as u16,
        }
    }

    /// The guest bytes that it depends on: none, once it is dead.
    pub fn span(&self) -> Span {
        Span::new(self.pc, self.guest_length.into())
    }

    pub fn is_live(&self) -> bool {
        self.guest_length > 0
    }

    /// Marks it dead if it depends on any of `span`, and says whether that killed it.
    pub fn dies_with(&mut self, span: Span) -> bool {
        let dies = self.span().intersection(span).is_some();
        if dies {
            self.guest_length = 0;
        }
        dies
    }

    pub fn table_entry(&self) -> u64 {
        self.body.host() - u64::from(self.entry_length)
    }
}

/// Units in the order of their code, and their spots.
#[derive(Clone, Copy)]
pub struct Units<'a> {
    pub list: &'a [Unit],
    pub spots: &'a [Spot],
}

impl<'a> Units<'a> {
    fn spots_of(self, index: usize) -> &'a [Spot] {
        let end =
            self.list.get(index + 1).map_or(self.spots.len(), |next| next.first_spot as usize);
        &self.spots[self.list[index].first_spot as usize..end]
    }

    /// The host addresses at which returns come into a unit.
    pub fn landings(self, index: usize) -> impl Iterator<Item = u64> {
        let start = self.list[index].start.host();
        self.spots_of(index).iter().filter_map(move |spot| Some(start + spot.landing()?))
    }

    /// The guest instruction that faulted at this host address, and how to recover its state.
    pub fn explain(self, address: u64) -> Option<(Address, Fault)> {
        let index =
            self.list.partition_point(|unit| unit.start.host() <= address).checked_sub(1)?;
        let fault = Spot::explain(self.spots_of(index), address - self.list[index].start.host())?;
        Some((self.list[index].pc + fault.guest_offset, fault))
    }
}
