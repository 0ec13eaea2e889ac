//! The questions, as people type them and as programs send them.

use serde::Deserialize;

use crate::session::{Error, Result};

/// Something to ask of a recording.
#[allow(missing_docs, reason = "`FORMS` says what each is")]
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "question", rename_all = "camelCase")]
pub enum Question {
    LastWrite {
        expression: String,
    },
    ValueHistory {
        expression: String,
    },
    Origin {
        expression: String,
    },
    Calls {
        function: String,
    },
    Log {
        location: String,
        message: Option<String>,
        condition: Option<String>,
    },
    Output {
        #[serde(default)]
        text: String,
    },
    Exceptions {},
    Events {},
}

/// How one kind of question is asked.
pub struct QuestionForm {
    /// The word that a person types.
    pub verb: &'static str,
    /// Its tag in JSON.
    pub request: &'static str,
    /// What follows the verb. Parts in brackets may be left out.
    pub argument: &'static str,
    /// What the answer lists.
    pub purpose: &'static str,
}

const fn form(
    verb: &'static str,
    request: &'static str,
    argument: &'static str,
    purpose: &'static str,
) -> QuestionForm {
    QuestionForm { verb, request, argument, purpose }
}

impl Question {
    /// Every kind of question.
    #[rustfmt::skip]
    pub const FORMS: [QuestionForm; 8] = [
        form("last-write", "lastWrite", "EXPRESSION", "The last write to a value"),
        form("history", "valueHistory", "EXPRESSION", "Every write to a value"),
        form("origin", "origin", "EXPRESSION", "Where a value came from, through every copy"),
        form("calls", "calls", "FUNCTION", "Every call, with arguments and result"),
        form("log", "log", "PLACE [\"MESSAGE\"] [if CONDITION]", "Every pass over FILE:LINE or a function"),
        form("output", "output", "[TEXT]", "When each line with this text was printed"),
        form("exceptions", "exceptions", "", "Every panic, throw, abort and signal"),
        form("events", "events", "", "The system calls, signals and switches around now"),
    ];

    /// Reads a verb and what follows it.
    pub fn parse(verb: &str, argument: &str) -> Result<Self> {
        let form = Self::FORMS.into_iter().find(|form| form.verb == verb);
        let form = form.ok_or_else(|| Error::NoSuchQuestion(verb.to_owned()))?;
        let text = argument.trim().to_owned();
        Ok(match (verb, text.is_empty()) {
            ("last-write", false) => Self::LastWrite { expression: text },
            ("history", false) => Self::ValueHistory { expression: text },
            ("origin", false) => Self::Origin { expression: text },
            ("calls", false) => Self::Calls { function: text },
            ("log", false) => parse_log(&text),
            ("output", _) => Self::Output { text },
            ("exceptions", true) => Self::Exceptions {},
            ("events", true) => Self::Events {},
            _ => return Err(Error::Usage(form.verb, form.argument)),
        })
    }
}

/// A path may have spaces, so the place ends at the message or the condition. A shell takes the
/// quotes off a message, so one may also follow `FILE:LINE` without them.
fn parse_log(text: &str) -> Question {
    let ends_line = |&index: &usize| {
        text[..index].rsplit_once(':').is_some_and(|(_, it)| it.parse::<u32>().is_ok())
    };
    let mut spaces = text.match_indices(' ').map(|(index, _)| index);
    let end = spaces.find(|index| {
        ends_line(index) || [" \"", " {", " if "].iter().any(|it| text[*index..].starts_with(it))
    });
    let (location, rest) = text.split_at(end.unwrap_or(text.len()));
    let (message, condition) = match rest.trim().strip_prefix('"') {
        Some(quoted) => {
            quoted.split_once("\" if ").unwrap_or((quoted.strip_suffix('"').unwrap_or(quoted), ""))
        }
        None => rest.split_once(" if ").unwrap_or((rest, "")),
    };
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    Question::Log {
        location: location.to_owned(),
        message: given(message),
        condition: given(condition),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_has_a_place_and_may_have_a_message_and_a_condition() {
        let cases = [
            ("my file.c:3", "my file.c:3", None, None),
            ("a.c:3 n is {n}", "a.c:3", Some("n is {n}"), None),
            ("a::b \"what if {n}\" if s == \"x\"", "a::b", Some("what if {n}"), Some("s == \"x\"")),
            ("main if n > 1", "main", None, Some("n > 1")),
        ];
        for (text, location, message, condition) in cases {
            let [message, condition] = [message, condition].map(|it| it.map(str::to_owned));
            assert_eq!(
                parse_log(text),
                Question::Log { location: location.into(), message, condition }
            );
        }
    }
}
