//! Which names mean what at one place in a program.

mod globals;
mod locals;
mod statics;

use std::sync::Arc;

pub(crate) use globals::written_name;
pub(crate) use locals::Local;

use super::entry::Entry;
use super::object::Object;
use super::{Inspector, Language, Value, Variable};
use crate::stack::Frame;
use crate::symbols::{FileAddress, FunctionInstance, LoadedModule, SourcePlace};

/// A group of a frame's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The function's parameters.
    Arguments,
    /// The variables of the blocks around the frame's place, outermost first.
    Locals,
    /// The variables with static storage of its source file, Rust crate or Go package.
    Statics,
}

/// A place in the code. It has no registers, so it serves before any thread has come there.
#[derive(Clone, Default)]
pub(crate) struct Site {
    pub module: Option<Arc<LoadedModule>>,
    pub function: Option<FunctionInstance>,
    pub address: FileAddress,
    pub place: Option<SourcePlace>,
}

impl Site {
    pub fn of(frame: &Frame) -> Self {
        Self {
            module: frame.module().cloned(),
            function: frame.function.clone(),
            address: frame.file_address().unwrap_or_default(),
            place: frame.place.clone(),
        }
    }

    pub fn language(&self) -> Language {
        self.function
            .as_ref()
            .and_then(|function| Language::of(function.language()))
            .unwrap_or(Language::C)
    }

    pub fn function_entry(&self) -> Option<Entry> {
        Some(Entry::new(self.function.as_ref()?.die().clone(), self.module.as_ref()?))
    }
}

impl Inspector<'_> {
    /// The variables of one scope of `frame`. Their names are distinct.
    pub fn variables(&self, frame: &Frame, scope: Scope) -> Vec<Variable> {
        let site = Site::of(frame);
        let variable = |name: String, entry: &Entry, object: Object| Variable {
            value: Value::new(object, Some(name.clone())),
            declaration: entry.die.declaration(),
            name,
        };
        if scope == Scope::Statics {
            let named = |entry: &Entry| {
                Some(variable(globals::written_name(entry)?, entry, self.global(entry, frame)))
            };
            return self.statics(&site).iter().filter_map(named).collect();
        }
        let locals = site.locals().into_iter();
        locals
            .filter(|local| {
                local.declared_later.is_none() && local.is_argument == (scope == Scope::Arguments)
            })
            .map(|local| variable(local.name.clone(), &local.entry, self.local(&local, frame)))
            .collect()
    }
}
