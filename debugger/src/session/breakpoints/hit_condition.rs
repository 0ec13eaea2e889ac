//! Which hits of a breakpoint stop, by their number in the whole recording.

use std::str::FromStr;

use crate::session::Error;

/// A test on the number of a hit, which counts from 1 at the start of the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum HitCondition {
    Between(u64, u64),
    Except(u64),
    MultipleOf(u64),
}

impl HitCondition {
    pub fn holds(self, number: u64) -> bool {
        match self {
            Self::Between(first, last) => (first..=last).contains(&number),
            Self::Except(other) => number != other,
            Self::MultipleOf(period) => number.is_multiple_of(period),
        }
    }

    /// The number past which counting tells nothing new, and what holds from there on.
    pub fn settles(self) -> Option<(u64, bool)> {
        match self {
            Self::Between(first, u64::MAX) => Some((first, true)),
            Self::Between(_, last) => Some((last, false)),
            Self::Except(other) => Some((other, true)),
            Self::MultipleOf(_) => None,
        }
    }
}

impl FromStr for HitCondition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::HitCondition(text.to_owned());
        let digits = text.find(|letter: char| letter.is_ascii_digit()).ok_or_else(invalid)?;
        let number: u64 = text[digits..].trim().parse().map_err(|_| invalid())?;
        Ok(match text[..digits].trim() {
            "" | "=" | "==" => Self::Between(number, number),
            ">=" => Self::Between(number, u64::MAX),
            ">" => Self::Between(number.saturating_add(1), u64::MAX),
            "<=" => Self::Between(1, number),
            "<" => Self::Between(1, number.saturating_sub(1)),
            "!=" => Self::Except(number),
            "%" if number > 0 => Self::MultipleOf(number),
            _ => return Err(invalid()),
        })
    }
}
