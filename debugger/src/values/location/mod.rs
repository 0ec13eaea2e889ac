//! Where a variable is: DWARF's location lists and expressions.

mod entry_value;
mod operations;
mod pieces;
mod thread_local;
mod untouched;

use gimli::{AttributeValue, DwAt, Expression};

pub(crate) use operations::sole_register;

use super::entry::Entry;
use super::object::{Object, Place};
use super::types::{Kind, Length, Type};
use super::{Error, Inspector, Language, Result};
use crate::stack::PhysicalFrame;
use crate::symbols::{FileAddress, FunctionInstance, Module, Reader};
use crate::target::Address;

/// How far one location may lead to others: frame bases, callers and implicit pointers.
const DEEPEST: u32 = 12;
/// How many expressions one variable may take in all, since each can ask for many more.
const MOST_EXPRESSIONS: u32 = 2048;

/// Evaluates locations in one activation, or in none for what needs no registers.
#[derive(Clone, Copy)]
struct Locator<'a> {
    inspector: &'a Inspector<'a>,
    frame: Option<&'a PhysicalFrame>,
    /// Whether the compiler vouches that the registers it names outlast the call in progress.
    outlasts_call: bool,
    depth: u32,
    evaluated: &'a std::cell::Cell<u32>,
}

/// A location as it stands at one instruction.
pub(crate) enum Described {
    /// An expression, with the entry whose unit it is read against.
    Expression(Entry, Expression<Reader>),
    Constant(Vec<u8>),
}

impl Inspector<'_> {
    /// The variable or parameter that `entry` describes.
    pub(crate) fn variable(
        &self,
        entry: &Entry,
        frame: &PhysicalFrame,
        language: Language,
    ) -> Object {
        let evaluated = &Default::default();
        let locator = Locator {
            inspector: self,
            frame: Some(frame),
            outlasts_call: false,
            depth: 0,
            evaluated,
        };
        let of = self.type_of(entry, language);
        match locator.measured(&of) {
            Ok(measured) => Object {
                of: measured.unwrap_or(of),
                place: locator.place(entry).unwrap_or_else(Place::Missing),
            },
            Err(error) => Object { of, place: Place::Missing(error) },
        }
    }

    /// The place of a member whose offset has to be computed from its owner's address.
    pub(crate) fn member_place(&self, member: &Entry, owner: Address) -> Result<Place> {
        let locator = Locator {
            inspector: self,
            frame: None,
            outlasts_call: false,
            depth: 0,
            evaluated: &Default::default(),
        };
        let (holder, expression) = expression_at(member, gimli::DW_AT_data_member_location, None)?;
        Ok(Place::Memory(Address(locator.number(&holder, expression, Some(owner.0))?)))
    }
}

/// The expression in an attribute, or the one in its list that covers `address`.
pub(crate) fn expression_at(
    entry: &Entry,
    name: DwAt,
    address: Option<FileAddress>,
) -> Result<(Entry, Expression<Reader>)> {
    let holder = entry.holder_of(name).ok_or(Error::OptimizedOut)?;
    let value = holder.attribute(name).ok_or(Error::Damaged)?;
    if let Some(expression) = value.exprloc_value() {
        return Ok((holder, expression));
    }
    let mut list = holder.die.unit().raw().attr_locations(value)?.ok_or(Error::Damaged)?;
    let address = address.ok_or(Error::OptimizedOut)?.0;
    let mut default = None;
    while let Some(located) = list.next()? {
        match located.range.begin..located.range.end {
            range if range == (0..u64::MAX) => default = Some(located.data),
            range if range.contains(&address) => return Ok((holder, located.data)),
            _ => {}
        }
    }
    Ok((holder, default.ok_or(Error::OptimizedOut)?))
}

/// What the debug info says of `variable` at `address`.
pub(crate) fn described_at(variable: &Entry, address: Option<FileAddress>) -> Result<Described> {
    let constant = variable.holder_of(gimli::DW_AT_const_value);
    if let Some(holder) = constant.filter(|_| !variable.has(gimli::DW_AT_location)) {
        return Ok(Described::Constant(match holder.attribute(gimli::DW_AT_const_value) {
            Some(AttributeValue::Block(bytes)) => bytes.bytes().to_vec(),
            _ => match holder.constant(gimli::DW_AT_const_value) {
                Some(number) => number.to_le_bytes().to_vec(),
                None => {
                    let text = holder.die.string(gimli::DW_AT_const_value).ok_or(Error::Damaged)?;
                    [text.bytes(), &[0]].concat()
                }
            },
        }));
    }
    let (holder, expression) = expression_at(variable, gimli::DW_AT_location, address)?;
    Ok(Described::Expression(holder, expression))
}

/// Whether `variable` has one stack slot for all of its life, which is not yet filled at `address`.
pub(crate) fn awaits_prologue(
    variable: &Entry,
    function: &FunctionInstance,
    address: FileAddress,
) -> bool {
    let whole_life =
        variable.attribute(gimli::DW_AT_location).and_then(|value| value.exprloc_value());
    let first = whole_life.and_then(|expression| expression.0.bytes().first().copied());
    let on_stack = first.is_some_and(|first| {
        first == gimli::DW_OP_fbreg.0
            || (gimli::DW_OP_breg0.0..=gimli::DW_OP_breg31.0).contains(&first)
    });
    on_stack && (function.entry()..function.after_prologue()).contains(&address)
}

/// LLVM names a register as the frame base even where the epilogue has taken it back. There, this
/// gives how far below the canonical frame address that register was.
pub(crate) fn base_below_cfa(
    module: &Module,
    function: &FunctionInstance,
    address: FileAddress,
    register: u16,
) -> Option<i64> {
    let (now, body) = (module.cfa_rule(address)?, module.cfa_rule(function.after_prologue())?);
    let is_stack_pointer = register == module.architecture().stack_pointer();
    let taken_back =
        if is_stack_pointer { now.0 == register && now.1 < body.1 } else { now.0 != register };
    (body.0 == register && taken_back).then_some(body.1)
}

impl<'a> Locator<'a> {
    fn deeper(&self) -> Result<Self> {
        if self.depth >= DEEPEST {
            return Err(Error::OptimizedOut);
        }
        Ok(Self { depth: self.depth + 1, ..*self })
    }

    fn frame(&self) -> Result<&'a PhysicalFrame> {
        self.frame.ok_or(Error::Damaged)
    }

    fn address(&self) -> Option<FileAddress> {
        Some(self.frame?.location()?.1)
    }

    /// The compiled function that is running.
    fn function(&self) -> Option<FunctionInstance> {
        let (module, address) = self.frame?.location()?;
        Some(module.function_at(address)?.physical())
    }

    fn place(&self, variable: &Entry) -> Result<Place> {
        if let (Some(function), Some(address)) = (self.function(), self.address())
            && !self.frame()?.is_in_call
            && awaits_prologue(variable, &function, address)
        {
            return Err(Error::InPrologue);
        }
        match described_at(variable, self.address())? {
            Described::Constant(bytes) => Ok(Place::holding(bytes)),
            Described::Expression(holder, expression) => {
                let outlasts_call = self.frame()?.is_in_call
                    && untouched::is_vouched_for(variable, &expression, self.address());
                Self { outlasts_call, ..*self }.assemble(&holder, expression)
            }
        }
    }

    fn frame_base(&self) -> Result<u64> {
        let (frame, function) = (self.frame()?, self.function().ok_or(Error::Damaged)?);
        let (module, address) = frame.location().ok_or(Error::Damaged)?;
        let entry =
            Entry::new(function.die().clone(), frame.module.as_ref().ok_or(Error::Damaged)?);
        let (holder, expression) = expression_at(&entry, gimli::DW_AT_frame_base, Some(address))?;
        if let Some(register) = operations::sole_register(&holder, &expression)
            && let Some(distance) = base_below_cfa(module, &function, address, register)
            && let Some(cfa) = frame.cfa
        {
            return Ok((cfa - distance as u64).0);
        }
        self.deeper()?.number(&holder, expression, None)
    }

    /// `of` with the lengths that its variable-length arrays have now, if it has any.
    fn measured(&self, of: &Type) -> Result<Option<Type>> {
        Ok(match of.kind() {
            Kind::Array { element, length: Length::Variable(range) } => {
                let element = self.measured(element)?.unwrap_or_else(|| element.clone());
                Some(element.array(Length::Known(self.length(range)?)))
            }
            Kind::Array { element, length } => {
                self.measured(element)?.map(|inner| inner.array(length.clone()))
            }
            Kind::Pointer { target, .. } => {
                self.measured(target).ok().flatten().map(|inner| inner.pointer())
            }
            _ => None,
        })
    }

    fn length(&self, range: &Entry) -> Result<u64> {
        let is_count = range.has(gimli::DW_AT_count);
        let name = if is_count { gimli::DW_AT_count } else { gimli::DW_AT_upper_bound };
        let bound = match range.reference(name) {
            Some(variable) => {
                let of = self.inspector.type_of(&variable, Language::C);
                Object { of, place: self.deeper()?.place(&variable)? }.number(self.inspector)?
            }
            None => {
                let (holder, expression) = expression_at(range, name, self.address())?;
                self.number(&holder, expression, None)?
            }
        };
        let length = bound.wrapping_add(u64::from(!is_count));
        // It is on a stack.
        if length >= 1 << 32 { Err(Error::CorruptLength(length)) } else { Ok(length) }
    }
}
