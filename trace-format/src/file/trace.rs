//! An open trace.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rkyv::util::AlignedVec;

use super::index::{self, Index};
use super::source::{Located, Source};
use super::{
    Batch, Chunk, Condition, Description, Error, Exposure, Frames, Image, MAGIC, NoteBatch,
    Outcome, PREAMBLE_SIZE, Piece, PieceHash, Sizes, StoredFile, Topics, VERSION, archive,
};
use crate::frame::{Stream, decode};
use crate::{FileId, ImageId, Note};

const WRITER_PATIENCE: Duration = Duration::from_secs(3);

/// A trace file, open for reading from any number of threads.
///
/// Events, notes and stored files are read and checked when they are asked for, so any such call
/// may find damage.
pub struct Trace {
    source: Source,
    description: Description,
    condition: Condition,
    index: Index,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Trace").field("condition", &self.condition).finish_non_exhaustive()
    }
}

impl Trace {
    /// Opens a trace, or the zip that holds one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_source(open_source(path.as_ref())?, false)
    }

    /// Like [`Trace::open`], but checks every checksum, so that [`Trace::condition`] is certain.
    pub fn open_checked(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_source(open_source(path.as_ref())?, true)
    }

    /// Opens a trace that is in memory, and checks every checksum.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::from_source(Source::Memory(bytes), true)
    }

    fn from_source(source: Source, thorough: bool) -> Result<Self, Error> {
        check_preamble(&source)?;
        let (mut index, condition) = index::build(&source, thorough)?;
        let description = index.description.take().ok_or(match condition {
            Condition::Damaged { offset, cause } => Error::Damaged { offset, cause },
            _ => Error::CutShort { offset: PREAMBLE_SIZE },
        })?;
        Ok(Self { source, description, condition, index })
    }

    /// What was recorded, and how.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Whether the file is all that was written. In a whole file, images may still have been lost.
    pub fn condition(&self) -> Condition {
        self.condition
    }

    /// How the command ended, if the file goes that far.
    pub fn outcome(&self) -> Option<Outcome> {
        self.index.outcome
    }

    /// What the supervisor had to say, such as that a mapped file changed. Engines warn in notes.
    pub fn warnings(&self) -> &[String] {
        &self.index.warnings
    }

    /// The masked variables whose values are in the trace all the same.
    pub fn exposures(&self) -> &[Exposure] {
        &self.index.exposures
    }

    /// What takes the space.
    pub fn sizes(&self) -> Sizes {
        self.index.sizes
    }

    /// Every image, by rising id, so parents come first.
    pub fn images(&self) -> impl DoubleEndedIterator<Item = &Image> + ExactSizeIterator + Clone {
        self.index.images.values()
    }

    /// The images whose parents are not in the trace: as a rule, the command alone.
    pub fn roots(&self) -> impl DoubleEndedIterator<Item = &Image> {
        let is_present = |id| self.index.images.contains_key(&id);
        self.images().filter(move |image| !image.parent().is_some_and(is_present))
    }

    /// The image with this id.
    pub fn image(&self, id: ImageId) -> Result<&Image, Error> {
        self.index.images.get(&id).ok_or(Error::NoSuchImage(id))
    }

    /// The notes of an image, in order. They are decompressed as the iterator reaches them.
    pub fn notes(&self, id: ImageId) -> impl Iterator<Item = Result<Note, Error>> {
        self.notes_about(id, Topics::all())
    }

    /// Those of [`Trace::notes`] that are about any of these topics.
    pub fn notes_about(
        &self,
        id: ImageId,
        topics: Topics,
    ) -> impl Iterator<Item = Result<Note, Error>> {
        let batches = self.image(id).map_or(&[][..], |image| &image.notes);
        let notes =
            batches.iter().filter(move |batch| batch.may_cover(topics)).flat_map(move |batch| {
                match self.read_notes(batch) {
                    Ok(notes) => {
                        notes.into_iter().filter(|note| topics.cover(note)).map(Ok).collect()
                    }
                    Err(error) => vec![Err(error)],
                }
            });
        self.image(id).err().map(Err).into_iter().chain(notes)
    }

    /// Reads a batch of the notes of an image.
    pub fn read_notes(&self, NoteBatch(chunk): &NoteBatch) -> Result<Vec<Note>, Error> {
        let note = |record| decode(record).map_err(|_| chunk.damaged("a note is malformed"));
        self.source.frames(chunk, Stream::Notes)?.iter().map(|frame| note(frame.record)).collect()
    }

    /// The batch of an image's events with this index, or none past the last.
    pub fn events(&self, id: ImageId, batch: usize) -> Result<Option<Frames>, Error> {
        self.image(id)?.batches.get(batch).map(|batch| self.read_batch(batch)).transpose()
    }

    pub(super) fn source(&self) -> &Source {
        &self.source
    }

    pub(super) fn block(&self, number: u32) -> Option<&Located> {
        self.index.blocks.get(&number.into())
    }

    pub(super) fn read_block(&self, number: u32) -> Result<AlignedVec, Error> {
        self.source.body(
            self.block(number)
                .ok_or_else(|| io::Error::other("the snapshot belongs to another trace"))?,
        )
    }

    /// The pages that snapshots hold, a block at a time.
    pub fn snapshot_pages(&self) -> impl Iterator<Item = Result<AlignedVec, Error>> {
        self.index.blocks.values().map(|block| self.source.body(block))
    }

    /// Reads a batch of the events of an image.
    pub fn read_batch(&self, batch: &Batch) -> Result<Frames, Error> {
        self.source.frames(&batch.0, Stream::Events)
    }

    /// Every stored file: mapped files, debug files and sources.
    pub fn files(&self) -> &[StoredFile] {
        &self.index.files
    }

    /// The mapped file that events name by this id.
    pub fn file(&self, id: FileId) -> Option<&StoredFile> {
        self.index.mapped.get(&id).map(|&position| &self.index.files[position])
    }

    /// Streams a stored file into `out`, zeros and all.
    pub fn write_file(&self, file: &StoredFile, out: &mut impl Write) -> Result<(), Error> {
        let mut written = 0;
        for piece in &file.contents.pieces {
            io::copy(&mut io::repeat(0).take(piece.offset.saturating_sub(written)), out)?;
            let bytes = self.read_piece(piece)?;
            out.write_all(&bytes)?;
            written = piece.offset + bytes.len() as u64;
        }
        io::copy(&mut io::repeat(0).take(file.contents.size.saturating_sub(written)), out)?;
        Ok(())
    }

    /// Makes the empty file or memfd `out` a copy of a stored file. It keeps the holes, and shares
    /// a large file out among the cores.
    pub fn fill_file(&self, file: &StoredFile, out: &File) -> Result<(), Error> {
        const PIECES_WORTH_A_THREAD: usize = 2;
        let pieces = &file.contents.pieces;
        out.set_len(file.contents.size)?;
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(piece) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                out.write_all_at(&self.read_piece(piece)?, piece.offset)?;
            }
            Ok(())
        };
        let threads = match pieces.len() / PIECES_WORTH_A_THREAD {
            0 | 1 => 1,
            useful => useful.min(thread::available_parallelism().map_or(1, NonZero::get)),
        };
        thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            helpers.into_iter().fold(work(), |result, helper| {
                result.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }

    /// The bytes of one piece of a stored file, checked against its hash.
    pub fn read_piece(&self, piece: &Piece) -> Result<AlignedVec, Error> {
        let chunk = self.locate(piece)?;
        let bytes = self.source.body(chunk)?;
        if PieceHash::of(&bytes) != Some(piece.hash) {
            return Err(chunk.damaged("a stored file does not match its hash"));
        }
        Ok(bytes)
    }

    fn locate(&self, piece: &Piece) -> Result<&Located, Error> {
        let foreign = || io::Error::other("the stored file belongs to another trace").into();
        self.index.pieces.get(&piece.hash).ok_or_else(foreign)
    }

    /// The chunk of a piece, to be copied into another trace.
    pub fn piece_chunk(&self, piece: &Piece) -> Result<Chunk, Error> {
        self.source.chunk(self.locate(piece)?)
    }

    /// The chunk of a batch, to be copied into another trace.
    pub fn batch_chunk(&self, batch: &Batch) -> Result<Chunk, Error> {
        self.source.chunk(&batch.0)
    }
}

fn open_source(path: &Path) -> Result<Source, Error> {
    // Opening a named pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(Error::NotATrace);
    }
    let file = File::open(path)?;
    await_writer(&file);
    let mut start = [0; archive::MAGIC.len()];
    if file.read_exact_at(&mut start, 0).is_ok() && start == archive::MAGIC {
        return Ok(Source::Memory(archive::extract(file)?));
    }
    Ok(Source::File(file))
}

/// A command that is killed is gone before its trace is finished. The supervisor holds a lock
/// until then. If that lasts, the command is still running, and the trace is read as it stands.
fn await_writer(file: &File) {
    let deadline = Instant::now() + WRITER_PATIENCE;
    while matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        && Instant::now() < deadline
    {
        thread::sleep(Duration::from_millis(5));
    }
}

fn check_preamble(source: &Source) -> Result<(), Error> {
    let mut preamble = [0; PREAMBLE_SIZE as usize];
    let length = source.length()?.min(PREAMBLE_SIZE) as usize;
    source.read(0, &mut preamble[..length])?;
    let word = |index: usize| u32::from_le_bytes(preamble.as_chunks().0[index]);
    let has_magic = length > 0 && MAGIC.starts_with(&preamble[..length.min(MAGIC.len())]);
    let damaged = |offset, cause| Err(Error::Damaged { offset, cause });
    match (has_magic, word(2), word(2) == !word(3)) {
        (false, VERSION, true) => damaged(0, "its first bytes are wrong"),
        (false, ..) => Err(Error::NotATrace),
        _ if length < preamble.len() => Err(Error::CutShort { offset: 0 }),
        (true, VERSION, true) => Ok(()),
        (true, version, true) if version > VERSION => Err(Error::NewerVersion(version)),
        _ => damaged(8, "its version is wrong, or is that of a newer format"),
    }
}
