//! The shapes of Rust's enums, wide pointers and standard library.

mod btree;
mod cells;
mod dynamic;
pub(crate) mod enums;
mod errors;
mod hash;
mod pointers;
mod sequences;

pub(super) use dynamic::VirtualTables;
pub(super) use pointers::is_wide;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::collection::Sort;
use super::object::Object;
use super::shape::{Look, Shape, Wrapper};
use super::text::Text;
use super::types::{Kind, Length, Type};
use super::{Error, Inspector, Language, Result, plain};

pub(super) fn shape(inspector: &Inspector<'_>, object: &Object) -> Result<Option<Shape>> {
    if object.of.record().is_some_and(|record| record.variants().is_some()) {
        return enums::shape(inspector, object).map(Some);
    }
    if pointers::is_wide(&object.of) {
        return pointers::wide(inspector, object).map(Some);
    }
    if dynamic::is_trait_object(&object.of) {
        let title = format!("{} of unknown type at {}", object.of.name(), object.address()?);
        return Ok(Some(Shape::titled(title, Vec::new())));
    }
    let (krate, name) = object.of.crate_and_name();
    let collection = match (krate, name) {
        (_, name) if name.starts_with("{closure_env") => {
            return Ok(Some(closure(inspector, object)));
        }
        ("alloc", "Vec") => sequences::vector(inspector, object),
        ("alloc", "BinaryHeap") => sequences::vector(inspector, &object.content(inspector)?),
        ("alloc", "VecDeque") => sequences::deque(inspector, object),
        ("alloc", "LinkedList") => sequences::list(inspector, object),
        ("alloc", "BTreeMap") => btree::collect(inspector, object, Sort::Map),
        ("alloc", "BTreeSet") => {
            btree::collect(inspector, &object.find(inspector, "map")?, Sort::Set)
        }
        ("std" | "hashbrown", "HashMap") => hash::collect(inspector, object, Sort::Map),
        ("std" | "hashbrown", "HashSet") => hash::collect(inspector, object, Sort::Set),
        ("indexmap", "IndexMap") => sequences::index_map(inspector, object, Sort::Map),
        ("indexmap", "IndexSet") => sequences::index_map(inspector, object, Sort::Set),
        ("bytes", "Bytes" | "BytesMut") => sequences::bytes(inspector, object),
        ("anyhow", "Error") => return errors::anyhow(inspector, object).map(Some),
        ("core" | "alloc" | "std", _) => return standard(inspector, object, name),
        _ => return Ok(None),
    };
    Ok(Some(Shape::Collection(collection?)))
}

fn standard(inspector: &Inspector<'_>, object: &Object, name: &str) -> Result<Option<Shape>> {
    let titled = |title| Shape::titled(title, plain::record(inspector, object).fields);
    let bound = |name| Ok::<_, Error>(object.find(inspector, name)?.line(inspector));
    Ok(Some(match name {
        "String" | "PathBuf" | "OsString" => {
            let bytes = sequences::bytes(inspector, object)?;
            let first = bytes.contiguous.ok_or(Error::Damaged)?;
            Shape::Text(Text::counted(inspector, first, bytes.length)?)
        }
        "Path" | "OsStr" | "CStr" => {
            let is_array = |inner: &Object| matches!(inner.of.kind(), Kind::Array { .. });
            let tail = object.search(inspector, |_, inner| is_array(inner));
            text(inspector, &tail.ok_or_else(|| object.of.no_field("inner"))?, name == "CStr")?
        }
        "CString" => {
            text(inspector, &pointers::pointee(inspector, &object.content(inspector)?)?, true)?
        }
        "Rc" | "Arc" | "Weak" => pointers::counted(inspector, object, name == "Weak")?,
        "Error" if object.of.path().contains("::io::") => errors::io(inspector, object)?,
        "Iter" | "IterMut" | "IntoIter"
            if ["core::slice::", "alloc::vec::"]
                .iter()
                .any(|module| object.of.path().starts_with(module)) =>
        {
            Shape::Wrapper(Wrapper::new(
                sequences::remaining(inspector, object)?,
                Look::Labelled(name.into(), None),
            ))
        }
        "Chars" => {
            let rest = sequences::remaining(inspector, &object.find(inspector, "iter")?)?;
            let text = rest.cast(&Type::text(1, rest.of.known_size()?, Language::Rust));
            Shape::Wrapper(Wrapper::new(text, Look::Labelled(name.into(), None)))
        }
        "Ipv4Addr" => titled(
            Ipv4Addr::from((object.place.bits(inspector, 0, 32)? as u32).to_le_bytes()).to_string(),
        ),
        "Ipv6Addr" => {
            titled(Ipv6Addr::from(object.place.bits(inspector, 0, 128)?.to_le_bytes()).to_string())
        }
        "Duration" => {
            let nanoseconds = object.find_number(inspector, "nanos")?;
            if nanoseconds >= 1_000_000_000 {
                return Err(Error::Corrupt("more than a second of nanoseconds"));
            }
            titled(format!(
                "{:?}",
                Duration::new(object.find_number(inspector, "secs")?, nanoseconds as u32)
            ))
        }
        "Range" => titled(format!("{}..{}", bound("start")?, bound("end")?)),
        "RangeFrom" => titled(format!("{}..", bound("start")?)),
        "RangeTo" => titled(format!("..{}", bound("end")?)),
        "RangeInclusive" if object.of.path().starts_with("core::range::") => {
            titled(format!("{}..={}", bound("start")?, bound("last")?))
        }
        "RangeInclusive" if object.find_number(inspector, "exhausted") == Ok(0) => {
            titled(format!("{}..={}", bound("start")?, bound("end")?))
        }
        _ => return cells::shape(inspector, object, name),
    }))
}

/// The text in an array of bytes.
fn text(inspector: &Inspector<'_>, array: &Object, ends_in_zero: bool) -> Result<Shape> {
    let Kind::Array { element, length: Length::Known(length) } = array.of.kind() else {
        return Err(array.of.no_field("a length"));
    };
    let length = length.saturating_sub(ends_in_zero.into());
    Ok(Shape::Text(Text::counted(inspector, array.cast(element), length)?))
}

fn closure(inspector: &Inspector<'_>, object: &Object) -> Shape {
    let mut record = plain::record(inspector, object);
    record.title = "closure".into();
    for (name, _) in &mut record.fields {
        *name = name.trim_prefix("_ref__").to_owned();
    }
    Shape::Record(record)
}
