//! The parameters and local variables at one place in a function.

use std::collections::{HashMap, HashSet};

use super::Site;
use crate::stack::Frame;
use crate::symbols::Die;
use crate::values::entry::Entry;
use crate::values::object::Object;
use crate::values::{Inspector, Language};

const DEEPEST_BLOCK: usize = 4096;

pub(crate) struct Local {
    pub entry: Entry,
    /// A shadowed variable is `name@line`.
    pub name: String,
    pub is_argument: bool,
    /// The line of its declaration, if the function has not come to it.
    pub declared_later: Option<u32>,
    /// Go describes a variable that moved to the heap by a pointer to it.
    pub is_on_heap: bool,
}

impl Inspector<'_> {
    pub(crate) fn local(&self, local: &Local, frame: &Frame) -> Object {
        let object = self.variable(&local.entry, &frame.physical, Site::of(frame).language());
        if local.is_on_heap {
            object.dereference(self).unwrap_or_else(Object::missing)
        } else {
            object
        }
    }
}

impl Site {
    /// From the outermost block inwards.
    pub fn locals(&self) -> Vec<Local> {
        let mut locals = Vec::new();
        let mut blocks = Vec::from_iter(self.function_entry());
        let mut next = 0;
        while let Some(block) = blocks.get(next).filter(|_| next < DEEPEST_BLOCK).cloned() {
            next += 1;
            let mut declared = Vec::new();
            for child in block.children() {
                match child.tag() {
                    gimli::DW_TAG_formal_parameter
                    | gimli::DW_TAG_variable
                    | gimli::DW_TAG_constant => {
                        declared.push(child);
                    }
                    gimli::DW_TAG_GNU_formal_parameter_pack => declared.extend(child.children()),
                    gimli::DW_TAG_lexical_block
                    | gimli::DW_TAG_try_block
                    | gimli::DW_TAG_catch_block
                        if child.die.ranges().iter().any(|range| range.contains(&self.address)) =>
                    {
                        blocks.push(child);
                    }
                    _ => {}
                }
            }
            let declared = with_omitted(&block, declared).into_iter();
            locals.extend(declared.filter_map(|entry| self.local(entry, next == 1)));
        }
        let is_async = self
            .function_entry()
            .and_then(|function| function.name())
            .is_some_and(|name| name.starts_with("{async_"));
        remove_doubles(&mut locals, is_async);
        rename_shadowed(&mut locals);
        locals
    }

    fn local(&self, entry: Entry, is_outermost: bool) -> Option<Local> {
        let name = entry.name()?;
        let is_argument = entry.tag() == gimli::DW_TAG_formal_parameter;
        // Such as `__func__`, `__range1` and Go's `.dict` and `~r0`.
        let is_invented = name.starts_with(['.', '~'])
            || !is_argument && name.starts_with("__") && entry.has(gimli::DW_AT_artificial);
        let is_elsewhere = entry.has(gimli::DW_AT_declaration) && entry.has(gimli::DW_AT_external);
        if is_invented || is_elsewhere {
            return None;
        }
        Some(Local {
            declared_later: self.later_line(&entry).filter(|_| !is_argument),
            is_on_heap: name.starts_with('&'),
            name: name.trim_start_matches('&').to_owned(),
            is_argument: is_argument && is_outermost,
            entry,
        })
    }

    /// C, C++ and Go put a variable in scope for all of its block, where Rust opens a block for it.
    fn later_line(&self, variable: &Entry) -> Option<u32> {
        let (declared, now) = (variable.die.declaration()?, self.place.as_ref()?);
        let is_later = self.language() != Language::Rust
            && declared.line > now.line
            && now.line != 0
            && declared.file.path == now.file.path;
        // Optimized code runs its lines in any order, and a list says when there is a value.
        let is_listed = variable
            .attribute(gimli::DW_AT_location)
            .is_some_and(|value| value.exprloc_value().is_none());
        let has_value =
            || crate::values::location::described_at(variable, Some(self.address)).is_ok();
        (is_later && !(is_listed && has_value())).then_some(declared.line)
    }
}

/// A copy of an inlined block may list its variables in any order, and leave out those that it has
/// no place for. The original has them all.
fn with_omitted(block: &Entry, mut declared: Vec<Entry>) -> Vec<Entry> {
    let Some(original) = block.die.reference(gimli::DW_AT_abstract_origin) else { return declared };
    let mut all = Vec::new();
    for child in original.children() {
        if matches!(child.tag(), gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable) {
            let wanted = root(&child);
            let copy = declared.iter().position(|entry| root(&entry.die) == wanted);
            all.push(copy.map_or_else(|| block.sibling(child), |index| declared.remove(index)));
        }
    }
    all.extend(declared);
    all
}

/// The entry that `die` is a copy of, or itself.
fn root(die: &Die) -> Option<Die> {
    die.with_origins().take_while(|die| !die.flag(gimli::DW_AT_declaration)).last()
}

/// gcc may move an inlined function's variables into a block of their own, where they were not
/// looked for. An `async fn` starts by moving each argument into a variable of the same name.
fn remove_doubles(locals: &mut Vec<Local>, is_async: bool) {
    let (mut originals, mut declarations) = (HashSet::new(), HashSet::new());
    locals.reverse();
    locals.retain(|local| {
        let declaration = (local.name.clone(), local.entry.unsigned(gimli::DW_AT_decl_line));
        root(&local.entry.die).is_none_or(|original| originals.insert(original))
            && (!is_async || declarations.insert(declaration) && local.name != "_task_context")
    });
    locals.reverse();
}

fn rename_shadowed(locals: &mut [Local]) {
    let mut taken = HashSet::new();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    for local in locals.iter_mut().rev().filter(|local| local.declared_later.is_none()) {
        if !taken.insert(local.name.clone()) {
            let line = local.entry.unsigned(gimli::DW_AT_decl_line).unwrap_or(0);
            let name = format!("{}@{line}", local.name);
            let count = repeats.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            local.name = if *count == 1 { name } else { format!("{name}@{count}") };
        }
    }
}
