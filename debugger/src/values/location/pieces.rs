//! Variables that the optimizer has scattered. Each piece is found alone, so a lost one loses only
//! its own fields.

use std::sync::Arc;

use gimli::{Expression, Location, Operation, Reader as _};

use super::Locator;
use super::operations::bits_of;
use crate::symbols::Reader;
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::object::{Held, Place};
use crate::values::{Error, Result};

/// The most bits that the pieces of one variable add up to.
const MOST_BITS: u64 = 8 << 20;

struct Piece {
    pub expression: Expression<Reader>,
    /// How many bits, and from which bit of the location. Absent if it is the whole variable.
    pub bits: Option<(u64, u64)>,
}

fn split(holder: &Entry, whole: Expression<Reader>) -> Result<Vec<Piece>> {
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    let mut operations = whole.clone().operations(holder.die.unit().raw().encoding());
    let part = |start, end| {
        let mut rest = whole.0.clone();
        rest.skip(start)?;
        rest.split(end - start).map(Expression)
    };
    while let Some(operation) = operations.next()? {
        let next = operations.offset_from(&whole);
        match operation {
            Operation::Piece { size_in_bits, bit_offset } => {
                let bits = Some((size_in_bits, bit_offset.unwrap_or(0)));
                pieces.push(Piece { expression: part(start, end)?, bits });
                (start, end) = (next, next);
            }
            // A remark on the location before it.
            Operation::Uninitialized => {}
            _ => end = next,
        }
    }
    if pieces.is_empty() {
        pieces.push(Piece { expression: part(start, end)?, bits: None });
    }
    Ok(pieces)
}

impl Locator<'_> {
    pub(super) fn assemble(&self, holder: &Entry, expression: Expression<Reader>) -> Result<Place> {
        let (mut held, mut start) = (Held::default(), 0u64);
        for Piece { expression, bits } in split(holder, expression)? {
            let place = self.piece(holder, expression);
            let Some((count, skipped)) = bits else { return place };
            let end =
                start.checked_add(count).filter(|&end| end <= MOST_BITS).ok_or(Error::Damaged)?;
            held.bytes.resize(end.div_ceil(8) as usize, 0);
            let copied = place.and_then(|place| {
                if let Place::Held(source, _) = &place {
                    let pointers = source.implicit_pointers.iter();
                    held.implicit_pointers
                        .extend(pointers.map(|(_, target)| (start / 8, target.clone())));
                    let registers = source.registers.iter().filter(|_| skipped == 0);
                    held.registers.extend(registers.map(|it| (start / 8..end / 8, it.1)));
                }
                // A byte at a time, each of which may straddle two.
                (0..count).step_by(8).try_for_each(|done| {
                    let bits = place.bits(
                        self.inspector,
                        skipped.wrapping_add(done),
                        (count - done).min(8),
                    )?;
                    let spread = ((bits as u16) << (start % 8)).to_le_bytes();
                    let bytes = held.bytes[((start + done) / 8) as usize..].iter_mut();
                    bytes.zip(spread).for_each(|(byte, bits)| *byte |= bits);
                    Ok(())
                })
            });
            held.gaps.extend(copied.err().map(|error| (start..end, error)));
            start = end;
        }
        held.gaps.push((start..u64::MAX, Error::OptimizedOut));
        Ok(Place::Held(Arc::new(held), 0))
    }

    fn piece(&self, holder: &Entry, expression: Expression<Reader>) -> Result<Place> {
        Ok(match self.run(holder, expression, None)?.0 {
            Location::Empty => return Err(Error::OptimizedOut),
            Location::Address { address } => Place::Memory(Address(address)),
            Location::Register { register } => {
                let bytes = self.register(register.0)?;
                let registers = vec![(0..bytes.len() as u64, register.0)];
                Place::Held(Arc::new(Held { bytes, registers, ..Held::default() }), 0)
            }
            Location::Value { value } => Place::holding(bits_of(value)?.to_le_bytes().to_vec()),
            Location::Bytes { value } => Place::holding(value.bytes().to_vec()),
            Location::ImplicitPointer { value, byte_offset } => {
                let target = holder.die.unit().entry_in_section(value).ok_or(Error::Damaged)?;
                let target =
                    self.deeper()?.place(&holder.sibling(target))?.plus(byte_offset as u64);
                let held = Held { implicit_pointers: vec![(0, target)], ..Held::default() };
                Place::Held(Arc::new(held), 0)
            }
        })
    }
}
