//! `BTreeMap`, in order.

use backspool_replayer::walk::{Cursor, Links, WideTree};

use super::{enums, pointers};
use crate::values::collection::{Collection, Item, Sort};
use crate::values::key::Arrangement;
use crate::values::object::Object;
use crate::values::route::MISSHAPEN;
use crate::values::types::Type;
use crate::values::{Inspector, Result};

const TALLEST: u64 = 32;

pub(super) fn collect(inspector: &Inspector<'_>, map: &Object, sort: Sort) -> Result<Collection> {
    let length = map.find_number(inspector, "length")?;
    let Some(root) = enums::payload(inspector, &map.find(inspector, "root")?)? else {
        return Collection::empty(length, sort);
    };
    let leaf = pointers::pointee(inspector, &root.find(inspector, "node")?)?;
    let offset = |name| leaf.of.offset_of(inspector, name);
    let height = Some(root.find_number(inspector, "height")?).filter(|&height| height < TALLEST);
    let tree = WideTree {
        is_backward: false,
        height: height.ok_or(MISSHAPEN)? as u8,
        parent: offset("parent")?,
        index_in_parent: offset("parent_idx")?,
        length: offset("len")?,
        edges: leaf.of.known_size()?,
    };
    let keys = (map.of.type_argument(inspector, 0)?, offset("keys")?);
    let values = (map.of.type_argument(inspector, 1)?, offset("vals")?);
    let start = Cursor::entering(leaf.address()?, tree.height);
    let ways = [false, true]
        .map(|is_backward| Some((Links::Wide(WideTree { is_backward, ..tree }), start)));
    let item = move |_: &Inspector<'_>, cursor: Cursor, within: u64| {
        let nth = |(of, offset): &(Type, u64)| {
            Object::at(of, cursor.node + *offset).step(within.wrapping_add(cursor.slot.into()))
        };
        Ok(match sort {
            Sort::Map => Item { key: Some(nth(&keys)?), value: nth(&values)? },
            _ => nth(&keys)?.into(),
        })
    };
    Ok(Collection::walked(inspector, ways, Some(length), sort, item)?.arranged(Arrangement::Rising))
}
