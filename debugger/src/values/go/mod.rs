//! The shapes of Go's strings, slices, maps, channels and interfaces.

mod interfaces;
mod maps;

pub(super) use interfaces::RuntimeTypes;

use super::collection::{Collection, Sort};
use super::object::Object;
use super::shape::Shape;
use super::text::Text;
use super::types::Type;
use super::{Error, Inspector, Result};

/// Whether a pointer to `target` is a map or a channel, and so stands for what it points to.
pub(super) fn is_referred_to(target: &Type) -> bool {
    ["hash<", "map<", "hchan<"].iter().any(|start| target.defined_name().starts_with(start))
}

/// The elements that wait in a channel's buffer.
fn channel(inspector: &Inspector<'_>, object: &Object) -> Result<Collection> {
    let number = |name| object.find_number(inspector, name);
    let (length, capacity, head) = (number("qcount")?, number("dataqsiz")?, number("recvx")?);
    if length > capacity {
        return Err(Error::CorruptLength(length));
    }
    // Only the record of a waiting goroutine has the elements' type.
    let waiter = object.find(inspector, "first")?.dereference(inspector)?;
    let element = waiter.find(inspector, "elem")?.of.target().cloned();
    let element = inspector.complete(element.ok_or_else(|| object.of.no_field("an element"))?);
    let first = Object::at(&element, object.find(inspector, "buf")?.pointee_address(inspector)?);
    Collection::computed(length, Sort::List, move |_, index| {
        Ok(first.step(head.wrapping_add(index) % capacity)?.into())
    })
}

pub(super) fn shape(inspector: &Inspector<'_>, object: &Object) -> Result<Option<Shape>> {
    let names: Vec<&str> =
        object.of.members().iter().take(4).map(|member| member.name.as_str()).collect();
    let length = || object.find_number(inspector, "len");
    let first = |name| object.find(inspector, name)?.dereference(inspector);
    Ok(Some(match names[..] {
        ["str", "len"] if object.of.defined_name() == "string" => {
            Shape::Text(Text::counted(inspector, first("str")?, length()?)?)
        }
        ["array", "len", "cap"] => {
            let length = length()?;
            if object.find_number(inspector, "cap").is_ok_and(|capacity| length > capacity) {
                return Err(Error::CorruptLength(length));
            }
            Shape::Collection(Collection::slice(inspector, first("array")?, length)?)
        }
        [word @ ("_type" | "tab"), "data"] => {
            return interfaces::shape(inspector, object, word == "tab");
        }
        _ if !is_referred_to(&object.of) => return Ok(None),
        ["count", ..] => Shape::Collection(maps::with_buckets(inspector, object)?),
        ["used", ..] => Shape::Collection(maps::swiss(inspector, object)?),
        ["qcount", ..] => Shape::Collection(channel(inspector, object)?),
        _ => return Ok(None),
    }))
}
