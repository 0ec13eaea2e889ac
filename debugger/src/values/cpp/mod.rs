//! The shapes of the C++ standard library, in libstdc++ and libc++.
//!
//! The names of fields tell the two apart: those of libstdc++ start with `_M_`. The layout of nodes
//! is part of each library's ABI, and is taken from there, since compilers often leave the nodes'
//! types out of the debug info.

mod dynamic;
mod nodes;
mod sequences;
mod strings;
mod utilities;

pub(crate) use dynamic::most_derived;
pub(super) use dynamic::type_name;
pub(super) use strings::known_size;

use super::collection::Sort;
use super::object::Object;
use super::shape::Shape;
use super::types::Type;
use super::{Inspector, Result};

pub(super) fn shape(inspector: &Inspector<'_>, object: &Object) -> Result<Option<Shape>> {
    let path = object.of.path();
    if path == "__gnu_debug::_Safe_iterator" {
        let unchecked =
            object.search(inspector, |_, base| !base.of.path().starts_with("__gnu_debug"));
        return nodes::wrapped_iterator(
            inspector,
            &unchecked.ok_or_else(|| object.of.no_field("an iterator"))?,
        );
    }
    let Some(name) = path.strip_prefix("std::").or(path.strip_prefix("__gnu_cxx::")) else {
        return Ok(None);
    };
    let collection = match name {
        "basic_string" => return strings::string(inspector, object).map(Some),
        "basic_string_view" => return strings::view(inspector, object).map(Some),
        "runtime_error" | "logic_error" => return strings::message(object).map(Some),
        "basic_ostringstream" | "basic_istringstream" | "basic_stringstream"
            if object.of.defined_name().starts_with("std::__cxx11::") =>
        {
            let offset = match name {
                "basic_ostringstream" => 8,
                "basic_istringstream" => 16,
                _ => 24,
            };
            return strings::stream(inspector, object, offset).map(Some);
        }
        "vector" => sequences::vector(inspector, object),
        "array" => sequences::array(inspector, object),
        "span" | "initializer_list" | "valarray" => sequences::view(inspector, object),
        "bitset" => sequences::bits(object.place.clone(), object.of.number_argument(0)?),
        "deque" => sequences::deque(inspector, object),
        "list" => nodes::list(inspector, object),
        "forward_list" => nodes::forward_list(inspector, object),
        "set" | "multiset" => nodes::tree(inspector, object, Sort::Set),
        "map" => nodes::tree(inspector, object, Sort::Map),
        "multimap" => nodes::tree(inspector, object, Sort::Multimap),
        "unordered_set" | "unordered_multiset" => nodes::hashed(inspector, object, Sort::Set),
        "unordered_map" => nodes::hashed(inspector, object, Sort::Map),
        "unordered_multimap" => nodes::hashed(inspector, object, Sort::Multimap),
        _ if name.ends_with("iterator") || name == "__wrap_iter" => {
            return nodes::iterator(inspector, object, name);
        }
        _ => return utilities::shape(inspector, object, name),
    };
    Ok(Some(Shape::Collection(collection?)))
}

/// Whether `base` is a library type with a shape of its own, from which a user's class derives.
pub(super) fn is_library_base(inspector: &Inspector<'_>, derived: &Type, base: &Object) -> bool {
    !derived.path().starts_with("std::") && matches!(shape(inspector, base), Ok(Some(_)))
}

fn is_libcxx(of: &Type) -> bool {
    ["std::__1::", "std::__ndk1::"].iter().any(|prefix| of.defined_name().starts_with(prefix))
}
