//! What a trace may hold. Each limit is far above real use, and a reader refuses what passes it.

/// The size of a chunk's body once it is decompressed.
pub const CHUNK_SIZE: usize = 16 << 20;
/// Chunks in one trace.
pub const CHUNKS: usize = 1 << 24;
/// Images in one trace.
pub const IMAGES: usize = 1 << 21;
/// The length of a stored file, holes included.
pub const FILE_SIZE: u64 = 1 << 44;
/// The pieces of a stored file that are not all zeros, which makes 16 GiB.
pub const FILE_PIECES: usize = 1 << 14;
/// The length of a trace that is opened inside a zip, where it has to be held in memory.
pub const ZIPPED_SIZE: u64 = 4 << 30;

/// How many bytes opening a file of this length may decompress.
pub fn opening_budget(file_length: u64) -> u64 {
    file_length.saturating_mul(64).saturating_add(64 << 20)
}
