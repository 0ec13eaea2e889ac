//! Cells, locks, their guards, and wrappers that add nothing to see.

use super::{enums, pointers};
use crate::values::object::Object;
use crate::values::shape::{Look, Shape, Wrapper};
use crate::values::types::Type;
use crate::values::{Inspector, Language, Result};

/// The bits of a read-write lock that count its readers. All are set while it has a writer.
const READERS: u64 = (1 << 30) - 1;

pub(super) fn shape(
    inspector: &Inspector<'_>,
    object: &Object,
    name: &str,
) -> Result<Option<Shape>> {
    let field = |name| object.find(inspector, name);
    let labelled =
        |inner, note| Shape::Wrapper(Wrapper::new(inner, Look::Labelled(name.into(), note)));
    let unset = || Shape::Wrapper(Wrapper::absent("unset", Look::Labelled(name.into(), None)));
    let is_poisoned = || object.find_number(inspector, "poison").is_ok_and(|flag| flag != 0);
    let module = object.of.path().rsplit("::").nth(1).unwrap_or_default();
    Ok(Some(match (module, name) {
        ("atomic", "AtomicBool") => Shape::Scalar(object.cast(&Type::boolean(Language::Rust))),
        ("atomic", "Atomic") => {
            Shape::coating(inspector, object.cast(&object.of.type_argument(inspector, 0)?))?
        }
        ("atomic", _) if name.starts_with("Atomic") => {
            Shape::coating(inspector, only_field(inspector, object)?)?
        }
        ("niche_types", _)
        | (_, "Pin" | "ManuallyDrop" | "MaybeDangling" | "UnsafeCell" | "SyncUnsafeCell")
        | (_, "NonZero" | "NonNull" | "Unique") => {
            Shape::coating(inspector, only_field(inspector, object)?)?
        }
        ("boxed", "Box") => Shape::like(pointers::pointee(inspector, object)?),
        ("cell", "Cell") => labelled(field("value")?, None),
        ("once", "OnceCell") => {
            let option = only_field(inspector, &field("inner")?)?;
            enums::payload(inspector, &option)?.map_or_else(unset, |value| labelled(value, None))
        }
        ("lazy", "LazyCell") => {
            let state = only_field(inspector, &field("state")?)?;
            let is_set = enums::active(inspector, &state)?.member.name == "Init";
            let value = enums::payload(inspector, &state)?.filter(|_| is_set);
            value.map_or_else(unset, |value| labelled(value, None))
        }
        ("cell", "RefCell") => {
            let note = match object.find_number(inspector, "borrow")? as i64 {
                0 => None,
                1.. => Some("borrowed"),
                _ => Some("mutably borrowed"),
            };
            labelled(field("value")?, note)
        }
        ("mutex", "Mutex") if object.of.members().len() > 1 => {
            let is_locked = object.find_number(inspector, "inner")? != 0;
            labelled(
                field("data")?,
                is_locked.then_some("locked").or(is_poisoned().then_some("poisoned")),
            )
        }
        ("rwlock", "RwLock") => {
            let note = match field("inner")?.find_number(inspector, "state")? & READERS {
                0 => is_poisoned().then_some("poisoned"),
                READERS => Some("locked for writing"),
                _ => Some("locked for reading"),
            };
            labelled(field("data")?, note)
        }
        ("cell", "Ref" | "RefMut") => Shape::like(pointers::pointee(inspector, &field("value")?)?),
        (_, "RwLockReadGuard") => Shape::like(pointers::pointee(inspector, &field("data")?)?),
        (_, "MutexGuard" | "RwLockWriteGuard") => {
            Shape::like(pointers::pointee(inspector, &field("lock")?)?.find(inspector, "data")?)
        }
        (_, "OnceLock" | "LazyLock") if !has_run(inspector, &field("once")?)? => unset(),
        (_, "OnceLock" | "LazyLock") => {
            let value = object.find_any(inspector, &["value", "data"])?;
            labelled(value.cast(&object.of.type_argument(inspector, 0)?), None)
        }
        // What `thread_local!` keeps a value in.
        ("eager", "Storage") => Shape::like(field("val")?),
        ("lazy", "Storage") => {
            let state =
                field("state")?.search(inspector, |_, inner| inner.of.short_name() == "State");
            let state = state.ok_or_else(|| object.of.no_field("state"))?;
            let value = field("value")?.cast(&object.of.type_argument(inspector, 0)?);
            match enums::active(inspector, &state)?.member.name.as_str() {
                "Alive" => Shape::like(value),
                _ => Shape::Wrapper(Wrapper::absent("unset", Look::Inner)),
            }
        }
        _ => return Ok(None),
    }))
}

fn only_field(inspector: &Inspector<'_>, object: &Object) -> Result<Object> {
    let first = object.of.members().first().ok_or_else(|| object.of.no_field("a value"))?;
    Ok(object.member(inspector, first))
}

/// Whether a `Once` is complete. The number for that has changed twice, and only the compiler's
/// version tells which it is.
fn has_run(inspector: &Inspector<'_>, once: &Object) -> Result<bool> {
    let minor = || {
        let producer = once.of.record()?.entry()?.die.unit().producer()?;
        producer.split_once("rustc version 1.")?.1.split('.').next()?.parse::<u32>().ok()
    };
    let complete = match minor().ok_or_else(|| once.of.no_field("state"))? {
        ..82 => 4,
        82..90 => 3,
        _ => 0,
    };
    Ok(once.number(inspector)? == complete)
}
