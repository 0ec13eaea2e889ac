//! Code that finds fields and elements, and follows pointers.

use backspool_replayer::{Operation, Operator};

use super::code::Code;
use super::{Compiler, Term};
use crate::expression::arithmetic::bit_field_type;
use crate::target::Address;
use crate::values::Language;
use crate::values::object::Object;
use crate::values::shape::MOST_WRAPPERS;
use crate::values::types::{Kind, Length, Offset, Type};

/// Elements side by side.
struct Sequence {
    first: Code,
    length: Code,
    element: Type,
}

fn is_reference(of: &Type) -> bool {
    matches!(of.kind(), Kind::Pointer { reference: true, .. })
}

impl Compiler<'_> {
    pub(super) fn dereference(&self, pointer: Term) -> Option<Term> {
        let (address, of) = match self.referent(pointer)? {
            Term::Stored(address, of) if is_reference(&of) => (address.load(&of)?, of),
            Term::Computed(address, of) => (address, of),
            other => self.value(other)?,
        };
        Some(Term::Stored(address, self.0.inspector.complete(of.target()?.clone())))
    }

    /// Follows references while `follows` their type.
    fn through(&self, mut term: Term, follows: impl Fn(&Type) -> bool) -> Option<Term> {
        for _ in 0..MOST_WRAPPERS {
            let (address, of) = match term {
                Term::Stored(address, of) if follows(&of) => (address.load(&of)?, of),
                Term::Computed(address, of) if follows(&of) => (address, of),
                other => return Some(other),
            };
            term = Term::Stored(address, self.0.inspector.complete(of.target()?.clone()));
        }
        None
    }

    pub(super) fn referent(&self, term: Term) -> Option<Term> {
        self.through(term, |of| is_reference(of) && of.language() == Language::Cpp)
    }

    pub(super) fn settled(&self, term: Term) -> Option<Term> {
        self.through(term, is_reference)
    }

    pub(super) fn field(&self, owner: Term, name: &str) -> Option<Term> {
        let Term::Stored(address, of) = self.through(owner, |of| of.target().is_some())? else {
            return None;
        };
        // What a library's type shows is not what it holds.
        let is_plain = !["std", "core", "alloc", "__gnu_cxx"].contains(&of.crate_and_name().0)
            && !of.name().starts_with(['&', '*']);
        let member = of.members().iter().find(|member| member.name == name).filter(|_| is_plain);
        if let Some(member) = member
            && let Offset::Bits { start, count } = member.offset
        {
            let (declared, size) = (
                member.link.resolve(self.0.inspector),
                (start % 8).checked_add(count)?.div_ceil(8),
            );
            let bits =
                address.plus(start / 8).then(Operation::Load((size <= 8).then_some(size as u8)?));
            let bits = bits
                .with(Operator::ShiftRightUnsigned, start % 8)
                .extended(count, declared.is_signed())?;
            return Some(Term::Computed(bits, bit_field_type(declared, Some(count))));
        }
        let field = self.0.own_field(&Object::at(&of, Address(0)), name).filter(|_| is_plain)?;
        Some(Term::Stored(address.plus(field.address().ok()?.0), field.of))
    }

    fn sequence(&self, term: Term) -> Option<Sequence> {
        let Term::Stored(address, of) = self.settled(term)? else { return None };
        let inspector = self.0.inspector;
        let object = Object::at(&of, Address(0));
        let load = |part: &Object| {
            Some(address.clone().plus(part.address().ok()?.0).then(Operation::Load(8)))
        };
        let part = |names: &[&str]| object.find_any(inspector, names).ok();
        let is_slice =
            ["&[", "&mut [", "&str", "[]"].iter().any(|start| of.defined_name().starts_with(start));
        match (of.kind(), of.path()) {
            (Kind::Array { element, length: Length::Known(length) }, _) => Some(Sequence {
                first: address.clone(),
                length: Code::constant(*length),
                element: element.clone(),
            }),
            (_, path)
                if is_slice || path == "alloc::vec::Vec" || path == "alloc::string::String" =>
            {
                let first = object.find_pointer(inspector).ok()?;
                let element = of.type_argument(inspector, 0).ok().or(first.of.target().cloned())?;
                Some(Sequence {
                    first: load(&first)?,
                    length: load(&part(&["len", "length"])?)?,
                    element,
                })
            }
            (_, "std::vector") if !of.defined_name().contains("vector<bool,") => {
                let (start, end) =
                    (part(&["_M_start", "__begin_"])?, part(&["_M_finish", "__end_"])?);
                let element = inspector.complete(start.of.target()?.clone());
                let bytes = load(&end)?.binary(Operator::Subtract, load(&start)?)?;
                Some(Sequence {
                    first: load(&start)?,
                    length: bytes.with(Operator::DivideUnsigned, element.size()?),
                    element,
                })
            }
            _ => None,
        }
    }

    pub(super) fn length(&self, owner: Term) -> Option<Term> {
        let sequence = self.sequence(owner)?;
        // The length of an array of C's characters is that of the text in it.
        let is_text =
            sequence.element.language().is_c_family() && sequence.element.name().contains("har");
        let is_text = is_text || matches!(sequence.element.kind(), Kind::Character { .. });
        (!is_text).then(|| Term::Computed(sequence.length, Type::size_type(self.0.language)))
    }

    pub(super) fn index(&self, base: Term, index: Term) -> Option<Term> {
        let (index, _) = self.value(index).filter(|(_, of)| of.is_integral())?;
        let (first, index, element) = match self.sequence(base.clone()) {
            Some(Sequence { first, length, element }) => {
                let is_outside = Self::less(index.clone(), length, false)?.then(Operation::IsZero);
                (first, index.unless(is_outside)?, element)
            }
            None => {
                let (first, pointer) = self.value(base)?;
                (first, index, self.0.inspector.complete(pointer.target()?.clone()))
            }
        };
        Some(Term::Stored(
            first.binary(Operator::Add, index.with(Operator::Multiply, element.size()?))?,
            element,
        ))
    }
}
