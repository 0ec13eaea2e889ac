//! The shapes of a language's own types: scalars, pointers, arrays and records.

use std::collections::{HashMap, HashSet};

use backspool_trace_format::Address;

use super::collection::{Collection, Sort};
use super::object::{Object, Place};
use super::shape::{Field, Fields, Look, Shape, Style, Wrapper};
use super::text::Text;
use super::types::{Kind, Length, Offset, Type};
use super::{Error, Inspector, Language, Result, cpp};

/// How many bases and anonymous members are opened for one record.
const MOST_OPENED: usize = 1024;
const DEEPEST_BASE: usize = 64;

pub(crate) fn shape(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    Ok(match object.of.kind() {
        Kind::Broken(error) => return Err(error.clone()),
        Kind::Declared(_) => return Err(Error::Incomplete(object.of.defined_name().into())),
        Kind::Void => return Err(object.of.cannot("show")),
        Kind::Pointer { target, reference } => pointer(inspector, object, target, *reference)?,
        Kind::Array { element, length } => {
            let first = object.cast(element);
            match (length, text_unit(element).filter(|_| !element.name().contains("unsigned"))) {
                (Length::Known(length), Some(_)) => Shape::Text(Text::buffer(first, *length)),
                (Length::Known(length), None) => {
                    Shape::Collection(Collection::array(first, *length, Sort::List))
                }
                // Without a bound, an array is as good as a pointer to its start.
                _ => Object::from_bits(element.pointer(), object.address()?.0.into())
                    .shape(inspector)?,
            }
        }
        Kind::Text { unit } => {
            let first = object.cast(&Type::integer(*unit, false, object.of.language()));
            Shape::Text(Text::counted(inspector, first, object.of.known_size()? / unit)?)
        }
        Kind::Selection(collection) => Shape::Collection(collection.clone()),
        Kind::Record(_) => Shape::Record(record(inspector, object)),
        _ => Shape::Scalar(object.clone()),
    })
}

/// The size of a code unit, if a pointer to `element` is a string by the customs of C.
fn text_unit(element: &Type) -> Option<u64> {
    let is_text = match element.kind() {
        Kind::Character { .. } => true,
        // `unsigned char`, `guchar` and `xmlChar`, but not `uint8_t`.
        Kind::Integer { .. } => element.size() == Some(1) && element.name().contains("har"),
        _ => false,
    };
    element.size().filter(|_| is_text && element.language().is_c_family())
}

fn pointer(
    inspector: &Inspector<'_>,
    object: &Object,
    target: &Type,
    reference: bool,
) -> Result<Shape> {
    let place = object.pointee_place(inspector)?;
    if let Kind::Function = target.kind() {
        return Ok(Shape::Scalar(object.clone()));
    }
    let is_null = matches!(place, Place::Memory(Address(0)));
    if !reference && !is_null && text_unit(target).is_some() {
        return Ok(Shape::Text(Text::pointed_to(Object { of: target.clone(), place })));
    }
    Ok(Shape::Wrapper(indirection(inspector, object, reference)?))
}

/// The wrapper for a plain pointer or reference.
pub(crate) fn indirection(
    inspector: &Inspector<'_>,
    pointer: &Object,
    reference: bool,
) -> Result<Wrapper> {
    let look = if reference { Look::Inner } else { Look::Address };
    let wrapper = match pointer.pointee_place(inspector)? {
        Place::Memory(Address(0)) if reference && pointer.of.language() == Language::Go => {
            Wrapper::absent("nil", Look::Optional)
        }
        Place::Memory(Address(0)) if reference => return Err(Error::Corrupt("a null reference")),
        Place::Memory(Address(0)) => Wrapper::absent("0x0", look),
        _ => Wrapper::new(cpp::most_derived(inspector, pointer.dereference(inspector)?), look),
    };
    Ok(Wrapper { pointer: Some(pointer.clone()), ..wrapper })
}

/// An object's own fields, whatever library it comes from.
pub(crate) fn record(inspector: &Inspector<'_>, object: &Object) -> Fields {
    let mut gathered = Gathered::default();
    gathered.open(inspector, object, object.of.short_name(), 0);
    // A name goes to the field that the language would pick, and hidden ones get their class.
    let mut nearest = HashMap::new();
    for (index, found) in gathered.found.iter().enumerate() {
        let best = nearest.entry(found.field.0.clone()).or_insert((found.depth, index));
        *best = (found.depth, index).min(*best);
    }
    let named = |(index, found): (usize, Found)| match found.field {
        (name, field) if nearest[&name].1 == index => (name, field),
        (name, field) => (format!("{}::{name}", found.owner), field),
    };
    let mut fields: Vec<Field> = gathered.found.into_iter().enumerate().map(named).collect();
    let is_rust = object.of.language() == Language::Rust;
    let positional = is_rust && fields.first().is_some_and(|field| field.0 == "__0");
    fields.retain(|(_, field)| !is_rust || field.of.path() != "core::marker::PhantomData");
    // Rust numbers a tuple's fields `__0`, and g++ calls what a lambda captured `__name`.
    if positional || object.of.name().contains("<lambda") || object.of.name().contains('…') {
        for (name, _) in &mut fields {
            *name = name.trim_prefix("__").to_owned();
        }
    }
    let title = match object.of.short_name() {
        "()" => "()",
        name if is_rust && !name.starts_with('(') => name,
        _ => "",
    };
    Fields {
        title: title.into(),
        style: if positional { Style::Positional } else { Style::Named },
        fields,
    }
}

struct Found {
    field: Field,
    owner: String,
    /// How many steps of inheritance away.
    depth: usize,
}

/// The fields of a record, with those of its bases and anonymous members among them.
#[derive(Default)]
struct Gathered {
    found: Vec<Found>,
    virtual_bases: HashSet<String>,
    opened: usize,
}

impl Gathered {
    fn open(&mut self, inspector: &Inspector<'_>, object: &Object, owner: &str, depth: usize) {
        self.opened += 1;
        for member in object.of.members().iter().filter(|member| !member.is_virtual_table_pointer())
        {
            let inner = object.member(inspector, member);
            let is_virtual = matches!(member.offset, Offset::Computed(_));
            if is_virtual && !self.virtual_bases.insert(inner.of.defined_name().into()) {
                continue;
            }
            let can_open = inner.of.record().is_some()
                && self.opened < MOST_OPENED
                && depth < DEEPEST_BASE
                // A class derived from `std::vector` keeps it whole.
                && !(member.is_base && cpp::is_library_base(inspector, &object.of, &inner));
            match member.name.as_str() {
                "" if can_open && member.is_base => {
                    self.open(inspector, &inner, inner.of.short_name(), depth + 1);
                }
                "" if can_open => self.open(inspector, &inner, owner, depth + 1),
                // Padding between bit-fields.
                "" if matches!(member.offset, Offset::Bits { .. }) => {}
                name => {
                    let name =
                        if name.is_empty() { inner.of.short_name() } else { name }.to_owned();
                    self.found.push(Found { field: (name, inner), owner: owner.into(), depth });
                }
            }
        }
    }
}
