//! Types and values. See `docs/values.md`.
//!
//! A value is right, or says why it is unavailable. So failure is data here: a variable that was
//! optimized out, a field behind a wild pointer and a length that is garbage each become an [`Error`]
//! in the one place where they occur, and everything around them still shows.
//!
//! Memory and debug info are both hostile. Nothing is read before it is asked for, and every loop
//! that they steer has a bound.
//!
//! From the bottom up: `types` reads types, `location` finds where a variable is, and the two make an
//! `object`. A family (`plain`, `rust`, `cpp`, `go`) gives an object its `shape`, from which come its
//! `summary` and the children of a [`Value`].

mod chain;
pub(crate) mod collection;
pub(crate) mod cpp;
mod delivery;
pub(crate) mod entry;
mod error;
mod failure;
mod go;
mod inspector;
pub(crate) mod key;
pub(crate) mod location;
pub(crate) mod names;
pub(crate) mod number;
pub(crate) mod object;
pub(crate) mod plain;
mod returned;
mod route;
pub(crate) mod rust;
pub(crate) mod scope;
pub(crate) mod shape;
mod summary;
pub(crate) mod text;
pub(crate) mod types;
mod value;

pub use collection::Marking;
pub use error::Error;
pub(crate) use error::Result;
pub use failure::Exception;
pub use inspector::{Cache, Inspector};
pub use scope::Scope;
pub(crate) use types::is_builtin_word;
pub use value::{Description, Format, Value, Variable};

/// Whose rules a value is shown and computed by. Any other language is taken for C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    C,
    Cpp,
    Rust,
    Go,
}

impl Language {
    pub fn of(language: crate::symbols::Language) -> Option<Self> {
        use crate::symbols::Language as Source;
        match language {
            Source::C | Source::Assembly => Some(Self::C),
            Source::Cpp => Some(Self::Cpp),
            Source::Rust => Some(Self::Rust),
            Source::Go => Some(Self::Go),
            Source::Other => None,
        }
    }

    pub fn is_c_family(self) -> bool {
        matches!(self, Self::C | Self::Cpp)
    }
}
