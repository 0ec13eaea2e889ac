//! Numbers, characters and strings.

use winnow::ascii::digit1;
use winnow::combinator::{alt, delimited, not, opt, preceded, repeat};
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take_while};

use super::Node;
use super::parser::{Input, Parsed, expected};
use crate::values::Language;

pub(super) fn number(input: &mut Input<'_>) -> Parsed<Node> {
    alt((float, integer)).parse_next(input)
}

fn suffix<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    take_while(0.., |next: char| next.is_ascii_alphanumeric()).parse_next(input)
}

fn digits(radix: u32, input: &mut Input<'_>) -> Parsed<String> {
    let digit = move |next: char| next.is_digit(radix);
    (one_of(digit), take_while(0.., (digit, '_', '\'')))
        .take()
        .map(|text: &str| text.replace(['_', '\''], ""))
        .parse_next(input)
}

fn float(input: &mut Input<'_>) -> Parsed<Node> {
    let decimal = |input: &mut Input<'_>| digits(10, input);
    let exponent = || (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1).void();
    // `1..3` is a range.
    let point = ('.', not('.'), opt(decimal), opt(exponent())).void();
    let text =
        alt(((decimal, alt((point, exponent()))).void(), ('.', decimal, opt(exponent())).void()))
            .take()
            .parse_next(input)?;
    let value = text.replace(['_', '\''], "").parse().map_err(|_| expected("a number"))?;
    match suffix.parse_next(input)? {
        "f" | "F" | "f32" => Ok(Node::Float { value, single: true }),
        "" | "l" | "L" | "f64" => Ok(Node::Float { value, single: false }),
        _ => Err(expected("a known suffix on the number")),
    }
}

fn integer(input: &mut Input<'_>) -> Parsed<Node> {
    let prefix = opt(preceded(
        '0',
        any.verify_map(|letter: char| match letter.to_ascii_lowercase() {
            'x' => Some(16),
            'o' => Some(8),
            'b' => Some(2),
            _ => None,
        }),
    ))
    .parse_next(input)?;
    let text = digits(prefix.unwrap_or(10), input)?;
    let octal = text.len() > 1 && text.starts_with('0') && input.state.language != Language::Rust;
    let radix = prefix.unwrap_or(if octal { 8 } else { 10 });
    let value = u128::from_str_radix(&text, radix)
        .map_err(|_| expected("an integer of at most 128 bits, with digits of its base"))?;
    Ok(match suffix.parse_next(input)?.to_ascii_lowercase().as_str() {
        suffix @ ("f32" | "f64") => Node::Float { value: value as f64, single: suffix == "f32" },
        suffix => Node::Integer { value, suffix: suffix.to_owned(), decimal: radix == 10 },
    })
}

#[derive(Clone, Copy)]
enum Unit {
    Character(char),
    Byte(u8),
}

fn unit(quote: char, input: &mut Input<'_>) -> Parsed<Unit> {
    let code = |radix: u32, least: usize, most: usize| {
        take_while(least..=most, move |next: char| next.is_digit(radix))
            .verify_map(move |text| u32::from_str_radix(text, radix).ok())
    };
    let named = any.verify_map(|letter| match letter {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'a' => Some('\x07'),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        'v' => Some('\x0b'),
        '\\' | '\'' | '"' => Some(letter),
        _ => None,
    });
    let unicode = preceded('u', alt((delimited('{', code(16, 1, 6), '}'), code(16, 4, 4))));
    // Rust has `\0` and no other octal escape.
    let octal_digits = if input.state.language == Language::Rust { 1 } else { 3 };
    let byte = alt((preceded('x', code(16, 1, 2)), code(8, 1, octal_digits)));
    let escape = alt((
        named.map(Unit::Character),
        unicode.verify_map(char::from_u32).map(Unit::Character),
        byte.verify_map(|code| u8::try_from(code).ok()).map(Unit::Byte),
    ));
    alt((preceded('\\', escape), none_of([quote, '\\']).map(Unit::Character))).parse_next(input)
}

pub(super) fn character(input: &mut Input<'_>) -> Parsed<Node> {
    let (byte, _) = (opt('b'), '\'').parse_next(input)?;
    let (unit, _) = (|input: &mut Input<'_>| unit('\'', input), '\'')
        .parse_next(input)
        .map_err(|_| expected("one character and a closing quote"))?;
    let character = match unit {
        Unit::Character(character) => character,
        Unit::Byte(byte) => byte.into(),
    };
    Ok(match byte {
        Some(_) => Node::Integer { value: character.into(), suffix: "u8".into(), decimal: true },
        None => Node::Character(character),
    })
}

pub(super) fn text(input: &mut Input<'_>) -> Parsed<Node> {
    (opt(one_of(['b', 'c', 'L', 'u', 'U'])), '"').parse_next(input)?;
    let bytes = repeat(0.., |input: &mut Input<'_>| unit('"', input))
        .fold(Vec::new, |mut bytes, unit| {
            match unit {
                Unit::Character(character) => bytes.extend(character.to_string().bytes()),
                Unit::Byte(byte) => bytes.push(byte),
            }
            bytes
        })
        .parse_next(input)?;
    opt('"').parse_next(input)?.ok_or_else(|| expected("a known escape or a closing quote"))?;
    Ok(Node::Text(bytes))
}
