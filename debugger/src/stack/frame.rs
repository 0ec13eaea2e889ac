//! Frames as the source has them.

use std::sync::Arc;

use super::{FrameKind, PhysicalFrame};
use crate::symbols::{
    FileAddress, FunctionInstance, LoadedModule, SourcePlace, Symbol, demangle_without_parameters,
};
use crate::target::{Address, Registers};

/// One call of one function, compiled or inlined.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The activation that it is part of, which inlined frames share with the function around them.
    pub physical: Arc<PhysicalFrame>,
    /// The function, if debug info describes it.
    pub function: Option<FunctionInstance>,
    /// Where it stands: the next instruction of the innermost frame, or else the call in progress.
    pub place: Option<SourcePlace>,
}

impl Frame {
    /// The frames of one activation, innermost first. There is always at least one.
    pub fn expand(physical: &Arc<PhysicalFrame>) -> Vec<Self> {
        let location = physical.location().filter(|_| physical.kind != FrameKind::Signal);
        let function = location.and_then(|(module, address)| module.function_at(address));
        let place = location.and_then(|(module, address)| module.place_at(address));
        let innermost = Self { physical: physical.clone(), function, place };
        let frames = std::iter::successors(Some(innermost), |inner| {
            let call = inner.function.as_ref()?;
            let place = call.call_place().filter(|place| place.line != 0);
            Some(Self { physical: physical.clone(), function: Some(call.parent()?), place })
        });
        frames.collect()
    }

    /// The next instruction; in a caller, the return address.
    pub fn pc(&self) -> Address {
        self.physical.pc()
    }

    /// The address that scopes and location lists are looked up at: in a caller, inside the call.
    pub fn file_address(&self) -> Option<FileAddress> {
        Some(self.physical.location()?.1)
    }

    /// The registers that could be recovered.
    pub fn registers(&self) -> &Registers {
        &self.physical.registers
    }

    /// The canonical frame address, which stays the same for the whole of one call.
    pub fn cfa(&self) -> Option<Address> {
        self.physical.cfa
    }

    /// The module of its code.
    pub fn module(&self) -> Option<&Arc<LoadedModule>> {
        self.physical.module.as_ref()
    }

    /// Whether it is an inlined call, and so shares its activation with the next frame.
    pub fn is_inlined(&self) -> bool {
        self.physical.kind != FrameKind::TailCall
            && self.function.as_ref().is_some_and(FunctionInstance::is_inlined)
    }

    /// The ELF symbol of its code.
    pub fn symbol(&self) -> Option<Symbol> {
        let (module, address) = self.physical.location()?;
        module.symbol_at(address)
    }

    /// The name of its function, from debug info or else a symbol.
    pub fn function_name(&self) -> Option<String> {
        match &self.function {
            Some(function) => Some(function.name().to_string()),
            None => Some(demangle_without_parameters(&self.symbol()?.name)),
        }
    }

    /// What to call it: its function, or failing that its place in a module, or its address.
    pub fn name(&self) -> String {
        if self.physical.kind == FrameKind::Signal {
            return "<signal handler called>".to_owned();
        }
        self.function_name().unwrap_or_else(|| match self.module() {
            Some(module) => format!("{}+{:#x}", module.name(), module.file_address(self.pc()).0),
            None => self.pc().to_string(),
        })
    }
}
