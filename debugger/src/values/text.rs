//! Strings of any encoding and any way of ending.

use std::fmt::Write;

use super::collection::{Collection, Sort};
use super::object::{Object, Place};
use super::{Error, Inspector, Language, Result};

/// The most code units that are read to compare or measure a string.
const LONGEST: u64 = 64 << 20;
const PAGE: u64 = 4096;

#[derive(Clone)]
pub(crate) struct Text {
    /// The first code unit. Its size tells UTF-8 from UTF-16 and UTF-32.
    pub first: Object,
    pub extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Counted(u64),
    /// An array of this many units, in which a zero ends the text.
    Buffer(u64),
    /// Reached by a bare pointer, and ended by a zero.
    Terminated,
}

impl Text {
    pub fn counted(inspector: &Inspector<'_>, first: Object, length: u64) -> Result<Self> {
        super::collection::check_extent(inspector, &first, length)?;
        Ok(Self { first, extent: Extent::Counted(length) })
    }

    pub fn buffer(first: Object, capacity: u64) -> Self {
        Self { first, extent: Extent::Buffer(capacity) }
    }

    pub fn pointed_to(first: Object) -> Self {
        Self { first, extent: Extent::Terminated }
    }

    pub fn unit(&self) -> u64 {
        self.first.of.size().filter(|size| [2, 4].contains(size)).unwrap_or(1)
    }

    /// The code units one by one, if their number is known.
    pub fn units(&self) -> Option<Collection> {
        let (Extent::Counted(length) | Extent::Buffer(length)) = self.extent else { return None };
        Some(Collection::array(self.first.clone(), length, Sort::List))
    }

    /// The bytes of at most `limit` units, and whether more follow.
    fn raw(&self, inspector: &Inspector<'_>, limit: u64) -> Result<(Vec<u8>, bool)> {
        let (unit, mut bytes) = (self.unit(), Vec::new());
        let available = match self.extent {
            Extent::Counted(length) | Extent::Buffer(length) => length,
            Extent::Terminated => u64::MAX,
        };
        // One more unit tells whether the text ends just at the limit.
        let wanted = available.min(limit + 1) * unit;
        while (bytes.len() as u64) < wanted {
            let start = bytes.len();
            let place = self.first.place.plus(start as u64);
            // The page after the terminator need not be mapped.
            let step = match place {
                Place::Memory(address) => (PAGE - address.0 % PAGE).next_multiple_of(unit),
                _ => unit,
            };
            bytes.resize(wanted.min(start as u64 + step) as usize, 0);
            let read = place.read(inspector, &mut bytes[start..]);
            // A dump's memory can end within a page.
            match (&read, &place) {
                (Err(Error::Unreadable(end)), Place::Memory(address)) => {
                    bytes.truncate(start + end.0.wrapping_sub(address.0) as usize)
                }
                _ => read.clone()?,
            }
            let mut units = bytes[start..].chunks_exact(unit as usize);
            if !matches!(self.extent, Extent::Counted(_))
                && let Some(end) = units.position(|unit| unit.iter().all(|&byte| byte == 0))
            {
                bytes.truncate(start + end * unit as usize);
                break;
            }
            read?;
        }
        let more = bytes.len() as u64 > limit * unit;
        bytes.truncate((limit * unit) as usize);
        Ok((bytes, more))
    }

    /// At most `limit` units as UTF-8, in which invalid bytes stay, and whether more follow.
    pub fn prefix(&self, inspector: &Inspector<'_>, limit: u64) -> Result<(Vec<u8>, bool)> {
        let (mut bytes, more) = self.raw(inspector, limit.min(LONGEST))?;
        let replace = |decoded: Option<char>| decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        let decoded: String = match self.unit() {
            2 => {
                let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
                char::decode_utf16(units).map(|decoded| replace(decoded.ok())).collect()
            }
            4 => {
                let units = bytes.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit));
                units.map(|unit| replace(char::from_u32(unit))).collect()
            }
            _ => {
                // A character that the limit cut in two is not an invalid one.
                let cut = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
                bytes.truncate(bytes.len() - if more { cut } else { 0 });
                return Ok((bytes, more));
            }
        };
        Ok((decoded.into_bytes(), more))
    }

    /// All of it, as UTF-8.
    pub fn whole(&self, inspector: &Inspector<'_>) -> Result<Vec<u8>> {
        match self.prefix(inspector, LONGEST)? {
            (_, true) => Err(Error::TooLarge(LONGEST)),
            (bytes, false) => Ok(bytes),
        }
    }

    /// In code units.
    pub fn length(&self, inspector: &Inspector<'_>) -> Result<u64> {
        if let Extent::Counted(length) = self.extent {
            return Ok(length);
        }
        match self.raw(inspector, LONGEST)? {
            (_, true) => Err(Error::TooLarge(LONGEST)),
            (bytes, false) => Ok(bytes.len() as u64 / self.unit()),
        }
    }
}

/// `bytes` as a literal of `language`, between two of `quote`.
pub(crate) fn quoted(bytes: &[u8], quote: char, language: Language) -> String {
    let mut text = String::from(quote);
    for chunk in bytes.utf8_chunks() {
        let mut characters = chunk.valid().chars().peekable();
        while let Some(next) = characters.next() {
            let digit_follows = characters.peek().is_some_and(char::is_ascii_digit);
            _ = match next {
                '\'' | '"' if next != quote => write!(text, "{next}"),
                '\0' if digit_follows && language != Language::Rust => write!(text, "\\000"),
                '\0' | '\t' | '\n' | '\r' => write!(text, "{}", next.escape_debug()),
                _ if next.is_ascii_control() && language != Language::Rust => {
                    write!(text, "\\{:03o}", u32::from(next))
                }
                _ => write!(text, "{}", next.escape_debug()),
            };
        }
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02x}");
        }
    }
    text.push(quote);
    text
}
