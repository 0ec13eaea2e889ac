//! The value in a Go interface, as its real type.

use std::collections::HashMap;
use std::sync::Arc;

use crate::symbols::{Die, Module};
use crate::target::Address;
use crate::values::entry::Entry;
use crate::values::object::Object;
use crate::values::shape::{Look, Shape, Wrapper};
use crate::values::types::{Kind, Length, Type};
use crate::values::{Inspector, Language, Result};

/// Where the runtime's description of a type is: an address, or since Go 1.21 an offset.
const RUNTIME_TYPE: gimli::DwAt = gimli::DwAt(0x2904);

/// The types of a module, by that attribute.
pub(in crate::values) type RuntimeTypes = HashMap<u64, Die>;

fn runtime_types(module: &Module) -> RuntimeTypes {
    let entries = module.units().flat_map(|unit| unit.root().children());
    let numbered = entries.filter_map(|die| match die.attribute(RUNTIME_TYPE)? {
        gimli::AttributeValue::Addr(address) if address != 0 => Some((address, die)),
        _ => None,
    });
    numbered.collect()
}

fn type_at(inspector: &Inspector<'_>, description: Address) -> Option<Type> {
    let loaded = inspector.modules.at(description)?;
    let (module, address) = (loaded.module()?, loaded.file_address(description).0);
    let make = || Arc::new(runtime_types(module));
    let types = inspector.cache.runtime_types.get(Arc::as_ptr(module).addr(), make);
    let by_offset =
        || types.get(&address.checked_sub(module.symbol_named("runtime.types")?.address.0)?);
    let die = types.get(&address).or_else(by_offset)?;
    Some(inspector.type_defined_by(&Entry::new(die.clone(), loaded), Language::Go))
}

/// Whether it is nothing but one pointer, which the interface then holds in place of its address.
fn is_pointer_shaped(inspector: &Inspector<'_>, object: &Object) -> bool {
    let inner = object.peel(inspector).map(|inner| match inner.of.kind() {
        Kind::Array { element, length: Length::Known(1) } => element.clone(),
        _ => inner.of.clone(),
    });
    object.of.size() == Some(8) && inner.is_ok_and(|inner| inner.target().is_some())
}

/// `has_methods` says that the first word leads to a table, whose second word is the type.
pub(super) fn shape(
    inspector: &Inspector<'_>,
    object: &Object,
    has_methods: bool,
) -> Result<Option<Shape>> {
    let description = match object.pointee_address(inspector)? {
        Address(0) => return Ok(Some(Shape::Wrapper(Wrapper::absent("nil", Look::Optional)))),
        table if has_methods => inspector.read_address(table + 8)?,
        description => description,
    };
    let Some(of) = type_at(inspector, description) else { return Ok(None) };
    let data = Object { place: object.place.plus(8), of };
    let inner = match is_pointer_shaped(inspector, &data) {
        true => data,
        false => Object::at(&data.of, Address(data.place.bits(inspector, 0, 64)? as u64)),
    };
    let look = Look::Labelled(inner.of.name().to_owned(), None);
    Ok(Some(Shape::Wrapper(Wrapper::new(inner, look))))
}
