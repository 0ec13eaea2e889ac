//! Smart pointers, and the types that hold one value or a few.

use super::{dynamic, is_libcxx};
use crate::target::Address;
use crate::values::names::arguments;
use crate::values::object::Object;
use crate::values::shape::{Fields, Look, Shape, Style, Wrapper};
use crate::values::types::Type;
use crate::values::{Error, Inspector, Language, Result, plain};

const MOST_TUPLE_PARTS: usize = 1024;

pub(super) fn shape(
    inspector: &Inspector<'_>,
    object: &Object,
    name: &str,
) -> Result<Option<Shape>> {
    let field = |names: &[&str]| object.find_any(inspector, names);
    Ok(Some(match name {
        "unique_ptr" => Shape::Wrapper(smart_pointer(inspector, &object.find_pointer(inspector)?)?),
        "shared_ptr" | "weak_ptr" => shared(inspector, object, name == "weak_ptr")?,
        "optional" => {
            Shape::Wrapper(match field(&["_M_engaged", "__engaged_"])?.number(inspector)? {
                0 => Wrapper::absent("nullopt", Look::Optional),
                1 => Wrapper::new(
                    object.cast(&object.of.type_argument(inspector, 0)?),
                    Look::Optional,
                ),
                _ => return Err(Error::Corrupt("it is neither empty nor full")),
            })
        }
        "variant" => variant(inspector, object)?,
        "any" => any(inspector, object)?,
        "function" => function(inspector, object)?,
        "tuple" => tuple(inspector, object)?,
        "pair" => {
            Shape::Record(Fields { style: Style::Positional, ..plain::record(inspector, object) })
        }
        "stack" | "queue" | "priority_queue" => Shape::like(field(&["c"])?),
        "atomic" => Shape::coating(inspector, field(&["_M_i", "_M_p", "_M_fp", "__a_value"])?)?,
        "filesystem::path" => Shape::like(field(&["_M_pathname", "__pn_"])?),
        "reference_wrapper" => {
            Shape::Wrapper(plain::indirection(inspector, &object.find_pointer(inspector)?, true)?)
        }
        "chrono::duration" => duration(inspector, object)?,
        _ => return Ok(None),
    }))
}

fn smart_pointer(inspector: &Inspector<'_>, pointer: &Object) -> Result<Wrapper> {
    let wrapper = plain::indirection(inspector, pointer, false)?;
    Ok(Wrapper { inner: wrapper.inner.map_err(|_| "nullptr".into()), ..wrapper })
}

fn shared(inspector: &Inspector<'_>, object: &Object, is_weak: bool) -> Result<Shape> {
    let pointer = object.find_any(inspector, &["_M_ptr", "__ptr_"])?;
    let counts = object.find_any(inspector, &["_M_pi", "__cntrl_"])?.pointee_address(inspector)?;
    if counts.0 == 0 {
        return Ok(Shape::Wrapper(smart_pointer(inspector, &pointer)?));
    }
    // They follow a pointer to virtual functions. libc++ stores each less one.
    let (strong, weak) = match inspector.read_word(counts + 8)? {
        strong if is_libcxx(&object.of) => {
            (strong.wrapping_add(1), inspector.read_word(counts + 16)?.wrapping_add(1))
        }
        both => (both & 0xffff_ffff, both >> 32),
    };
    let wrapper = match strong {
        0 if is_weak => {
            let null = Object::from_bits(pointer.of, 0);
            Wrapper { pointer: Some(null), ..Wrapper::absent("expired", Look::Address) }
        }
        _ => smart_pointer(inspector, &pointer)?,
    };
    Ok(Shape::Wrapper(wrapper.counted(
        strong,
        weak.saturating_sub((strong > 0).into()),
        Language::Cpp,
    )))
}

/// The alternatives are a union of the first and all the rest.
fn variant(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let index = object.find_any(inspector, &["_M_index", "__index"])?;
    let (number, all_ones) =
        (index.number(inspector)?, u64::MAX >> (64 - 8 * index.of.known_size()?.clamp(1, 8)));
    if number & all_ones == all_ones {
        return Ok(Shape::Wrapper(Wrapper::absent("valueless", Look::Inner)));
    }
    if number >= arguments(object.of.defined_name()).len() as u64 {
        return Err(Error::Corrupt("the index is that of no alternative"));
    }
    let all = object.find_any(inspector, &["_M_u", "__data"])?;
    let rest =
        (0..number).try_fold(all, |union, _| union.find_any(inspector, &["_M_rest", "__tail"]))?;
    let head = rest.find_any(inspector, &["_M_first", "__head"])?;
    let held = head.cast(&head.of.type_argument(inspector, is_libcxx(&object.of).into())?);
    let extras = vec![("[index]".into(), Object::count(number, Language::Cpp))];
    Ok(Shape::Wrapper(Wrapper { extras, ..Wrapper::new(held, Look::Inner) }))
}

/// It points to a static member of a class whose template argument is the type that it holds.
fn any(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let manager =
        object.find_any(inspector, &["_M_manager", "__h", "__h_"])?.pointee_address(inspector)?;
    if manager.0 == 0 {
        return Ok(Shape::Wrapper(Wrapper::absent("empty", Look::Optional)));
    }
    let class =
        class_of_function(inspector, manager).ok_or_else(|| object.of.no_field("a type"))?;
    let (of, storage) = (class.type_argument(inspector, 0)?, object.place.plus(8));
    let held = match class.short_name() {
        "_Manager_internal" | "_SmallHandler" => Object { of, place: storage },
        _ => Object { of: of.pointer(), place: storage }.dereference(inspector)?,
    };
    Ok(Shape::Wrapper(Wrapper::new(held, Look::Optional)))
}

fn class_of_function(inspector: &Inspector<'_>, code: Address) -> Option<Type> {
    Some(inspector.type_defined_by(&dynamic::owner_of_function(inspector, code)?, Language::Cpp))
}

/// The callable is the last template argument of libstdc++'s manager, and the first of the
/// polymorphic object that libc++ points to.
fn function(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let unknown = || object.of.no_field("a type");
    let pointer = match is_libcxx(&object.of) {
        true => object.find_pointer(inspector)?,
        false => object.find(inspector, "_M_manager")?,
    };
    let address = pointer.pointee_address(inspector)?;
    let callable = if address.0 == 0 {
        return Ok(Shape::Wrapper(Wrapper::absent("empty", Look::Optional)));
    } else if is_libcxx(&object.of) {
        let holder = dynamic::most_derived(inspector, pointer.dereference(inspector)?);
        let of = (holder.of.short_name() == "__func")
            .then_some(holder.of)
            .ok_or_else(unknown)?
            .type_argument(inspector, 0)?;
        Object::at(&of, address + of.align(inspector, 8)?)
    } else {
        let manager = class_of_function(inspector, address).ok_or_else(unknown)?;
        let of = manager
            .type_argument(inspector, (manager.short_name() == "_Function_handler").into())?;
        match of.known_size()? <= 16 && of.alignment(inspector) <= 8 && inspector.is_trivial(&of) {
            true => object.cast(&of),
            false => object.cast(&of.pointer()).dereference(inspector)?,
        }
    };
    Ok(Shape::Wrapper(Wrapper::new(callable, Look::Optional)))
}

/// Each element is in a base class of its own, whose arguments are its number and its type.
fn tuple(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let (mut parts, mut elements) = (vec![object.clone()], Vec::new());
    for _ in 0..MOST_TUPLE_PARTS {
        let Some(part) = parts.pop() else { break };
        if ["_Head_base", "__tuple_leaf"].contains(&part.of.short_name()) {
            elements.push((
                part.of.number_argument(0)?,
                part.cast(&part.of.type_argument(inspector, 1)?),
            ));
        } else {
            parts.extend(part.of.members().iter().map(|member| part.member(inspector, member)));
        }
    }
    if elements.len()
        != arguments(object.of.defined_name()).iter().filter(|name| !name.is_empty()).count()
    {
        return Err(object.of.no_field("an element"));
    }
    elements.sort_by_key(|(number, _)| *number);
    let fields =
        elements.into_iter().map(|(number, element)| (number.to_string(), element)).collect();
    Ok(Shape::Record(Fields { title: String::new(), style: Style::Positional, fields }))
}

fn duration(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let count = object.content(inspector)?;
    count.place.read(inspector, &mut [0])?;
    let unit = match period(&object.of).ok_or_else(|| object.of.no_field("a period"))? {
        (1, 1_000_000_000) => "ns".into(),
        (1, 1_000_000) => "µs".into(),
        (1, 1000) => "ms".into(),
        (1, 1) => "s".into(),
        (60, 1) => "min".into(),
        (3600, 1) => "h".into(),
        (numerator, denominator) => format!(" × {numerator}/{denominator} s"),
    };
    Ok(Shape::titled(count.line(inspector) + &unit, vec![("count".into(), count)]))
}

fn period(duration: &Type) -> Option<(u64, u64)> {
    let ratio = arguments(arguments(duration.defined_name()).get(1)?);
    let number = |index: usize| ratio.get(index)?.trim_end_matches(['l', 'L']).parse().ok();
    number(0).zip(number(1))
}
