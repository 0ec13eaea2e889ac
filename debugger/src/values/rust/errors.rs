//! Errors that hide what they are behind a bare pointer.

use super::pointers;
use crate::values::entry::Entry;
use crate::values::object::Object;
use crate::values::shape::{Field, Fields, Shape, Style};
use crate::values::types::Type;
use crate::values::{Inspector, Language, Result, plain};

/// `std::io::Error` is one word, whose two low bits say which of four things the rest is.
pub(super) fn io(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let word = object.number(inspector)?;
    // A marker in it names an enum of the same four.
    let marker = object.search(inspector, |_, inner| inner.of.short_name() == "PhantomData");
    let unpacked =
        marker.ok_or_else(|| object.of.no_field("a marker"))?.of.type_argument(inspector, 0)?;
    let payload = |name: &str, bits: u64| {
        let variants = unpacked
            .record()
            .and_then(|record| record.variants())
            .into_iter()
            .flat_map(|listed| &listed.variants);
        let variant = variants.map(|variant| &variant.member).find(|member| member.name == name);
        let of = variant.and_then(|variant| {
            Some(variant.link.resolve(inspector).members().first()?.link.resolve(inspector))
        });
        of.map(|of| Object::from_bits(of, bits.into())).ok_or_else(|| unpacked.no_field(name))
    };
    let fields_behind = |pointer: Object| {
        pointers::pointee(inspector, &pointer).map(|inner| plain::record(inspector, &inner).fields)
    };
    let (title, fields): (_, Vec<Field>) = match word & 3 {
        0 => ("Error", fields_behind(payload("SimpleMessage", word)?)?),
        1 => {
            let custom = pointers::pointee(inspector, &payload("Custom", word - 1)?)?;
            let error = pointers::pointee(inspector, &custom.find(inspector, "error")?)?;
            let kind = custom.find(inspector, "kind")?;
            ("Custom", vec![("kind".into(), kind), ("error".into(), error)])
        }
        2 => {
            let meaning = nix::errno::Errno::from_raw((word >> 32) as i32).desc();
            (
                "Os",
                vec![
                    ("code".into(), payload("Os", word >> 32)?),
                    ("message".into(), Object::literal(meaning.as_bytes(), Language::Rust)),
                ],
            )
        }
        _ => ("Error", vec![("kind".into(), payload("Simple", word >> 32)?)]),
    };
    Ok(Shape::Record(Fields { title: title.into(), style: Style::Named, fields }))
}

/// `anyhow::Error` has a table of functions of its own, each generic over the real error.
pub(super) fn anyhow(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let erased = pointers::pointee(inspector, object)?;
    let table = pointers::pointee(inspector, &erased.find(inspector, "vtable")?)?;
    let code = table.find(inspector, "object_ref")?.pointee_address(inspector)?;
    let real = || -> Option<Type> {
        let function = inspector.modules.function_at(code)?.physical();
        let generic =
            Entry::new(function.die().with_origins().last()?, inspector.modules.at(code)?);
        let parameter = generic
            .children()
            .find(|child| child.tag() == gimli::DW_TAG_template_type_parameter)?;
        Some(inspector.type_of(&parameter, Language::Rust))
    };
    let of = real().ok_or_else(|| object.of.no_field("a type"))?;
    let offset = of.align(inspector, erased.of.offset_of(inspector, "_object")?)?;
    Ok(Shape::like(Object { of, place: erased.place.plus(offset) }))
}
