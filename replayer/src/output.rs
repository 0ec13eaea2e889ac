//! The output that forward motions have passed, until it is taken.

use std::collections::VecDeque;

use crate::Output;

/// Output that nobody takes is dropped, oldest first, beyond so many bytes.
const MAX_KEPT_OUTPUT: usize = 8 << 20;

/// About how much memory a piece takes.
pub fn size_in_memory(piece: &Output) -> usize {
    piece.bytes.len() + size_of::<Output>()
}

/// The latest output.
#[derive(Default)]
pub struct KeptOutput {
    /// The pieces, oldest first.
    pub pieces: VecDeque<Output>,
    size: usize,
}

impl KeptOutput {
    /// Adds a piece.
    pub fn push(&mut self, piece: Output) {
        self.size += size_in_memory(&piece);
        self.pieces.push_back(piece);
        while self.size > MAX_KEPT_OUTPUT {
            self.size -= self.pieces.pop_front().as_ref().map_or(self.size, size_in_memory);
        }
    }
}
