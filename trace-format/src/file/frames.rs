//! Runs of frames, as the body of a chunk holds them.

use std::io;
use std::mem::{self, offset_of};

use rkyv::util::AlignedVec;

use super::Topics;
use super::chunk::{Record, serialize};
use crate::ArchivedNote;
use crate::frame::{
    ALIGNMENT, Frame, HEADER_SIZE, Header, MAX_FRAME_SIZE, Malformed, Stream, decode,
};

/// Whole frames of one stream, in a buffer that is aligned for their records.
///
/// Their headers have been checked, and their records have not. It dereferences to the bytes.
#[derive(Clone, Debug, Default)]
pub struct Frames(pub(super) AlignedVec);

impl Frames {
    /// The frames, in order.
    pub fn iter(&self) -> impl Iterator<Item = Frame<'_>> {
        split(&self.0)
    }
}

fn split(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let frame = Frame::parse(bytes).ok()?;
        bytes = &bytes[frame.header.frame_size()..];
        Some(frame)
    })
}

/// What these notes are about. One that cannot be read may be about anything.
pub(super) fn topics(notes: &[u8]) -> Topics {
    let of = |frame: Frame<'_>| decode(frame.record).map_or(Topics::all(), |it| Topics::of(&it));
    split(notes).map(of).collect()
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

/// Passes the sequence, time and ticks of each note through `change`, as counters 0, 1 and 2.
fn change_counters(mut frames: &mut [u8], mut change: impl FnMut(usize, u64) -> u64) {
    const COUNTERS: [usize; 3] = [
        offset_of!(ArchivedNote, sequence),
        offset_of!(ArchivedNote, time),
        offset_of!(ArchivedNote, position.ticks),
    ];
    while let Ok(Frame { header, .. }) = Frame::parse(frames) {
        let frame;
        (frame, frames) = frames.split_at_mut(header.frame_size());
        let record = &mut frame[HEADER_SIZE..][..header.record_size];
        let Some(root) = record.last_chunk_mut::<{ size_of::<ArchivedNote>() }>() else { continue };
        for (index, offset) in COUNTERS.into_iter().enumerate() {
            let word = &mut root[offset..].as_chunks_mut().0[0];
            *word = change(index, u64::from_le_bytes(*word)).to_le_bytes();
        }
    }
}

/// Makes the counters of notes differences from the note before, which compress to half the size.
pub(super) fn subtract_counters(notes: &mut [u8]) {
    let mut last = [0; 3];
    change_counters(notes, |index, value| {
        value.wrapping_sub(mem::replace(&mut last[index], value))
    });
}

/// Undoes [`subtract_counters`].
pub(super) fn add_counters(notes: &mut [u8]) {
    let mut sums = [0_u64; 3];
    change_counters(notes, |index, difference| {
        sums[index] = sums[index].wrapping_add(difference);
        sums[index]
    });
}
