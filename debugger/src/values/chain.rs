//! Linked lists, which every library lays out alike.

use backspool_trace_format::Address;

use super::collection::{Collection, Item, Sort, Walk};
use super::object::Object;
use super::types::Type;
use super::{Inspector, Result};

/// Nodes that each hold an element and the address of the next.
pub(crate) struct Chain {
    pub element: Type,
    pub element_offset: u64,
    pub next_offset: u64,
    /// What the last node links to.
    pub end: Address,
    pub sort: Sort,
}

impl Chain {
    pub fn collect(
        self,
        inspector: &Inspector<'_>,
        head: Address,
        length: Option<u64>,
    ) -> Result<Collection> {
        let (start, sort) = (Some(head).filter(|&head| head != self.end), self.sort);
        Collection::walked(inspector, self, start, length, sort)
    }
}

impl Walk for Chain {
    type Cursor = Address;

    fn next(&self, inspector: &Inspector<'_>, node: &Address) -> Result<Option<Address>> {
        Ok(Some(inspector.read_address(*node + self.next_offset)?).filter(|&next| next != self.end))
    }

    fn item(&self, inspector: &Inspector<'_>, node: &Address, _: u64) -> Result<Item> {
        Item::stored(inspector, Object::at(&self.element, *node + self.element_offset), self.sort)
    }
}
