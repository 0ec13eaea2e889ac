//! The containers that keep each element in a node of its own, and iterators.

use std::sync::Arc;

use backspool_replayer::walk::{Cursor, Links};

use super::is_libcxx;
use crate::target::Address;
use crate::values::chain::{Nodes, chain};
use crate::values::collection::{Collection, Sort};
use crate::values::key::{Arrangement, Key};
use crate::values::object::Object;
use crate::values::shape::Shape;
use crate::values::types::{Kind, Link, Member, Offset, Record, Type};
use crate::values::{Error, Inspector, Language, Result, plain};

const FULLEST_BUCKET: usize = 4096;

/// How many bytes of links come before the element in a node.
const LIST_LINKS: u64 = 16;
const FORWARD_LINKS: u64 = 8;

const fn tree_links(is_libcxx: bool) -> u64 {
    if is_libcxx { 25 } else { 32 }
}

const fn hash_links(is_libcxx: bool) -> u64 {
    if is_libcxx { 16 } else { 8 }
}

/// The `std::pair` of the first two arguments of `of`, which the debug info may not have.
fn pair(inspector: &Inspector<'_>, of: &Type) -> Result<Type> {
    let (key, value) = (of.type_argument(inspector, 0)?, of.type_argument(inspector, 1)?);
    let offset = value.align(inspector, key.known_size()?)?;
    let size = key.align(inspector, offset.saturating_add(value.known_size()?))?;
    let name = format!("std::pair<const {}, {}>", key.name(), value.name());
    let members =
        [("first", key, 0), ("second", value, offset)].map(|(name, half, offset)| Member {
            name: name.into(),
            link: Link::Made(half),
            offset: Offset::Bytes(offset),
            is_base: false,
        });
    Ok(Type::new(&name, Some(size), Language::Cpp, Kind::Record(Record::of(members.into()))))
}

fn element(inspector: &Inspector<'_>, of: &Type, sort: Sort) -> Result<Type> {
    match sort {
        Sort::Map | Sort::Multimap => pair(inspector, of),
        Sort::List | Sort::Set => of.type_argument(inspector, 0),
    }
}

fn nodes(inspector: &Inspector<'_>, of: &Type, sort: Sort, links: u64) -> Result<Nodes> {
    let element = element(inspector, of, sort)?;
    Ok(Nodes { element_offset: element.align(inspector, links)?, element, sort })
}

pub(super) fn list(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let end = object.find_any(inspector, &["_M_node", "__end_"])?;
    // The older ABI of libstdc++ keeps no length.
    let length = object.find_any(inspector, &["_M_size", "__size_alloc_", "__size_"]).ok();
    let length = length.map(|length| length.number(inspector)).transpose()?;
    let from = |link: &[&str]| -> Result<_> {
        let (link, end) = (end.find_any(inspector, link)?, end.address()?);
        Ok(chain(link.pointee_address(inspector)?, link.address()?.0.wrapping_sub(end.0), end))
    };
    let ways = [from(&["_M_next", "__next_"])?, from(&["_M_prev", "__prev_"]).unwrap_or(None)];
    nodes(inspector, &object.of, Sort::List, LIST_LINKS)?.collect(inspector, ways, length)
}

pub(super) fn forward_list(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let head =
        object.find_any(inspector, &["_M_head", "__before_begin_"])?.pointee_address(inspector)?;
    let ways = [chain(head, 0, Address(0)), None];
    nodes(inspector, &object.of, Sort::List, FORWARD_LINKS)?.collect(inspector, ways, None)
}

/// Both libraries link all the nodes of a hash table into one list.
pub(super) fn hashed(inspector: &Inspector<'_>, object: &Object, sort: Sort) -> Result<Collection> {
    let head = object.find_any(inspector, &["_M_before_begin", "__p1_", "__first_node_"])?;
    let length =
        object.find_any(inspector, &["_M_element_count", "__p2_", "__size_"])?.number(inspector)?;
    let nodes = nodes(inspector, &object.of, sort, hash_links(is_libcxx(&object.of)))?;
    let forward = chain(head.pointee_address(inspector)?, 0, Address(0));
    let arrangement = buckets(inspector, object, nodes.clone()).unwrap_or(Arrangement::Unknown);
    Ok(nodes.collect(inspector, [forward, None], Some(length))?.arranged(arrangement))
}

/// An integer is its own hash. A bucket points to the node before its first.
fn buckets(inspector: &Inspector<'_>, object: &Object, nodes: Nodes) -> Result<Arrangement> {
    let array = object.find_any(inspector, &["_M_buckets", "__bucket_list_"])?.address()?;
    // In both libraries their number comes next.
    let (array, count) = (inspector.read_address(array)?, inspector.read_word(array + 8)?.max(1));
    let bucket_of = move |key: &Key| match key {
        Key::Integer(value, _) => Some(*value as u64 % count),
        Key::Text(_) => None,
    };
    Ok(Arrangement::Hashed(Arc::new(move |inspector, key| {
        let bucket = bucket_of(key).ok_or(Error::Unsupported("this hash"))?;
        let (mut node, mut items) =
            (inspector.read_address(array + bucket.wrapping_mul(8))?, Vec::new());
        while node.0 != 0 && items.len() < FULLEST_BUCKET {
            node = inspector.read_address(node)?;
            let item = nodes.item(inspector, node)?;
            let key = Key::of(inspector, item.key.as_ref().unwrap_or(&item.value));
            if node.0 == 0 || key.as_ref().and_then(bucket_of) != Some(bucket) {
                return Ok(items);
            }
            items.push(item);
        }
        if node.0 == 0 { Ok(items) } else { Err(Error::TooLarge(FULLEST_BUCKET as u64)) }
    })))
}

pub(super) fn tree(inspector: &Inspector<'_>, object: &Object, sort: Sort) -> Result<Collection> {
    let is_libcxx = is_libcxx(&object.of);
    let nodes = nodes(inspector, &object.of, sort, tree_links(is_libcxx))?;
    let (left, right, parent) = if is_libcxx { (0, 8, 16) } else { (16, 24, 8) };
    let length =
        object.find_any(inspector, &["_M_node_count", "__pair3_", "__size_"])?.number(inspector)?;
    let root = object
        .find_any(inspector, &["_M_parent", "__pair1_", "__end_node_"])?
        .pointee_address(inspector)?;
    let ways = [(left, right), (right, left)].map(|(left, right)| {
        (root.0 != 0).then_some((Links::Binary { left, right, parent }, Cursor::entering(root, 0)))
    });
    let order = object.of.type_argument(inspector, if sort == Sort::Set { 1 } else { 2 });
    let is_rising = order.is_ok_and(|order| order.path() == "std::less");
    let arrangement = if is_rising { Arrangement::Rising } else { Arrangement::Unknown };
    Ok(nodes.collect(inspector, ways, Some(length))?.arranged(arrangement))
}

/// The shape of the iterator inside another, which is not itself such a wrapper.
pub(super) fn wrapped_iterator(inspector: &Inspector<'_>, inner: &Object) -> Result<Option<Shape>> {
    match inner.of.path().split_once("::") {
        Some((_, name)) if !name.contains("map_") => iterator(inspector, inner, name),
        _ => Ok(None),
    }
}

/// An iterator shows as a pointer to its element.
pub(super) fn iterator(
    inspector: &Inspector<'_>,
    object: &Object,
    name: &str,
) -> Result<Option<Shape>> {
    let links = match name.replace("const_", "").as_str() {
        "__map_iterator" | "__hash_map_iterator" => {
            return wrapped_iterator(inspector, &object.content(inspector)?);
        }
        "__normal_iterator" | "__wrap_iter" | "_Deque_iterator" | "__deque_iterator" => {
            let pointer =
                object.find_any(inspector, &["_M_current", "_M_cur", "__i", "__i_", "__ptr_"])?;
            return Ok(Some(Shape::Wrapper(plain::indirection(
                inspector,
                &pointer.peel(inspector)?,
                false,
            )?)));
        }
        "_List_iterator" | "__list_iterator" => LIST_LINKS,
        "_Fwd_list_iterator" => FORWARD_LINKS,
        "_Rb_tree_iterator" | "__tree_iterator" => tree_links(is_libcxx(&object.of)),
        "__detail::_Node_iterator" => hash_links(false),
        _ => return Ok(None),
    };
    let mut element = object.of.type_argument(inspector, 0)?;
    if element.path() == "std::__value_type" {
        element = pair(inspector, &element)?;
    }
    let address = match object.find_pointer(inspector)?.pointee_address(inspector)? {
        Address(0) => Address(0),
        node => node + element.align(inspector, links)?,
    };
    let pointer = Object::at(&element, address).pointer_to()?;
    Ok(Some(Shape::Wrapper(plain::indirection(inspector, &pointer, false)?)))
}
