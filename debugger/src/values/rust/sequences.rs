//! `Vec`, and the collections that keep their elements in the order given.

use super::{enums, pointers};
use crate::target::Address;
use crate::values::chain::{Nodes, chain};
use crate::values::collection::{Collection, Item, Sort, check_extent, distance};
use crate::values::object::{Object, Place};
use crate::values::types::{Length, Type};
use crate::values::{Error, Inspector, Language, Result};

/// The first slot of the buffer in `owner`, and how many slots are in use.
fn buffer(inspector: &Inspector<'_>, owner: &Object, element: Type) -> Result<(Object, u64)> {
    let length = owner.find_number(inspector, "len")?;
    // The optimizer may have dropped the capacity, and an empty buffer's address.
    if element.size() != Some(0)
        && owner.find_number(inspector, "cap").is_ok_and(|capacity| length > capacity)
    {
        return Err(Error::CorruptLength(length));
    }
    let place = owner
        .find(inspector, "ptr")?
        .find_pointer(inspector)
        .or_else(|_| owner.find(inspector, "ptr"))?
        .pointee_place(inspector);
    Ok((Object { of: element, place: place.unwrap_or_else(Place::Missing) }, length))
}

pub(super) fn vector(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let (first, length) = buffer(inspector, object, object.of.type_argument(inspector, 0)?)?;
    Collection::slice(inspector, first, length)
}

pub(super) fn bytes(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let (first, length) = buffer(inspector, object, Type::integer(1, false, Language::Rust))?;
    Collection::slice(inspector, first, length)
}

/// The elements that an iterator over a slice or a `Vec` has yet to give, as an array.
pub(super) fn remaining(inspector: &Inspector<'_>, object: &Object) -> Result<Object> {
    let element = object.of.type_argument(inspector, 0)?;
    let start = object.find(inspector, "ptr")?.pointee_address(inspector)?;
    let end = object.find_any(inspector, &["end", "end_or_len"])?.pointee_address(inspector)?;
    // Elements without a size are counted in another way.
    let size =
        element.size().filter(|&size| size > 0).ok_or_else(|| object.of.no_field("a length"))?;
    let length = distance(start, end, size)?;
    check_extent(inspector, &Object::at(&element, start), length)?;
    Ok(Object::at(&element.array(Length::Known(length)), start))
}

pub(super) fn deque(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let (first, length) = buffer(inspector, object, object.of.type_argument(inspector, 0)?)?;
    check_extent(inspector, &first, length)?;
    let (head, capacity) =
        (object.find_number(inspector, "head")?, object.find_number(inspector, "cap")?);
    Collection::computed(length, Sort::List, move |_, index| {
        Ok(first.step(head.wrapping_add(index) % capacity.max(1))?.into())
    })
}

pub(super) fn list(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let length = object.find_number(inspector, "len")?;
    let node_at = |end| {
        let pointer = enums::payload(inspector, &object.find(inspector, end)?)?;
        pointer.map(|pointer| pointers::pointee(inspector, &pointer)).transpose()
    };
    let Some(head) = node_at("head")? else { return Collection::empty(length, Sort::List) };
    let from = |node: &Object, link| -> Result<_> {
        Ok(chain(node.address()?, node.of.offset_of(inspector, link)?, Address(0)))
    };
    let backward = node_at("tail").ok().flatten().and_then(|tail| from(&tail, "prev").ok()?);
    let nodes = Nodes {
        element: object.of.type_argument(inspector, 0)?,
        element_offset: head.of.offset_of(inspector, "element")?,
        sort: Sort::List,
    };
    nodes.collect(inspector, [from(&head, "next")?, backward], Some(length))
}

pub(super) fn index_map(
    inspector: &Inspector<'_>,
    object: &Object,
    sort: Sort,
) -> Result<Collection> {
    let entries = vector(inspector, &object.find(inspector, "entries")?)?;
    Collection::computed(entries.length, sort, move |inspector, index| {
        let bucket = entries.get(inspector, index)?.value;
        let key = bucket.find(inspector, "key")?;
        Ok(match sort {
            Sort::Map => Item { key: Some(key), value: bucket.find(inspector, "value")? },
            _ => key.into(),
        })
    })
}
