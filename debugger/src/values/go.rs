//! The shapes of Go's strings, slices and empty interfaces.

use super::collection::Collection;
use super::object::Object;
use super::shape::{Look, Shape, Wrapper};
use super::text::Text;
use super::{Error, Inspector, Result};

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
        ["_type" | "tab", "data"] if object.number(inspector)? == 0 => {
            Shape::Wrapper(Wrapper::absent("nil", Look::Optional))
        }
        _ => return Ok(None),
    }))
}
