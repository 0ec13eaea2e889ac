//! Enums, and the state machines of `async`, which are enums too.

use crate::values::number::extend;
use crate::values::object::Object;
use crate::values::shape::{Look, Shape, Wrapper};
use crate::values::types::{Type, Variant};
use crate::values::{Error, Inspector, Result, plain};

/// The variant that `object` holds.
pub(crate) fn active<'a>(inspector: &Inspector<'_>, object: &'a Object) -> Result<&'a Variant> {
    let variants = object.of.record().and_then(|record| record.variants());
    let variants = variants.ok_or_else(|| object.of.no_field("a variant"))?;
    let mut all = variants.variants.iter();
    let Some(discriminant) = &variants.discriminant else {
        let possible =
            all.find(|variant| is_inhabited(inspector, &variant.member.link.resolve(inspector)));
        return possible.ok_or(Error::Corrupt("the type has no values"));
    };
    let discriminant = object.member(inspector, discriminant);
    let width = discriminant.of.known_size()?.saturating_mul(8);
    let bits = extend(discriminant.bits(inspector)?, width, false);
    let tagged =
        all.clone().find(|variant| variant.tag.map(|tag| extend(tag, width, false)) == Some(bits));
    tagged
        .or_else(|| all.find(|variant| variant.tag.is_none()))
        .ok_or(Error::Corrupt("the discriminant is that of no variant"))
}

fn is_inhabited(inspector: &Inspector<'_>, of: &Type) -> bool {
    let mut inhabited = true;
    of.walk(inspector, |part| {
        let variants = part.record().and_then(|record| record.variants());
        inhabited &=
            part.name() != "!" && variants.is_none_or(|listed| !listed.variants.is_empty());
        // An empty array of them can exist.
        part.record().is_some()
    });
    inhabited
}

/// What is in a `Some`, or nothing for `None`.
pub(super) fn payload(inspector: &Inspector<'_>, option: &Object) -> Result<Option<Object>> {
    let variant = option.member(inspector, &active(inspector, option)?.member);
    Ok(variant.of.members().first().map(|member| variant.member(inspector, member)))
}

pub(super) fn shape(inspector: &Inspector<'_>, object: &Object) -> Result<Shape> {
    let variant = active(inspector, object)?;
    let mut record = plain::record(inspector, &object.member(inspector, &variant.member));
    if let (("alloc", "Cow"), [(_, inner)]) = (object.of.crate_and_name(), &record.fields[..]) {
        let look = Look::Labelled(record.title, None);
        return Ok(Shape::Wrapper(Wrapper::new(inner.clone(), look)));
    }
    let mut scopes = object.of.path().rsplit("::");
    let kind = match scopes.next().and_then(|name| name.split_once("_env#")) {
        Some(("{async_fn", _)) => "async",
        Some(("{async_block" | "{async_closure", _)) => "async block in",
        Some(_) => "coroutine in",
        None => return Ok(Shape::Record(record)),
    };
    let state = match (record.title.as_str(), variant.line) {
        ("Unresumed", _) => "not started".into(),
        ("Returned", _) => "finished".into(),
        ("Panicked", _) => "panicked".into(),
        (_, Some(line)) => format!("suspended at line {line}"),
        (_, None) => "suspended".into(),
    };
    // Every variant lists what was captured, which has been moved out once the future has ended.
    if ["Returned", "Panicked"].contains(&record.title.as_str()) {
        record.fields.clear();
    }
    // What follows is the copy that the function's arguments were moved from, and drop flags.
    record.fields.retain(|(name, _)| {
        !name.contains("::")
            && name.strip_prefix("__").is_none_or(|rest| rest.parse::<u32>().is_err())
    });
    let owner = scopes.find(|scope| !scope.starts_with('{')).unwrap_or_default();
    record.title = format!("{kind} {owner}, {state}");
    Ok(Shape::Record(record))
}
