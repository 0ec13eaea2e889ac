//! Values as a user interface sees them: a line of text, and children by the page.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::collection::{Collection, Item, MOST_SEARCHED, Marking};
use super::object::{Object, Place};
use super::shape::{Field, Fields, Look, MOST_WRAPPERS, Shape, Style};
use super::summary::Summary;
use super::text::Extent;
use super::types::Kind;
use super::{Error, Inspector, Language, Result, plain};
use crate::symbols::SourcePlace;
use crate::target::{Address, Span};

/// The most children in one page.
const LONGEST_PAGE: usize = 1 << 20;

/// How a summary is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Whether integers are in hexadecimal.
    pub hexadecimal: bool,
    /// After about this many bytes, the rest is left out.
    pub width: usize,
}

impl Default for Format {
    fn default() -> Self {
        Self { hexadecimal: false, width: 160 }
    }
}

/// A value with the name that it goes by in a scope or in its parent.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Distinct among its siblings.
    pub name: String,
    /// Its value.
    pub value: Value,
    /// Where it was declared. Children have none.
    pub declaration: Option<SourcePlace>,
}

/// What there is to say of a value without opening it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// One line. What is unavailable reads `<the reason>`.
    pub summary: String,
    /// False if the summary is nothing but such a reason.
    pub is_available: bool,
    /// How many children have names.
    pub named: usize,
    /// How many children have indexes.
    pub indexed: u64,
    /// Where a memory view should open: at what it points to or contains, else at itself.
    pub memory: Option<Address>,
    /// The function that it is or points to.
    pub function: Option<Address>,
}

/// A value at one moment of a target, and meaningless at any other. Clones are cheap, and share
/// what has been learnt of where its children are.
#[derive(Clone)]
pub struct Value(Arc<Inner>);

struct Inner {
    object: Object,
    evaluate_name: Option<String>,
    shape: OnceLock<Result<Shape>>,
    children: OnceLock<Children>,
}

/// A wrapper has the children of what it wraps, so that no click is spent on a `Box`.
#[derive(Default)]
struct Children {
    /// With how an expression reaches each from the parent.
    named: Vec<(Field, Access)>,
    indexed: Option<Collection>,
    /// How many bare pointers and their like lie between the parent and its children.
    pointers: usize,
}

enum Access {
    Field(String),
    Dereference,
    None,
}

impl std::fmt::Debug for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.evaluate_name().unwrap_or("a value"), self.type_name())
    }
}

impl Value {
    /// `evaluate_name` must bind as tightly as a field does.
    pub(crate) fn new(object: Object, evaluate_name: Option<String>) -> Self {
        Self(Arc::new(Inner {
            object,
            evaluate_name,
            shape: OnceLock::new(),
            children: OnceLock::new(),
        }))
    }

    /// What its [storage](Self::storage) holds at another moment.
    pub fn afresh(&self, inspector: &Inspector<'_>) -> Self {
        let Object { of, place } = self.0.object.clone();
        let place = match &place {
            Place::Held(held, _) => match (held.storage, held.width) {
                (Some((address, _)), Some(count)) => {
                    Object::at(&of, address).bit_field(inspector, &of, held.shift, count)
                }
                _ => Ok(place),
            },
            _ => Ok(place),
        };
        Self::new(Object { of, place: place.unwrap_or_else(Place::Missing) }, None)
    }

    /// Its declared type.
    pub fn type_name(&self) -> &str {
        self.0.object.of.name()
    }

    /// An expression that gives this value in its frame.
    pub fn evaluate_name(&self) -> Option<&str> {
        self.0.evaluate_name.as_deref()
    }

    /// Its own bytes, if they are in memory. Those of a bit-field include its neighbours' bits.
    pub fn storage(&self) -> Option<Span> {
        let (start, length) = match &self.0.object.place {
            Place::Memory(address) => (*address, self.0.object.of.size()?),
            Place::Held(held, _) => held.storage?,
            Place::Missing(_) => return None,
        };
        Some(Span { start, length })
    }

    /// The DWARF number of the register that has its first byte, and the byte's offset there.
    pub fn register(&self) -> Option<(u16, u64)> {
        let Place::Held(held, offset) = &self.0.object.place else { return None };
        let (bytes, number) = held.registers.iter().find(|(bytes, _)| bytes.contains(offset))?;
        Some((*number, offset - bytes.start))
    }

    fn shape(&self, inspector: &Inspector<'_>) -> &Result<Shape> {
        self.0.shape.get_or_init(|| self.0.object.shape(inspector))
    }

    fn children(&self, inspector: &Inspector<'_>) -> &Children {
        self.0.children.get_or_init(|| match self.shape(inspector) {
            Ok(Shape::Scalar(_)) => Children::default(),
            shape => Children::of(inspector, &self.0.object, shape.clone()),
        })
    }

    /// One line.
    pub fn summary(&self, inspector: &Inspector<'_>, format: Format) -> String {
        Summary::new(inspector, format).of(&self.0.object, self.shape(inspector)).0
    }

    /// Its summary, and what else a list of variables shows.
    pub fn describe(&self, inspector: &Inspector<'_>, format: Format) -> Description {
        let (object, children) = (&self.0.object, self.children(inspector));
        let summary = self.summary(inspector, format);
        let contents = match self.shape(inspector) {
            Ok(Shape::Text(text)) => text.first.address().ok(),
            Ok(Shape::Collection(collection)) if collection.length > 0 => {
                collection.contiguous.as_ref().and_then(|first| first.address().ok())
            }
            Ok(Shape::Wrapper(wrapper)) => {
                wrapper.inner.as_ref().ok().and_then(|inner| inner.address().ok())
            }
            _ => None,
        };
        let function = match (object.of.kind(), object.of.target().map(|target| target.kind())) {
            (Kind::Function, _) => object.address().ok(),
            (_, Some(Kind::Function)) => {
                object.pointee_address(inspector).ok().filter(|address| address.0 != 0)
            }
            _ => None,
        };
        Description {
            is_available: !summary.starts_with('<'),
            summary,
            named: children.named.len(),
            indexed: children.indexed.as_ref().map_or(0, |collection| collection.length),
            memory: contents.or(function).or(self.storage().map(|span| span.start)),
            function,
        }
    }

    /// What can be done ahead of need for its pages, once it has been described.
    pub fn markings(&self) -> &[Marking] {
        let elements = self.0.children.get().and_then(|children| children.indexed.as_ref());
        elements.map_or(&[], |collection| &collection.markings)
    }

    /// Its fields, and what else has a name.
    pub fn named_children(&self, inspector: &Inspector<'_>) -> Vec<Variable> {
        let children = self.children(inspector);
        let arrow = children.pointers == 1 && self.0.object.of.language().is_c_family();
        let child = |((name, object), access): &(Field, Access)| {
            let path = self.evaluate_name().and_then(|parent| match access {
                Access::Field(name) => {
                    Some(format!("{parent}{}{name}", if arrow { "->" } else { "." }))
                }
                Access::Dereference => Some(format!("(*{parent})")),
                Access::None => None,
            });
            Variable {
                name: name.clone(),
                value: Self::new(object.clone(), path),
                declaration: None,
            }
        };
        children.named.iter().map(child).collect()
    }

    /// Up to `count` elements from `start`. A map's are named by their keys where those are
    /// literals, and are otherwise pairs.
    pub fn indexed_children(
        &self,
        inspector: &Inspector<'_>,
        start: u64,
        count: usize,
    ) -> Vec<Variable> {
        let children = self.children(inspector);
        let Some(collection) = &children.indexed else { return Vec::new() };
        // Indexing a pointer would step the pointer.
        let parent = self.evaluate_name().map(|parent| match children.pointers {
            0 => parent.to_owned(),
            count => format!("({}{parent})", "*".repeat(count)),
        });
        let language = self.0.object.of.language();
        let child = |index| {
            let item = collection
                .get(inspector, index)
                .unwrap_or_else(|error| Object::missing(error).into());
            let literal = item
                .key
                .as_ref()
                .filter(|_| collection.has_unique_keys())
                .and_then(|key| literal(inspector, key));
            let name = format!("[{}]", literal.clone().unwrap_or(index.to_string()));
            let value = match item {
                Item { key: Some(key), value } if literal.is_none() => {
                    let path = parent.as_ref().map(|parent| format!("{parent}.nth({index})"));
                    let pair = Self::new(Object::pair(key, value, language), path);
                    return Variable { name: format!("#{index}"), value: pair, declaration: None };
                }
                Item { key: Some(_), value } if index >= MOST_SEARCHED => Self::new(
                    value,
                    parent.as_ref().map(|parent| format!("{parent}.nth({index}).value")),
                ),
                Item { value, .. } => {
                    Self::new(value, parent.as_ref().map(|parent| format!("{parent}{name}")))
                }
            };
            Variable { name, value, declaration: None }
        };
        (start..collection.length).take(count.min(LONGEST_PAGE)).map(child).collect()
    }
}

/// The key as an expression, if it is a whole string, integer, character or enumerator.
fn literal(inspector: &Inspector<'_>, key: &Object) -> Option<String> {
    // Two addresses are different keys even where they point to the same.
    if key.of.language() != Language::Rust && key.of.target().is_some() {
        return None;
    }
    let (key, shape) = match key.shape(inspector).ok()? {
        Shape::Wrapper(wrapper)
            if wrapper.look == Look::Inner && key.of.language() == Language::Rust =>
        {
            key.unwrapped(inspector).ok()?
        }
        shape => (key.clone(), shape),
    };
    let is_literal = matches!(&shape, Shape::Text(_))
        || matches!(&shape, Shape::Scalar(scalar) if scalar.of.is_integral());
    let (text, is_whole) = Summary::new(inspector, Format::default()).of(&key, &Ok(shape));
    // C's characters show with their numbers.
    let text = match text.split_once(" '") {
        Some((_, character)) if matches!(key.of.kind(), Kind::Character { .. }) => {
            format!("'{character}")
        }
        _ => text,
    };
    (is_literal && is_whole).then_some(text)
}

impl Children {
    fn of(inspector: &Inspector<'_>, object: &Object, mut shape: Result<Shape>) -> Self {
        let mut children = Self::default();
        let (mut object, mut pointee) = (object.clone(), None);
        for _ in 0..MOST_WRAPPERS {
            let Ok(Shape::Wrapper(wrapper)) = &shape else { break };
            // A second bare pointer, or a second set of counts, gets a level of its own.
            let is_pointer = wrapper.look == Look::Address;
            if is_pointer && children.pointers > 0
                || !wrapper.extras.is_empty() && !children.named.is_empty()
            {
                break;
            }
            children.named.extend(wrapper.extras.iter().map(|extra| (extra.clone(), Access::None)));
            let Ok(inner) = wrapper.inner.clone() else { return children };
            if pointee.is_none() {
                let name = if wrapper.pointer.is_some() { "*" } else { "value" };
                // A C++ reference is its target in every expression.
                let is_reference = object.of.language() == Language::Cpp
                    && !is_pointer
                    && object.of.target().is_some();
                pointee = (!is_reference).then(|| (name.to_owned(), inner.clone()));
            }
            children.pointers += usize::from(is_pointer);
            shape = inner.shape(inspector);
            object = inner;
        }
        match shape {
            Ok(Shape::Record(Fields { fields, style, .. }))
                if style != Style::Title || !fields.is_empty() =>
            {
                children.add_fields(&object, fields);
            }
            Ok(Shape::Collection(collection)) => children.indexed = Some(collection),
            Ok(Shape::Text(text)) if matches!(text.extent, Extent::Buffer(_)) => {
                children.indexed = text.units()
            }
            Ok(Shape::Text(_)) if children.pointers == 0 => {}
            // What a library type holds when it makes no sense is worth seeing.
            Err(
                Error::Corrupt(_)
                | Error::CorruptLength(_)
                | Error::Unreadable(_)
                | Error::OptimizedOut,
            ) if pointee.is_none() && !matches!(object.place, Place::Missing(_)) => {
                children.add_fields(&object, plain::record(inspector, &object).fields);
            }
            _ if object.of.size().is_none() => {}
            // The summary says it all, and there is no other place to watch.
            Ok(Shape::Scalar(_)) if pointee.as_ref().is_some_and(|(name, _)| name == "value") => {}
            _ => children.named.extend(pointee.map(|pointee| (pointee, Access::Dereference))),
        }
        children
    }

    fn add_fields(&mut self, owner: &Object, fields: Vec<Field>) {
        let hidden: HashSet<String> = fields
            .iter()
            .filter_map(|(name, _)| Some(name.rsplit_once("::")?.1.to_owned()))
            .collect();
        let is_word =
            |name: &str| name.chars().all(|next| next.is_alphanumeric() || "_:".contains(next));
        self.named.extend(fields.into_iter().map(|field| {
            let access = match &field.0 {
                name if !is_word(name) => Access::None,
                // Through a pointer to a base, the bare name would mean the base's field.
                name if hidden.contains(name) => {
                    Access::Field(format!("{}::{name}", owner.of.short_name()))
                }
                name => Access::Field(name.clone()),
            };
            (field, access)
        }));
    }
}
