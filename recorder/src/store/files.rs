//! Puts the contents of one file into the trace, from the cache or by compressing it on all cores.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;

use backspool_trace_format::file::{
    Chunk, Contents, Encoder, PIECE_SIZE, Piece, PieceHash, Role, StoredFile, limits,
};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use super::cache::{Cache, NewEntry};
use super::{Sink, Version};

/// More threads than this would take the cores from the guests.
const MAX_THREADS: usize = 4;

pub struct FileStore {
    pub sink: Sink,
    pub cache: Cache,
}

/// What the threads that compress one file share.
struct Progress {
    next_offset: u64,
    pieces: Vec<Piece>,
    entry: Option<NewEntry>,
}

impl FileStore {
    /// Stores a file that was at `version`, and returns the version that it has afterwards.
    pub fn store(
        &self,
        encoder: &mut Encoder,
        role: Role,
        path: &Path,
        file: &File,
        version: Version,
    ) -> io::Result<Version> {
        if version.size > limits::FILE_SIZE {
            return Err(Errno::EFBIG.into());
        }
        let mut after = version;
        let pieces = match self.copy_cached(version) {
            Some(pieces) => pieces,
            None => {
                let Progress { mut pieces, entry, .. } = self.compress(encoder, file, version)?;
                after = Version::of(&file.metadata()?);
                if let Some(entry) = entry.filter(|_| after == version) {
                    self.cache.commit(entry);
                }
                pieces.sort_by_key(|piece| piece.offset);
                pieces
            }
        };
        let (path, contents) =
            (path.as_os_str().as_bytes().to_vec(), Contents { size: version.size, pieces });
        self.sink.write(|writer| writer.file_record(StoredFile { role, path, contents }));
        Ok(after)
    }

    fn append(&self, offset: u64, chunk: &Chunk) -> Option<Piece> {
        let hash = chunk.piece_hash()?;
        self.sink.write(|writer| writer.append(chunk));
        Some(Piece { offset, hash })
    }

    fn copy_cached(&self, version: Version) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        for item in self.cache.pieces(version)? {
            let (offset, chunk) = item.ok()?;
            pieces.push(self.append(offset, &chunk)?);
        }
        pieces.sort_by_key(|piece| piece.offset);
        let contents = Contents { size: version.size, pieces };
        contents.is_well_formed().then_some(contents.pieces)
    }

    fn compress(
        &self,
        encoder: &mut Encoder,
        file: &File,
        version: Version,
    ) -> io::Result<Progress> {
        let entry = self.cache.new_entry(version, file);
        let progress = Mutex::new(Progress { next_offset: 0, pieces: Vec::new(), entry });
        let threads = match (version.size as usize).div_ceil(PIECE_SIZE) {
            0 | 1 => 1,
            pieces => pieces.min(thread::available_parallelism().map_or(1, NonZero::get)),
        };
        let work = |encoder: &mut Encoder| self.compress_pieces(encoder, file, version, &progress);
        thread::scope(|scope| {
            // With too few threads to be had, it only takes longer.
            let helper =
                |_| thread::Builder::new().spawn_scoped(scope, || work(&mut Encoder::new()?));
            let helpers: Vec<_> = (1..threads.min(MAX_THREADS)).flat_map(helper).collect();
            helpers.into_iter().fold(work(encoder), |result, helper| {
                result.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })?;
        Ok(progress.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn compress_pieces(
        &self,
        encoder: &mut Encoder,
        file: &File,
        version: Version,
        progress: &Mutex<Progress>,
    ) -> io::Result<()> {
        let lock = || progress.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = vec![0; (version.size as usize).min(PIECE_SIZE)];
        loop {
            let offset = {
                let mut progress = lock();
                let offset = next_piece_with_data(file, progress.next_offset);
                progress.next_offset = offset.saturating_add(PIECE_SIZE as u64);
                offset
            };
            if offset >= version.size {
                return Ok(());
            }
            let bytes = &mut buffer[..(version.size - offset).min(PIECE_SIZE as u64) as usize];
            file.read_exact_at(bytes, offset)?;
            let Some(hash) = PieceHash::of(bytes) else { continue };
            self.sink.look_for_secrets(bytes, None);
            let chunk = encoder.piece(hash, bytes)?;
            let piece = self.append(offset, &chunk);
            let mut progress = lock();
            progress.pieces.extend(piece);
            progress.entry = progress.entry.take().and_then(|entry| entry.add(offset, &chunk));
            if progress.pieces.len() > limits::FILE_PIECES {
                return Err(io::Error::other("it holds more than the limit of 16 GiB"));
            }
            if !self.sink.is_open() {
                return Err(io::Error::other("the trace is closed"));
            }
        }
    }
}

/// Skips the holes of a sparse file, without moving an offset that the guest may share.
fn next_piece_with_data(file: &File, offset: u64) -> u64 {
    const WORTH_ASKING: u64 = 16 << 20;
    if !(WORTH_ASKING..=limits::FILE_SIZE).contains(&offset) {
        return offset;
    }
    let Ok(own) = crate::system::reopen(file) else { return offset };
    match lseek(&own, offset as i64, Whence::SeekData) {
        Ok(data) => data as u64 - data as u64 % PIECE_SIZE as u64,
        Err(Errno::ENXIO) => u64::MAX,
        Err(_) => offset,
    }
}
