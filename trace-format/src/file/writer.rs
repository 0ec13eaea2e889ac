//! Appends chunks to a trace.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use super::chunk::{HEADER_SIZE, Kind, Label, Record, serialize};
use super::snapshot::SnapshotRecord;
use super::{
    Chunk, Contents, Description, Encoder, Exposure, Loss, MAGIC, Outcome, PREAMBLE_SIZE,
    PieceHash, Role, SnapshotPlace, StoredFile, VERSION, directory,
};
use crate::ImageId;
use crate::frame::Stream;

/// Writes a trace. After any error, what was written is still a trace, and no more may be added.
///
/// The caller keeps the order: a file before the events that map it, and events before the notes
/// that were logged after them.
pub struct Writer<W> {
    out: W,
    offset: u64,
    encoder: Encoder,
    pieces: HashSet<PieceHash>,
    /// How many frames each stream has had, by the kind and image of its chunks.
    frame_counts: HashMap<(u32, u64), u64>,
    /// The offset of the last directory, or zero, and the headers since then.
    directory: u64,
    unlisted: Vec<[u8; HEADER_SIZE]>,
}

impl<W: Write> Writer<W> {
    /// Begins a trace.
    pub fn new(mut out: W, description: &Description) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &(!VERSION).to_le_bytes()].concat())?;
        let mut writer = Self {
            out,
            offset: PREAMBLE_SIZE,
            encoder: Encoder::new()?,
            pieces: HashSet::new(),
            frame_counts: HashMap::new(),
            directory: 0,
            unlisted: Vec::new(),
        };
        writer.record(Label::of(Kind::DESCRIPTION), description)?;
        Ok(writer)
    }

    /// Adds a chunk that was made elsewhere, unless it is a piece that the trace has.
    pub fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        if chunk.piece_hash().is_some_and(|hash| !self.pieces.insert(hash)) {
            return Ok(());
        }
        let label = chunk.header.label;
        if label.count > 0 {
            let count = self.frame_counts.entry((label.kind.0, label.image())).or_default();
            *count += u64::from(label.count);
        }
        self.write(chunk)?;
        self.unlisted.push(chunk.header.to_bytes());
        if self.unlisted.len() == directory::ENTRIES { self.list() } else { Ok(()) }
    }

    fn list(&mut self) -> io::Result<()> {
        let label = Label { subject: self.directory, ..Label::of(Kind::DIRECTORY) };
        let chunk = self.encoder.encode(label, self.unlisted.as_flattened())?;
        self.unlisted.clear();
        self.directory = self.offset;
        self.write(&chunk)
    }

    fn write(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.offset += chunk.header.chunk_size();
        self.out.write_all(chunk.as_bytes())
    }

    /// Adds one batch of whole frames to a stream of an image.
    pub fn frames(&mut self, image: ImageId, stream: Stream, frames: &[u8]) -> io::Result<()> {
        self.batch(Label::of_image(Kind::of_stream(stream), image), stream, frames)
    }

    /// Adds a snapshot whose blocks have all been appended. See [`Snapshot`](super::Snapshot).
    pub fn snapshot(
        &mut self,
        contents: &Chunk,
        place: SnapshotPlace,
        size: u64,
        begins_image: bool,
    ) -> io::Result<()> {
        self.append(contents)?;
        let label = Label { kind: Kind::SNAPSHOT, ..contents.header.label };
        self.record(label, &SnapshotRecord { place, size, begins_image })
    }

    /// Stores a file that is in memory.
    pub fn file(&mut self, role: Role, path: &[u8], bytes: &[u8]) -> io::Result<()> {
        let contents = Contents::of(bytes);
        for piece in &contents.pieces {
            let bytes = &bytes[piece.offset as usize..][..contents.piece_size(piece.offset)];
            let chunk = self.encoder.piece(piece.hash, bytes)?;
            self.append(&chunk)?;
        }
        self.file_record(StoredFile { role, path: path.to_vec(), contents })
    }

    /// Names a file whose pieces have all been appended.
    pub fn file_record(&mut self, file: StoredFile) -> io::Result<()> {
        self.record(Label::of(Kind::FILES), &vec![file])
    }

    /// Says why an image did not end by itself.
    pub fn loss(&mut self, image: ImageId, loss: Loss) -> io::Result<()> {
        self.record(Label::of_image(Kind::LOSS, image), &loss)
    }

    /// Adds something that whoever opens the trace should know.
    pub fn warning(&mut self, text: &str) -> io::Result<()> {
        self.record(Label::of(Kind::WARNING), &text.to_owned())
    }

    /// Says that the value of a masked variable is in the chunks that follow.
    pub fn exposure(&mut self, exposure: &Exposure) -> io::Result<()> {
        self.record(Label::of(Kind::EXPOSURE), exposure)
    }

    /// Adds a chunk of a kind of the caller's own, which readers that do not know it skip.
    pub fn optional(&mut self, kind: u16, body: &[u8]) -> io::Result<()> {
        let chunk = self.encoder.encode(Label::of(Kind(Kind::OPTIONAL | u32::from(kind))), body)?;
        self.append(&chunk)
    }

    /// Passes on what `out` has buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Writes the last chunk. Without an outcome the trace is left as one that was cut short.
    pub fn finish(mut self, outcome: Option<Outcome>) -> io::Result<W> {
        if let Some(outcome) = outcome {
            if self.directory != 0 {
                self.list()?;
            }
            let label =
                Label { subject: self.directory, start: self.offset, ..Label::of(Kind::OUTCOME) };
            let chunk = self.encoder.encode(label, &serialize(&outcome)?)?;
            self.write(&chunk)?;
        }
        self.flush()?;
        Ok(self.out)
    }

    fn batch(&mut self, label: Label, stream: Stream, frames: &[u8]) -> io::Result<()> {
        if frames.is_empty() {
            return Ok(());
        }
        let start = self.frame_counts.get(&(label.kind.0, label.image())).copied().unwrap_or(0);
        let chunk = self.encoder.encode_frames(Label { start, ..label }, stream, frames)?;
        self.append(&chunk)
    }

    fn record(&mut self, label: Label, record: &impl Record) -> io::Result<()> {
        let chunk = self.encoder.encode(label, &serialize(record)?)?;
        self.append(&chunk)
    }
}
