//! Go's maps: buckets with overflow up to Go 1.23, and Swiss tables since.
//!
//! Either is a row of parts, each with a few entries. The linker gives their types for each map.

use std::sync::Mutex;

use crate::symbols::lock;
use crate::values::collection::{Collection, Item, Sort, check_extent};
use crate::values::object::Object;
use crate::values::route::ENDS_EARLY;
use crate::values::types::{Kind, Type};
use crate::values::{Error, Inspector, Result};

const SLOTS: u64 = 8;
/// In a bucket, lower tags mark slots that are empty or have moved.
const LOWEST_TAG: u8 = 5;
const SAME_SIZE_GROWTH: u64 = 8;
/// No table has more groups, and no bucket as many overflows.
const MOST_GROUPS: u64 = 1024;

/// The first element of an array.
fn first(array: Object) -> Result<Object> {
    let Kind::Array { element, .. } = array.of.kind() else {
        return Err(array.of.no_field("an element"));
    };
    Ok(array.cast(element))
}

fn tags(
    inspector: &Inspector<'_>,
    group: &Object,
) -> Result<impl Iterator<Item = (u8, u64)> + use<>> {
    let tags: [u8; SLOTS as usize] = inspector.read_array(group.address()?)?;
    Ok(tags.into_iter().zip(0..))
}

/// The entries of a bucket and of those that it overflows into.
fn bucket_entries(inspector: &Inspector<'_>, mut bucket: Object) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for _ in 0..MOST_GROUPS {
        let (keys, values) =
            (first(bucket.find(inspector, "keys")?)?, first(bucket.find(inspector, "values")?)?);
        for (_, slot) in tags(inspector, &bucket)?.filter(|(tag, _)| *tag >= LOWEST_TAG) {
            items.push(Item { key: Some(keys.step(slot)?), value: values.step(slot)? });
        }
        match bucket.find(inspector, "overflow")?.pointee_address(inspector)? {
            next if next.0 == 0 => return Ok(items),
            next => bucket = Object::at(&bucket.of, next),
        }
    }
    Err(Error::Corrupt("the links form a cycle"))
}

/// The entries of `count` groups of a Swiss table.
fn group_entries(inspector: &Inspector<'_>, groups: &Object, count: u64) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for index in 0..count.min(MOST_GROUPS) {
        let group = groups.step(index)?;
        let slots = first(group.find(inspector, "slots")?)?;
        for (_, slot) in tags(inspector, &group)?.filter(|(tag, _)| tag & 0x80 == 0) {
            items.push(Item::stored(inspector, slots.step(slot)?, Sort::Map)?);
        }
    }
    Ok(items)
}

/// While a map grows, each entry is in its old bucket or else in its new one.
pub(super) fn with_buckets(inspector: &Inspector<'_>, map: &Object) -> Result<Collection> {
    let number = |name| map.find_number(inspector, name);
    let array = |name| map.find(inspector, name)?.dereference(inspector);
    let (length, new, old) = (number("count")?, array("buckets")?, array("oldbuckets")?);
    if length == 0 {
        return Collection::empty(0, Sort::Map);
    }
    let count = 1u64.checked_shl(number("B")? as u32).ok_or(Error::CorruptLength(length))?;
    check_extent(inspector, &new, count)?;
    let old_count = match old.address()?.0 {
        0 => 0,
        _ if number("flags")? & SAME_SIZE_GROWTH != 0 => count,
        _ => count / 2,
    };
    in_parts(length, old_count + count, move |inspector, part| {
        let bucket = part.checked_sub(old_count).map_or_else(|| old.step(part), |it| new.step(it));
        bucket_entries(inspector, bucket?)
    })
}

/// A small map is one group. A large one is a directory, in which a table may be several times.
pub(super) fn swiss(inspector: &Inspector<'_>, map: &Object) -> Result<Collection> {
    let (length, count) =
        (map.find_number(inspector, "used")?, map.find_number(inspector, "dirLen")?);
    let directory = map.find(inspector, "dirPtr")?.dereference(inspector)?;
    if count == 0 {
        let table: &Type = directory.of.target().ok_or_else(|| map.of.no_field("a table"))?;
        let data = directory.cast(table).find(inspector, "data")?;
        let group = directory.cast(data.of.target().ok_or_else(|| map.of.no_field("a group"))?);
        return in_parts(length, 1, move |inspector, _| group_entries(inspector, &group, 1));
    }
    check_extent(inspector, &directory, count)?;
    in_parts(length, count, move |inspector, part| {
        let table = directory.step(part)?.dereference(inspector)?;
        if table.find_number(inspector, "index")? != part {
            return Ok(Vec::new());
        }
        let count = table.find_number(inspector, "lengthMask")?.wrapping_add(1);
        group_entries(inspector, &table.find(inspector, "data")?.dereference(inspector)?, count)
    })
}

#[derive(Default)]
struct Read {
    /// How many entries there are up to the end of each part.
    ends: Vec<u64>,
    /// The part that was read last.
    latest: Option<(usize, Vec<Item>)>,
}

fn in_parts(
    length: u64,
    parts: u64,
    entries: impl Fn(&Inspector<'_>, u64) -> Result<Vec<Item>> + Send + Sync + 'static,
) -> Result<Collection> {
    let read = Mutex::new(Read::default());
    Collection::computed(length, Sort::Map, move |inspector, index| {
        let Read { ends, latest } = &mut *lock(&read);
        loop {
            let part = ends.partition_point(|&end| end <= index);
            let start = part.checked_sub(1).map_or(0, |before| ends[before]);
            match latest {
                Some((known, items)) if *known == part => {
                    return items.get((index - start) as usize).cloned().ok_or(ENDS_EARLY);
                }
                _ if part as u64 >= parts => return Err(ENDS_EARLY),
                _ => {}
            }
            let items = entries(inspector, part as u64)?;
            ends.extend((part == ends.len()).then_some(start + items.len() as u64));
            *latest = Some((part, items));
        }
    })
}
