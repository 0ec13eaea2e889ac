//! What can follow the beginning of an expression.

use std::collections::HashSet;

use super::builtins::{COLLECTION_METHODS, FUNCTIONS};
use super::evaluator::Evaluator;
use crate::stack::Frame;
use crate::values::Inspector;
use crate::values::scope::written_name;
use crate::values::shape::Shape;

/// One way to finish the word before the cursor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    /// The whole word.
    pub text: String,
    /// The offset, in bytes, of the part of the text that it replaces, which runs to the cursor.
    pub start: usize,
    /// What it names.
    pub kind: CompletionKind,
}

/// What a completion names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompletionKind {
    /// A local or static variable.
    Variable,
    /// A field.
    Field,
    /// A built-in function or method.
    Function,
    /// A register.
    Register,
}

fn is_in_word(next: char) -> bool {
    next.is_alphanumeric() || "_:@".contains(next)
}

/// The operand that `text` ends in: names, fields, and whatever is in brackets.
fn last_operand(text: &str) -> &str {
    let (mut depth, mut start) = (0u32, text.len());
    for (offset, next) in text.char_indices().rev() {
        let is_arrow =
            text[offset..].starts_with("->") || next == '>' && text[..offset].ends_with('-');
        match next {
            ')' | ']' => depth += 1,
            '(' | '[' if depth > 0 => depth -= 1,
            _ if depth > 0 || is_in_word(next) || is_arrow || ".$".contains(next) => {}
            _ => break,
        }
        start = offset;
    }
    &text[start..]
}

impl Inspector<'_> {
    /// The ways to finish `text`, which is all that comes before the cursor.
    pub fn completions(&self, text: &str, frame: Option<&Frame>) -> Vec<Completion> {
        let Ok(evaluator) = self.evaluator(frame) else { return Vec::new() };
        let before = text.trim_end_matches(is_in_word);
        let mut candidates = match before
            .strip_suffix('.')
            .filter(|rest| !rest.ends_with('.'))
            .or(before.strip_suffix("->"))
        {
            Some(owner) => evaluator.members(last_operand(owner)),
            None if before.ends_with('$') => evaluator.registers(),
            None => evaluator.names(),
        };
        let (start, mut seen) = (before.len(), HashSet::new());
        candidates.retain(|(name, _)| {
            name.starts_with(&text[start..])
                && name.chars().all(is_in_word)
                && seen.insert(name.clone())
        });
        candidates.into_iter().map(|(text, kind)| Completion { text, start, kind }).collect()
    }
}

impl Evaluator<'_> {
    fn members(&self, owner: &str) -> Vec<(String, CompletionKind)> {
        let owner = self.parse(owner).and_then(|node| self.evaluate(&node));
        let record = match owner.as_ref().map(|owner| owner.unwrapped(self.inspector)) {
            Ok(Ok((_, Shape::Record(record)))) => record,
            Ok(Ok((_, Shape::Collection(_) | Shape::Text(_)))) => {
                return COLLECTION_METHODS
                    .map(|name| (name.into(), CompletionKind::Function))
                    .into();
            }
            _ => return Vec::new(),
        };
        record.fields.into_iter().map(|(name, _)| (name, CompletionKind::Field)).collect()
    }

    fn registers(&self) -> Vec<(String, CompletionKind)> {
        let groups = self.frame().map(|frame| frame.registers().groups()).unwrap_or_default();
        groups
            .into_iter()
            .flat_map(|group| group.registers)
            .map(|register| (register.name, CompletionKind::Register))
            .collect()
    }

    fn names(&self) -> Vec<(String, CompletionKind)> {
        let locals = self.locals().iter().rev().filter(|local| local.declared_later.is_none());
        let mut names: Vec<_> =
            locals.map(|local| (local.name.clone(), CompletionKind::Variable)).collect();
        if self.this().is_some() {
            names.extend(self.members("this"));
        }
        for full in self.inspector.statics(&self.site).iter().filter_map(written_name) {
            let short = crate::values::names::last_part(&full).to_owned();
            names.extend([short, full].map(|name| (name, CompletionKind::Variable)));
        }
        names.extend(FUNCTIONS.map(|name| (name.into(), CompletionKind::Function)));
        names
    }
}
