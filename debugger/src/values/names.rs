//! Qualified names, which compilers, demanglers and people all spell a little differently.

use super::Language;
use super::types::{Type, builtin, is_builtin_word};
use crate::symbols::split_outside_brackets;

const INLINE_NAMESPACES: [&str; 7] =
    ["__1", "__ndk1", "__cxx11", "__cxx1998", "__debug", "__fs", "_V2"];

/// `c` for `a::b<x::y>::c<z>`.
pub(crate) fn last_part(name: &str) -> &str {
    let last = split_outside_brackets(name, "::").pop().unwrap_or(name);
    last.split('<').next().unwrap_or(last)
}

/// `std::vector` for `std::__1::vector<int>`.
pub(crate) fn path(name: &str) -> String {
    let parts = split_outside_brackets(name, "::")
        .into_iter()
        .filter(|part| !INLINE_NAMESPACES.contains(part));
    let parts = parts.map(|part| {
        if part.starts_with('(') { part } else { part.split('<').next().unwrap_or(part) }
    });
    parts.collect::<Vec<_>>().join("::")
}

/// The generic arguments of the last part of `name`.
pub(crate) fn arguments(name: &str) -> Vec<&str> {
    let last = split_outside_brackets(name, "::").pop().unwrap_or(name);
    let inside = last.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>'));
    let listed = inside.map(|inside| split_outside_brackets(inside, ",")).unwrap_or_default();
    listed.into_iter().map(str::trim).collect()
}

/// A form in which the spellings of one name are equal. They differ in spaces, in the words for an
/// integer type, in the suffixes of numbers and in where `const` stands, so that is only counted.
pub(crate) fn canonical(name: &str) -> String {
    let is_word = |next: char| next.is_alphanumeric() || next == '_';
    let (mut form, mut words, mut constants) = (String::new(), Vec::new(), 0);
    let flush = |words: &mut Vec<&str>, form: &mut String| {
        let joined = words.join(" ");
        match builtin(&joined, Language::C).filter(Type::is_integral) {
            Some(integer) if !joined.contains("char") => {
                let plain =
                    Type::integer(integer.size().unwrap_or(0), integer.is_signed(), Language::C);
                form.push_str(plain.name());
                form.push_str(if joined.matches("long").count() > 1 { " long" } else { "" });
            }
            _ => form.push_str(&joined),
        }
        words.clear();
    };
    let mut rest = name.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|next| !is_word(next)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word_end.max(first.len_utf8()));
        rest = after.trim_start();
        if token == "const" {
            constants += 1;
        } else if is_builtin_word(token) {
            words.push(token);
        } else {
            flush(&mut words, &mut form);
            let number = first.is_ascii_digit();
            form.push_str(if number {
                token.trim_end_matches(['u', 'U', 'l', 'L'])
            } else {
                token
            });
        }
    }
    flush(&mut words, &mut form);
    format!("{form}/{constants}")
}

/// The parts of a name that a person would write, each in canonical form.
pub(crate) fn written_parts(name: &str) -> Vec<String> {
    let is_implied = |part: &str| {
        part.starts_with('{')
            || ["(anonymous namespace)", ""].contains(&part)
            || INLINE_NAMESPACES.contains(&part)
    };
    let parts = split_outside_brackets(name, "::").into_iter();
    parts.filter(|part| !is_implied(part)).map(canonical).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_type_agree() {
        let compiler = canonical("Box<long unsigned int, const char*, 3, Pair<short int> >");
        assert_eq!(compiler, canonical("Box<unsigned long, char const *, 3ul, Pair<short>>"));
        assert_ne!(canonical("Box<long>"), canonical("Box<long long>"));
        assert_ne!(canonical("Box<char>"), canonical("Box<signed char>"));
        assert_ne!(canonical("Box<int>"), canonical("Box<const int>"));
    }

    #[test]
    fn brackets_hide_separators() {
        assert_eq!(last_part("a::b<x::y>::c<fn() -> z::w>"), "c");
        assert_eq!(arguments("a::Map<(u8, u8), [b::C; 2]>"), ["(u8, u8)", "[b::C; 2]"]);
    }
}
