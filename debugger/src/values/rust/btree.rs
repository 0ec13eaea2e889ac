//! `BTreeMap`, in order. A run is a whole leaf, or one entry of a node above the leaves.

use super::{enums, pointers};
use crate::target::Address;
use crate::values::collection::{Collection, Item, Sort, Walk};
use crate::values::object::Object;
use crate::values::types::Type;
use crate::values::{Error, Inspector, Result};

const TALLEST: u64 = 32;
const MOST_KEYS: u64 = 11;
const MISSHAPEN: Error = Error::Corrupt("the nodes do not form a tree");

/// Where things are in a node.
#[derive(Clone)]
struct Tree {
    is_backward: bool,
    height: u64,
    parent: u64,
    index_in_parent: u64,
    length: u64,
    keys: (Type, u64),
    values: Option<(Type, u64)>,
    edges: u64,
}

#[derive(Clone, PartialEq)]
struct Cursor {
    node: Address,
    height: u64,
    index: u64,
}

pub(super) fn collect(inspector: &Inspector<'_>, map: &Object, sort: Sort) -> Result<Collection> {
    let length = map.find_number(inspector, "length")?;
    let Some(root) = enums::payload(inspector, &map.find(inspector, "root")?)? else {
        return Collection::empty(length, sort);
    };
    let leaf = pointers::pointee(inspector, &root.find(inspector, "node")?)?;
    let offset = |name| leaf.of.offset_of(inspector, name);
    let tree = Tree {
        is_backward: false,
        height: Some(root.find_number(inspector, "height")?)
            .filter(|&height| height < TALLEST)
            .ok_or(MISSHAPEN)?,
        parent: offset("parent")?,
        index_in_parent: offset("parent_idx")?,
        length: offset("len")?,
        keys: (map.of.type_argument(inspector, 0)?, offset("keys")?),
        values: Some((map.of.type_argument(inspector, 1)?, offset("vals")?))
            .filter(|_| sort == Sort::Map),
        edges: leaf.of.known_size()?,
    };
    let walk = |tree: Tree| {
        let start = tree.first_leaf(inspector, leaf.address()?, tree.height)?;
        Collection::walked(inspector, tree, Some(start), Some(length), sort)
    };
    Ok(walk(tree.clone())?.with_reverse(walk(Tree { is_backward: true, ..tree })))
}

fn small_number(inspector: &Inspector<'_>, address: Address) -> Result<u64> {
    let number = u16::from_le_bytes(inspector.read_array(address)?).into();
    if number > MOST_KEYS { Err(MISSHAPEN) } else { Ok(number) }
}

impl Tree {
    fn first_leaf(&self, inspector: &Inspector<'_>, top: Address, height: u64) -> Result<Cursor> {
        let node = (0..height).try_fold(top, |node, _| {
            let edge =
                if self.is_backward { small_number(inspector, node + self.length)? } else { 0 };
            inspector.read_address(node + self.edges + edge * 8)
        })?;
        Ok(Cursor { node, height: 0, index: 0 })
    }
}

impl Walk for Tree {
    type Cursor = Cursor;

    fn run_length(&self, inspector: &Inspector<'_>, cursor: &Cursor) -> Result<u64> {
        if cursor.height > 0 { Ok(1) } else { small_number(inspector, cursor.node + self.length) }
    }

    fn next(&self, inspector: &Inspector<'_>, cursor: &Cursor) -> Result<Option<Cursor>> {
        if cursor.height > 0 {
            let below = inspector.read_address(
                cursor.node + self.edges + (cursor.index + u64::from(!self.is_backward)) * 8,
            )?;
            return self.first_leaf(inspector, below, cursor.height - 1).map(Some);
        }
        let mut node = cursor.node;
        for height in 1..=self.height {
            let index = small_number(inspector, node + self.index_in_parent)?;
            node = inspector.read_address(node + self.parent)?;
            let index = index.wrapping_sub(self.is_backward.into());
            if index < small_number(inspector, node + self.length)? {
                return Ok(Some(Cursor { node, height, index }));
            }
        }
        Ok(None)
    }

    fn item(&self, inspector: &Inspector<'_>, cursor: &Cursor, within: u64) -> Result<Item> {
        let within = if self.is_backward {
            self.run_length(inspector, cursor)?.wrapping_sub(within + 1)
        } else {
            within
        };
        let nth = |(of, offset): &(Type, u64)| {
            Object::at(of, cursor.node + *offset).step(cursor.index.wrapping_add(within))
        };
        let key = nth(&self.keys)?;
        Ok(match &self.values {
            Some(values) => Item { key: Some(key), value: nth(values)? },
            None => key.into(),
        })
    }
}
