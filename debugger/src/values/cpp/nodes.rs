//! The containers that keep each element in a node of its own, and iterators.

use super::is_libcxx;
use crate::target::Address;
use crate::values::chain::Chain;
use crate::values::collection::{Collection, Item, Sort, Walk};
use crate::values::object::Object;
use crate::values::shape::Shape;
use crate::values::types::{Kind, Link, Member, Offset, Record, Type};
use crate::values::{Error, Inspector, Language, Result, plain};

/// A red-black tree of 2⁴⁷ nodes is lower.
const TALLEST: usize = 96;
const MISSHAPEN: Error = Error::Corrupt("the nodes do not form a tree");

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

fn chain(inspector: &Inspector<'_>, of: &Type, sort: Sort, links: u64) -> Result<Chain> {
    let element = element(inspector, of, sort)?;
    Ok(Chain {
        element_offset: element.align(inspector, links)?,
        element,
        next_offset: 0,
        end: Address(0),
        sort,
    })
}

pub(super) fn list(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let end = object.find_any(inspector, &["_M_node", "__end_"])?;
    // The older ABI of libstdc++ keeps no length.
    let length = object.find_any(inspector, &["_M_size", "__size_alloc_", "__size_"]).ok();
    let length = length.map(|length| length.number(inspector)).transpose()?;
    let from = |link: &[&str]| {
        let (link, end) = (end.find_any(inspector, link)?, end.address()?);
        let next_offset = link.address()?.0.wrapping_sub(end.0);
        let chain =
            Chain { next_offset, end, ..chain(inspector, &object.of, Sort::List, LIST_LINKS)? };
        chain.collect(inspector, link.pointee_address(inspector)?, length)
    };
    Ok(from(&["_M_next", "__next_"])?.with_reverse(
        length.ok_or(Error::OptimizedOut).and_then(|_| from(&["_M_prev", "__prev_"])),
    ))
}

pub(super) fn forward_list(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let head =
        object.find_any(inspector, &["_M_head", "__before_begin_"])?.pointee_address(inspector)?;
    chain(inspector, &object.of, Sort::List, FORWARD_LINKS)?.collect(inspector, head, None)
}

/// Both libraries link all the nodes of a hash table into one list.
pub(super) fn hashed(inspector: &Inspector<'_>, object: &Object, sort: Sort) -> Result<Collection> {
    let head = object.find_any(inspector, &["_M_before_begin", "__p1_", "__first_node_"])?;
    let length =
        object.find_any(inspector, &["_M_element_count", "__p2_", "__size_"])?.number(inspector)?;
    let chain = chain(inspector, &object.of, sort, hash_links(is_libcxx(&object.of)))?;
    chain.collect(inspector, head.pointee_address(inspector)?, Some(length))
}

struct Tree {
    element: Type,
    element_offset: u64,
    left: u64,
    right: u64,
    parent: u64,
    sort: Sort,
}

pub(super) fn tree(inspector: &Inspector<'_>, object: &Object, sort: Sort) -> Result<Collection> {
    let is_libcxx = is_libcxx(&object.of);
    let element = element(inspector, &object.of, sort)?;
    let (left, right, parent) = if is_libcxx { (0, 8, 16) } else { (16, 24, 8) };
    let element_offset = element.align(inspector, tree_links(is_libcxx))?;
    let length =
        object.find_any(inspector, &["_M_node_count", "__pair3_", "__size_"])?.number(inspector)?;
    let root = object
        .find_any(inspector, &["_M_parent", "__pair1_", "__end_node_"])?
        .pointee_address(inspector)?;
    let walk = |left, right| {
        let tree = Tree { element: element.clone(), element_offset, left, right, parent, sort };
        let first = (root.0 != 0).then(|| tree.leftmost(inspector, root)).transpose()?;
        Collection::walked(inspector, tree, first, Some(length), sort)
    };
    Ok(walk(left, right)?.with_reverse(walk(right, left)))
}

impl Tree {
    fn leftmost(&self, inspector: &Inspector<'_>, mut node: Address) -> Result<Address> {
        for _ in 0..TALLEST {
            match inspector.read_address(node + self.left)? {
                Address(0) => return Ok(node),
                left => node = left,
            }
        }
        Err(MISSHAPEN)
    }
}

impl Walk for Tree {
    type Cursor = Address;

    /// The length keeps it from being asked for the node after the last.
    fn next(&self, inspector: &Inspector<'_>, node: &Address) -> Result<Option<Address>> {
        let right = inspector.read_address(*node + self.right)?;
        if right.0 != 0 {
            return self.leftmost(inspector, right).map(Some);
        }
        let mut node = *node;
        for _ in 0..TALLEST {
            let parent = inspector.read_address(node + self.parent)?;
            if inspector.read_address(parent + self.left)? == node {
                return Ok(Some(parent));
            }
            node = parent;
        }
        Err(MISSHAPEN)
    }

    fn item(&self, inspector: &Inspector<'_>, node: &Address, _: u64) -> Result<Item> {
        Item::stored(inspector, Object::at(&self.element, *node + self.element_offset), self.sort)
    }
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
