//! Linked lists, which every library lays out alike.

use backspool_replayer::walk::{Cursor, Links};
use backspool_trace_format::Address;

use super::collection::{Collection, Item, Sort, Way};
use super::object::Object;
use super::types::Type;
use super::{Inspector, Result};

/// Nodes that each hold one element.
#[derive(Clone)]
pub(crate) struct Nodes {
    pub element: Type,
    pub element_offset: u64,
    pub sort: Sort,
}

/// The way from `head` by the link at offset `next`, unless the list is empty.
pub(crate) fn chain(head: Address, next: u64, end: Address) -> Option<Way> {
    (head != end).then_some((Links::Chain { next, end }, Cursor::at(head)))
}

impl Nodes {
    pub fn item(&self, inspector: &Inspector<'_>, node: Address) -> Result<Item> {
        Item::stored(inspector, Object::at(&self.element, node + self.element_offset), self.sort)
    }

    pub fn collect(
        self,
        inspector: &Inspector<'_>,
        ways: [Option<Way>; 2],
        length: Option<u64>,
    ) -> Result<Collection> {
        Collection::walked(inspector, ways, length, self.sort, move |inspector, cursor, _| {
            self.item(inspector, cursor.node)
        })
    }
}
