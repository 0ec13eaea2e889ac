//! Finding a key without reading every element.
//!
//! The program's own hash or order cannot be run. But for integers and strings, the order of a tree
//! is the natural one unless its type names another, and a hash can be tried on keys that are there.

use std::cmp::Ordering;
use std::sync::Arc;

use super::collection::{Collection, Item};
use super::object::Object;
use super::shape::{Look, Shape};
use super::types::Kind;
use super::{Inspector, Result};

/// A collection of no more elements is simply read.
const SHORT: u64 = 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// With its size in bytes.
    Integer(i128, u64),
    Text(Vec<u8>),
}

/// Gives the elements that a table would compare a key with.
pub(crate) type Prober = Arc<dyn Fn(&Inspector<'_>, &Key) -> Result<Vec<Item>> + Send + Sync>;

/// How the elements of a collection are arranged by their keys.
#[derive(Clone)]
pub(crate) enum Arrangement {
    Unknown,
    Rising,
    Hashed(Prober),
}

impl Key {
    /// That of an integer, or of a string whose order and hash are those of its bytes.
    pub fn of(inspector: &Inspector<'_>, object: &Object) -> Option<Self> {
        match (object.shape(inspector).ok()?, object.of.kind()) {
            (Shape::Scalar(_), Kind::Integer { .. }) => {
                let size = object.of.size()?;
                Some(Self::Integer(object.bits(inspector).ok()? as i128, size))
            }
            (Shape::Text(text), kind) if text.unit() == 1 => {
                let is_plain = matches!(kind, Kind::Text { .. })
                    || ["String", "&str", "basic_string"].contains(&object.of.short_name());
                is_plain.then(|| text.whole(inspector).ok().map(Self::Text))?
            }
            (Shape::Wrapper(wrapper), _) if wrapper.look == Look::Inner => {
                let inner =
                    wrapper.inner.ok().filter(|it| matches!(it.of.kind(), Kind::Text { .. }));
                Self::of(inspector, &inner?)
            }
            _ => None,
        }
    }
}

impl Collection {
    /// The element with the key `wanted` or the lack of one, if that can be told without a search.
    pub fn look_up(&self, inspector: &Inspector<'_>, wanted: Key) -> Option<Option<Item>> {
        let key_of = |item: &Item| Key::of(inspector, item.key.as_ref().unwrap_or(&item.value));
        let key_at = |index| key_of(&self.get(inspector, index).ok()?);
        let wanted = match (key_at(0).filter(|_| self.length > SHORT)?, wanted) {
            (Key::Integer(_, size @ ..=8), Key::Integer(value, _)) if value >= 0 => {
                Key::Integer(value, size)
            }
            (Key::Text(_), text @ Key::Text(_)) => text,
            _ => return None,
        };
        match &self.arrangement {
            Arrangement::Unknown => None,
            Arrangement::Rising => {
                let mut range = 0..self.length;
                while !range.is_empty() {
                    let middle = range.start.midpoint(range.end);
                    let item = self.get(inspector, middle).ok()?;
                    match key_of(&item)?.cmp(&wanted) {
                        Ordering::Less => range.start = middle + 1,
                        Ordering::Equal => return Some(Some(item)),
                        Ordering::Greater => range.end = middle,
                    }
                }
                Some(None)
            }
            Arrangement::Hashed(probe) => {
                let find = |key: &Key| {
                    let mut candidates = probe(inspector, key).ok()?.into_iter();
                    Some(candidates.find(|item| key_of(item).as_ref() == Some(key)))
                };
                // If these are not where the hash says, the program has another.
                (0..SHORT).try_for_each(|index| find(&key_at(index)?)?.map(drop))?;
                find(&wanted)
            }
        }
    }
}
