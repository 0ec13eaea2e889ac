//! Runs one DWARF expression, answering what it asks of the target.

use gimli::{
    DieReference, EvaluationResult, Expression, Location, Operation, UnitOffset, Value, ValueType,
};

use super::{Locator, MOST_EXPRESSIONS, expression_at};
use crate::symbols::Reader;
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::number::from_bytes;
use crate::values::{Error, Result};

/// How many operations one expression may take. It can loop.
const MOST_OPERATIONS: u32 = 4096;

/// The register, if that is all that `expression` names.
pub(crate) fn sole_register(holder: &Entry, expression: &Expression<Reader>) -> Option<u16> {
    let mut operations = expression.clone().operations(holder.die.unit().raw().encoding());
    match (operations.next(), operations.next()) {
        (Ok(Some(Operation::Register { register })), Ok(None)) => Some(register.0),
        _ => None,
    }
}

/// The bits of a value on the stack.
pub(super) fn bits_of(value: Value) -> Result<u64> {
    Ok(match value {
        Value::F32(float) => float.to_bits().into(),
        Value::F64(float) => float.to_bits(),
        integer => integer.to_u64(u64::MAX)?,
    })
}

fn typed(bits: u64, of: ValueType) -> Result<Value> {
    Ok(match of {
        ValueType::F32 => Value::F32(f32::from_bits(bits as u32)),
        ValueType::F64 => Value::F64(f64::from_bits(bits)),
        integer => Value::from_u64(integer, bits)?,
    })
}

fn value_type(holder: &Entry, base: UnitOffset) -> Result<ValueType> {
    if base.0 == 0 {
        return Ok(ValueType::Generic);
    }
    let base = holder.die.unit().entry(base).ok_or(Error::Damaged)?;
    ValueType::from_entry(base.entry())?
        .ok_or(Error::Unsupported("a location computed in 128 bits"))
}

impl Locator<'_> {
    pub(super) fn register(&self, number: u16) -> Result<Vec<u8>> {
        let registers = &self.frame()?.registers;
        registers.bytes(number).or_else(|| self.untouched(number)).ok_or_else(|| {
            let names = match registers.architecture() {
                crate::target::Architecture::X86_64 => gimli::X86_64::register_name,
                crate::target::Architecture::Aarch64 => gimli::AArch64::register_name,
            };
            let name = names(gimli::Register(number));
            Error::RegisterNotSaved(name.map_or(number.to_string(), str::to_lowercase))
        })
    }

    /// The value of an expression, or of the register that it names.
    pub(super) fn number(
        &self,
        holder: &Entry,
        expression: Expression<Reader>,
        initial: Option<u64>,
    ) -> Result<u64> {
        match self.run(holder, expression, initial)? {
            (_, Some(value)) | (Location::Value { value }, _) => bits_of(value),
            (Location::Register { register }, _) => {
                Ok(from_bytes(&self.register(register.0)?) as u64)
            }
            _ => Err(Error::OptimizedOut),
        }
    }

    /// Runs an expression without pieces. Gives its location, and the value that it left if that
    /// is all it did.
    pub(super) fn run(
        &self,
        holder: &Entry,
        expression: Expression<Reader>,
        initial: Option<u64>,
    ) -> Result<(Location<Reader>, Option<Value>)> {
        self.evaluated.set(self.evaluated.get() + 1);
        if self.evaluated.get() > MOST_EXPRESSIONS {
            return Err(Error::Damaged);
        }
        if expression.0.bytes().is_empty() {
            return Err(Error::OptimizedOut);
        }
        let unit = holder.die.unit();
        let mut evaluation = expression.evaluation(unit.raw().encoding());
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(initial) = initial {
            evaluation.set_initial_value(initial);
        }
        // The linker leaves these in the place of what it discarded.
        let relocated = |address: u64| match address {
            0 | u64::MAX => Err(Error::OptimizedOut),
            _ => Ok(holder.relocate(address).0),
        };
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(explain)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, base_type, .. } => {
                    let of = value_type(holder, base_type)?;
                    let mut bytes = [0; 8];
                    self.inspector.read(
                        Address(address),
                        bytes.get_mut(..size.into()).ok_or(Error::Damaged)?,
                    )?;
                    evaluation.resume_with_memory(typed(u64::from_le_bytes(bytes), of)?)
                }
                EvaluationResult::RequiresRegister { register, base_type } => {
                    let bits = from_bytes(&self.register(register.0)?) as u64;
                    evaluation.resume_with_register(typed(bits, value_type(holder, base_type)?)?)
                }
                EvaluationResult::RequiresFrameBase => {
                    evaluation.resume_with_frame_base(self.frame_base()?)
                }
                EvaluationResult::RequiresCallFrameCfa => evaluation
                    .resume_with_call_frame_cfa(self.frame()?.cfa.ok_or(Error::OptimizedOut)?.0),
                EvaluationResult::RequiresTls(offset) => {
                    let block =
                        self.inspector.thread_block(&holder.module, &self.frame()?.registers)?;
                    evaluation.resume_with_tls((block + offset).0)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(relocated(address)?)
                }
                EvaluationResult::RequiresIndexedAddress { index, relocate } => {
                    let address = unit.raw().address(index)?;
                    evaluation.resume_with_indexed_address(if relocate {
                        relocated(address)?
                    } else {
                        address
                    })
                }
                EvaluationResult::RequiresBaseType(base) => {
                    evaluation.resume_with_base_type(value_type(holder, base)?)
                }
                EvaluationResult::RequiresAtLocation(reference) => {
                    let callee = match reference {
                        DieReference::UnitRef(offset) => unit.entry(offset),
                        DieReference::DebugInfoRef(offset) => unit.entry_in_section(offset),
                    };
                    let callee = holder.sibling(callee.ok_or(Error::Damaged)?);
                    let (_, called) =
                        expression_at(&callee, gimli::DW_AT_location, self.address())?;
                    evaluation.resume_with_at_location(called.0)
                }
                EvaluationResult::RequiresEntryValue(inner) => {
                    let (wanted, base) = super::entry_value::Wanted::parse(holder, inner)?;
                    let bits = self.entry_value(&wanted)?;
                    evaluation.resume_with_entry_value(typed(bits, value_type(holder, base)?)?)
                }
                EvaluationResult::RequiresParameterRef(offset) => {
                    let parameter = unit.entry(offset).ok_or(Error::Damaged)?;
                    let wanted = super::entry_value::Wanted::Parameter(parameter);
                    evaluation.resume_with_parameter_ref(self.entry_value(&wanted)?)
                }
                _ => return Err(Error::Damaged),
            };
        }
        let value = evaluation.value_result();
        let piece = evaluation.result().pop().ok_or(Error::OptimizedOut)?;
        Ok((piece.location, value))
    }
}

fn explain(error: gimli::Error) -> Error {
    match error {
        gimli::Error::DivisionByZero => Error::OptimizedOut,
        gimli::Error::UnsupportedEvaluation | gimli::Error::UnsupportedTypeOperation => {
            Error::Unsupported("an operation in this location")
        }
        _ => Error::Damaged,
    }
}
