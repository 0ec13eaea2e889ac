//! Names as people write them.

use cpp_demangle::DemangleOptions;

use super::{Die, Language};

/// A longer demangled name is given up on: a short mangled one can expand exponentially.
const DEMANGLED_LIMIT: usize = 64 << 10;

/// A Rust or C++ symbol as its source spells it. Any other name comes back as it is.
pub fn demangle(name: &str) -> String {
    demangle_with(name, &DemangleOptions::new()).unwrap_or_else(|| name.to_owned())
}

/// As [`demangle`], without the parameters and return type of a C++ function, or the generic
/// arguments of a Rust function.
pub fn demangle_without_parameters(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    match demangle_with(name, &options) {
        Some(text) if is_rust_symbol(name) => plain_rust_path(&text),
        text => text.unwrap_or_else(|| name.to_owned()),
    }
}

/// `shop::Cart::total` for `<shop::Cart>::total::<u8>`. Drop glue is told apart by its type alone.
fn plain_rust_path(name: &str) -> String {
    let mut parts = split_outside_brackets(name, "::");
    if let Some((implementor, None)) = implementation(name)
        && implementor.contains("::")
        && !implementor.starts_with("dyn ")
        && implementor.starts_with(|first: char| first.is_alphabetic() || first == '_')
    {
        parts[0] = implementor;
    }
    let mut plain = parts[0].to_owned();
    for &[before, part] in parts.array_windows() {
        if !part.starts_with('<') || part.starts_with("<impl ") {
            plain.extend(["::", part]);
        } else if matches!(before, "drop_glue" | "drop_in_place") {
            plain.push_str(part);
        }
    }
    plain
}

/// The type and the trait in Rust's `<Type as Trait>::item` or `<Type>::item`.
pub(crate) fn implementation(name: &str) -> Option<(&str, Option<&str>)> {
    let inside = split_outside_brackets(name, "::")[0].strip_circumfix('<', '>')?;
    let parts = split_outside_brackets(inside, " as ");
    Some((parts[0], parts.get(1).copied()))
}

fn demangle_with(name: &str, options: &DemangleOptions) -> Option<String> {
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > DEMANGLED_LIMIT { Err(std::fmt::Error) } else { Ok(()) }
        }
    }

    if is_rust_symbol(name) {
        return Some(format!("{:#}", rustc_demangle::try_demangle(name).ok()?));
    }
    let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, options).ok()?;
    Some(text.0)
}

/// Rust's older mangling is also valid C++, but for the hash that it ends with.
fn is_rust_symbol(name: &str) -> bool {
    let has_hash = |(_, rest): (&str, &str)| rest.as_bytes().get(16) == Some(&b'E');
    name.starts_with("_R")
        || name.starts_with("_ZN") && name.rsplit_once("17h").is_some_and(has_hash)
}

/// The name that a frame of this function shows.
pub(super) fn function_name(die: &Die, language: Language) -> String {
    let demangled = || die.linkage_name().map(|name| demangle_without_parameters(&name));
    let name = match language {
        // The scopes in Rust's debug info say `{impl#3}` where its symbols name the type.
        Language::Rust => demangled().or_else(|| die.qualified_name()),
        Language::Cpp | Language::Other => die.qualified_name().or_else(demangled),
        Language::C | Language::Go | Language::Assembly => die.name().or_else(demangled),
    };
    name.unwrap_or_else(|| "{unnamed}".to_owned())
}

/// Splits at each `separator` that is outside all brackets.
pub(crate) fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0u32);
    for (offset, next) in text.char_indices() {
        match next {
            '>' if text[..offset].ends_with('-') => {}
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && offset >= start && text[offset..].starts_with(separator) => {
                parts.push(&text[start..offset]);
                start = offset + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// An unqualified name without its generic arguments.
pub(super) fn base_name(name: &[u8]) -> &[u8] {
    match memchr::memchr(b'<', name) {
        Some(index) if index > 0 && !name.starts_with(b"operator") => &name[..index],
        _ => name,
    }
}

/// The components of a qualified name, without generic arguments and parameters.
/// Rust's `<Type as Trait>::method` counts as `Type::method`.
pub(crate) fn components(name: &str) -> Vec<String> {
    let mut parts = vec![String::new()];
    let mut depth = 0_usize;
    let mut rest = name.trim();
    // How deep the brackets of a leading `<Type as Trait>` are, while its type is being read.
    let mut self_type_depth = usize::from(rest.starts_with('<'));
    if self_type_depth == 1 {
        (rest, depth) = (&rest[1..], 1);
    }
    while let Some(character) = rest.chars().next() {
        let is_visible = depth == self_type_depth;
        let Some(current) = parts.last_mut() else { break };
        let mut length = character.len_utf8();
        match character {
            _ if is_visible
                && current == "operator"
                && !character.is_alphanumeric()
                && character != '_' =>
            {
                length = rest
                    .get(1..)
                    .and_then(|rest| rest.find('('))
                    .map_or(rest.len(), |index| index + 1);
                current.push_str(rest[..length].trim());
            }
            ':' if is_visible && rest.starts_with("::") => {
                length = 2;
                parts.push(String::new());
            }
            ' ' if is_visible && depth == 1 && rest.starts_with(" as ") => self_type_depth = 0,
            '-' if rest.starts_with("->") => length = 2,
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => {
                depth = depth.saturating_sub(1);
                self_type_depth = self_type_depth.min(depth);
            }
            ' ' if is_visible && rest == " const" => break,
            _ if is_visible => current.push(character),
            _ => {}
        }
        rest = &rest[length..];
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// Whether a function called `name` is one that the user means by `wanted`: scopes may be left off
/// the front, and generic arguments count only if `wanted` has some.
pub(super) fn matches(name: &str, wanted: &str) -> bool {
    let squeeze = |text: &str| text.replace(' ', "").replace("::<", "<");
    let has_arguments = wanted.contains('<') && !wanted.contains("operator");
    let wanted_parts = components(wanted);
    !wanted_parts.is_empty()
        && components(name).ends_with(&wanted_parts)
        && (!has_arguments || squeeze(name).contains(&squeeze(wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_by_their_last_components() {
        for (name, wanted) in [
            ("shop::Cart::total", "total"),
            ("shop::Cart<T>::total", "Cart::total"),
            ("<shop::Cart<T> as core::fmt::Debug>::fmt", "Cart::fmt"),
            ("<shop::Cart>::total::<u8>", "shop::Cart::total"),
            ("largest<int>", "largest<int>"),
            ("geometry::Point::operator<<", "Point::operator<<"),
            ("geometry::Point::operator()", "operator()"),
            ("(anonymous namespace)::helper", "helper(int)"),
            ("main.(*Server).Run", "main.(*Server).Run"),
        ] {
            assert!(matches(name, wanted), "{name} by {wanted}");
        }
        for (name, wanted) in
            [("subtotal", "total"), ("a::run", "b::run"), ("f<long>", "f<int>"), ("f", "")]
        {
            assert!(!matches(name, wanted), "{name} by {wanted}");
        }
    }

    #[test]
    fn rust_functions_are_named_as_their_source_would() {
        for (full, plain) in [
            ("<shop::Cart>::total::<&str>", "shop::Cart::total"),
            ("<alloc::vec::Vec<u8>>::push", "alloc::vec::Vec<u8>::push"),
            ("shop::each::<fn() -> u8>::{closure#0}", "shop::each::{closure#0}"),
            (
                "<shop::Cart as core::hash::Hash>::hash::<a::B>",
                "<shop::Cart as core::hash::Hash>::hash",
            ),
            ("<[shop::Cart]>::sort", "<[shop::Cart]>::sort"),
            ("<dyn core::any::Any>::is::<u8>", "<dyn core::any::Any>::is"),
            ("core::ptr::drop_glue::<shop::Cart>", "core::ptr::drop_glue<shop::Cart>"),
            ("core::str::<impl str>::trim", "core::str::<impl str>::trim"),
        ] {
            assert_eq!(plain_rust_path(full), plain);
        }
    }

    #[test]
    fn both_manglings_are_read() {
        assert_eq!(demangle("_ZN4shop5total17h0123456789abcdefE"), "shop::total");
        assert_eq!(demangle("_ZN4shop5totalEi"), "shop::total(int)");
        assert_eq!(demangle_without_parameters("_ZN4shop5totalEi"), "shop::total");
        assert_eq!(demangle("i"), "i");
    }
}
