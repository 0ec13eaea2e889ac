//! Names, and the types in casts.

use winnow::ascii::{dec_uint, multispace0};
use winnow::combinator::{alt, delimited, fail, opt, preceded, repeat, terminated};
use winnow::prelude::*;
use winnow::stream::Stream;
use winnow::token::{one_of, take_while};

use super::TypeName;
use super::parser::{Input, Parsed, keyword, spend, symbol};
use crate::values::is_builtin_word;

pub(super) fn identifier<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    let first = one_of(|next: char| next.is_alphabetic() || next == '_');
    let rest = take_while(0.., |next: char| next.is_alphanumeric() || next == '_');
    preceded((multispace0, opt("r#")), (first, rest).take()).parse_next(input)
}

/// Balanced `<…>`, whose inside is matched against debug information as text.
fn generic_arguments<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    let text = input.input;
    let mut depth = 0;
    for (offset, next) in text.char_indices() {
        match next {
            '<' => depth += 1,
            '>' if depth > 0 && !text[..offset].ends_with('-') => depth -= 1,
            _ if depth == 0 => break,
            _ => {}
        }
        if depth == 0 {
            return Ok(input.next_slice(offset + 1));
        }
    }
    fail.parse_next(input)
}

/// `a::b<c>::d`. Arguments on the last part are left alone, since they may be a comparison.
pub(super) fn path(input: &mut Input<'_>) -> Parsed<String> {
    let qualifier = (identifier, opt(generic_arguments), "::");
    let qualifiers = repeat::<_, _, (), _, _>(0.., qualifier);
    preceded(multispace0, (opt("::"), qualifiers, identifier).take())
        .map(|path: &str| path.replace("r#", ""))
        .parse_next(input)
}

fn named(input: &mut Input<'_>) -> Parsed<TypeName> {
    let noise = || {
        let words = ["const", "volatile", "struct", "union", "class", "enum"];
        repeat::<_, _, (), _, _>(0.., identifier.verify(move |word: &str| words.contains(&word)))
    };
    let builtin = repeat(1.., terminated(identifier.verify(is_builtin_word), noise()))
        .map(|words: Vec<&str>| words.join(" "));
    let other = (path, opt(generic_arguments))
        .map(|(path, arguments)| path + arguments.unwrap_or_default());
    delimited(noise(), alt((builtin, other)), noise()).map(TypeName::Named).parse_next(input)
}

fn length(input: &mut Input<'_>) -> Parsed<u64> {
    delimited(multispace0, dec_uint, symbol("]")).parse_next(input)
}

/// `*const T`, `&T`, `[T; 4]` or a name.
pub(super) fn rust_type(input: &mut Input<'_>) -> Parsed<TypeName> {
    spend(input)?;
    if opt(alt((symbol("*"), symbol("&")))).parse_next(input)?.is_some() {
        opt(keyword("mut")).parse_next(input)?;
        opt(keyword("const")).parse_next(input)?;
        return Ok(TypeName::Pointer(Box::new(rust_type(input)?)));
    }
    if opt(symbol("[")).parse_next(input)?.is_some() {
        let (element, _, count) = (rust_type, symbol(";"), length).parse_next(input)?;
        return Ok(TypeName::Array(Box::new(element), count));
    }
    named(input)
}

/// `const T *`, `T[4]`, `T (*)[4]`, or a type in Rust's spelling.
pub(super) fn c_type(input: &mut Input<'_>) -> Parsed<TypeName> {
    let mut name = rust_type(input)?;
    while opt((symbol("*"), opt(keyword("const")))).parse_next(input)?.is_some() {
        spend(input)?;
        name = TypeName::Pointer(Box::new(name));
    }
    let pointer = opt((symbol("("), symbol("*"), symbol(")"))).parse_next(input)?;
    let counts: Vec<u64> = repeat(0..8, preceded(symbol("["), length)).parse_next(input)?;
    for count in counts.into_iter().rev() {
        name = TypeName::Array(Box::new(name), count);
    }
    Ok(if pointer.is_some() { TypeName::Pointer(Box::new(name)) } else { name })
}
