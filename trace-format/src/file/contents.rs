//! The contents of stored files.
//!
//! A file is cut into pieces, and each piece is a chunk that is named by its hash. So equal contents
//! are stored once, threads can share out one file, and a chunk means the same in any trace.
//! A piece that is all zeros is left out, which keeps sparse files small.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

use super::limits;

/// The size of every piece of a file but the last.
pub const PIECE_SIZE: usize = 1 << 20;

/// The first 128 bits of the BLAKE3 hash of a piece, as little-endian words.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PieceHash(pub [u64; 2]);

impl PieceHash {
    /// The hash of a piece, or none if it is all zeros.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        // Unlike a search byte by byte, a fold over a block is vectorised.
        let blank = |block: &[u8]| block.iter().fold(0, |bits, byte| bits | byte) == 0;
        if bytes.chunks(4096).all(blank) {
            return None;
        }
        let hash = blake3::hash(bytes);
        Some(Self([0, 1].map(|index| u64::from_le_bytes(hash.as_bytes().as_chunks().0[index]))))
    }
}

/// One piece of a file that is not all zeros.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where it starts in the file: a multiple of [`PIECE_SIZE`].
    pub offset: u64,
    /// Names its chunk.
    pub hash: PieceHash,
}

/// What a file holds.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Its length.
    pub size: u64,
    /// In rising order. All else is zeros.
    pub pieces: Vec<Piece>,
}

impl Contents {
    /// Describes these bytes. Two files are equal if their descriptions are.
    pub fn of(bytes: &[u8]) -> Self {
        let piece = |(bytes, offset)| Some(Piece { offset, hash: PieceHash::of(bytes)? });
        let pieces = bytes.chunks(PIECE_SIZE).zip((0..).step_by(PIECE_SIZE)).filter_map(piece);
        Self { size: bytes.len() as u64, pieces: pieces.collect() }
    }

    /// A short name for the contents. Reading them from a trace checks that they deserve it.
    pub fn hash(&self) -> ContentHash {
        let mut hasher = blake3::Hasher::new();
        let words = |piece: &Piece| [piece.offset, piece.hash.0[0], piece.hash.0[1]];
        for word in std::iter::once(self.size).chain(self.pieces.iter().flat_map(words)) {
            hasher.update(&word.to_le_bytes());
        }
        ContentHash(hasher.finalize().into())
    }

    /// The length of the piece at this offset.
    pub fn piece_size(&self, offset: u64) -> usize {
        self.size.saturating_sub(offset).min(PIECE_SIZE as u64) as usize
    }

    /// Whether a reader will accept it.
    pub fn is_well_formed(&self) -> bool {
        let fits = |piece: &Piece| {
            piece.offset.is_multiple_of(PIECE_SIZE as u64) && piece.offset < self.size
        };
        self.size <= limits::FILE_SIZE
            && self.pieces.len() <= limits::FILE_PIECES
            && self.pieces.iter().all(fits)
            && self.pieces.is_sorted_by(|earlier, later| earlier.offset < later.offset)
    }
}

/// A hash of all of a file. It displays as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentHash(pub [u8; 32]);

impl fmt::Display for ContentHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from_bytes(self.0).fmt(out)
    }
}
