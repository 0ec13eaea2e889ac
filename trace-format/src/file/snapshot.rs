//! Snapshots: all the state of an image at one moment.
//!
//! Memory is a table that points into blocks of pages, which all snapshots of a trace share. So a
//! later snapshot adds only the pages that changed, and one page can be read without the rest.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::source::Located;
use super::{Error, Frames, Piece, SnapshotPlace, Trace, append_frame};
use crate::frame::{Stream, decode};
use crate::{Address, Backing, Effect, Event, EventKind, ImageState, PAGE_SIZE, Span};

/// The most pages in a block.
const BLOCK_PAGES: usize = 128;
const PAGE: usize = PAGE_SIZE as usize;
/// So many mappings or threads fit in a frame.
const EFFECTS_IN_FRAME: usize = 256;
const KEPT_CHUNKS: usize = 32;

/// Consecutive pages, which are consecutive in one block too.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageRun {
    /// The first page.
    pub start: Address,
    /// The number of the block.
    pub block: u32,
    /// The index of the first page in the block.
    pub first: u16,
    /// How many pages.
    pub count: u16,
}

impl PageRun {
    /// The pages.
    pub fn span(&self) -> Span {
        Span::new(self.start, u64::from(self.count) * PAGE_SIZE)
    }

    fn bytes_in_block(&self) -> Range<usize> {
        usize::from(self.first) * PAGE..(usize::from(self.first) + usize::from(self.count)) * PAGE
    }
}

/// What a snapshot holds.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct SnapshotContents {
    /// Mappings and threads.
    pub state: ImageState,
    /// The pages that may differ from their mappings' first contents, in rising order.
    pub pages: Vec<PageRun>,
}

impl SnapshotContents {
    /// How many bytes of memory its table names.
    pub fn size(&self) -> u64 {
        self.pages.iter().map(|run| run.span().length).sum()
    }
}

/// The small record that completes a snapshot.
#[derive(Archive, Serialize, Deserialize)]
pub(super) struct SnapshotRecord {
    pub place: SnapshotPlace,
    pub size: u64,
    pub begins_image: bool,
}

/// A moment from which a replay can start. [`OpenSnapshot`] reads it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The moment, and where the image's events go on from it.
    pub place: SnapshotPlace,
    /// How many bytes of memory loading it writes.
    pub size: u64,
    /// Whether what the image did before it was left out of the trace.
    pub begins_image: bool,
    pub(super) contents: Located,
}

/// Pages that go into one chunk.
pub struct Block {
    /// Its number in the trace.
    pub number: u32,
    /// Whole pages.
    pub bytes: Vec<u8>,
}

/// Sorts the pages of a trace's snapshots into blocks, each distinct page once.
#[derive(Default)]
pub struct Paginator {
    known: HashMap<u128, (u32, u16)>,
    number: u32,
    open: Vec<u8>,
}

impl Paginator {
    /// Adds a page to `runs`, above all that are there. Returns a block if that filled one.
    pub fn add(
        &mut self,
        runs: &mut Vec<PageRun>,
        start: Address,
        page: &[u8; PAGE],
    ) -> Option<Block> {
        let (block, first) = *self.known.entry(xxh3_128(page)).or_insert_with(|| {
            self.open.reserve(BLOCK_PAGES * PAGE - self.open.len());
            self.open.extend_from_slice(page);
            (self.number, (self.open.len() / PAGE - 1) as u16)
        });
        match runs.last_mut() {
            Some(last)
                if (last.span().end(), last.block, last.first + last.count)
                    == (start, block, first) =>
            {
                last.count += 1
            }
            _ => runs.push(PageRun { start, block, first, count: 1 }),
        }
        if self.open.len() == BLOCK_PAGES * PAGE { self.close_block() } else { None }
    }

    /// The block that is being filled. It must be written before a snapshot that uses it.
    pub fn close_block(&mut self) -> Option<Block> {
        (!self.open.is_empty()).then(|| {
            self.number += 1;
            Block { number: self.number - 1, bytes: std::mem::take(&mut self.open) }
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Block(u32),
    Piece(Piece),
}

/// A snapshot whose table has been read and checked.
pub struct OpenSnapshot {
    contents: SnapshotContents,
    /// The runs in the order of their blocks, so that loading reads each block once.
    by_block: Vec<PageRun>,
    /// The parts of `by_block` that make one batch each.
    batches: Vec<Range<usize>>,
    /// What was read last, the latest at the back.
    recent: Mutex<Vec<(Stored, Arc<AlignedVec>)>>,
}

impl OpenSnapshot {
    /// Reads the table of one of the snapshots of `trace`.
    pub fn new(trace: &Trace, snapshot: &Snapshot) -> Result<Self, Error> {
        let chunk = &snapshot.contents;
        let contents: SnapshotContents = decode(&trace.source().body(chunk)?)
            .map_err(|_| chunk.damaged("a snapshot is malformed"))?;
        let SnapshotContents { state, pages } = &contents;
        let is_stored = |run: &PageRun| {
            trace
                .block(run.block)
                .is_some_and(|block| run.bytes_in_block().end <= block.header.size as usize)
        };
        let is_sound = pages
            .iter()
            .all(|run| run.count > 0 && run.start.0.is_multiple_of(PAGE_SIZE) && is_stored(run))
            && pages.is_sorted_by(|low, high| low.span().end() <= high.start)
            && state.mappings.is_sorted_by(|low, high| low.span.end() <= high.span.start)
            && state.threads.iter().any(|(id, registers)| {
                *id == state.running && registers.pc == snapshot.place.position.pc
            });
        if !is_sound {
            return Err(chunk.damaged("a snapshot contradicts itself, or lacks some of its pages"));
        }
        let mut by_block = pages.clone();
        by_block.sort_by_key(|run| run.block);
        let (mut batches, mut size) = (Vec::<Range<usize>>::new(), 0);
        for (index, run) in by_block.iter().enumerate() {
            size += usize::from(run.count);
            match batches.last_mut() {
                Some(batch) if size <= BLOCK_PAGES => batch.end += 1,
                _ => {
                    batches.push(index..index + 1);
                    size = run.count.into();
                }
            }
        }
        Ok(Self { contents, by_block, batches, recent: Mutex::default() })
    }

    /// All that it holds.
    pub fn contents(&self) -> &SnapshotContents {
        &self.contents
    }

    fn read(&self, trace: &Trace, stored: Stored) -> Result<Arc<AlignedVec>, Error> {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent()
            .iter()
            .rfind(|(known, _)| *known == stored)
            .map(|(_, bytes)| Arc::clone(bytes));
        if let Some(bytes) = known {
            return Ok(bytes);
        }
        let bytes = Arc::new(match stored {
            Stored::Block(number) => trace.read_block(number)?,
            Stored::Piece(piece) => trace.read_piece(&piece)?,
        });
        let mut recent = recent();
        if recent.len() == KEPT_CHUNKS {
            recent.remove(0);
        }
        recent.push((stored, Arc::clone(&bytes)));
        Ok(bytes)
    }

    /// The page that starts at `address`. `None` if it is not mapped, or lies past the end of its file.
    pub fn page(&self, trace: &Trace, address: Address) -> Result<Option<Vec<u8>>, Error> {
        let SnapshotContents { state, pages } = &self.contents;
        let run = pages.get(pages.partition_point(|run| run.span().end() <= address));
        if let Some(run) = run.filter(|run| run.span().contains(address)) {
            let offset = run.bytes_in_block().start + (address.0 - run.start.0) as usize;
            return Ok(self
                .read(trace, Stored::Block(run.block))?
                .get(offset..offset + PAGE)
                .map(Vec::from));
        }
        let mapping = state
            .mappings
            .get(state.mappings.partition_point(|mapping| mapping.span.end() <= address));
        let Some(mapping) = mapping.filter(|mapping| mapping.span.contains(address)) else {
            return Ok(None);
        };
        let Backing::File(place) = mapping.backing else { return Ok(Some(vec![0; PAGE])) };
        let offset = place.offset.saturating_add(address.0 - mapping.span.start.0);
        let Some(file) = trace.file(place.file).filter(|file| offset < file.contents.size) else {
            return Ok(None);
        };
        let pieces = &file.contents.pieces;
        let mut page = Vec::new();
        if let Some(piece) = pieces[..pieces.partition_point(|piece| piece.offset <= offset)].last()
        {
            let bytes = self.read(trace, Stored::Piece(*piece))?;
            let rest = bytes.get((offset - piece.offset) as usize..).unwrap_or_default();
            page.extend_from_slice(&rest[..rest.len().min(PAGE)]);
        }
        page.resize(PAGE, 0);
        Ok(Some(page))
    }

    /// The pages that it stores, a run at a time, in the order that is quickest to read.
    pub fn stored_pages(
        &self,
        trace: &Trace,
    ) -> impl Iterator<Item = Result<(Span, Vec<u8>), Error>> {
        self.by_block.iter().map(|run| {
            Ok((
                run.span(),
                self.read(trace, Stored::Block(run.block))?[run.bytes_in_block()].to_vec(),
            ))
        })
    }

    /// One batch of the events that build the state from nothing, or none past the last. The last
    /// event is [`Resume`](EventKind::Resume).
    pub fn events(&self, trace: &Trace, index: usize) -> Result<Option<Frames>, Error> {
        let state = &self.contents.state;
        let mappings = state.mappings.chunks(EFFECTS_IN_FRAME);
        let threads = state.threads.chunks(EFFECTS_IN_FRAME);
        let (first_threads, first_pages) = (mappings.len(), mappings.len() + threads.len());
        let (mut event, mut payload) =
            (Event { kind: EventKind::Prelude, ..Event::default() }, Vec::new());
        if let Some(mappings) = { mappings }.nth(index) {
            event.effects.extend(mappings.iter().map(|&mapping| Effect::Map(Box::new(mapping))));
        } else if let Some(threads) = { threads }.nth(index - first_threads) {
            event
                .effects
                .extend(threads.iter().map(|thread| Effect::SetThread(Box::new(thread.clone()))));
        } else if let Some(batch) = self.batches.get(index - first_pages) {
            payload.reserve(BLOCK_PAGES * PAGE);
            for run in &self.by_block[batch.clone()] {
                event.effects.push(Effect::Write(run.span()));
                payload.extend_from_slice(
                    &self.read(trace, Stored::Block(run.block))?[run.bytes_in_block()],
                );
            }
        } else if index == first_pages + self.batches.len() {
            event.kind = EventKind::Resume(state.running);
        } else {
            return Ok(None);
        }
        let (mut bytes, mut frames) = (Vec::new(), Frames::default());
        append_frame(&mut bytes, Stream::Events, &event, &payload)?;
        frames.0.extend_from_slice(&bytes);
        Ok(Some(frames))
    }
}
