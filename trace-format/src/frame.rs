//! Frames: how records follow one another in a log or a chunk.
//!
//! A frame is an 8-byte header, one rkyv record and a payload, the last two each padded to
//! [`ALIGNMENT`]. The recorder writes frames once, and they reach the file unchanged.

use rkyv::api::high::HighValidator;
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Failure, Strategy};
use rkyv::{Archive, Deserialize};

/// Frames and their parts start at multiples of this.
pub const ALIGNMENT: usize = 8;
/// The size of a frame's header.
pub const HEADER_SIZE: usize = 8;
/// No frame is larger. Long writes are cut into [`Prelude`](crate::EventKind::Prelude) events.
pub const MAX_FRAME_SIZE: usize = 1 << 20;

/// The stream that a frame belongs to, which gives the type of its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// An [`Event`](crate::Event).
    Events,
    /// A [`Note`](crate::Note).
    Notes,
}

/// The start of a frame: a byte for the stream, 3 for the record's size and 4 for the payload's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Whose frame it is.
    pub stream: Stream,
    /// The record's size, before padding.
    pub record_size: usize,
    /// The payload's size, before padding.
    pub payload_size: usize,
}

/// Bytes that are not the frame or record they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct Malformed;

impl Header {
    /// The header as it is stored.
    pub fn to_bytes(self) -> [u8; HEADER_SIZE] {
        (self.stream as u64 | (self.record_size as u64) << 8 | (self.payload_size as u64) << 32)
            .to_le_bytes()
    }

    /// Reads a stored header.
    pub fn parse(bytes: [u8; HEADER_SIZE]) -> Result<Self, Malformed> {
        let word = u64::from_le_bytes(bytes);
        let stream = match word as u8 {
            0 => Stream::Events,
            1 => Stream::Notes,
            _ => return Err(Malformed),
        };
        let header = Self {
            stream,
            record_size: (word as u32 >> 8) as usize,
            payload_size: (word >> 32) as usize,
        };
        (header.frame_size() <= MAX_FRAME_SIZE).then_some(header).ok_or(Malformed)
    }

    /// Where the payload starts in the frame.
    pub fn payload_offset(self) -> usize {
        HEADER_SIZE + self.record_size.next_multiple_of(ALIGNMENT)
    }

    /// The size of the whole frame.
    pub fn frame_size(self) -> usize {
        self.payload_offset() + self.payload_size.next_multiple_of(ALIGNMENT)
    }
}

/// One frame, borrowed from a buffer that is aligned to [`ALIGNMENT`].
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Its stream and sizes.
    pub header: Header,
    /// The rkyv record.
    pub record: &'a [u8],
    /// What follows the record.
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let header = Header::parse(*bytes.first_chunk().ok_or(Malformed)?)?;
        let frame = bytes.get(..header.frame_size()).ok_or(Malformed)?;
        Ok(Self {
            header,
            record: &frame[HEADER_SIZE..][..header.record_size],
            payload: &frame[header.payload_offset()..][..header.payload_size],
        })
    }
}

/// Validates and reads an rkyv record.
pub fn decode<T>(record: &[u8]) -> Result<T, Malformed>
where
    T: Archive,
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Failure>>
        + Deserialize<T, Strategy<rkyv::de::Pool, Failure>>,
{
    rkyv::from_bytes::<T, Failure>(record).map_err(|_| Malformed)
}
