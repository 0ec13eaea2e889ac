//! The containers in which an element's place can be computed.

use super::is_libcxx;
use crate::target::Address;
use crate::values::collection::{Collection, Sort, check_extent, distance};
use crate::values::object::{Object, Place};
use crate::values::types::Type;
use crate::values::{Error, Inspector, Language, Result};

pub(super) fn vector(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let start = object.find_any(inspector, &["_M_start", "__begin_"])?;
    if object.of.defined_name().split_once('<').is_some_and(|(_, rest)| rest.starts_with("bool,")) {
        let first = start.pointee_address(inspector)?;
        let length = match object.find(inspector, "_M_finish") {
            Ok(end) => distance(first, end.pointee_address(inspector)?, 8)?
                .wrapping_mul(64)
                .wrapping_add(end.find_number(inspector, "_M_offset")?),
            Err(_) => object.find_number(inspector, "__size_")?,
        };
        check_extent(
            inspector,
            &Object::at(&Type::boolean(Language::Cpp), first),
            length.div_ceil(8),
        )?;
        return bits(Place::Memory(first), length);
    }
    let end = object.find_any(inspector, &["_M_finish", "__end_"])?.pointee_address(inspector)?;
    let first = start.peel(inspector)?.dereference(inspector)?;
    let length = distance(first.address()?, end, first.of.known_size()?)?;
    let limit = object.find_any(inspector, &["_M_end_of_storage", "__end_cap_", "__cap_"]);
    if limit.and_then(|limit| limit.pointee_address(inspector)).is_ok_and(|limit| limit < end) {
        return Err(Error::CorruptLength(length));
    }
    Collection::slice(inspector, first, length)
}

pub(super) fn bits(place: Place, length: u64) -> Result<Collection> {
    Collection::computed(length, Sort::List, move |inspector, index| {
        Ok(Object::from_bits(Type::boolean(Language::Cpp), place.bits(inspector, index, 1)?).into())
    })
}

pub(super) fn array(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let first = object.cast(&object.of.type_argument(inspector, 0)?);
    Ok(Collection::array(first, object.of.number_argument(1)?, Sort::List))
}

/// A pointer with a length, which may be in its type.
pub(super) fn view(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let first = object.find_pointer(inspector)?.dereference(inspector)?;
    let length = match (object.of.number_argument(1), object.find(inspector, "__end_")) {
        (Ok(fixed), _) if fixed != u64::MAX => fixed,
        (_, Ok(end)) => {
            distance(first.address()?, end.pointee_address(inspector)?, first.of.known_size()?)?
        }
        _ => {
            let names = ["_M_extent_value", "_M_len", "_M_size", "__size", "__size_"];
            object.find_any(inspector, &names)?.number(inspector)?
        }
    };
    Collection::slice(inspector, first, length)
}

/// Blocks of equal size, whose addresses are in an array.
pub(super) fn deque(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let element = object.of.type_argument(inspector, 0)?;
    let size = element.known_size()?.max(1);
    let (blocks, per_block, skipped, length) = if is_libcxx(&object.of) {
        let blocks = object
            .find(inspector, "__map_")?
            .find(inspector, "__begin_")?
            .pointee_address(inspector)?;
        let number = |name| object.find_number(inspector, name);
        (blocks, (4096 / size).max(16), number("__start_")?, number("__size_")?)
    } else {
        let position = |name| {
            let iterator = object.find(inspector, name)?;
            let field = |name| iterator.find_number(inspector, name).map(Address);
            Ok::<_, Error>((
                field("_M_node")?,
                distance(field("_M_first")?, field("_M_cur")?, size)?,
            ))
        };
        let ((first, skipped), (last, used)) = (position("_M_start")?, position("_M_finish")?);
        let per_block = (512 / size).max(1);
        let slots = distance(first, last, 8)?.wrapping_mul(per_block).wrapping_add(used);
        (first, per_block, skipped, slots.wrapping_sub(skipped))
    };
    let slots = skipped.checked_add(length).ok_or(Error::CorruptLength(length))?;
    if length > 0 {
        check_extent(
            inspector,
            &Object::at(&element.pointer(), blocks),
            slots.div_ceil(per_block),
        )?;
    }
    Collection::computed(length, Sort::List, move |inspector, index| {
        let slot = skipped + index;
        let block = inspector.read_address(blocks + slot / per_block * 8)?;
        Ok(Object::at(&element, block).step(slot % per_block)?.into())
    })
}
