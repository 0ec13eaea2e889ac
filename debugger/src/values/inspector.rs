//! What every question about values starts from.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::entry::Entry;
use super::types::Type;
use super::{Error, Result};
use crate::symbols::{DieId, FileAddress, Modules, demangle_without_parameters, lock};
use crate::target::{Address, Target};

/// What has been read from debug info. It holds nothing of the target's state, so one serves every
/// moment of a session.
#[derive(Default)]
pub struct Cache {
    /// Each entry keeps its module open, and so its id unique.
    pub(super) types: Memo<DieId, (Entry, Type)>,
    /// By declaration and by how many modules there were to look in.
    pub(super) definitions: Memo<(DieId, usize), Option<Entry>>,
    pub(super) statics: Memo<StaticsKey, (Entry, Arc<[Entry]>)>,
    /// By the module's address in this process.
    pub(super) virtual_tables: Memo<usize, Arc<super::rust::VirtualTables>>,
    pub(super) runtime_types: Memo<usize, Arc<super::go::RuntimeTypes>>,
    /// By name and number of modules.
    pub(super) classes: Memo<(String, usize), Option<Entry>>,
}

/// A unit, a namespace and a load bias.
type StaticsKey = (DieId, String, u64);

/// A map whose lock is never held while a value is made, since making one may need another.
pub(super) struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: std::hash::Hash + Eq, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let known = lock(&self.0).get(&key).cloned();
        known.unwrap_or_else(|| {
            let made = make();
            lock(&self.0).insert(key, made.clone());
            made
        })
    }
}

/// Reads values at one moment of a target. It costs nothing to make.
#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub(crate) target: &'a dyn Target,
    pub(crate) modules: &'a Modules,
    pub(super) cache: &'a Cache,
}

impl<'a> Inspector<'a> {
    /// `modules` are those of `target` at this moment.
    pub fn new(target: &'a dyn Target, modules: &'a Modules, cache: &'a Cache) -> Self {
        Self { target, modules, cache }
    }

    pub(crate) fn read(&self, address: Address, buffer: &mut [u8]) -> Result<()> {
        match self.target.read(address, buffer) {
            count if count == buffer.len() => Ok(()),
            count => Err(Error::Unreadable(address + count as u64)),
        }
    }

    pub(crate) fn read_array<const SIZE: usize>(&self, address: Address) -> Result<[u8; SIZE]> {
        let mut bytes = [0; SIZE];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(crate) fn read_word(&self, address: Address) -> Result<u64> {
        self.read_array(address).map(u64::from_le_bytes)
    }

    pub(crate) fn read_address(&self, address: Address) -> Result<Address> {
        self.read_word(address).map(Address)
    }

    /// The function or data at `address`, as `name` or `name+offset`.
    pub(crate) fn symbol_at(&self, address: Address) -> Option<String> {
        let (symbol, offset) = self.modules.symbol_at(address)?;
        let name = demangle_without_parameters(&symbol.name);
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }
}

impl Entry {
    /// Where an address of this entry's module is in the target.
    pub(crate) fn relocate(&self, address: u64) -> Address {
        self.module.address(FileAddress(address))
    }
}
