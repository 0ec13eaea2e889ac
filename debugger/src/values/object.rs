//! Objects: a type and the place of its bytes. Nothing is read until something asks.

use std::collections::VecDeque;
use std::sync::Arc;

use backspool_trace_format::Address;

use super::number::{extend, from_bytes};
use super::types::{Kind, Link, Member, Offset, Record, Type};
use super::{Error, Inspector, Language, Result};

/// How many members a search through nested ones looks at.
const MOST_NESTED_MEMBERS: usize = 512;

#[derive(Clone)]
pub(crate) struct Object {
    pub of: Type,
    pub place: Place,
}

#[derive(Clone)]
pub(crate) enum Place {
    Memory(Address),
    /// From this offset in bytes that the debugger holds.
    Held(Arc<Held>, u64),
    Missing(Error),
}

/// Bytes that are nowhere in memory: gathered from registers and pieces, or computed.
#[derive(Default)]
pub(crate) struct Held {
    pub bytes: Vec<u8>,
    /// Ranges of bits whose value is not known, and why.
    pub gaps: Vec<(std::ops::Range<u64>, Error)>,
    /// Pointers that were optimized away while their targets were not, by byte offset.
    pub implicit_pointers: Vec<(u64, Place)>,
    /// The bytes that came from the start of a register, with its DWARF number.
    pub registers: Vec<(std::ops::Range<u64>, u16)>,
    /// The bytes of memory that hold a bit-field.
    pub storage: Option<(Address, u64)>,
    /// How many bits of those come before it.
    pub shift: u64,
    /// How many bits a bit-field has.
    pub width: Option<u64>,
}

impl Place {
    pub fn holding(bytes: Vec<u8>) -> Self {
        Self::Held(Arc::new(Held { bytes, ..Held::default() }), 0)
    }

    pub fn plus(&self, bytes: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(*address + bytes),
            Self::Held(held, offset) => Self::Held(held.clone(), offset.wrapping_add(bytes)),
            Self::Missing(_) => self.clone(),
        }
    }

    pub fn read(&self, inspector: &Inspector<'_>, buffer: &mut [u8]) -> Result<()> {
        self.read_bits(inspector, 0..buffer.len() as u64 * 8, buffer)
    }

    /// Fills `buffer`, of which only the `needed` bits have to be known.
    fn read_bits(
        &self,
        inspector: &Inspector<'_>,
        needed: std::ops::Range<u64>,
        buffer: &mut [u8],
    ) -> Result<()> {
        match self {
            _ if buffer.is_empty() => Ok(()),
            Self::Memory(address) => inspector.read(*address, buffer),
            Self::Held(held, offset) => {
                let rest = held.bytes.get(*offset as usize..);
                let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
                buffer.copy_from_slice(bytes.ok_or(Error::OptimizedOut)?);
                let (start, end) = (offset * 8 + needed.start, offset * 8 + needed.end);
                let gap = held.gaps.iter().find(|(gap, _)| gap.start < end && start < gap.end);
                gap.map_or(Ok(()), |(_, error)| Err(error.clone()))
            }
            Self::Missing(error) => Err(error.clone()),
        }
    }

    /// The `count` bits from bit `start`, of which there are at most 128.
    pub fn bits(&self, inspector: &Inspector<'_>, start: u64, count: u64) -> Result<u128> {
        if count > 128 {
            return Err(Error::Damaged);
        }
        let (shift, mut bytes) = (start % 8, [0; 17]);
        let used = &mut bytes[..(shift + count).div_ceil(8) as usize];
        self.plus(start / 8).read_bits(inspector, shift..shift + count, used)?;
        let spill = u128::from(bytes[16]).unbounded_shl(128 - shift as u32);
        Ok(extend(from_bytes(&bytes) >> shift | spill, count, false))
    }
}

impl Object {
    pub fn at(of: &Type, address: Address) -> Self {
        Self { of: of.clone(), place: Place::Memory(address) }
    }

    pub fn missing(error: Error) -> Self {
        Self { of: Type::broken(error.clone()), place: Place::Missing(error) }
    }

    /// A scalar made of the low bytes of `bits`.
    pub fn from_bits(of: Type, bits: u128) -> Self {
        Self { of, place: Place::holding(bits.to_le_bytes().to_vec()) }
    }

    /// A string that is nowhere in the target.
    pub fn literal(text: &[u8], language: Language) -> Self {
        Self {
            of: Type::text(1, text.len() as u64, language),
            place: Place::holding(text.to_vec()),
        }
    }

    pub fn count(count: u64, language: Language) -> Self {
        Self::from_bits(Type::size_type(language), count.into())
    }

    /// One entry of a map, whose halves may lie anywhere.
    pub fn pair(key: Self, value: Self, language: Language) -> Self {
        let name = format!("({}, {})", key.of.name(), value.of.name());
        let members = [("key", key), ("value", value)].map(|(name, half)| Member {
            name: name.into(),
            link: Link::Made(half.of),
            offset: Offset::Apart(half.place),
            is_base: false,
        });
        let of = Type::new(&name, None, language, Kind::Record(Record::of(members.into())));
        Self { of, place: Place::holding(Vec::new()) }
    }

    /// The same bytes as another type.
    pub fn cast(&self, of: &Type) -> Self {
        Self { of: of.clone(), place: self.place.clone() }
    }

    /// The object `index` places further on, in an array of its type.
    pub fn step(&self, index: u64) -> Result<Self> {
        let place = self.place.plus(index.wrapping_mul(self.of.known_size()?));
        Ok(Self { of: self.of.clone(), place })
    }

    pub fn address(&self) -> Result<Address> {
        match &self.place {
            Place::Memory(address) => Ok(*address),
            Place::Held(..) => Err(Error::NoAddress),
            Place::Missing(error) => Err(error.clone()),
        }
    }

    /// A pointer to it.
    pub fn pointer_to(&self) -> Result<Self> {
        Ok(Self::from_bits(self.of.pointer(), self.address()?.0.into()))
    }

    /// The bits of a scalar, extended by its sign if it has one.
    pub fn bits(&self, inspector: &Inspector<'_>) -> Result<u128> {
        let width = self.of.known_size()?.saturating_mul(8);
        Ok(extend(self.place.bits(inspector, 0, width)?, width, self.of.is_signed()))
    }

    /// The integer or address in this object, under however many wrappers.
    pub fn number(&self, inspector: &Inspector<'_>) -> Result<u64> {
        Ok(self.peel(inspector)?.bits(inspector)? as u64)
    }

    /// The address in this pointer, under however many wrappers.
    pub fn pointee_address(&self, inspector: &Inspector<'_>) -> Result<Address> {
        self.number(inspector).map(Address)
    }

    /// Where this pointer points.
    pub fn pointee_place(&self, inspector: &Inspector<'_>) -> Result<Place> {
        if let Place::Held(held, offset) = &self.place
            && let Some((_, place)) = held.implicit_pointers.iter().find(|(at, _)| at == offset)
        {
            return Ok(place.clone());
        }
        self.pointee_address(inspector).map(Place::Memory)
    }

    /// What this pointer points to, as its declared type.
    pub fn dereference(&self, inspector: &Inspector<'_>) -> Result<Self> {
        let target = self.of.target().ok_or_else(|| self.of.cannot("dereference"))?;
        Ok(Self { of: inspector.complete(target.clone()), place: self.pointee_place(inspector)? })
    }

    /// The `count` bits of this object from bit `start`, as a value of `of`.
    pub fn bit_field(
        &self,
        inspector: &Inspector<'_>,
        of: &Type,
        start: u64,
        count: u64,
    ) -> Result<Place> {
        let bits = self.place.bits(inspector, start, count)?;
        let (bytes, shift) =
            (extend(bits, count, of.is_signed()).to_le_bytes().to_vec(), start % 8);
        let storage =
            self.address().ok().map(|address| (address + start / 8, (shift + count).div_ceil(8)));
        Ok(Place::Held(
            Arc::new(Held { bytes, storage, shift, width: Some(count), ..Held::default() }),
            0,
        ))
    }

    pub fn member(&self, inspector: &Inspector<'_>, member: &Member) -> Self {
        let of = member.link.resolve(inspector);
        let place = match &member.offset {
            Offset::Bytes(bytes) => Ok(self.place.plus(*bytes)),
            Offset::Bits { start, count } => self.bit_field(inspector, &of, *start, *count),
            Offset::Apart(place) => Ok(place.clone()),
            Offset::Computed(entry) => {
                self.address().and_then(|address| inspector.member_place(entry, address))
            }
        };
        Self { of, place: place.unwrap_or_else(Place::Missing) }
    }

    /// The shallowest member, at any depth, that `wanted` accepts.
    pub fn search(
        &self,
        inspector: &Inspector<'_>,
        wanted: impl Fn(&Member, &Self) -> bool,
    ) -> Option<Self> {
        let (mut queue, mut seen) = (VecDeque::from([self.clone()]), 0);
        while let Some(owner) = queue.pop_front().filter(|_| seen < MOST_NESTED_MEMBERS) {
            for member in owner.of.members() {
                let inner = owner.member(inspector, member);
                if wanted(member, &inner) {
                    return Some(inner);
                }
                seen += 1;
                queue.push_back(inner);
            }
        }
        None
    }

    /// The shallowest member with any of these names. Libraries wrap and rewrap their fields from
    /// version to version, but seldom rename them.
    pub fn find_any(&self, inspector: &Inspector<'_>, names: &[&str]) -> Result<Self> {
        self.search(inspector, |member, _| names.contains(&member.name.as_str()))
            .ok_or_else(|| self.of.no_field(names.first().unwrap_or(&"")))
    }

    pub fn find(&self, inspector: &Inspector<'_>, name: &str) -> Result<Self> {
        self.find_any(inspector, &[name])
    }

    /// The number in the shallowest member with this name.
    pub fn find_number(&self, inspector: &Inspector<'_>, name: &str) -> Result<u64> {
        self.find(inspector, name)?.number(inspector)
    }

    /// The shallowest member that is a pointer.
    pub fn find_pointer(&self, inspector: &Inspector<'_>) -> Result<Self> {
        self.search(inspector, |_, inner| matches!(inner.of.kind(), Kind::Pointer { .. }))
            .ok_or_else(|| self.of.no_field("a pointer"))
    }

    /// The first member that holds anything.
    pub fn content(&self, inspector: &Inspector<'_>) -> Result<Self> {
        let members = self.of.members().iter().map(|member| self.member(inspector, member));
        members
            .into_iter()
            .find(|inner| inner.of.size() != Some(0) && !inner.is_empty_class(inspector))
            .ok_or_else(|| self.of.no_field("a value"))
    }

    fn is_empty_class(&self, inspector: &Inspector<'_>) -> bool {
        self.of.size() == Some(1)
            && self.of.record().is_some_and(|record| record.variants().is_none())
            && self.search(inspector, |_, inner| inner.of.record().is_none()).is_none()
    }

    /// Goes into first members until there is a scalar.
    pub fn peel(&self, inspector: &Inspector<'_>) -> Result<Self> {
        let mut inner = self.clone();
        for _ in 0..16 {
            if inner.of.record().is_none() {
                return Ok(inner);
            }
            inner = inner.content(inspector)?;
        }
        Err(Error::Damaged)
    }
}
