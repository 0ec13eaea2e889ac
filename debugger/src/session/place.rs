//! Positions as text that can be pasted.

use std::fmt;
use std::str::FromStr;

use backspool_trace_format::{Address, ImageId, Position, Ticks};

use super::Error;

/// A position anywhere in a trace, written `PROCESS:TICKS:PC`. The process may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The image, if not the one being debugged.
    pub image: Option<ImageId>,
    /// The moment in it.
    pub position: Position,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.image {
            Some(image) => write!(out, "{image}:{}", self.position),
            None => self.position.fmt(out),
        }
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (numbers, pc) = text.trim().split_once(":0x")?;
            let (image, ticks) = match numbers.split_once(':') {
                Some((image, ticks)) => (Some(ImageId(image.parse().ok()?)), ticks),
                None => (None, numbers),
            };
            let pc = Address(u64::from_str_radix(pc, 16).ok()?);
            Some(Self { image, position: Position { ticks: Ticks(ticks.parse().ok()?), pc } })
        };
        parse().ok_or_else(|| Error::NotAPosition(text.to_owned()))
    }
}
