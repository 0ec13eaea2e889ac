//! What a register held when the function was entered, which its caller may still know.
//!
//! The caller's debug info says what it passed at each call. That is only this function's argument
//! if the call went here directly, and no chain of tail calls can have come back here since.

use std::sync::Arc;

use gimli::{Expression, Operation, UnitOffset};

use super::operations::sole_register;
use super::{Locator, expression_at, untouched};
use crate::symbols::{Die, FunctionInstance, LoadedModule, Reader};
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::number::from_bytes;
use crate::values::{Error, Result};

/// How many functions are followed in search of a cycle of tail calls.
const MOST_TAIL_CALLED: usize = 64;

pub(super) enum Wanted {
    Register(u16),
    /// What the register pointed to.
    Pointee(u16),
    /// A parameter that the compiler removed from the call.
    Parameter(Die),
}

impl Wanted {
    /// What the operand of `DW_OP_entry_value` asks for, and as which base type.
    pub fn parse(holder: &Entry, operand: Expression<Reader>) -> Result<(Self, UnitOffset)> {
        let mut operations = operand.operations(holder.die.unit().raw().encoding());
        match (operations.next()?, operations.next()?, operations.next()?) {
            (Some(Operation::Register { register }), None, _) => {
                Ok((Self::Register(register.0), UnitOffset(0)))
            }
            (Some(Operation::RegisterOffset { register, offset: 0, base_type }), None, _) => {
                Ok((Self::Register(register.0), base_type))
            }
            (
                Some(Operation::RegisterOffset { register, offset: 0, .. }),
                Some(Operation::Deref { base_type, .. }),
                None,
            ) => Ok((Self::Pointee(register.0), base_type)),
            _ => Err(Error::OptimizedOut),
        }
    }

    /// The expression for it in one parameter of a call site, if that is the one.
    fn expression_in(&self, passed: &Entry) -> Option<(Entry, Expression<Reader>)> {
        let matches = match self {
            Self::Register(number) | Self::Pointee(number) => {
                let location = passed.die.attribute(gimli::DW_AT_location)?.exprloc_value()?;
                sole_register(passed, &location) == Some(*number)
            }
            Self::Parameter(parameter) => {
                [gimli::DW_AT_call_parameter, gimli::DW_AT_abstract_origin]
                    .iter()
                    .any(|&name| passed.die.reference(name).as_ref() == Some(parameter))
            }
        };
        let names = match self {
            Self::Pointee(_) => {
                [gimli::DW_AT_call_data_value, gimli::DW_AT_GNU_call_site_data_value]
            }
            _ => [gimli::DW_AT_call_value, gimli::DW_AT_GNU_call_site_value],
        };
        names.iter().filter(|_| matches).find_map(|&name| expression_at(passed, name, None).ok())
    }
}

impl Locator<'_> {
    pub(super) fn entry_value(&self, wanted: &Wanted) -> Result<u64> {
        let frame = self.frame()?;
        let loaded = frame.module.as_ref().ok_or(Error::OptimizedOut)?;
        let entry = loaded.address(self.function().ok_or(Error::OptimizedOut)?.entry());
        if let Wanted::Register(number) = wanted
            && frame.pc() == entry
        {
            return Ok(from_bytes(&self.register(*number)?) as u64);
        }
        let caller = frame
            .caller(self.inspector.target, self.inspector.modules)
            .or(Err(Error::OptimizedOut))?;
        let site = || {
            let (loaded, calling) = self.function_at(caller.lookup_address())?;
            Some(Entry::new(calling.call_site(loaded.file_address(caller.pc()))?, loaded))
        };
        let site = site().ok_or(Error::OptimizedOut)?;
        let outlasts_call = untouched::is_from_gcc(&site);
        let outer = Locator { frame: Some(&caller), outlasts_call, ..self.deeper()? };
        let computed = || {
            let names = [gimli::DW_AT_call_target, gimli::DW_AT_GNU_call_site_target];
            let (holder, target) =
                names.iter().find_map(|&name| expression_at(&site, name, None).ok())?;
            outer.number(&holder, target, None).ok().map(Address)
        };
        if self.named_callee(&site).or_else(computed) != Some(entry)
            || self.may_tail_call_itself(entry)
        {
            return Err(Error::OptimizedOut);
        }
        let passed = site.children().find_map(|passed| wanted.expression_in(&passed));
        let (holder, expression) = passed.ok_or(Error::OptimizedOut)?;
        outer.number(&holder, expression, None).or(Err(Error::OptimizedOut))
    }

    fn function_at(&self, address: Address) -> Option<(&Arc<LoadedModule>, FunctionInstance)> {
        let modules = self.inspector.modules;
        Some((modules.at(address)?, modules.function_at(address)?.physical()))
    }

    /// Where a direct call goes.
    fn named_callee(&self, site: &Entry) -> Option<Address> {
        let origin = site.die.reference(gimli::DW_AT_call_origin);
        let origin = origin.or_else(|| site.die.reference(gimli::DW_AT_abstract_origin))?;
        if let Some(function) = FunctionInstance::of(&origin) {
            return Some(site.module.address(function.entry()));
        }
        let name = origin.linkage_name().or_else(|| origin.name())?;
        let own = site
            .module
            .module()?
            .symbol_named(&name)
            .map(|symbol| site.module.address(symbol.address));
        own.or_else(|| self.inspector.modules.address_of(&name))
    }

    fn may_tail_call_itself(&self, entry: Address) -> bool {
        let (mut reached, mut next) = (vec![entry], 0);
        while let Some(&address) = reached.get(next) {
            next += 1;
            let Some((loaded, function)) = self.function_at(address) else { continue };
            for (_, site) in function.tail_calls() {
                match self.named_callee(&Entry::new(site, loaded)) {
                    Some(callee) if callee != entry && reached.len() < MOST_TAIL_CALLED => {
                        if !reached.contains(&callee) {
                            reached.push(callee);
                        }
                    }
                    _ => return true,
                }
            }
        }
        false
    }
}
