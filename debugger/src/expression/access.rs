//! The parts of a value: fields, elements, slices and what it points to.

use super::arithmetic::Number;
use super::compare::Pattern;
use super::evaluator::Evaluator;
use super::syntax::Node;
use crate::values::collection::{Collection, Item, MOST_SEARCHED, Sort, check_extent};
use crate::values::cpp::most_derived;
use crate::values::entry::Entry;
use crate::values::key::Key;
use crate::values::object::{Object, Place};
use crate::values::shape::{MOST_WRAPPERS, Shape};
use crate::values::types::{Kind, Length, Type};
use crate::values::{Error, Language, Result, plain};

impl Evaluator<'_> {
    /// A field that `object` itself has or inherits.
    pub fn own_field(&self, object: &Object, name: &str) -> Option<Object> {
        let fields = plain::record(self.inspector, object).fields;
        let find =
            |name: &str| fields.iter().find(|field| field.0 == name).map(|field| field.1.clone());
        find(name).or_else(|| {
            let (class, name) = name.rsplit_once("::")?;
            if class == object.of.short_name() {
                return find(name);
            }
            let base = object.search(self.inspector, |member, base| {
                member.is_base && base.of.short_name() == class
            })?;
            self.own_field(&base, name)
        })
    }

    /// Looks through pointers and wrappers, and last at the wrappers' own fields.
    pub fn field(&self, owner: &Object, name: &str) -> Result<Object> {
        let (mut object, mut passed, mut failure) = (owner.clone(), Vec::new(), None);
        for _ in 0..MOST_WRAPPERS {
            if let Kind::Array { element, .. } = object.of.kind()
                && object.of.language().is_c_family()
            {
                object = object.cast(element);
            }
            let pointer = match object.shape(self.inspector) {
                _ if object.of.target().is_some() => object.clone(),
                Ok(Shape::Wrapper(wrapper)) => {
                    match wrapper.pointer.clone().filter(|_| object.of.language().is_c_family()) {
                        Some(pointer) => pointer,
                        None => {
                            passed.push(object.clone());
                            match wrapper.present() {
                                Ok(inner) => object = inner,
                                Err(error) => {
                                    failure = Some(error);
                                    break;
                                }
                            }
                            continue;
                        }
                    }
                }
                shape => {
                    if let Ok(Shape::Record(record)) = &shape
                        && let Some((_, field)) = record.fields.iter().find(|field| field.0 == name)
                    {
                        return Ok(field.clone());
                    }
                    failure = shape.err();
                    break;
                }
            };
            // The declared class decides what a name means, and the real one only adds names.
            let declared = pointer.dereference(self.inspector)?;
            let whole = most_derived(self.inspector, declared.clone());
            if whole.of.defined_name() != declared.of.defined_name()
                && let Some(field) = self.own_field(&declared, name)
            {
                return Ok(field);
            }
            passed.push(std::mem::replace(&mut object, whole));
        }
        let own =
            std::iter::once(&object).chain(&passed).find_map(|object| self.own_field(object, name));
        own.or_else(|| self.static_member(&object.of, name))
            .ok_or_else(|| failure.unwrap_or_else(|| object.of.no_field(name)))
    }

    /// A static member of a C++ class or of its bases.
    pub fn static_member(&self, class: &Type, name: &str) -> Option<Object> {
        let is_wanted = |child: &Entry| {
            matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_variable)
                && child.has(gimli::DW_AT_declaration)
                && child.name().as_deref() == Some(name)
        };
        let declares = |class: &Type| {
            class
                .record()
                .and_then(|record| record.entry())
                .is_some_and(|entry| entry.children().any(|child| is_wanted(&child)))
        };
        let owner = class
            .with_bases(self.inspector)
            .filter(|class| class.language() == Language::Cpp)
            .find(declares)?;
        self.name(&format!("::{}::{name}", owner.defined_name())).ok()
    }

    pub fn dereference(&self, object: &Object) -> Result<Object> {
        let object = self.referent(object.clone())?;
        match object.of.kind() {
            Kind::Pointer { .. } => {
                return Ok(most_derived(self.inspector, object.dereference(self.inspector)?));
            }
            Kind::Array { element, .. } if object.of.language().is_c_family() => {
                return Ok(object.cast(element));
            }
            _ => {}
        }
        let Shape::Wrapper(wrapper) = object.shape(self.inspector)? else {
            return Err(object.of.cannot("dereference"));
        };
        wrapper.present()
    }

    /// The elements of a collection or a text, behind whatever pointers.
    pub fn elements(&self, object: &Object) -> Result<Collection> {
        match object.unwrapped(self.inspector)? {
            (_, Shape::Collection(collection)) => Ok(collection),
            (_, Shape::Text(text)) => match text.units() {
                Some(units) => Ok(units),
                None => Ok(Collection::array(
                    text.first.clone(),
                    text.length(self.inspector)?,
                    Sort::List,
                )),
            },
            (object, _) => Err(object.of.cannot("take the elements of")),
        }
    }

    /// What `base` points to, if indexing it steps a pointer.
    fn stepped(&self, base: &Object) -> Result<Option<Object>> {
        if let Kind::Array { element, length } = base.of.kind() {
            // C ends structures in arrays of one element or none, and reads on past them.
            let is_open = base.of.language().is_c_family() && !matches!(length, Length::Known(2..));
            return Ok((is_open && base.address().is_ok()).then(|| base.cast(element)));
        }
        if let Kind::Pointer { reference: false, .. } = base.of.kind() {
            return base.dereference(self.inspector).map(Some);
        }
        match (self.settled(base)?, self.number(base)) {
            ((_, Shape::Collection(_)), _) => Ok(None),
            ((settled, Shape::Wrapper(wrapper)), _)
                if settled.of.language() == Language::Rust
                    && wrapper.pointer.is_some()
                    && settled.of.record().is_some() =>
            {
                Ok(None)
            }
            (_, Ok(pointer @ Number::Pointer(..))) => {
                Object::from(pointer).dereference(self.inspector).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn index(&self, base: &Object, index: &Node) -> Result<Object> {
        if let Some(first) = self.stepped(base)? {
            return first.step(self.integer(index)? as u64);
        }
        let collection = self.elements(base)?;
        if collection.has_unique_keys() {
            return Ok(self.find(&collection, index)?.ok_or(Error::NoSuchKey)?.value);
        }
        self.nth(&collection, self.integer(index)?)
    }

    /// An element by its position. That of a map is a pair.
    pub fn nth(&self, collection: &Collection, index: i128) -> Result<Object> {
        let position =
            index.try_into().or(Err(Error::OutOfBounds { index, length: collection.length }))?;
        Ok(match collection.get(self.inspector, position)? {
            Item { key: Some(key), value } => Object::pair(key, value, self.language),
            Item { value, .. } => value,
        })
    }

    /// One of those that [`Self::matching`] gives.
    pub fn find(&self, collection: &Collection, wanted: &Node) -> Result<Option<Item>> {
        let key = self.evaluate(Pattern::of_key(wanted, self.language).node).ok();
        let key = key.and_then(|key| Key::of(self.inspector, &self.settled(&key).ok()?.0));
        match key.and_then(|key| collection.look_up(self.inspector, key)) {
            Some(found) => Ok(found),
            None => self.matching(collection, wanted).next().transpose(),
        }
    }

    /// The entries whose keys, or else the elements that, equal `wanted`.
    pub fn matching<'b>(
        &'b self,
        collection: &'b Collection,
        wanted: &'b Node,
    ) -> impl Iterator<Item = Result<Item>> + 'b {
        let pattern = Pattern::of_key(wanted, self.language);
        let check = move |index| {
            if index >= MOST_SEARCHED {
                return Err(Error::TooLarge(MOST_SEARCHED));
            }
            let item = collection.get(self.inspector, index)?;
            Ok(self.matches(item.key.as_ref().unwrap_or(&item.value), &pattern)?.then_some(item))
        };
        (0..collection.length).filter_map(move |index| check(index).transpose())
    }

    pub fn slice(&self, base: &Object, start: i128, end: Option<i128>) -> Result<Object> {
        if let (Some(first), Some(end)) = (self.stepped(base)?, end) {
            let length = end
                .checked_sub(start)
                .and_then(|length| length.try_into().ok())
                .ok_or(Error::Overflow)?;
            let first = first.step(start as u64)?;
            check_extent(self.inspector, &first, length)?;
            return Ok(first.cast(&first.of.array(Length::Known(length))));
        }
        let collection = self.elements(base)?;
        let bound = |index: i128, most: u64| {
            index
                .try_into()
                .ok()
                .filter(|&index| index <= most)
                .ok_or(Error::OutOfBounds { index, length: most })
        };
        let end = end.map_or(Ok(collection.length), |end| bound(end, collection.length))?;
        let start = bound(start, end)?;
        let length = end - start;
        match (base.unwrapped(self.inspector)?.1, collection.contiguous.clone()) {
            (Shape::Text(text), _) => {
                Ok(text.first.step(start)?.cast(&Type::text(text.unit(), length, self.language)))
            }
            (_, Some(first)) => Ok(first.step(start)?.cast(&first.of.array(Length::Known(length)))),
            _ => {
                let sort = collection.sort;
                let part = Collection::computed(length, sort, move |inspector, index| {
                    collection.get(inspector, start + index)
                })?;
                let of = Type::new(base.of.name(), Some(0), self.language, Kind::Selection(part));
                Ok(Object { of, place: Place::holding(Vec::new()) })
            }
        }
    }
}
