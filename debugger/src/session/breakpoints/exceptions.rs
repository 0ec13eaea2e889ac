//! Breakpoints on panics, throws and signals, which the notes place without a search.

use backspool_trace_format::Note;

use crate::session::{Exception, ExceptionKind, View};

/// A kind of exception to stop at.
///
/// Its condition is a list of words, with commas between. It stops if any word is a part of the
/// exception's name or message, or of the function, file or module that raised it. A word after `!`
/// must not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionFilter {
    /// Every panic, caught or not.
    Panic,
    /// Every C++ throw, caught or not.
    Throw,
    /// Every signal, handled or not.
    Signal,
}

impl ExceptionFilter {
    pub(super) fn covers(self, note: &Note) -> bool {
        matches!(
            (self, ExceptionKind::of(note)),
            (Self::Panic, Some(ExceptionKind::Panic))
                | (Self::Throw, Some(ExceptionKind::Throw))
                | (Self::Signal, Some(ExceptionKind::Signal))
        )
    }
}

pub(super) fn meets(condition: &str, view: View<'_>, note: &Note, exception: &Exception) -> bool {
    let mut facts = vec![exception.to_string()];
    let stack = view.focused_stack(note.thread, None);
    if let Some(frame) = stack.ok().and_then(|mut stack| stack.shown_frame(view)) {
        facts.push(frame.name());
        facts.extend(frame.module().map(|module| module.name()));
        facts.extend(frame.place.as_ref().map(|place| place.file.path.display().to_string()));
    }
    let is_fact = |word: &str| facts.iter().any(|fact| fact.contains(word.trim()));
    let words = condition.split(',').map(str::trim).filter(|word| !word.is_empty());
    let (unwanted, wanted): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('!'));
    (wanted.is_empty() || wanted.into_iter().any(is_fact))
        && !unwanted.into_iter().any(|word| is_fact(&word[1..]))
}
