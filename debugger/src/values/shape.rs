//! What an object means to a person: a number, a text, a collection, a record or a wrapper.
//!
//! Each family of library types maps its objects to a [`Shape`], and summaries, children and
//! expressions know only shapes. A family that meets a layout which it does not know gives up, and
//! the object shows as the plain record that it is.

use super::collection::Collection;
use super::object::{Object, Place};
use super::text::Text;
use super::types::Kind;
use super::{Error, Inspector, Language, Result, cpp, go, plain, rust};

/// How many wrappers in a row are seen through. A pointer can point at itself.
pub(crate) const MOST_WRAPPERS: usize = 12;

#[derive(Clone)]
pub(crate) enum Shape {
    /// A number, character, enumerator or function, which may lie within the object.
    Scalar(Object),
    Text(Text),
    Collection(Collection),
    Record(Fields),
    Wrapper(Wrapper),
}

pub(crate) type Field = (String, Object);

#[derive(Clone)]
pub(crate) struct Fields {
    pub title: String,
    pub style: Style,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// `Title { name: value }`, in the language's own punctuation.
    Named,
    /// `Title(value)`
    Positional,
    /// The title says it all.
    Title,
}

/// Something that stands for another object, or for none.
#[derive(Clone)]
pub(crate) struct Wrapper {
    /// The object, or the word for its absence.
    pub inner: std::result::Result<Object, String>,
    /// The plain pointer through which it is reached.
    pub pointer: Option<Object>,
    pub look: Look,
    /// Shown among the children: reference counts, say.
    pub extras: Vec<Field>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Look {
    /// Just like the inner object.
    Inner,
    /// The same, but its truth is whether there is one.
    Optional,
    /// `0x1000 -> inner`. In an expression it is its pointer.
    Address,
    /// `Label(inner, note)`
    Labelled(String, Option<&'static str>),
}

impl Wrapper {
    pub fn new(inner: Object, look: Look) -> Self {
        Self { inner: Ok(inner), pointer: None, look, extras: Vec::new() }
    }

    pub fn absent(word: &str, look: Look) -> Self {
        Self { inner: Err(word.to_owned()), pointer: None, look, extras: Vec::new() }
    }

    /// Adds the counts of a shared pointer.
    pub fn counted(mut self, strong: u64, weak: u64, language: Language) -> Self {
        let counts = [("[strong]", strong), ("[weak]", weak)];
        self.extras
            .extend(counts.map(|(name, count)| (name.into(), Object::count(count, language))));
        self
    }

    /// The inner object, for one who cannot do without.
    pub fn present(&self) -> Result<Object> {
        self.inner.clone().map_err(Error::Absent)
    }
}

impl Shape {
    /// Shows as `inner` does.
    pub fn like(inner: Object) -> Self {
        Self::Wrapper(Wrapper::new(inner, Look::Inner))
    }

    /// The same, but if `inner` is a pointer, this is one too: `Pin`, `NonNull` or an atomic.
    pub fn coating(inspector: &Inspector<'_>, inner: Object) -> Result<Self> {
        let is_pointer = inner.of.target().is_some() || rust::is_wide(&inner.of);
        if is_pointer { inner.shape(inspector) } else { Ok(Self::like(inner)) }
    }

    pub fn titled(title: String, fields: Vec<Field>) -> Self {
        Self::Record(Fields { title, style: Style::Title, fields })
    }
}

impl Object {
    pub fn shape(&self, inspector: &Inspector<'_>) -> Result<Shape> {
        if let Place::Missing(error) = &self.place
            && self.of.size() != Some(0)
        {
            return Err(error.clone());
        }
        if let Kind::Record(_) = self.of.kind() {
            let special = match self.of.language() {
                Language::Rust => rust::shape(inspector, self),
                Language::Go => go::shape(inspector, self),
                Language::C | Language::Cpp => cpp::shape(inspector, self),
            };
            match special {
                Ok(None) | Err(Error::NoField { .. }) => {}
                Ok(Some(shape)) => return Ok(shape),
                Err(error) => return Err(error),
            }
        }
        plain::shape(inspector, self)
    }

    /// The object and shape behind all wrappers, pointers included.
    pub fn unwrapped(&self, inspector: &Inspector<'_>) -> Result<(Self, Shape)> {
        let mut object = self.clone();
        for _ in 0..MOST_WRAPPERS {
            match object.shape(inspector)? {
                Shape::Wrapper(wrapper) => object = wrapper.present()?,
                shape => return Ok((object, shape)),
            }
        }
        Err(Error::Corrupt("pointers lead only to pointers"))
    }
}
