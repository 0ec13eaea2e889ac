//! Collections, whose elements are found one at a time and only when they are asked for.
//!
//! Arrays, rings and blocks compute where an element is. Lists, trees and hash tables have to be
//! walked, so a [`Walk`] is wrapped in an index that remembers a cursor every so often. Reaching an
//! element for the first time costs the way there from the nearer end; any page on that way then
//! costs only its own size.

use std::sync::{Arc, Mutex};

use super::object::{Object, Place};
use super::{Error, Inspector, Result};
use crate::target::Address;

/// The program's own hash or order cannot be run, so a look-up reads the elements, up to so many.
pub(crate) const MOST_SEARCHED: u64 = 1 << 20;
/// No address space holds more.
const MOST_BYTES: u64 = 1 << 47;
const STEPS_BETWEEN_MARKS: u64 = 64;
/// So many elements are always reached from the front, as the program itself would.
const SHORT_WALK: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    List,
    Set,
    Map,
    /// A map whose keys may repeat.
    Multimap,
}

pub(crate) struct Item {
    /// Only in a map.
    pub key: Option<Object>,
    pub value: Object,
}

type Getter = Arc<dyn Fn(&Inspector<'_>, u64) -> Result<Item> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Collection {
    pub sort: Sort,
    pub length: u64,
    /// The first element, if all lie side by side.
    pub contiguous: Option<Object>,
    get: Getter,
}

impl From<Object> for Item {
    fn from(value: Object) -> Self {
        Self { key: None, value }
    }
}

impl Item {
    /// The element of a set, or the pair in a map.
    pub fn stored(inspector: &Inspector<'_>, stored: Object, sort: Sort) -> Result<Self> {
        let mut halves = stored.of.members().iter().filter(|member| !member.is_base);
        match (sort, halves.next(), halves.next()) {
            (Sort::Map | Sort::Multimap, Some(key), Some(value)) => Ok(Self {
                key: Some(stored.member(inspector, key)),
                value: stored.member(inspector, value),
            }),
            (Sort::Map | Sort::Multimap, ..) => Err(stored.of.no_field("a key")),
            _ => Ok(stored.into()),
        }
    }
}

/// Refuses a length that reaches beyond memory, which is what garbage nearly always does. An end
/// that a dump merely lacks cannot be told from it.
pub(crate) fn check_extent(inspector: &Inspector<'_>, first: &Object, length: u64) -> Result<()> {
    let size = length.checked_mul(first.of.known_size()?).filter(|&size| size < MOST_BYTES);
    let size = size.ok_or(Error::CorruptLength(length))?;
    if size > 0 && matches!(first.place, Place::Memory(_)) {
        first.place.read(inspector, &mut [0])?;
        first
            .place
            .plus(size - 1)
            .read(inspector, &mut [0])
            .or(Err(Error::CorruptLength(length)))?;
    }
    Ok(())
}

/// How many elements of `size` bytes lie from `start` to `end`.
pub(crate) fn distance(start: Address, end: Address, size: u64) -> Result<u64> {
    match end.0.checked_sub(start.0) {
        Some(bytes) if size > 0 && bytes % size == 0 => Ok(bytes / size),
        _ => Err(Error::Corrupt("the start and the end do not belong together")),
    }
}

impl Collection {
    pub fn computed(
        length: u64,
        sort: Sort,
        get: impl Fn(&Inspector<'_>, u64) -> Result<Item> + Send + Sync + 'static,
    ) -> Result<Self> {
        if length >= MOST_BYTES {
            return Err(Error::CorruptLength(length));
        }
        Ok(Self { sort, length, contiguous: None, get: Arc::new(get) })
    }

    /// A collection that has no elements, whatever `length` it claims.
    pub fn empty(length: u64, sort: Sort) -> Result<Self> {
        if length > 0 {
            Err(Error::CorruptLength(length))
        } else {
            Self::computed(0, sort, |_, _| Err(ENDS_EARLY))
        }
    }

    /// Elements side by side, whose number can be trusted.
    pub fn array(first: Object, length: u64, sort: Sort) -> Self {
        let contiguous = Some(first.clone());
        Self {
            sort,
            length,
            contiguous,
            get: Arc::new(move |_, index| Ok(first.step(index)?.into())),
        }
    }

    /// Elements side by side, whose number was read from memory.
    pub fn slice(inspector: &Inspector<'_>, first: Object, length: u64) -> Result<Self> {
        check_extent(inspector, &first, length)?;
        Ok(Self::array(first, length, Sort::List))
    }

    /// The first `length` elements that `walk` finds from `start`, or all without a length.
    pub fn walked<W: Walk>(
        inspector: &Inspector<'_>,
        walk: W,
        start: Option<W::Cursor>,
        length: Option<u64>,
        sort: Sort,
    ) -> Result<Self> {
        let Some(start) = start.filter(|_| length != Some(0)) else {
            return Self::empty(length.unwrap_or(0), sort);
        };
        let start = Mark { steps: 0, index: 0, cursor: start };
        let mut index = Index { marks: vec![start.clone()], latest: start, failure: None };
        let length = match length {
            Some(length) => length,
            None => index.count(inspector, &walk)?,
        };
        let index = Mutex::new(index);
        Self::computed(length, sort, move |inspector, wanted| {
            let mut index = crate::symbols::lock(&index);
            index.seek(inspector, &walk, wanted)?;
            walk.item(inspector, &index.latest.cursor, wanted - index.latest.index)
        })
    }

    /// Reaches the later half of a long collection by way of `reverse`, which has the same elements
    /// from last to first.
    pub fn with_reverse(self, reverse: Result<Self>) -> Self {
        let (Ok(reverse), length, forward) = (reverse, self.length, self.get.clone()) else {
            return self;
        };
        let get: Getter =
            Arc::new(move |inspector, index| match index > (length / 2).max(SHORT_WALK) {
                true => reverse.get(inspector, length - 1 - index),
                false => forward(inspector, index),
            });
        Self { get, ..self }
    }

    pub fn has_unique_keys(&self) -> bool {
        self.sort == Sort::Map
    }

    pub fn get(&self, inspector: &Inspector<'_>, index: u64) -> Result<Item> {
        if index >= self.length {
            return Err(Error::OutOfBounds { index: index.into(), length: self.length });
        }
        (self.get)(inspector, index)
    }
}

/// A way through a structure, in runs of elements: a list's node, a tree's leaf, a group of buckets.
pub(crate) trait Walk: Send + Sync + 'static {
    type Cursor: Clone + PartialEq + Send;

    /// How many elements the run at `cursor` has.
    fn run_length(&self, _inspector: &Inspector<'_>, _cursor: &Self::Cursor) -> Result<u64> {
        Ok(1)
    }

    fn next(
        &self,
        inspector: &Inspector<'_>,
        cursor: &Self::Cursor,
    ) -> Result<Option<Self::Cursor>>;

    fn item(&self, inspector: &Inspector<'_>, cursor: &Self::Cursor, within: u64) -> Result<Item>;
}

const ENDS_EARLY: Error = Error::Corrupt("there are fewer elements than the length says");

#[derive(Clone)]
struct Mark<C> {
    steps: u64,
    /// Of the first element in the cursor's run.
    index: u64,
    cursor: C,
}

struct Index<C> {
    marks: Vec<Mark<C>>,
    latest: Mark<C>,
    /// From which element on the walk fails, so that a page of them fails only once.
    failure: Option<(u64, Error)>,
}

impl<C: Clone + PartialEq> Index<C> {
    fn count(&mut self, inspector: &Inspector<'_>, walk: &impl Walk<Cursor = C>) -> Result<u64> {
        match (self.seek(inspector, walk, u64::MAX), &self.failure) {
            (Err(error), Some((end, _))) if error == ENDS_EARLY => Ok(*end),
            (result, _) => result.map(|()| u64::MAX),
        }
    }

    /// Moves `latest` to the run that has element `wanted`.
    fn seek(
        &mut self,
        inspector: &Inspector<'_>,
        walk: &impl Walk<Cursor = C>,
        wanted: u64,
    ) -> Result<()> {
        if let Some((_, error)) = self.failure.as_ref().filter(|(from, _)| wanted >= *from) {
            return Err(error.clone());
        }
        let mark = &self.marks[self.marks.partition_point(|mark| mark.index <= wanted) - 1];
        if self.latest.index > wanted || self.latest.steps < mark.steps {
            self.latest = mark.clone();
        }
        loop {
            let end = self.latest.index + walk.run_length(inspector, &self.latest.cursor)?;
            if wanted < end {
                return Ok(());
            }
            let next = walk.next(inspector, &self.latest.cursor);
            if let Err(error) = next.and_then(|next| self.advance(next.ok_or(ENDS_EARLY)?, end)) {
                self.failure = Some((end, error.clone()));
                return Err(error);
            }
        }
    }

    fn advance(&mut self, cursor: C, index: u64) -> Result<()> {
        // A cycle comes back to the mark at a power of two, once that is far enough along.
        let passed = self.latest.steps / STEPS_BETWEEN_MARKS;
        let anchor = passed.checked_ilog2().map_or(0, |power| 1 << power);
        if self.marks[anchor].cursor == cursor {
            return Err(Error::Corrupt("the links form a cycle"));
        }
        self.latest = Mark { steps: self.latest.steps + 1, index, cursor };
        if self.latest.steps == self.marks.len() as u64 * STEPS_BETWEEN_MARKS {
            self.marks.push(self.latest.clone());
        }
        Ok(())
    }
}
