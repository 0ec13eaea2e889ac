//! Code that finds variables and registers.

use backspool_replayer::{Operation, Operator};
use gimli::{Expression, Operation as Dwarf};

use super::code::Code;
use super::{Compiler, Term};
use crate::expression::arithmetic::Number;
use crate::expression::lookup::register_type;
use crate::symbols::Reader;
use crate::target::{Architecture, Registers};
use crate::values::entry::Entry;
use crate::values::location::{
    Described, awaits_prologue, base_below_cfa, described_at, expression_at, sole_register,
};
use crate::values::object::{Object, Place};

/// The machine's number of each general register, by its DWARF number.
const MACHINE_NUMBERS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

fn general(number: u16) -> Option<Code> {
    Some(Code::of(Operation::Register(*MACHINE_NUMBERS.get(usize::from(number))?)))
}

impl Compiler<'_> {
    /// Looks where the evaluator does, in the same order.
    pub(super) fn name(&self, name: &str) -> Option<Term> {
        let evaluator = &self.0;
        if let Some(local) = evaluator.local(name) {
            let variable = self.variable(&local.entry)?;
            return if local.is_on_heap { self.dereference(variable) } else { Some(variable) };
        }
        if let Some(constant) = evaluator.constant(name) {
            return self.fixed(&constant);
        }
        if let Some(this) = evaluator.this() {
            let class =
                evaluator.inspector.type_of(&this.entry, evaluator.language).target()?.clone();
            let object = Object {
                of: evaluator.inspector.complete(class),
                place: Place::Missing(crate::values::Error::NoFrame),
            };
            if evaluator.implicit_member(&object, name).is_some() {
                return self.field(self.variable(&this.entry)?, name);
            }
        }
        let entry = evaluator.inspector.find_global(name, &evaluator.site).ok()??;
        match evaluator.inspector.fixed_global(&entry, evaluator.language) {
            Some(fixed) => self.fixed(&fixed),
            None => self.variable(&entry),
        }
    }

    fn fixed(&self, object: &Object) -> Option<Term> {
        match object.address() {
            Ok(address) => Some(Term::Stored(Code::constant(address.0), object.of.clone())),
            Err(_) => Number::read(self.0.inspector, object).ok().map(Term::Constant),
        }
    }

    pub(super) fn register(&self, name: &str) -> Option<Term> {
        // Registers that each hold their own number tell which one a name means.
        let mut numbered = Registers::unknown(Architecture::X86_64);
        (0..16).for_each(|number| numbered.set(number, Some(number.into())));
        let register = numbered.named(name)?;
        let of = register_type(name, register.bytes.len() as u64, self.0.language);
        Some(Term::Computed(general(register.low_bits() as u16)?.wrapped(&of)?, of))
    }

    fn variable(&self, entry: &Entry) -> Option<Term> {
        let site = &self.0.site;
        if site
            .function
            .as_ref()
            .is_some_and(|function| awaits_prologue(entry, &function.physical(), site.address))
        {
            return None;
        }
        let of = self.0.inspector.type_of(entry, self.0.language);
        match described_at(entry, Some(site.address)).ok()? {
            Described::Constant(bytes) => self.fixed(&Object { of, place: Place::holding(bytes) }),
            Described::Expression(holder, expression) => {
                match self.translate(&holder, expression, true)? {
                    (code, true) => Some(Term::Computed(code.wrapped(&of)?, of)),
                    (code, false) => Some(Term::Stored(code, of)),
                }
            }
        }
    }

    /// The code for a location, and whether that leaves the value itself and not its address.
    fn translate(
        &self,
        holder: &Entry,
        expression: Expression<Reader>,
        may_use_frame_base: bool,
    ) -> Option<(Code, bool)> {
        if let Some(register) = sole_register(holder, &expression) {
            return Some((general(register)?, true));
        }
        let unit = holder.die.unit().raw();
        let relocated =
            |address| (address != 0).then(|| Code::constant(holder.relocate(address).0));
        let (mut operations, mut stack) =
            (expression.operations(unit.encoding()), Vec::<Code>::new());
        while let Some(operation) = operations.next().ok()? {
            let mut binary = |operator| {
                let right = stack.pop()?;
                stack.pop()?.binary(operator, right)
            };
            let code = match operation {
                Dwarf::Plus => binary(Operator::Add)?,
                Dwarf::Minus => binary(Operator::Subtract)?,
                Dwarf::Mul => binary(Operator::Multiply)?,
                Dwarf::And => binary(Operator::And)?,
                Dwarf::UnsignedConstant { value } => Code::constant(value),
                Dwarf::SignedConstant { value } => Code::constant(value as u64),
                Dwarf::PlusConstant { value } => stack.pop()?.plus(value),
                Dwarf::Address { address } => relocated(address)?,
                Dwarf::AddressIndex { index } => relocated(unit.address(index).ok()?)?,
                Dwarf::RegisterOffset { register, offset, base_type } if base_type.0 == 0 => {
                    general(register.0)?.plus(offset as u64)
                }
                Dwarf::Deref { base_type, size, space: false } if base_type.0 == 0 => {
                    stack.pop()?.then(Operation::Load(size))
                }
                Dwarf::FrameOffset { offset } if may_use_frame_base => {
                    self.frame_base()?.plus(offset as u64)
                }
                Dwarf::CallFrameCFA => self.canonical_frame_address()?,
                Dwarf::TLS => {
                    let block = Code::of(Operation::FsBase)
                        .plus(self.0.inspector.program_block_offset(&holder.module)?);
                    stack.pop()?.binary(Operator::Add, block)?
                }
                Dwarf::StackValue if operations.next().ok()?.is_none() => {
                    return Some((stack.pop()?, true));
                }
                _ => return None,
            };
            stack.push(code);
        }
        Some((stack.pop()?, false))
    }

    fn canonical_frame_address(&self) -> Option<Code> {
        let (register, offset) =
            self.0.site.module.as_ref()?.module()?.cfa_rule(self.0.site.address)?;
        Some(general(register)?.plus(offset as u64))
    }

    fn frame_base(&self) -> Option<Code> {
        let site = &self.0.site;
        let (function, loaded) = (site.function.as_ref()?.physical(), site.module.as_ref()?);
        let entry = Entry::new(function.die().clone(), loaded);
        let (holder, expression) =
            expression_at(&entry, gimli::DW_AT_frame_base, Some(site.address)).ok()?;
        if let Some(register) = sole_register(&holder, &expression)
            && let Some(distance) =
                base_below_cfa(loaded.module()?, &function, site.address, register)
        {
            return Some(self.canonical_frame_address()?.plus(distance.wrapping_neg() as u64));
        }
        Some(self.translate(&holder, expression, false)?.0)
    }
}
