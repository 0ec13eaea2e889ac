//! Finding variables, functions, enumerators and types by name, in all of a program.
//!
//! The function's own unit is asked first, then its module, then the other modules, since each
//! step indexes more. A name may leave out leading scopes. It then means what the language would
//! find from the function; failing that, the one thing whose name ends so.

use std::sync::Arc;

use super::Site;
use crate::stack::Frame;
use crate::symbols::{Die, FunctionInstance, LoadedModule, split_outside_brackets};
use crate::values::entry::Entry;
use crate::values::names::{last_part, written_parts};
use crate::values::object::{Object, Place};
use crate::values::types::{Type, builtin};
use crate::values::{Error, Inspector, Language, Result};

/// What `thread_local!` has called the variable that it hides in a key's namespace.
const THREAD_LOCAL_NAMES: [&str; 3] = ["__RUST_STD_INTERNAL_VAL", "VAL", "__KEY"];

fn is_thread_local_storage(entry: &Entry) -> bool {
    entry.language() == Some(Language::Rust)
        && entry.name().is_some_and(|name| THREAD_LOCAL_NAMES.contains(&name.as_str()))
        && entry
            .die
            .parent()
            .and_then(|scope| scope.name())
            .is_some_and(|scope| scope.starts_with('{'))
}

/// `thread_local!` declares two variables, of which the linker keeps one.
pub(super) fn is_discarded(entry: &Entry) -> bool {
    let symbol = || entry.module.module()?.symbol_named(&entry.die.linkage_name()?);
    is_thread_local_storage(entry) && symbol().is_none()
}

/// The name that a person would write for it, with all of its scopes.
pub(crate) fn written_name(entry: &Entry) -> Option<String> {
    let name = entry.die.qualified_name()?;
    let mut parts = split_outside_brackets(&name, "::");
    if is_thread_local_storage(entry) {
        parts.pop();
    }
    parts.retain(|part| !part.starts_with(['{', '(']));
    Some(parts.join("::"))
}

fn is_record(die: &Die) -> bool {
    matches!(
        die.tag(),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

fn is_type(die: &Die) -> bool {
    is_record(die)
        || matches!(
            die.tag(),
            gimli::DW_TAG_typedef | gimli::DW_TAG_enumeration_type | gimli::DW_TAG_base_type
        )
}

fn is_value(die: &Die) -> bool {
    use gimli::{DW_TAG_constant, DW_TAG_enumerator, DW_TAG_subprogram, DW_TAG_variable};
    [DW_TAG_variable, DW_TAG_constant, DW_TAG_enumerator, DW_TAG_subprogram].contains(&die.tag())
}

/// One name, as seen from one function.
struct Query {
    written: Vec<String>,
    /// The scopes around the function, and the function itself.
    enclosing: Vec<String>,
    is_absolute: bool,
}

/// How well an entry answers to a name. More is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Its name ends so, and the function could have imported it.
    Ending,
    /// It is visible, in a scope this deep.
    Visible(usize),
}

impl Query {
    fn fit(&self, entry: &Entry) -> Option<Fit> {
        let parts = written_parts(&written_name(entry)?);
        let owner = entry.die.with_origins().last()?.parent();
        let mut spellings = vec![parts.clone()];
        if entry.tag() == gimli::DW_TAG_enumerator
            && owner
                .as_ref()
                .is_some_and(|owner| owner.name().is_some() && !owner.flag(gimli::DW_AT_enum_class))
        {
            spellings[0].remove(parts.len().checked_sub(2)?);
            spellings.push(parts);
        }
        let is_private = entry.tag() == gimli::DW_TAG_variable
            && owner
                .is_some_and(|owner| is_record(&owner) || owner.tag() == gimli::DW_TAG_subprogram);
        let in_block = entry.tag() == gimli::DW_TAG_variable
            && entry.die.parent().is_some_and(|owner| owner.tag() == gimli::DW_TAG_lexical_block);
        let fit = |parts: &Vec<String>| match parts.strip_suffix(self.written.as_slice())? {
            _ if in_block && self.written.len() == 1 => None,
            [] => Some(Fit::Visible(0)),
            _ if self.is_absolute => None,
            scopes if self.enclosing.starts_with(scopes) => Some(Fit::Visible(scopes.len())),
            _ if is_private && self.written.len() == 1 => None,
            _ => Some(Fit::Ending),
        };
        spellings.iter().filter_map(fit).max()
    }

    /// The best of `candidates`, with how well it fits.
    fn choose(
        &self,
        name: &str,
        candidates: impl Iterator<Item = Entry>,
    ) -> Result<Option<(Fit, Entry)>> {
        let mut fitting: Vec<_> =
            candidates.filter_map(|entry| Some((self.fit(&entry)?, entry))).collect();
        let has_value = |entry: &Entry| entry.has(gimli::DW_AT_location) && !is_discarded(entry);
        let rank = |(fit, entry): &(Fit, Entry)| {
            (*fit, has_value(entry), entry.has(gimli::DW_AT_external))
        };
        fitting.sort_by_cached_key(|candidate| std::cmp::Reverse(rank(candidate)));
        let Some((fit, best)) = fitting.first().cloned() else { return Ok(None) };
        if fit == Fit::Ending {
            let first = written_name(&best).unwrap_or_default();
            let mut others = fitting.iter().filter_map(|(_, other)| written_name(other));
            if let Some(second) = others.find(|other| *other != first) {
                return Err(Error::Ambiguous { name: name.into(), first, second });
            }
        }
        Ok(Some((fit, best)))
    }
}

impl Inspector<'_> {
    /// The modules that have files, with `first` before the others.
    fn modules_from<'a>(
        &'a self,
        first: Option<&'a Arc<LoadedModule>>,
    ) -> impl Iterator<Item = &'a Arc<LoadedModule>> {
        let others = self.modules.available().map(|(loaded, _)| loaded);
        first
            .into_iter()
            .chain(others.filter(move |other| first.is_none_or(|first| first.file != other.file)))
    }

    fn find_named(
        &self,
        name: &str,
        site: &Site,
        keys: &[&str],
        accept: fn(&Die) -> bool,
    ) -> Result<Option<Entry>> {
        let function = site.function_entry();
        let query = Query {
            written: written_parts(name),
            enclosing: function
                .as_ref()
                .and_then(written_name)
                .map_or_default(|name| written_parts(&name)),
            is_absolute: name.starts_with("::"),
        };
        if let Some(function) = &function {
            let named = keys.iter().flat_map(|key| function.die.unit().entries_named(key));
            let near = query.choose(name, named.filter(accept).map(|die| function.sibling(die)));
            // After link-time optimization the variable's place is in another unit than its name.
            if let Ok(Some((Fit::Visible(_), entry))) = near
                && !is_discarded(&entry)
                && !(entry.has(gimli::DW_AT_external)
                    && entry.tag() == gimli::DW_TAG_variable
                    && !entry.has(gimli::DW_AT_location))
            {
                return Ok(Some(entry));
            }
        }
        for loaded in self.modules_from(site.module.as_ref()) {
            let named = keys
                .iter()
                .flat_map(|key| loaded.module().map(|module| module.entries_named(key)))
                .flatten();
            if let Some((_, entry)) =
                query.choose(name, named.filter(accept).map(|die| Entry::new(die, loaded)))?
            {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The variable, constant, enumerator or function that `name` means outside all blocks.
    pub(crate) fn find_global(&self, name: &str, site: &Site) -> Result<Option<Entry>> {
        let mut keys = vec![last_part(name)];
        match (site.language(), &site.function) {
            (Language::Rust, _) => keys.extend(THREAD_LOCAL_NAMES),
            (Language::Go, Some(function)) if !name.contains('.') => {
                let package = function.unit().root().name().unwrap_or_default();
                return self.find_global(&format!("{package}.{name}"), site);
            }
            _ => {}
        }
        if let Some(found) = self.find_named(name, site, &keys, is_value)? {
            return Ok(Some(found));
        }
        // A constant in a class is a member of it, and a library may have no debug info.
        let mut parts = split_outside_brackets(name, "::");
        let wanted = parts.pop();
        let owner = match parts.as_slice() {
            [] | [""] => {
                site.function_entry().map(|function| function.sibling(function.die.unit().root()))
            }
            _ => self.find_named(
                &parts.join("::"),
                site,
                &[last_part(&parts.join("::"))],
                is_record,
            )?,
        };
        Ok(owner.and_then(|owner| {
            owner.children().find(|child| {
                child.die.flag(gimli::DW_AT_declaration)
                    && matches!(child.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_member)
                    && child.name().as_deref() == wanted
            })
        }))
    }

    /// The address of an external variable that is not where its own debug info says: one that is
    /// only declared, or a library's that the program has its own copy of.
    pub(crate) fn address_by_symbol(&self, entry: &Entry) -> Option<crate::target::Address> {
        let location =
            entry.attribute(gimli::DW_AT_location).and_then(|value| value.exprloc_value());
        let is_declared =
            entry.die.flag(gimli::DW_AT_declaration) && !entry.has(gimli::DW_AT_const_value);
        if !entry.has(gimli::DW_AT_external)
            || !is_declared && (entry.module.is_program || location.is_none())
        {
            return None;
        }
        let name = entry.die.linkage_name().or_else(|| entry.name())?;
        let mut owners =
            self.modules.available().filter(|(loaded, _)| is_declared || loaded.is_program);
        owners.find_map(|(loaded, module)| {
            let symbol = module.symbol_named(&name)?;
            (symbol.is_external && symbol.kind == crate::symbols::SymbolKind::Data)
                .then(|| loaded.address(symbol.address))
        })
    }

    /// The value of what [`Self::find_global`] found, if that needs no frame.
    pub(crate) fn fixed_global(&self, entry: &Entry, language: Language) -> Option<Object> {
        match entry.tag() {
            gimli::DW_TAG_enumerator => {
                let of = self.type_defined_by(&entry.sibling(entry.die.parent()?), language);
                Some(Object::from_bits(of, entry.constant(gimli::DW_AT_const_value)?))
            }
            gimli::DW_TAG_subprogram => {
                let address = entry.module.address(FunctionInstance::of(&entry.die)?.entry());
                Some(Object::at(&self.type_defined_by(entry, language), address))
            }
            _ => {
                let place = Place::Memory(self.address_by_symbol(entry)?);
                Some(Object { of: self.type_of(entry, language), place })
            }
        }
    }

    /// The value of what [`Self::find_global`] found.
    pub(crate) fn global(&self, entry: &Entry, frame: &Frame) -> Object {
        let language = Site::of(frame).language();
        self.fixed_global(entry, language)
            .unwrap_or_else(|| self.variable(entry, &frame.physical, language))
    }

    pub(crate) fn find_type(&self, name: &str, site: &Site) -> Result<Type> {
        if let Some(known) = builtin(name, site.language()) {
            return Ok(known);
        }
        let entry = self.find_named(name, site, &[last_part(name)], is_type)?;
        Ok(self.type_defined_by(
            &entry.ok_or_else(|| Error::UnknownType(name.into()))?,
            site.language(),
        ))
    }

    /// The record with just this name, looking in `near` first. Two that differ make it unknown.
    fn find_record(&self, name: &str, near: Option<&Arc<LoadedModule>>) -> Option<Entry> {
        let wanted = written_parts(name);
        let in_module = |loaded: &Arc<LoadedModule>| {
            let named =
                loaded.module()?.entries_named(last_part(name)).into_iter().filter(is_record);
            let mut same = named.filter(|die| {
                die.qualified_name().is_some_and(|name| written_parts(&name) == wanted)
            });
            let first = same.next()?;
            let size = |die: &Die| die.unsigned(gimli::DW_AT_byte_size);
            Some(
                same.take(16)
                    .all(|other| size(&other) == size(&first))
                    .then(|| Entry::new(first, loaded)),
            )
        };
        self.modules_from(near).find_map(in_module).flatten()
    }

    /// The record that a symbol names.
    pub(crate) fn find_class(&self, name: &str, near: Option<&Arc<LoadedModule>>) -> Option<Entry> {
        self.cache
            .classes
            .get((name.to_owned(), self.modules.iter().len()), || self.find_record(name, near))
    }

    /// The type that a compiler spells so, inside another's name or in a symbol.
    pub(crate) fn type_spelled(
        &self,
        name: &str,
        near: Option<&Arc<LoadedModule>>,
    ) -> Option<Type> {
        let stem = name.trim_end_matches(['*', ' ']);
        let plain = stem.trim_start_matches("const ").trim_end_matches(" const");
        let found = builtin(plain, Language::Cpp)
            .or_else(|| Some(self.type_defined_by(&self.find_class(plain, near)?, Language::Cpp)));
        Some(name[stem.len()..].matches('*').take(16).fold(found?, |target, _| target.pointer()))
    }

    pub(crate) fn find_definition(&self, name: &str, declaration: &Entry) -> Option<Entry> {
        let key = (declaration.id(), self.modules.iter().len());
        self.cache.definitions.get(key, || self.find_record(name, Some(&declaration.module)))
    }
}
