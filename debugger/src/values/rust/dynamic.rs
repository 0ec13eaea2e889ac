//! The real type behind a `dyn Trait`, which its table of methods gives away.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::Operation;

use crate::symbols::{Die, FileAddress, Module, demangle, implementation};
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::names::last_part;
use crate::values::types::{Type, builtin};
use crate::values::{Inspector, Language};

/// The variables with which rustc describes the tables of one module. The optimizer merges tables
/// that are alike, so an address can have several.
pub(crate) struct VirtualTables {
    /// Keeps the key in the cache unique.
    _module: Arc<Module>,
    by_address: HashMap<FileAddress, Vec<Die>>,
}

impl VirtualTables {
    fn read(module: &Arc<Module>) -> Self {
        let mut by_address: HashMap<_, Vec<_>> = HashMap::new();
        let units = module.units().filter(|unit| unit.language() == crate::symbols::Language::Rust);
        for variable in units.flat_map(|unit| unit.root().children()) {
            if variable.tag() == gimli::DW_TAG_variable
                && variable.name_bytes().is_some_and(|name| name.bytes().ends_with(b"::{vtable}"))
                && let Some(address) = fixed_address(&variable)
            {
                by_address.entry(address).or_default().push(variable);
            }
        }
        Self { _module: module.clone(), by_address }
    }
}

fn fixed_address(variable: &Die) -> Option<FileAddress> {
    let unit = variable.unit().raw();
    let expression = variable.attribute(gimli::DW_AT_location)?.exprloc_value()?;
    match expression.operations(unit.encoding()).next().ok()?? {
        Operation::Address { address } => Some(FileAddress(address)),
        Operation::AddressIndex { index } => unit.address(index).ok().map(FileAddress),
        _ => None,
    }
}

pub(super) fn is_trait_object(of: &Type) -> bool {
    of.defined_name().trim_start_matches('(').starts_with("dyn ") && of.members().is_empty()
}

/// The trait object that `of` is or ends in.
pub(super) fn trait_object_in(inspector: &Inspector<'_>, of: &Type) -> Option<Type> {
    let tail = |outer: &Type| Some(outer.members().last()?.link.resolve(inspector));
    std::iter::successors(Some(of.clone()), tail).take(16).find(is_trait_object)
}

/// The type whose table is at `table`. `pointer` is the name of the pointer's type.
pub(super) fn real_type(inspector: &Inspector<'_>, table: Address, pointer: &str) -> Option<Type> {
    let loaded = inspector.modules.at(table)?;
    let module = loaded.module()?;
    let tables = inspector
        .cache
        .virtual_tables
        .get(Arc::as_ptr(module) as usize, || Arc::new(VirtualTables::read(module)));
    let Some(described) = tables.by_address.get(&loaded.file_address(table)) else {
        return by_symbols(inspector, table);
    };
    let is_of_trait = |variable: &&Die| {
        let name = variable.name().unwrap_or_default();
        implementation(&name)
            .and_then(|(_, implemented)| implemented)
            .is_some_and(|implemented| pointer.contains(last_part(implemented)))
    };
    // After a cast to a supertrait, the table is still that of the subtrait.
    let has_own = described.iter().any(|variable| is_of_trait(&variable));
    let mut types = described
        .iter()
        .filter(|variable| !has_own || is_of_trait(variable))
        .filter_map(|variable| {
            let real =
                variable.reference(gimli::DW_AT_type)?.reference(gimli::DW_AT_containing_type)?;
            Some(inspector.type_defined_by(&Entry::new(real, loaded), Language::Rust))
        });
    let first = types.next()?;
    types.all(|other| other.name() == first.name()).then_some(first)
}

/// The standard library describes no tables, but its methods are named after their types.
fn by_symbols(inspector: &Inspector<'_>, table: Address) -> Option<Type> {
    const FIRST_METHOD: u64 = 24;
    let (symbol, _) =
        inspector.modules.symbol_at(inspector.read_address(table + FIRST_METHOD).ok()?)?;
    let method = demangle(&symbol.name);
    let (name, _) = implementation(&method).filter(|(_, implemented)| implemented.is_some())?;
    let size = inspector.read_word(table + 8).ok()?;
    // What `Box<dyn Error>` makes of a string.
    let name = if name.ends_with("::StringError") { "alloc::string::String" } else { name };
    let found = builtin(name, Language::Rust).or_else(|| {
        let entry = inspector.find_class(name, inspector.modules.at(table))?;
        Some(inspector.type_defined_by(&entry, Language::Rust))
    });
    found.filter(|found| found.size() == Some(size))
}
