//! Directories: copies of the headers of earlier chunks, so that opening need not visit each.
//!
//! A directory lists the chunks since the one before it, and names that one. The outcome names the
//! last. They only save time: where one is missing or wrong, the headers are read in their places.

use super::PREAMBLE_SIZE;
use super::chunk::{HEADER_SIZE, Header, Kind};
use super::source::{Located, Source};

/// How many chunks a directory lists, but for the last. A trace with fewer has none.
pub(super) const ENTRIES: usize = 512;
/// The chunk of the outcome is smaller than this.
const TAIL_SIZE: u64 = 256;

/// The headers of a file's chunks from the first on, as far as its directories are sound.
pub(super) fn headers(source: &Source, length: u64) -> impl Iterator<Item = Header> {
    let earlier = |later: &Located| {
        let offset = Some(later.header.label.subject);
        let chunk = source.locate(offset.filter(|it| (1..later.offset).contains(it))?).ok()?;
        (chunk.header.label.kind == Kind::DIRECTORY).then_some(chunk)
    };
    let chain: Vec<Located> = std::iter::successors(outcome(source, length), earlier).collect();
    let mut start = PREAMBLE_SIZE;
    let listed = chain.into_iter().skip(1).rev().map_while(move |directory| {
        let body = source.body(&directory).ok()?;
        let mut headers = Vec::with_capacity(ENTRIES + 1);
        for bytes in body.as_chunks().0 {
            headers.push(Header::parse(bytes).ok()?);
        }
        let end = start + headers.iter().map(Header::chunk_size).sum::<u64>();
        start = end + directory.header.chunk_size();
        headers.push(directory.header);
        (end == directory.offset).then_some(headers)
    });
    listed.flatten()
}

/// Finds the outcome from the end of the file. Its header holds its own offset.
fn outcome(source: &Source, length: u64) -> Option<Located> {
    let start = length.saturating_sub(TAIL_SIZE);
    let mut tail = vec![0; (length - start) as usize];
    source.read(start, &mut tail).ok()?;
    tail.array_windows::<HEADER_SIZE>().zip(start..).find_map(|(bytes, offset)| {
        let header = Header::parse(bytes).ok()?;
        let is_outcome = (header.label.kind, header.label.start) == (Kind::OUTCOME, offset);
        is_outcome.then_some(Located { offset, header })
    })
}
