//! Runs of frames, as the body of a chunk holds them.

use std::io;

use rkyv::util::AlignedVec;

use super::chunk::{Record, serialize};
use crate::frame::{ALIGNMENT, Frame, Header, MAX_FRAME_SIZE, Malformed, Stream};

/// Whole frames of one stream, in a buffer that is aligned for their records.
///
/// Their headers have been checked, and their records have not. It dereferences to the bytes.
#[derive(Clone, Debug, Default)]
pub struct Frames(pub(super) AlignedVec);

impl Frames {
    /// The frames, in order.
    pub fn iter(&self) -> impl Iterator<Item = Frame<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let frame = Frame::parse(rest).ok()?;
            rest = &rest[frame.header.frame_size()..];
            Some(frame)
        })
    }
}

impl std::ops::Deref for Frames {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// How many frames `bytes` are, if they are nothing but whole frames of `stream`.
pub(super) fn count(mut bytes: &[u8], stream: Stream) -> Result<u32, Malformed> {
    let mut count = 0;
    while !bytes.is_empty() {
        let header = Frame::parse(bytes)?.header;
        if header.stream != stream {
            return Err(Malformed);
        }
        bytes = &bytes[header.frame_size()..];
        count += 1;
    }
    Ok(count)
}

/// Adds a frame to `frames`, as an engine would write it.
pub fn append_frame(
    frames: &mut Vec<u8>,
    stream: Stream,
    record: &impl Record,
    payload: &[u8],
) -> io::Result<()> {
    let record = serialize(record)?;
    let header = Header { stream, record_size: record.len(), payload_size: payload.len() };
    if header.frame_size() > MAX_FRAME_SIZE {
        return Err(io::Error::other("a frame would pass the limit of 1 MiB"));
    }
    for part in [&header.to_bytes()[..], &record, payload] {
        frames.extend_from_slice(part);
        frames.resize(frames.len().next_multiple_of(ALIGNMENT), 0);
    }
    Ok(())
}
