//! Types, as far as values need them.
//!
//! Typedefs and qualifiers only change a type's name, so every [`Type`] leads straight to what it
//! is. A record reads its members on first use and refers to their types by [`Link`]. That is what
//! breaks cycles, and keeps the cost of a variable from growing with the types that it can reach.

mod builtin;
mod describe;
mod parse;
mod record;

use std::sync::{Arc, OnceLock};

pub(crate) use builtin::{builtin, is_builtin_word};
pub(crate) use record::{Link, Member, Offset, Record, Variant};

use super::collection::Collection;
use super::entry::Entry;
use super::{Error, Language, Result};

#[derive(Clone)]
pub(crate) struct Type {
    /// As declared, with typedefs and qualifiers.
    name: Arc<str>,
    /// Where in `name` C would put the declared identifier: `int (*|)[2]`.
    split: usize,
    definition: Arc<Definition>,
}

struct Definition {
    /// Qualified, and free of typedefs.
    name: Arc<str>,
    path: OnceLock<String>,
    size: Option<u64>,
    alignment: Option<u64>,
    language: Language,
    kind: Kind,
}

pub(crate) enum Kind {
    Void,
    Boolean,
    Integer {
        signed: bool,
    },
    Character {
        signed: bool,
    },
    Float(FloatFormat),
    Complex(FloatFormat),
    Enumeration {
        signed: bool,
        enumerators: Vec<(String, u128)>,
    },
    /// A `reference` stands for its target: C++'s and Rust's references, and `Box`.
    Pointer {
        target: Type,
        reference: bool,
    },
    Array {
        element: Type,
        length: Length,
    },
    /// Code units of this many bytes, filling the type's size: `str`, or a string literal.
    Text {
        unit: u64,
    },
    Record(Record),
    /// Elements that an expression picked, which lie anywhere.
    Selection(Collection),
    /// A record whose definition is elsewhere.
    Declared(Entry),
    Function,
    Broken(Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FloatFormat {
    Half,
    Brain,
    Single,
    Double,
    Extended,
    Quadruple,
}

#[derive(Clone)]
pub(crate) enum Length {
    Known(u64),
    /// A flexible array member, or an array declared without a bound.
    Unknown,
    /// Computed in a frame, from this subrange.
    Variable(Entry),
}

impl Type {
    pub fn new(name: &str, size: Option<u64>, language: Language, kind: Kind) -> Self {
        Self::define(Definition {
            name: name.into(),
            path: OnceLock::new(),
            size,
            alignment: None,
            language,
            kind,
        })
    }

    fn define(definition: Definition) -> Self {
        let name = definition.name.clone();
        Self { split: name.len(), name, definition: Arc::new(definition) }
    }

    pub fn void(language: Language) -> Self {
        Self::new(
            if language == Language::Rust { "()" } else { "void" },
            None,
            language,
            Kind::Void,
        )
    }

    pub fn broken(error: Error) -> Self {
        Self::new("?", None, Language::C, Kind::Broken(error))
    }

    pub fn boolean(language: Language) -> Self {
        Self::new("bool", Some(1), language, Kind::Boolean)
    }

    pub fn text(unit: u64, length: u64, language: Language) -> Self {
        let name = if language == Language::Rust { "str" } else { "string" };
        Self::new(name, length.checked_mul(unit), language, Kind::Text { unit })
    }

    /// The same type under another name.
    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), split: name.len(), definition: self.definition.clone() }
    }

    /// A type that C spells as `before`, the declared identifier, then `after`.
    fn spelled(
        before: &str,
        after: &str,
        size: Option<u64>,
        language: Language,
        kind: Kind,
    ) -> Self {
        Self { split: before.len(), ..Self::new(&[before, after].concat(), size, language, kind) }
    }

    pub fn pointer(&self) -> Self {
        self.indirect("*", false)
    }

    fn indirect(&self, sign: &str, reference: bool) -> Self {
        let (before, after) = self.name.split_at(self.split);
        let space = if before.ends_with(['*', '&']) { "" } else { " " };
        let (before, after) = match self.language() {
            Language::Rust => (format!("*const {}", self.name), String::new()),
            Language::Go => (format!("*{}", self.name), String::new()),
            _ if after.starts_with(['[', '(']) => {
                (format!("{before}{space}({sign}"), format!("){after}"))
            }
            _ => (format!("{before}{space}{sign}"), after.to_owned()),
        };
        let kind = Kind::Pointer { target: self.clone(), reference };
        Self::spelled(&before, &after, Some(8), self.language(), kind)
    }

    pub fn array(&self, length: Length) -> Self {
        let count = if let Length::Known(count) = length { Some(count) } else { None };
        let bound = count.map(|count| count.to_string()).unwrap_or_default();
        let (before, after) = self.name.split_at(self.split);
        let (before, after) = match self.language() {
            Language::Rust => (format!("[{}; {bound}]", self.name), String::new()),
            Language::Go => (format!("[{bound}]{}", self.name), String::new()),
            _ => (before.to_owned(), format!("[{bound}]{after}")),
        };
        let size = count.zip(self.size()).and_then(|(count, size)| count.checked_mul(size));
        let kind = Kind::Array { element: self.clone(), length };
        Self::spelled(&before, &after, size, self.language(), kind)
    }

    /// This type, with another record or array in the place of its own.
    pub fn resized(&self, size: Option<u64>, kind: Kind) -> Self {
        let Definition { name, alignment, language, .. } = &*self.definition;
        let (name, alignment, language) = (name.clone(), *alignment, *language);
        let definition =
            Arc::new(Definition { name, path: OnceLock::new(), size, alignment, language, kind });
        Self { definition, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn defined_name(&self) -> &str {
        &self.definition.name
    }

    /// The defined name without generic arguments and inline namespaces: `std::vector`.
    pub fn path(&self) -> &str {
        self.definition.path.get_or_init(|| super::names::path(self.defined_name()))
    }

    /// The first and the last part of its path.
    pub fn crate_and_name(&self) -> (&str, &str) {
        (self.path().split(':').next().unwrap_or_default(), self.short_name())
    }

    /// A record with the same members, which no library claims.
    pub fn anonymous(&self) -> Self {
        let record = Kind::Record(Record::of(self.members().to_vec()));
        Self::new("", self.size(), self.language(), record).renamed(self.name())
    }

    /// The last part of the defined name, without generic arguments: `vector`.
    pub fn short_name(&self) -> &str {
        match self.path() {
            tuple if tuple.starts_with('(') && tuple.ends_with(')') => tuple,
            path => path.rsplit(':').next().unwrap_or_default(),
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.definition.kind
    }

    pub fn language(&self) -> Language {
        self.definition.language
    }

    pub fn size(&self) -> Option<u64> {
        self.definition.size
    }

    /// The size, or why there is none.
    pub fn known_size(&self) -> Result<u64> {
        self.size().ok_or_else(|| match self.kind() {
            Kind::Broken(error) => error.clone(),
            Kind::Declared(_) => Error::Incomplete(self.defined_name().into()),
            _ => self.cannot("take the size of"),
        })
    }

    pub fn record(&self) -> Option<&Record> {
        if let Kind::Record(record) = self.kind() { Some(record) } else { None }
    }

    pub fn target(&self) -> Option<&Type> {
        if let Kind::Pointer { target, .. } = self.kind() { Some(target) } else { None }
    }

    pub fn is_signed(&self) -> bool {
        use Kind::{Character, Enumeration, Integer};
        matches!(
            self.kind(),
            Integer { signed: true }
                | Character { signed: true }
                | Enumeration { signed: true, .. }
        )
    }

    /// Whether values are whole numbers, under whatever guise. Pointers do not count.
    pub fn is_integral(&self) -> bool {
        use Kind::{Boolean, Character, Enumeration, Integer};
        matches!(self.kind(), Boolean | Integer { .. } | Character { .. } | Enumeration { .. })
    }

    /// The error for doing `action` to a value of this type.
    pub fn cannot(&self, action: &'static str) -> Error {
        match self.kind() {
            Kind::Broken(error) => error.clone(),
            _ => Error::Operand { action, operand: self.name().into() },
        }
    }

    pub fn no_field(&self, name: &str) -> Error {
        Error::NoField { owner: self.name().into(), name: name.into() }
    }
}
