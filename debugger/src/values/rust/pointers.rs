//! Wide and counted pointers.
//!
//! Debug info gives the tail of an unsized type as an array of no length, or an empty structure.
//! Older compilers give one element for the array. The pointer knows better, so the type is rebuilt
//! around the tail that it really has.

use super::dynamic;
use crate::values::collection::check_extent;
use crate::values::names::arguments;
use crate::values::object::Object;
use crate::values::shape::{Look, Shape, Wrapper};
use crate::values::types::{Kind, Length, Link, Offset, Type};
use crate::values::{Error, Inspector, Language, Result};

/// How many structures a tail may be nested in.
const DEEPEST_TAIL: usize = 16;

#[derive(Clone, Copy)]
enum Tail<'a> {
    Elements(u64),
    /// A trait object's real type, and its alignment.
    Real(&'a Type, u64),
}

pub(crate) fn is_wide(of: &Type) -> bool {
    matches!(of.members(), [data, extra]
        if matches!((&*data.name, &*extra.name), ("data_ptr", "length") | ("pointer", "vtable")))
        && (of.defined_name().starts_with(['&', '*'])
            || of.defined_name().starts_with("alloc::boxed::Box<"))
}

fn pointee_name(pointer: &Type) -> &str {
    let name = pointer.defined_name();
    let stripped =
        ["&mut ", "&", "*const ", "*mut "].iter().find_map(|sign| name.strip_prefix(sign));
    stripped.or_else(|| arguments(name).first().copied()).unwrap_or_default()
}

/// What a thin or wide pointer points to, under however many wrappers such as `NonNull`.
pub(super) fn pointee(inspector: &Inspector<'_>, pointer: &Object) -> Result<Object> {
    let is_pointer = |object: &Object| object.of.target().is_some() || is_wide(&object.of);
    let pointer = match is_pointer(pointer) {
        true => pointer.clone(),
        false => pointer
            .search(inspector, |_, inner| is_pointer(inner))
            .ok_or_else(|| pointer.of.no_field("a pointer"))?,
    };
    let [data, extra] = pointer.of.members() else { return pointer.dereference(inspector) };
    let (first, metadata) =
        (pointer.member(inspector, data).dereference(inspector)?, pointer.member(inspector, extra));
    let of = if extra.name == "length" {
        let length = metadata.number(inspector)?;
        match pointee_name(&pointer.of) {
            "str" => Type::text(1, length, Language::Rust),
            name if name.starts_with('[') => {
                check_extent(inspector, &first, length)?;
                first.of.array(Length::Known(length))
            }
            _ => with_tail(inspector, &first.of, Tail::Elements(length), 0)?.0,
        }
    } else {
        let table = metadata.pointee_address(inspector)?;
        let alignment = inspector.read_word(table + 16)?;
        if !alignment.is_power_of_two() {
            return Err(Error::Corrupt("the pointer has no table of methods"));
        }
        let real = dynamic::real_type(inspector, table, pointer.of.defined_name());
        let unknown = || dynamic::trait_object_in(inspector, &first.of);
        let real = real.or_else(unknown).ok_or(Error::Damaged)?;
        match dynamic::is_trait_object(&first.of) {
            true => real,
            false => with_tail(inspector, &first.of, Tail::Real(&real, alignment), 0)?.0,
        }
    };
    Ok(first.cast(&of))
}

fn element_of_slice(of: &Type) -> Option<&Type> {
    match of.kind() {
        Kind::Array { element, length: Length::Unknown } => Some(element),
        _ => None,
    }
}

/// Whether `of` ends in a slice. One element that stands for it nearly always sticks out.
fn is_unsized(inspector: &Inspector<'_>, of: &Type) -> bool {
    let tails = std::iter::successors(Some(of.clone()), |outer| {
        Some(outer.members().last()?.link.resolve(inspector))
    });
    tails.take(DEEPEST_TAIL).any(|outer| {
        let Some(last) = outer.members().last() else { return false };
        let (inner, Offset::Bytes(offset)) = (last.link.resolve(inspector), &last.offset) else {
            return false;
        };
        element_of_slice(&inner).is_some()
            || inner.size().map(|size| size.saturating_add(*offset)) > outer.size()
            || names_slice_of(&outer, &inner)
    })
}

fn names_slice_of(outer: &Type, element: &Type) -> bool {
    arguments(outer.defined_name()).iter().any(|argument| match argument.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']') == Some(element.name()),
        None => *argument == "str" && element.name() == "u8",
    })
}

/// The structure `of` with its real tail, and the alignment that it then has.
fn with_tail(
    inspector: &Inspector<'_>,
    of: &Type,
    tail: Tail<'_>,
    depth: usize,
) -> Result<(Type, u64)> {
    let record = of.record().filter(|_| depth < DEEPEST_TAIL).ok_or(Error::Damaged)?;
    let mut members = record.members().to_vec();
    let last = members.last_mut().ok_or(Error::Damaged)?;
    let (declared, Offset::Bytes(offset)) = (last.link.resolve(inspector), last.offset.clone())
    else {
        return Err(Error::Damaged);
    };
    let (real, alignment) = match tail {
        Tail::Real(real, alignment) if dynamic::is_trait_object(&declared) => {
            (real.clone(), alignment)
        }
        Tail::Elements(length)
            if names_slice_of(of, &declared) || !is_unsized(inspector, &declared) =>
        {
            let element = element_of_slice(&declared).unwrap_or(&declared);
            let is_text =
                element.name() == "u8" && arguments(of.defined_name()).last() == Some(&"str");
            let elements = element.array(Length::Known(length));
            (if is_text { Type::text(1, length, Language::Rust) } else { elements }, 1)
        }
        _ => with_tail(inspector, &declared, tail, depth + 1)?,
    };
    let offset = offset.checked_next_multiple_of(alignment).ok_or(Error::Damaged)?;
    let size = real.size().and_then(|size| size.checked_add(offset));
    let size =
        size.filter(|&size| size < 1 << 47).ok_or(Error::Corrupt("the length is too large"))?;
    (last.link, last.offset) = (Link::Made(real), Offset::Bytes(offset));
    Ok((of.resized(Some(size), Kind::Record(record.with_members(members))), alignment))
}

pub(super) fn wide(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let data = object.content(inspector)?;
    let is_raw = object.of.defined_name().starts_with('*');
    let look = if is_raw { Look::Address } else { Look::Inner };
    let wrapper = match data.pointee_address(inspector) {
        Ok(address) if address.0 == 0 && is_raw => Wrapper::absent("0x0", look),
        _ => Wrapper::new(pointee(inspector, object)?, look),
    };
    Ok(Shape::Wrapper(Wrapper { pointer: Some(data), ..wrapper }))
}

pub(super) fn counted(inspector: &Inspector<'_>, object: &Object, is_weak: bool) -> Result<Shape> {
    let look = if is_weak { Look::Labelled("Weak".into(), None) } else { Look::Inner };
    let pointer = object.find(inspector, "ptr")?;
    if is_weak && pointer.pointee_address(inspector)?.0 == u64::MAX {
        return Ok(Shape::Wrapper(Wrapper::absent("dangling", look)));
    }
    let shared = pointee(inspector, &pointer)?;
    let (strong, weak) =
        (shared.find_number(inspector, "strong")?, shared.find_number(inspector, "weak")?);
    let value = shared.find_any(inspector, &["value", "data"])?;
    let wrapper = match strong {
        0 if is_weak => Wrapper::absent("dropped", look),
        0 => return Err(Error::Corrupt("the strong count is zero")),
        _ => Wrapper { pointer: value.pointer_to().ok(), ..Wrapper::new(value, look) },
    };
    // The strong pointers share one weak count.
    Ok(Shape::Wrapper(wrapper.counted(
        strong,
        weak.saturating_sub((strong > 0).into()),
        Language::Rust,
    )))
}
