//! The types that a language has without any debug information.

use super::{FloatFormat, Kind, Type};
use crate::values::Language;

/// Whether `word` can be part of the name of one of C's arithmetic types.
pub(crate) fn is_builtin_word(word: &str) -> bool {
    ["signed", "unsigned", "char", "short", "int", "long", "float", "double", "__int128"]
        .contains(&word)
}

/// The type with this name in any of the languages. `language` settles `int` and `char`.
pub(crate) fn builtin(name: &str, language: Language) -> Option<Type> {
    let integer = |signed| Kind::Integer { signed };
    let (size, kind) = match (name, language) {
        ("void", _) => return Some(Type::void(language)),
        ("char", Language::Rust) | ("char32_t", _) => (4, Kind::Character { signed: false }),
        ("char", _) => (1, Kind::Character { signed: true }),
        ("char8_t", _) => (1, Kind::Character { signed: false }),
        ("char16_t", _) => (2, Kind::Character { signed: false }),
        ("wchar_t", _) => (4, Kind::Character { signed: true }),
        ("bool" | "_Bool", _) => (1, Kind::Boolean),
        ("float" | "f32" | "float32", _) => (4, Kind::Float(FloatFormat::Single)),
        ("double" | "f64" | "float64", _) => (8, Kind::Float(FloatFormat::Double)),
        ("long double", _) => (16, Kind::Float(FloatFormat::Extended)),
        ("int", Language::Go) | ("isize" | "ssize_t" | "intptr_t" | "ptrdiff_t", _) => {
            (8, integer(true))
        }
        ("uint" | "uintptr" | "byte" | "rune", Language::Go) => match name {
            "byte" => (1, integer(false)),
            "rune" => (4, integer(true)),
            _ => (8, integer(false)),
        },
        ("usize" | "size_t" | "uintptr_t", _) => (8, integer(false)),
        _ if name.split(' ').all(is_builtin_word) => {
            let sizes = [("char", 1), ("short", 2), ("long", 8), ("__int128", 16)];
            let size =
                sizes.iter().find(|(word, _)| name.contains(word)).map_or(4, |found| found.1);
            (size, integer(!name.contains("unsigned")))
        }
        _ => {
            let stem = match (name.strip_suffix("_t"), language) {
                (Some(stem), _) => stem.strip_prefix("int").or(stem.strip_prefix("uint"))?,
                (None, Language::Go) => name.strip_prefix("int").or(name.strip_prefix("uint"))?,
                (None, _) => name.strip_prefix(['i', 'u'])?,
            };
            let bits = stem.parse().ok().filter(|bits| [8, 16, 32, 64, 128].contains(bits));
            (bits.map(|bits: u64| bits / 8)?, integer(name.starts_with('i')))
        }
    };
    Some(Type::new(name, Some(size), language, kind))
}

impl Type {
    /// The plain integer type of `size` bytes, as `language` names it.
    pub fn integer(size: u64, signed: bool, language: Language) -> Self {
        let name = match language {
            Language::Rust => format!("{}{}", if signed { "i" } else { "u" }, size * 8),
            Language::Go => format!("{}int{}", if signed { "" } else { "u" }, size * 8),
            Language::C | Language::Cpp => {
                let names = [(1, "char"), (2, "short"), (4, "int"), (8, "long")];
                let name = names.iter().find(|named| named.0 == size).map_or("__int128", |n| n.1);
                format!("{}{name}", if signed { "" } else { "unsigned " })
            }
        };
        Self::new(&name, Some(size), language, Kind::Integer { signed })
    }

    /// The type of lengths and sizes.
    pub fn size_type(language: Language) -> Self {
        match language {
            Language::Rust => Self::integer(8, false, language).renamed("usize"),
            Language::Go => Self::integer(8, true, language).renamed("int"),
            Language::C | Language::Cpp => Self::integer(8, false, language).renamed("size_t"),
        }
    }

    pub fn float(single: bool, language: Language) -> Self {
        let names = match language {
            Language::Rust => ["f64", "f32"],
            Language::Go => ["float64", "float32"],
            Language::C | Language::Cpp => ["double", "float"],
        };
        let (size, format) =
            if single { (4, FloatFormat::Single) } else { (8, FloatFormat::Double) };
        Self::new(names[usize::from(single)], Some(size), language, Kind::Float(format))
    }
}
