//! The walk over a file's chunks that opens it.
//!
//! The walk stops at the first chunk that is wrong in any way, and what came before is the trace.
//! It reads headers or their directories, the small records, and the first and last notes of each
//! image.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use rkyv::util::AlignedVec;

use super::chunk::Kind;
use super::image::frame_count;
use super::snapshot::SnapshotRecord;
use super::source::{Located, Source};
use super::{
    Batch, Description, Error, Exposure, Image, Loss, NoteBatch, Outcome, PREAMBLE_SIZE, PieceHash,
    Role, Snapshot, StoredFile, directory, limits,
};
use crate::frame::{Malformed, Stream, decode};
use crate::{FileId, ImageId, Note, NoteKind};

/// Whether the file is all that was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// It ends with its last chunk.
    Whole,
    /// It stops early.
    CutShort {
        /// Where the last whole chunk ends.
        offset: u64,
    },
    /// Only what lies before the offset is used.
    Damaged {
        /// Where the first bad chunk starts.
        offset: u64,
        /// What is wrong with it.
        cause: &'static str,
    },
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => write!(out, "whole"),
            Self::CutShort { offset } => write!(out, "cut short at byte {offset}"),
            Self::Damaged { offset, cause } => write!(out, "damaged at byte {offset}: {cause}"),
        }
    }
}

/// The bytes of the file that each kind of thing takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// The whole file.
    pub total: u64,
    /// Events, with the data that the guests read.
    pub events: u64,
    /// Notes.
    pub notes: u64,
    /// Snapshots.
    pub snapshots: u64,
    /// Files that were mapped.
    pub mapped_files: u64,
    /// Separate debug files.
    pub debug_files: u64,
    /// Source files.
    pub sources: u64,
}

/// The chunks of one image, before its notes have been looked at.
#[derive(Default)]
struct Streams {
    events: Vec<Batch>,
    notes: Vec<Batch>,
    snapshot_contents: Option<Located>,
    snapshots: Vec<Snapshot>,
    loss: Option<Loss>,
}

#[derive(Default)]
pub(super) struct Index {
    pub description: Option<Description>,
    pub outcome: Option<Outcome>,
    pub images: BTreeMap<ImageId, Image>,
    pub files: Vec<StoredFile>,
    pub mapped: HashMap<FileId, usize>,
    pub pieces: HashMap<PieceHash, Located>,
    pub blocks: HashMap<u64, Located>,
    pub warnings: Vec<String>,
    pub exposures: Vec<Exposure>,
    pub sizes: Sizes,
}

struct Walk<'a> {
    source: &'a Source,
    index: Index,
    streams: BTreeMap<ImageId, Streams>,
    /// The sizes of pieces that no file has named yet.
    unclaimed: HashMap<PieceHash, u64>,
    budget: u64,
}

/// Indexes as much of the file as is sound. If `thorough`, that takes every checksum into account.
pub(super) fn build(source: &Source, thorough: bool) -> Result<(Index, Condition), Error> {
    let length = source.length()?;
    let mut walk = Walk::new(source, length);
    let mut condition = condition_of(walk.chunks(length, thorough))?;
    if let Err(error) = walk.images() {
        if thorough || !error.is_damage() {
            // The checksums hold, so the notes were written this way: there is no sound prefix.
            return Err(error);
        }
        return build(source, true);
    }
    if condition == Condition::Whole && walk.index.outcome.is_none() {
        condition = Condition::CutShort { offset: length };
    }
    Ok((walk.index, condition))
}

fn condition_of(result: Result<(), Error>) -> Result<Condition, Error> {
    match result {
        Ok(()) => Ok(Condition::Whole),
        Err(Error::CutShort { offset }) => Ok(Condition::CutShort { offset }),
        Err(Error::Damaged { offset, cause }) => Ok(Condition::Damaged { offset, cause }),
        Err(error) => Err(error),
    }
}

impl<'a> Walk<'a> {
    fn new(source: &'a Source, length: u64) -> Self {
        Self {
            source,
            index: Index { sizes: Sizes { total: length, ..Sizes::default() }, ..Index::default() },
            streams: BTreeMap::new(),
            unclaimed: HashMap::new(),
            budget: limits::opening_budget(length),
        }
    }

    fn chunks(&mut self, length: u64, thorough: bool) -> Result<(), Error> {
        let mut offset = PREAMBLE_SIZE;
        let directories = (!thorough).then(|| directory::headers(self.source, length));
        let mut listed = directories.into_iter().flatten().fuse();
        for _ in 0..=limits::CHUNKS {
            if offset >= length {
                return Ok(());
            }
            if self.index.outcome.is_some() {
                return Err(Error::Damaged { offset, cause: "there is data after the last chunk" });
            }
            let located = match listed.next() {
                Some(header) => Located { offset, header },
                None => self.source.locate(offset)?,
            };
            let size = located.header.chunk_size();
            if offset + size > length {
                return Err(Error::CutShort { offset });
            }
            if thorough {
                self.source.chunk(&located)?;
            }
            self.add(located)?;
            offset += size;
        }
        Err(Error::Limit("the number of chunks"))
    }

    fn add(&mut self, chunk: Located) -> Result<(), Error> {
        let (label, size) = (chunk.header.label, chunk.header.chunk_size());
        let malformed = |Malformed| chunk.damaged("a record is malformed");
        if (label.kind == Kind::DESCRIPTION) != self.index.description.is_none() {
            return Err(chunk.damaged("the description is not the first chunk"));
        }
        match label.kind {
            Kind::DESCRIPTION => {
                self.index.description = Some(decode(&self.body(&chunk)?).map_err(malformed)?);
            }
            Kind::EVENTS => {
                extend(&mut self.streams_of(&chunk)?.events, chunk)?;
                self.index.sizes.events += size;
            }
            Kind::NOTES => {
                extend(&mut self.streams_of(&chunk)?.notes, chunk)?;
                self.index.sizes.notes += size;
            }
            Kind::PIECE => {
                let hash = PieceHash([label.subject, label.start]);
                self.index.pieces.entry(hash).or_insert(chunk);
                self.unclaimed.insert(hash, size);
            }
            Kind::FILES => {
                let files: Vec<StoredFile> = decode(&self.body(&chunk)?).map_err(malformed)?;
                files.into_iter().try_for_each(|file| self.add_file(file, &chunk))?;
            }
            Kind::BLOCK => {
                self.index.blocks.entry(label.subject).or_insert(chunk);
                self.index.sizes.snapshots += size;
            }
            Kind::SNAPSHOT_CONTENTS => {
                self.streams_of(&chunk)?.snapshot_contents = Some(chunk);
                self.index.sizes.snapshots += size;
            }
            Kind::SNAPSHOT => {
                let SnapshotRecord { place, size, begins_image } =
                    decode(&self.body(&chunk)?).map_err(malformed)?;
                let streams = self.streams_of(&chunk)?;
                let contents = streams
                    .snapshot_contents
                    .take()
                    .ok_or(chunk.damaged("a snapshot lacks its contents"))?;
                streams.snapshots.push(Snapshot { place, size, begins_image, contents });
            }
            Kind::LOSS => {
                let loss = decode(&self.body(&chunk)?).map_err(malformed)?;
                self.streams_of(&chunk)?.loss = Some(loss);
            }
            Kind::WARNING => {
                let warning = decode(&self.body(&chunk)?).map_err(malformed)?;
                self.index.warnings.push(warning);
            }
            Kind::EXPOSURE => {
                let exposure = decode(&self.body(&chunk)?).map_err(malformed)?;
                self.index.exposures.push(exposure);
            }
            Kind::OUTCOME if label.start != chunk.offset => {
                return Err(chunk.damaged("chunks were added or removed before the last one"));
            }
            Kind::OUTCOME => {
                self.index.outcome = Some(decode(&self.body(&chunk)?).map_err(malformed)?);
            }
            Kind(kind) if kind & Kind::OPTIONAL != 0 => {}
            Kind(kind) => return Err(Error::UnknownChunk(kind)),
        }
        Ok(())
    }

    fn add_file(&mut self, file: StoredFile, chunk: &Located) -> Result<(), Error> {
        let contents = &file.contents;
        let is_present = |piece: &super::Piece| {
            let size = self.index.pieces.get(&piece.hash).map(|piece| piece.header.size as usize);
            size == Some(contents.piece_size(piece.offset))
        };
        if !contents.is_well_formed() || !contents.pieces.iter().all(is_present) {
            return Err(chunk.damaged("a stored file is too large or lacks some of its contents"));
        }
        let sizes = contents.pieces.iter().filter_map(|piece| self.unclaimed.remove(&piece.hash));
        let size: u64 = sizes.sum();
        match file.role {
            Role::Mapped(id) => {
                self.index.sizes.mapped_files += size;
                self.index.mapped.entry(id).or_insert(self.index.files.len());
            }
            Role::Debug(_) => self.index.sizes.debug_files += size,
            Role::Source => self.index.sizes.sources += size,
        }
        self.index.files.push(file);
        Ok(())
    }

    fn streams_of(&mut self, chunk: &Located) -> Result<&mut Streams, Error> {
        let id = u32::try_from(chunk.header.label.image());
        let id = ImageId(id.map_err(|_| chunk.damaged("a chunk names no possible image"))?);
        if self.streams.len() >= limits::IMAGES && !self.streams.contains_key(&id) {
            return Err(Error::Limit("the number of processes"));
        }
        Ok(self.streams.entry(id).or_default())
    }

    fn spend(&mut self, chunk: &Located) -> Result<(), Error> {
        let left = self.budget.checked_sub(chunk.header.size.into());
        self.budget = left.ok_or(Error::Limit("how much its records may expand"))?;
        Ok(())
    }

    fn body(&mut self, chunk: &Located) -> Result<AlignedVec, Error> {
        self.spend(chunk)?;
        self.source.body(chunk)
    }

    /// The first and the last note of a batch.
    fn outer_notes(&mut self, Batch(chunk): &Batch) -> Result<(Note, Note), Error> {
        self.spend(chunk)?;
        let frames = self.source.frames(chunk, Stream::Notes)?;
        let [first, last] = [frames.iter().next(), frames.iter().last()]
            .map(|frame| decode::<Note>(frame?.record).ok());
        first.zip(last).ok_or(chunk.damaged("a note is malformed"))
    }

    /// Builds the tree. An image whose notes did not reach the file is left out.
    fn images(&mut self) -> Result<(), Error> {
        for (id, mut streams) in std::mem::take(&mut self.streams) {
            let Some(&opening) = streams.notes.first() else { continue };
            let (first, mut last) = self.outer_notes(&opening)?;
            if let [_, .., closing] = &streams.notes[..] {
                last = self.outer_notes(closing)?.1;
            }
            let NoteKind::Started(start) = first.kind else {
                return Err(opening.0.damaged("an image does not begin with its start"));
            };
            streams
                .snapshots
                .sort_by_key(|snapshot| (snapshot.place.position, !snapshot.begins_image));
            let image = Image {
                id,
                start: *start,
                first_position: first.position,
                start_time: first.time,
                ending: if let NoteKind::Ended(ending) = last.kind { Some(ending) } else { None },
                loss: streams.loss,
                last_position: last.position,
                last_time: last.time,
                children: Vec::new(),
                batches: streams.events,
                snapshots: streams.snapshots,
                notes: streams.notes.into_iter().map(|Batch(chunk)| NoteBatch(chunk)).collect(),
            };
            if image.parent() >= Some(id) {
                return Err(opening.0.damaged("an image comes from a later one"));
            }
            if let Some(parent) = image.parent().and_then(|id| self.index.images.get_mut(&id)) {
                parent.children.push(id);
            }
            self.index.images.insert(id, image);
        }
        Ok(())
    }
}

fn extend(batches: &mut Vec<Batch>, chunk: Located) -> Result<(), Error> {
    let label = chunk.header.label;
    if label.start != frame_count(batches) || label.count == 0 {
        return Err(chunk.damaged("a chunk does not follow on from the one before it"));
    }
    batches.push(Batch(chunk));
    Ok(())
}
