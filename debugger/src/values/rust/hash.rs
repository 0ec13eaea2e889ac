//! hashbrown's tables, which are also the standard library's.
//!
//! Each bucket has a control byte, whose top bit is clear if it is full. The buckets lie backwards
//! from the first control byte.

use crate::target::Address;
use crate::values::collection::{Collection, Item, Sort, Walk, check_extent};
use crate::values::object::Object;
use crate::values::types::Type;
use crate::values::{Error, Inspector, Language, Result};

/// How many control bytes are read at once.
const GROUP: usize = 4096;
const TOP_BITS: u64 = 0x8080_8080_8080_8080;

#[derive(Clone)]
struct Table {
    is_backward: bool,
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
    let table = Table {
        is_backward: false,
        controls,
        buckets,
        pair: raw.of.type_argument(inspector, 0)?,
        sort,
    };
    let (backward, last) =
        (Table { is_backward: true, ..table.clone() }, buckets.saturating_sub(GROUP as u64));
    let reverse = Collection::walked(inspector, backward, Some(last), Some(length), sort);
    Ok(Collection::walked(inspector, table, Some(0), Some(length), sort)?.with_reverse(reverse))
}

impl Table {
    /// For each eight buckets from `first`, a word whose top bits mark the full ones.
    fn full(&self, inspector: &Inspector<'_>, first: u64) -> Result<[u64; GROUP / 8]> {
        let mut bytes = [0xff; GROUP];
        inspector.read(
            self.controls + first,
            &mut bytes[..GROUP.min((self.buckets - first) as usize)],
        )?;
        let words = bytes.as_chunks().0;
        Ok(std::array::from_fn(|index| !u64::from_le_bytes(words[index]) & TOP_BITS))
    }
}

/// How many bytes of `word` have their top bit set. It has no other bits.
fn marks(word: u64) -> u64 {
    (word >> 7).wrapping_mul(TOP_BITS >> 7) >> 56
}

impl Walk for Table {
    type Cursor = u64;

    fn run_length(&self, inspector: &Inspector<'_>, first: &u64) -> Result<u64> {
        Ok(self.full(inspector, *first)?.into_iter().map(marks).sum())
    }

    fn next(&self, _: &Inspector<'_>, first: &u64) -> Result<Option<u64>> {
        let step = if self.is_backward { -(GROUP as i64) } else { GROUP as i64 };
        Ok(first.checked_add_signed(step).filter(|&next| next < self.buckets))
    }

    fn item(&self, inspector: &Inspector<'_>, first: &u64, mut within: u64) -> Result<Item> {
        if self.is_backward {
            within = self.run_length(inspector, first)?.wrapping_sub(within + 1);
        }
        for (start, word) in (*first..).step_by(8).zip(self.full(inspector, *first)?) {
            if let Some(further) = within.checked_sub(marks(word)) {
                within = further;
                continue;
            }
            let word = (0..within).fold(word, |word, _| word & (word - 1));
            let bucket = start + u64::from(word.trailing_zeros() / 8);
            let pair = Object::at(&self.pair, self.controls).step(!bucket)?;
            let item = Item::stored(inspector, pair, Sort::Map)?;
            return Ok(match item.key {
                Some(key) if self.sort == Sort::Set => key.into(),
                _ => item,
            });
        }
        Err(Error::Corrupt("the table changed while it was read"))
    }
}
