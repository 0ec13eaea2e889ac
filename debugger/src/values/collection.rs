//! Collections, whose elements are found one at a time and only when they are asked for.
//!
//! Arrays, rings and blocks compute where an element is. Lists, trees and hash tables have to be
//! walked, by a [`Route`] from the nearer end.

use std::sync::Arc;

use backspool_replayer::Control;
use backspool_replayer::walk::{Cursor, Links};

use super::key::Arrangement;
use super::object::{Object, Place};
use super::route::{ENDS_EARLY, Route};
use super::{Error, Inspector, Result};
use crate::target::{Address, Target};

/// A look-up that has to read the elements reads up to so many.
pub(crate) const MOST_SEARCHED: u64 = 1 << 20;
/// No address space holds more.
const MOST_BYTES: u64 = 1 << 47;
/// So many elements are always reached from the front, as the program itself would.
const SHORT_WALK: u64 = 1024;
/// The way to so many elements takes no time that anyone would notice.
const QUICK_WALK: u64 = 1 << 15;

/// The links of a structure, and the run at one of its ends.
pub(crate) type Way = (Links, Cursor);

/// Walking that can be done ahead of need, after which any page of a collection is found at once.
#[derive(Clone)]
pub struct Marking {
    route: Arc<Route>,
    goal: u64,
}

impl Marking {
    /// Does it, unless `control` cancels it. `target` stands at the moment of the value.
    pub fn run(&self, target: &dyn Target, control: &Control) {
        // An error shows when a page is asked for.
        while !control.is_cancelled() && self.route.advance(target, self.goal) == Ok(true) {}
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    List,
    Set,
    Map,
    /// A map whose keys may repeat.
    Multimap,
}

#[derive(Clone)]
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
    pub arrangement: Arrangement,
    pub markings: Vec<Marking>,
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
    fn new(length: u64, sort: Sort, get: Getter) -> Self {
        Self {
            sort,
            length,
            contiguous: None,
            arrangement: Arrangement::Unknown,
            markings: Vec::new(),
            get,
        }
    }

    pub fn computed(
        length: u64,
        sort: Sort,
        get: impl Fn(&Inspector<'_>, u64) -> Result<Item> + Send + Sync + 'static,
    ) -> Result<Self> {
        if length >= MOST_BYTES {
            return Err(Error::CorruptLength(length));
        }
        Ok(Self::new(length, sort, Arc::new(get)))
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
        let get: Getter = Arc::new(move |_, index| Ok(first.step(index)?.into()));
        Self { contiguous, ..Self::new(length, sort, get) }
    }

    /// Elements side by side, whose number was read from memory.
    pub fn slice(inspector: &Inspector<'_>, first: Object, length: u64) -> Result<Self> {
        check_extent(inspector, &first, length)?;
        Ok(Self::array(first, length, Sort::List))
    }

    /// The first `length` elements on the way forward, or all without a length. The way backward,
    /// if there is one, serves the later half. `item` gives the nth element of a run.
    pub fn walked(
        inspector: &Inspector<'_>,
        [forward, backward]: [Option<Way>; 2],
        length: Option<u64>,
        sort: Sort,
        item: impl Fn(&Inspector<'_>, Cursor, u64) -> Result<Item> + Send + Sync + 'static,
    ) -> Result<Self> {
        let route = |(links, start)| Arc::new(Route::new(links, start, length.unwrap_or(u64::MAX)));
        let Some(forward) = forward.filter(|_| length != Some(0)).map(route) else {
            return Self::empty(length.unwrap_or(0), sort);
        };
        let backward = length.and(backward).map(route);
        let length = length.map_or_else(|| forward.count(inspector.target), Ok)?;
        let middle = if backward.is_some() { (length / 2).max(SHORT_WALK) } else { length };
        let goals = [(Some(&forward), middle), (backward.as_ref(), length.saturating_sub(middle))];
        let markings = goals.into_iter().filter(|(_, goal)| *goal > QUICK_WALK);
        let markings = markings
            .filter_map(|(route, goal)| Some(Marking { route: route?.clone(), goal }))
            .collect();
        let get = move |inspector: &Inspector<'_>, index| match &backward {
            Some(backward) if index > middle => {
                let spot = backward.find(inspector.target, length - 1 - index)?;
                item(inspector, spot.cursor, spot.after)
            }
            _ => {
                let spot = forward.find(inspector.target, index)?;
                item(inspector, spot.cursor, spot.before)
            }
        };
        Ok(Self { markings, ..Self::computed(length, sort, get)? })
    }

    pub fn arranged(self, arrangement: Arrangement) -> Self {
        Self { arrangement, ..self }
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
