//! hashbrown's tables, which are also the standard library's.
//!
//! Each bucket has a control byte, whose top bit is clear if it is full. The buckets lie backwards
//! from the first control byte.

use std::hash::Hasher;
use std::sync::Arc;

use backspool_replayer::walk::{Cursor, GROUP, Links, group};
use siphasher::sip::SipHasher13;

use crate::target::{Address, Architecture};
use crate::values::collection::{Collection, Item, Sort, check_extent};
use crate::values::key::{Arrangement, Key};
use crate::values::object::Object;
use crate::values::types::Type;
use crate::values::{Error, Inspector, Language, Result};

/// How many control bytes a look-up takes at once on x86-64.
const PROBE_WIDTH: usize = 16;
const MOST_PROBES: u64 = 256;
const NEVER_USED: u8 = 0xff;

#[derive(Clone)]
struct Table {
    controls: Address,
    buckets: u64,
    pair: Type,
    sort: Sort,
}

pub(super) fn collect(
    inspector: &Inspector<'_>,
    object: &Object,
    sort: Sort,
) -> Result<Collection> {
    let raw =
        object.search(inspector, |_, inner| inner.of.crate_and_name() == ("hashbrown", "RawTable"));
    let raw = raw.ok_or_else(|| object.of.no_field("table"))?;
    let length = raw.find_number(inspector, "items")?;
    let buckets = raw.find_number(inspector, "bucket_mask")?.wrapping_add(1);
    if !buckets.is_power_of_two() || length >= buckets {
        return Err(Error::CorruptLength(length));
    }
    let controls = raw.find(inspector, "ctrl")?.pointee_address(inspector)?;
    check_extent(inspector, &Object::at(&Type::boolean(Language::Rust), controls), buckets)?;
    let table = Table { controls, buckets, pair: raw.of.type_argument(inspector, 0)?, sort };
    let arrangement = match ["k0", "k1"].map(|name| object.find_number(inspector, name)) {
        [Ok(first), Ok(second)] if inspector.target.architecture() == Architecture::X86_64 => {
            let (table, hasher) = (table.clone(), SipHasher13::new_with_keys(first, second));
            Arrangement::Hashed(Arc::new(move |inspector, key| {
                table.probe(inspector, hash(hasher, key))
            }))
        }
        _ => Arrangement::Unknown,
    };
    let end = controls + buckets;
    let ways =
        [(false, 0), (true, buckets.saturating_sub(GROUP as u64))].map(|(is_backward, at)| {
            Some((Links::Controls { start: controls, end, is_backward }, Cursor::at(controls + at)))
        });
    let item = move |inspector: &Inspector<'_>, cursor: Cursor, within: u64| {
        let read = |address, buffer: &mut [u8]| inspector.target.read(address, buffer);
        let numbered = group(&read, cursor.node, end)?.into_iter().zip(0..);
        let full = numbered.filter(|(control, _)| control & 0x80 == 0).nth(within as usize);
        let (_, offset) = full.ok_or(Error::Corrupt("the table changed while it was read"))?;
        table.item(inspector, (cursor.node + offset - controls.0).0)
    };
    Ok(Collection::walked(inspector, ways, Some(length), sort, item)?.arranged(arrangement))
}

/// As `RandomState` does it.
fn hash(mut hasher: SipHasher13, key: &Key) -> u64 {
    match key {
        Key::Integer(value, size) => hasher.write(&value.to_le_bytes()[..*size as usize]),
        Key::Text(text) => hasher.write(&[text, &[0xff][..]].concat()),
    }
    hasher.finish()
}

impl Table {
    fn item(&self, inspector: &Inspector<'_>, bucket: u64) -> Result<Item> {
        let pair = Object::at(&self.pair, self.controls).step(!bucket)?;
        let item = Item::stored(inspector, pair, Sort::Map)?;
        Ok(match item.key {
            Some(key) if self.sort == Sort::Set => key.into(),
            _ => item,
        })
    }

    /// The elements whose control byte is the top of `hash`, up to a bucket that was never used.
    fn probe(&self, inspector: &Inspector<'_>, hash: u64) -> Result<Vec<Item>> {
        let (mut first, mut items) = (hash % self.buckets, Vec::new());
        for probe in 1..MOST_PROBES {
            let controls: [u8; PROBE_WIDTH] = inspector.read_array(self.controls + first)?;
            for (_, bucket) in controls.iter().zip(first..).filter(|it| *it.0 == (hash >> 57) as u8)
            {
                items.push(self.item(inspector, bucket % self.buckets)?);
            }
            if controls.contains(&NEVER_USED) {
                return Ok(items);
            }
            first = (first + probe * PROBE_WIDTH as u64) % self.buckets;
        }
        Err(Error::TooLarge(MOST_PROBES))
    }
}
