//! Which hits of a breakpoint stop, by their number in the whole recording.

use std::str::FromStr;

use backspool_replayer::Direction;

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

    /// The number past which all hits fare alike.
    pub fn horizon(self) -> u64 {
        match self {
            Self::Between(number, u64::MAX) | Self::Between(_, number) | Self::Except(number) => {
                number
            }
            Self::MultipleOf(_) => u64::MAX,
        }
    }

    /// The nearest number in `direction` for which it holds, as it does not for `number`.
    pub fn next(self, number: u64, direction: Direction) -> Option<u64> {
        let next = match (self, direction) {
            (Self::Between(first, _), Direction::Forward) => (first > number).then_some(first),
            (Self::Between(_, last), Direction::Backward) => (last < number).then_some(last),
            (Self::Except(_), Direction::Forward) => number.checked_add(1),
            (Self::Except(_), Direction::Backward) => number.checked_sub(1),
            (Self::MultipleOf(period), Direction::Forward) => {
                number.checked_next_multiple_of(period)
            }
            (Self::MultipleOf(period), Direction::Backward) => Some(number - number % period),
        };
        next.filter(|&next| next > 0)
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
