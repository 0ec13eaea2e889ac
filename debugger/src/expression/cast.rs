//! Conversions between types.

use super::arithmetic::{Number, width, wrapped};
use super::evaluator::Evaluator;
use crate::target::Address;
use crate::values::cpp::most_derived;
use crate::values::number::extend;
use crate::values::object::Object;
use crate::values::shape::Shape;
use crate::values::types::{Kind, Type};
use crate::values::{Language, Result};

impl Evaluator<'_> {
    pub fn cast(&self, object: &Object, to: &Type) -> Result<Object> {
        let number = match to.kind() {
            Kind::Pointer { target, .. } => {
                Number::Pointer(self.address_as(object, target)?.0.into(), to.clone())
            }
            Kind::Float(_) => Number::Float(self.number(object)?.float(), to.clone()),
            Kind::Boolean => {
                Number::Integer((self.number(object)?.float() != 0.0).into(), to.clone())
            }
            _ if to.is_integral() => {
                let bits = match self.number(object)? {
                    Number::Integer(bits, _) | Number::Pointer(bits, _) => wrapped(bits, to),
                    Number::Float(value, _) => saturated(value, to),
                };
                Number::Integer(bits, to.clone())
            }
            // Anything else looks at the same bytes in another way.
            _ => {
                let object = self.referent(object.clone())?;
                return Ok(self.base_of(&object, to).unwrap_or_else(|| object.cast(to)));
            }
        };
        Ok(number.into())
    }

    /// The address in `pointer`, moved to where a `target` is if one class derives from the other.
    fn address_as(&self, pointer: &Object, target: &Type) -> Result<Address> {
        if pointer.of.language() == Language::Rust
            && let Ok(Shape::Wrapper(wrapper)) = pointer.shape(self.inspector)
            && let Some(plain) = wrapper.pointer
        {
            return plain.pointee_address(self.inspector);
        }
        let (address, source) = match self.number(pointer)? {
            Number::Pointer(bits, of) => (Address(bits as u64), of.target().cloned()),
            Number::Integer(bits, _) => (Address(bits as u64), None),
            Number::Float(_, of) => return Err(of.cannot("make a pointer of")),
        };
        let Some(source) = source.filter(|_| address.0 != 0) else { return Ok(address) };
        let declared = Object::at(&self.inspector.complete(source), address);
        let whole = most_derived(self.inspector, declared.clone());
        if let Some(found) =
            self.base_of(&declared, target).or_else(|| self.base_of(&whole, target))
        {
            return found.address();
        }
        let within = self.base_of(&Object::at(target, Address(0)), &declared.of);
        Ok(address - within.map_or(Ok(Address(0)), |base| base.address())?.0)
    }

    /// The part of a C++ object that is of `class`.
    fn base_of(&self, object: &Object, class: &Type) -> Option<Object> {
        let mut parts = vec![object.clone()];
        for _ in 0..MOST_BASES {
            let part = parts.pop().filter(|_| class.language() == Language::Cpp)?;
            if part.of.defined_name() == class.defined_name() {
                return Some(part);
            }
            let bases = part.of.members().iter().rev().filter(|member| member.is_base);
            parts.extend(bases.map(|base| part.member(self.inspector, base)));
        }
        None
    }
}

const MOST_BASES: usize = 256;

/// The nearest value of an integer type, towards zero.
fn saturated(value: f64, to: &Type) -> u128 {
    let highest = extend(u128::MAX, width(to).saturating_sub(to.is_signed().into()), false);
    match to.is_signed() {
        true => (value as i128).clamp(!highest as i128, highest as i128) as u128,
        false => (value as u128).min(highest),
    }
}
