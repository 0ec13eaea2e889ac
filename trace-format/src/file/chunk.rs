//! One chunk: a header that can be checked by itself, and a zstd frame.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read};

use rkyv::api::high::HighSerializer;
use rkyv::rancor::Failure;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{Block, PieceHash, SnapshotContents, Topics, limits};
use crate::ImageId;
use crate::frame::Stream;

pub(super) const HEADER_SIZE: usize = 40;
const CHECKED_SIZE: usize = HEADER_SIZE - 4;
/// Incompressible data grows by far less than this.
const MAX_STORED_SIZE: usize = limits::CHUNK_SIZE + (limits::CHUNK_SIZE >> 6);
const COMPRESSION_LEVEL: i32 = 1;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kind(pub u32);

impl Kind {
    /// A reader that does not know a kind with this bit skips the chunk.
    pub const OPTIONAL: u32 = 1 << 31;

    pub const DESCRIPTION: Self = Self(1);
    pub const EVENTS: Self = Self(2);
    pub const NOTES: Self = Self(3);
    pub const PIECE: Self = Self(4);
    pub const FILES: Self = Self(5);
    pub const BLOCK: Self = Self(6);
    pub const SNAPSHOT: Self = Self(7);
    pub const LOSS: Self = Self(8);
    pub const WARNING: Self = Self(9);
    pub const OUTCOME: Self = Self(10);
    pub const EXPOSURE: Self = Self(11);
    pub const SNAPSHOT_CONTENTS: Self = Self(12);
    pub const DIRECTORY: Self = Self(Self::OPTIONAL | 13);

    pub fn of_stream(stream: Stream) -> Self {
        match stream {
            Stream::Events => Self::EVENTS,
            Stream::Notes => Self::NOTES,
        }
    }
}

/// What a chunk is about. The kind gives each field its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label {
    pub kind: Kind,
    /// How many frames it holds.
    pub count: u32,
    /// The image, the first half of a piece's hash, or the offset of the last directory.
    pub subject: u64,
    /// The number of the first frame, or the second half of a piece's hash.
    pub start: u64,
}

impl Label {
    pub fn of(kind: Kind) -> Self {
        Self { kind, count: 0, subject: 0, start: 0 }
    }

    pub fn of_image(kind: Kind, image: ImageId) -> Self {
        Self { subject: image.0.into(), ..Self::of(kind) }
    }

    /// The image, without the topics that a chunk of notes has above it.
    pub fn image(&self) -> u64 {
        if self.kind == Kind::NOTES { (self.subject as u32).into() } else { self.subject }
    }

    /// The topics that a chunk of notes may have.
    pub fn topics(&self) -> Topics {
        !Topics::from_bits_truncate((self.subject >> u32::BITS) as u32)
    }

    fn with_topics(self, topics: Topics) -> Self {
        Self { subject: self.image() | u64::from((!topics).bits()) << u32::BITS, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub label: Label,
    pub stored_size: u32,
    pub size: u32,
    pub checksum: u32,
}

fn checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

impl Header {
    pub fn to_bytes(self) -> [u8; HEADER_SIZE] {
        let Label { kind, count, subject, start } = self.label;
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let sizes = pair(self.stored_size, self.size);
        let words = [pair(kind.0, count), subject, start, sizes, self.checksum.into()];
        let mut bytes = [0; HEADER_SIZE];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        let own_checksum = checksum(&bytes[..CHECKED_SIZE]);
        bytes[CHECKED_SIZE..].copy_from_slice(&own_checksum.to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8; HEADER_SIZE]) -> Result<Self, &'static str> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let half = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        if half(9) != checksum(&bytes[..CHECKED_SIZE]) {
            return Err("a chunk's header does not match its checksum");
        }
        let label = Label { kind: Kind(half(0)), count: half(1), subject: word(1), start: word(2) };
        let header = Self { label, stored_size: half(6), size: half(7), checksum: half(8) };
        if header.size as usize > limits::CHUNK_SIZE
            || header.stored_size as usize > MAX_STORED_SIZE
        {
            return Err("a chunk is larger than the limit of 16 MiB");
        }
        Ok(header)
    }

    /// The room that the chunk takes in the file.
    pub fn chunk_size(&self) -> u64 {
        HEADER_SIZE as u64 + u64::from(self.stored_size)
    }
}

/// A chunk as it is stored, whose checksums hold.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub(super) header: Header,
    bytes: Vec<u8>,
}

impl Chunk {
    /// Checks `bytes`, which are a header and all of its body.
    pub(super) fn check(header: Header, bytes: Vec<u8>) -> Result<Self, &'static str> {
        let (start, body) = bytes.split_at(HEADER_SIZE);
        let intact = start == header.to_bytes() && checksum(body) == header.checksum;
        intact.then_some(Self { header, bytes }).ok_or("a chunk does not match its checksum")
    }

    /// Reads back what [`Chunk::as_bytes`] gave.
    pub fn read_from(reader: &mut impl Read) -> io::Result<Self> {
        let mut start = [0; HEADER_SIZE];
        reader.read_exact(&mut start)?;
        let header = Header::parse(&start).map_err(io::Error::other)?;
        let mut bytes = vec![0; header.chunk_size() as usize];
        bytes[..HEADER_SIZE].copy_from_slice(&start);
        reader.read_exact(&mut bytes[HEADER_SIZE..])?;
        Self::check(header, bytes).map_err(io::Error::other)
    }

    /// The header and the compressed body.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The hash of its bytes, if it holds a piece of a file.
    pub fn piece_hash(&self) -> Option<PieceHash> {
        let label = self.header.label;
        (label.kind == Kind::PIECE).then_some(PieceHash([label.subject, label.start]))
    }

    pub(super) fn decompress(&self) -> Result<AlignedVec, &'static str> {
        let mut body = AlignedVec::with_capacity(self.header.size as usize);
        body.resize(self.header.size as usize, 0);
        thread_local! {
            /// Making one runs `cpuid`, which in a virtual machine takes longer than a small chunk.
            static CONTEXT: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
        }
        let stored = &self.bytes[HEADER_SIZE..];
        match CONTEXT.with_borrow_mut(|context| context.decompress(&mut body[..], stored)) {
            Ok(size) if size == body.len() => Ok(body),
            _ => Err("a chunk does not decompress to its stated size"),
        }
    }
}

/// A value that can be stored as an rkyv record.
pub trait Record:
    for<'a> rkyv::Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Failure>>
{
}

impl<T> Record for T where
    T: for<'a> rkyv::Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Failure>>
{
}

pub(super) fn serialize(record: &impl Record) -> io::Result<AlignedVec> {
    rkyv::to_bytes::<Failure>(record).map_err(|_| io::Error::other("a record is too large"))
}

/// Compresses chunks. Each thread that makes chunks has its own.
pub struct Encoder {
    compressor: zstd::bulk::Compressor<'static>,
}

impl Encoder {
    /// Sets up a compressor.
    pub fn new() -> io::Result<Self> {
        Ok(Self { compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)? })
    }

    /// A piece of a file, with the hash that [`PieceHash::of`] gave for it.
    pub fn piece(&mut self, hash: PieceHash, bytes: &[u8]) -> io::Result<Chunk> {
        let [subject, start] = hash.0;
        self.encode(Label { subject, start, ..Label::of(Kind::PIECE) }, bytes)
    }

    /// Pages of snapshots.
    pub fn block(&mut self, block: &Block) -> io::Result<Chunk> {
        self.encode(Label { subject: block.number.into(), ..Label::of(Kind::BLOCK) }, &block.bytes)
    }

    /// What [`Writer::snapshot`](super::Writer::snapshot) takes.
    pub fn snapshot_contents(
        &mut self,
        image: ImageId,
        contents: &SnapshotContents,
    ) -> io::Result<Chunk> {
        self.encode(Label::of_image(Kind::SNAPSHOT_CONTENTS, image), &serialize(contents)?)
    }

    /// Whole frames of one stream of an image, which has had `first` frames before them.
    pub fn frames(
        &mut self,
        image: ImageId,
        stream: Stream,
        first: u64,
        frames: &[u8],
    ) -> io::Result<Chunk> {
        let kind = Kind::of_stream(stream);
        self.encode_frames(Label { start: first, ..Label::of_image(kind, image) }, stream, frames)
    }

    pub(super) fn encode_frames(
        &mut self,
        mut label: Label,
        stream: Stream,
        frames: &[u8],
    ) -> io::Result<Chunk> {
        let count = super::frames::count(frames, stream).map_err(io::Error::other)?;
        let mut body = Cow::from(frames);
        if stream == Stream::Notes {
            label = label.with_topics(super::frames::topics(frames));
            super::frames::subtract_counters(body.to_mut());
        }
        self.encode(Label { count, ..label }, &body)
    }

    pub(super) fn encode(&mut self, label: Label, body: &[u8]) -> io::Result<Chunk> {
        if body.len() > limits::CHUNK_SIZE {
            return Err(io::Error::other("a chunk would pass the limit of 16 MiB"));
        }
        let stored = self.compressor.compress(body)?;
        let (stored_size, size) = (stored.len() as u32, body.len() as u32);
        let header = Header { label, stored_size, size, checksum: checksum(&stored) };
        Ok(Chunk { header, bytes: [&header.to_bytes()[..], &stored].concat() })
    }
}
