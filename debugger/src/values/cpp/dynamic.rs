//! The class that a polymorphic object really has, which its virtual table gives away.

use crate::symbols::demangle;
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::names::{last_part, written_parts};
use crate::values::object::Object;
use crate::values::types::{Kind, Type};
use crate::values::{Inspector, Language};

/// How many virtual functions are asked whose members they are.
const MOST_FUNCTIONS: u64 = 8;

/// The name of the type that is mangled so.
pub(crate) fn type_name(mangled: &str) -> Option<String> {
    // gcc marks the name of a type with internal linkage.
    let name = demangle(&format!("_ZTS{}", mangled.trim_start_matches('*')));
    name.strip_prefix("typeinfo name for ").map(str::to_owned)
}

/// Whether its objects may start with a pointer to a virtual table.
fn may_be_dynamic(inspector: &Inspector<'_>, of: &Type) -> bool {
    // Compilers leave out the definition of a class whose virtual table is elsewhere.
    of.with_bases(inspector).any(|class| {
        matches!(class.kind(), Kind::Declared(_))
            || class.members().iter().any(|member| member.is_virtual_table_pointer())
    })
}

/// The whole object that `object` is a base of, or else `object` itself.
pub(crate) fn most_derived(inspector: &Inspector<'_>, object: Object) -> Object {
    let whole = || {
        let address = object.address().ok()?;
        let table = inspector.read_address(address).ok()?;
        let (symbol, _) = inspector.modules.symbol_at(table)?;
        let name = type_name(symbol.name.strip_prefix("_ZTV")?)?;
        let class = inspector.cache.classes.get(
            (format!("{table} {name}"), inspector.modules.iter().len()),
            || {
                by_functions(inspector, table, &name)
                    .or_else(|| inspector.find_class(&name, inspector.modules.at(table)))
            },
        );
        let of = inspector.type_defined_by(&class?, Language::Cpp);
        let to_top = inspector.read_word(table - 16).ok()?;
        of.record().is_some().then(|| Object::at(&of, address + to_top))
    };
    let is_candidate =
        object.of.language() == Language::Cpp && may_be_dynamic(inspector, &object.of);
    is_candidate.then(whole).flatten().unwrap_or(object)
}

/// Finds the class as the owner of one of its virtual functions. That needs no index of names, and
/// tells apart classes in different anonymous namespaces.
fn by_functions(inspector: &Inspector<'_>, table: Address, name: &str) -> Option<Entry> {
    (0..MOST_FUNCTIONS).find_map(|slot| {
        let class = owner_of_function(inspector, inspector.read_address(table + slot * 8).ok()?)?;
        let found = class.die.qualified_name()?;
        // A lambda, or a class inside a function, is spelled one way in symbols and another here.
        let is_local = [")::", "$_", "{lambda"].iter().any(|mark| name.contains(mark))
            && last_part(&found) == last_part(name);
        let is_wanted = is_local || written_parts(&found) == written_parts(name);
        is_wanted.then_some(class)
    })
}

/// The class that the function at `code` is a member of.
pub(super) fn owner_of_function(inspector: &Inspector<'_>, code: Address) -> Option<Entry> {
    let function = inspector.modules.function_at(code)?.physical();
    Some(Entry::new(function.die().with_origins().last()?.parent()?, inspector.modules.at(code)?))
}
