//! A debug entry that knows its module, and has the attributes that it inherits.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag};

use super::Language;
use super::number::from_bytes;
use crate::symbols::{Die, DieId, LoadedModule, Reader};

#[derive(Clone)]
pub(crate) struct Entry {
    pub die: Die,
    pub module: Arc<LoadedModule>,
}

impl Entry {
    pub fn new(die: Die, module: &Arc<LoadedModule>) -> Self {
        Self { die, module: module.clone() }
    }

    /// Another entry of the same module.
    pub fn sibling(&self, die: Die) -> Self {
        Self::new(die, &self.module)
    }

    pub fn id(&self) -> DieId {
        self.die.id()
    }

    pub fn tag(&self) -> DwTag {
        self.die.tag()
    }

    pub fn name(&self) -> Option<String> {
        self.die.name()
    }

    pub fn language(&self) -> Option<Language> {
        Language::of(self.die.with_origins().last()?.unit().language())
    }

    /// The entry that has the attribute, against whose unit it must be read.
    pub fn holder_of(&self, name: DwAt) -> Option<Self> {
        Some(self.sibling(self.die.holder_of(name)?))
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.die.holder_of(name).is_some()
    }

    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.die.holder_of(name)?.attribute(name)
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.die.holder_of(name)?.unsigned(name)
    }

    /// A constant of up to 128 bits. Only a form that is signed has its sign extended.
    pub fn constant(&self, name: DwAt) -> Option<u128> {
        match self.attribute(name)? {
            AttributeValue::Sdata(value) => Some(value as u128),
            AttributeValue::Data16(value) => Some(value),
            AttributeValue::Block(bytes) => Some(from_bytes(bytes.bytes())),
            other => other.udata_value().map(u128::from),
        }
    }

    pub fn reference(&self, name: DwAt) -> Option<Self> {
        Some(self.sibling(self.die.holder_of(name)?.reference(name)?))
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let module = self.module.clone();
        self.die.children().map(move |die| Self::new(die, &module))
    }
}
