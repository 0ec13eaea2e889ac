//! `std::string` and its kin.
//!
//! The libraries instantiate it themselves, so clang only declares it. Its layout is known, though.

use super::is_libcxx;
use crate::target::Address;
use crate::values::collection::distance;
use crate::values::names::arguments;
use crate::values::object::{Object, Place};
use crate::values::shape::{Fields, Shape, Style};
use crate::values::text::Text;
use crate::values::types::{Type, builtin};
use crate::values::{Error, Inspector, Language, Result};

/// The size of a type that needs no definition.
pub(crate) fn known_size(name: &str) -> Option<u64> {
    match name {
        "std::exception" => return Some(8),
        "std::runtime_error" | "std::logic_error" => return Some(16),
        _ => {}
    }
    let sizes = [
        ("std::__cxx11::basic_string<", 32),
        ("std::__1::basic_string<", 24),
        ("std::__cxx11::basic_ostringstream<", 376),
        ("std::__cxx11::basic_istringstream<", 384),
        ("std::__cxx11::basic_stringstream<", 392),
    ];
    let (_, size) = sizes.into_iter().find(|(prefix, _)| name.starts_with(prefix))?;
    let allocator = *arguments(name).get(2)?;
    ["std::allocator<", "std::__1::allocator<"]
        .iter()
        .any(|usual| allocator.starts_with(usual))
        .then_some(size)
}

fn unit(of: &Type) -> Result<Type> {
    let named = arguments(of.defined_name()).first().and_then(|name| builtin(name, Language::Cpp));
    named
        .filter(|unit| matches!(unit.size(), Some(1 | 2 | 4)))
        .ok_or_else(|| of.no_field("a character type"))
}

pub(super) fn string(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let unit = unit(&object.of)?;
    let size = unit.known_size()?;
    let word =
        |place: &Place, offset: u64| Ok::<_, Error>(place.bits(inspector, offset * 8, 64)? as u64);
    let at = |address| Place::Memory(Address(address));
    let own = &object.place;
    let (place, length, capacity) = if is_libcxx(&object.of) {
        // The lowest bit says whether the text is on the heap.
        match own.bits(inspector, 0, 8)? as u64 {
            first if first & 1 == 0 => (own.plus(size), first >> 1, 23 / size),
            _ => (at(word(own, 16)?), word(own, 8)?, word(own, 0)?),
        }
    } else if object.of.defined_name().starts_with("std::__cxx11::") {
        // An allocator with state comes first.
        let own = &own.plus(object.of.known_size()?.saturating_sub(32));
        let text = word(own, 0)?;
        let is_local = matches!(own, Place::Memory(address) if (*address + 16).0 == text);
        let capacity = if is_local { 15 / size } else { word(own, 16).unwrap_or(u64::MAX) };
        // A copy that the optimizer has taken apart does not know where its own buffer was.
        (at(text), word(own, 8)?, if matches!(own, Place::Memory(_)) { capacity } else { u64::MAX })
    } else {
        // The older, shared string keeps its length and capacity before the text.
        let text = object.find_number(inspector, "_M_p")?;
        let header = at(text.wrapping_sub(24));
        (at(text), word(&header, 0)?, word(&header, 8)?)
    };
    if length > capacity {
        return Err(Error::CorruptLength(length));
    }
    Ok(Shape::Text(Text::counted(inspector, Object { of: unit, place }, length)?))
}

pub(super) fn view(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let first = object.find_pointer(inspector)?.dereference(inspector)?;
    let length = object.find_any(inspector, &["_M_len", "__size", "__size_"])?.number(inspector)?;
    Ok(Shape::Text(Text::counted(inspector, first, length)?))
}

/// The text of a string stream of libstdc++, whose buffer is at `offset`.
pub(super) fn stream(inspector: &Inspector<'_>, object: &Object, offset: u64) -> Result<Shape> {
    let (unit, buffer) = (unit(&object.of)?, object.address()? + offset);
    // After its virtual table: the start, position and end of reading, and then of writing.
    let pointer = |index: u64| inspector.read_address(buffer + index * 8);
    let (start, end) = match pointer(5)? {
        Address(0) => (pointer(1)?, pointer(3)?),
        written => (pointer(4)?, written.max(pointer(3)?)),
    };
    let length = distance(start, end, unit.known_size()?)?;
    Ok(Shape::Text(Text::counted(inspector, Object::at(&unit, start), length)?))
}

/// In both libraries, `runtime_error` and `logic_error` point to their message.
pub(super) fn message(object: &Object) -> Result<Shape> {
    let letter = builtin("char", Language::Cpp).ok_or(Error::Damaged)?;
    let what = Object { of: letter.pointer(), place: object.place.plus(8) };
    let fields = vec![("what".to_owned(), what)];
    Ok(Shape::Record(Fields { title: String::new(), style: Style::Named, fields }))
}
