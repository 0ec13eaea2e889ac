//! The messages of logpoints: text with expressions in braces.

use super::check_syntax;
use crate::stack::Frame;
use crate::values::shape::Shape;
use crate::values::{Error, Format, Inspector, Result, Value};

/// A log has more room than a list of variables.
const WIDTH: usize = 1024;

enum Part<'a> {
    Literal(char),
    Expression(&'a str),
}

fn parts(mut text: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some(first) = text.chars().next() {
        let (part, length) = match first {
            _ if text.starts_with("{{") || text.starts_with("}}") => (Part::Literal(first), 2),
            '{' => {
                let end = closing_brace(text).ok_or(Error::UnclosedBrace)?;
                (Part::Expression(&text[1..end]), end + 1)
            }
            _ => (Part::Literal(first), first.len_utf8()),
        };
        parts.push(part);
        text = &text[length..];
    }
    Ok(parts)
}

/// Where the brace that `text` starts with is closed. Those in literals do not count.
fn closing_brace(text: &str) -> Option<usize> {
    let (mut depth, mut quote, mut characters) = (0, None, text.char_indices());
    while let Some((offset, next)) = characters.next() {
        // A quote after a digit separates digits.
        let follows_digit = text[..offset].ends_with(|last: char| last.is_ascii_digit());
        match (quote, next) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == next => quote = None,
            (None, '"' | '\'') if !follows_digit => quote = Some(next),
            (None, '{') => depth += 1,
            (None, '}') if depth == 1 => return Some(offset),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Says what is wrong with the braces of a message, or with an expression in them.
pub fn check_log_message(text: &str) -> Result<()> {
    parts(text)?.iter().try_for_each(|part| match part {
        Part::Expression(expression) => check_syntax(expression),
        Part::Literal(_) => Ok(()),
    })
}

impl Inspector<'_> {
    /// `text` with each `{expression}` replaced by its value, or by why it has none. A string
    /// goes in without quotes.
    pub fn log_message(&self, text: &str, frame: &Frame) -> String {
        let render = |part: &Part<'_>| match part {
            Part::Literal(character) => character.to_string(),
            Part::Expression(expression) => {
                self.logged(expression, frame).unwrap_or_else(|error| format!("<{error}>"))
            }
        };
        parts(text)
            .map_or_else(|error| format!("<{error}>"), |parts| parts.iter().map(render).collect())
    }

    fn logged(&self, expression: &str, frame: &Frame) -> Result<String> {
        let evaluator = self.evaluator(Some(frame))?;
        let object = evaluator.evaluate(&evaluator.parse(expression)?)?;
        if let Ok((_, Shape::Text(text))) = evaluator.settled(&object) {
            let (bytes, goes_on) = text.prefix(self, WIDTH as u64)?;
            return Ok(format!(
                "{}{}",
                String::from_utf8_lossy(&bytes),
                if goes_on { "…" } else { "" }
            ));
        }
        Ok(Value::new(object, None).summary(self, Format { width: WIDTH, ..Format::default() }))
    }
}
