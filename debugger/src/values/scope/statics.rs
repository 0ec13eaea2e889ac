//! The variables with static storage that belong with a function.

use std::collections::HashSet;
use std::sync::Arc;

use super::Site;
use super::globals::{is_discarded, written_name};
use crate::symbols::split_outside_brackets;
use crate::values::entry::Entry;
use crate::values::{Inspector, Language};

impl Inspector<'_> {
    pub(crate) fn statics(&self, site: &Site) -> Arc<[Entry]> {
        let Some(function) = site.function_entry() else { return Arc::default() };
        let unit = function.die.unit();
        let is_rust = site.language() == Language::Rust;
        let name = function.die.qualified_name().filter(|_| is_rust).unwrap_or_default();
        let krate = split_outside_brackets(&name, "::")[0];
        let gather = || {
            let mut scopes = vec![function.sibling(unit.root())];
            if let Some(module) = function.module.module().filter(|_| is_rust) {
                // A crate is compiled as many units.
                let path = unit.path();
                let units = module.units().filter(|other| other.path() == path);
                let children = units.flat_map(|other| function.sibling(other.root()).children());
                scopes = children.filter(|child| child.name().as_deref() == Some(krate)).collect();
            }
            (function.clone(), variables_in(scopes))
        };
        self.cache.statics.get((unit.root().id(), krate.to_owned(), function.module.bias), gather).1
    }
}

fn variables_in(mut scopes: Vec<Entry>) -> Arc<[Entry]> {
    let (mut found, mut names) = (Vec::new(), HashSet::new());
    let is_library =
        |name: &str| name == "std" || name.starts_with("std::") || name.starts_with("__");
    while let Some(scope) = scopes.pop() {
        for child in scope.children() {
            match child.tag() {
                gimli::DW_TAG_namespace if !child.name().is_some_and(|name| is_library(&name)) => {
                    scopes.push(child)
                }
                gimli::DW_TAG_variable
                    if !child.die.flag(gimli::DW_AT_declaration) && !is_discarded(&child) =>
                {
                    let name = written_name(&child).filter(|name| !is_library(name));
                    if let Some(name) = name.filter(|name| names.insert(name.clone())) {
                        found.push((name, child));
                    }
                }
                _ => {}
            }
        }
    }
    found.sort_by(|left, right| left.0.cmp(&right.0));
    found.into_iter().map(|(_, entry)| entry).collect()
}
