//! A copy of a replay that leaves the trace, to see what would have happened.

pub use backspool_replay_engine::detour::*;
use backspool_replay_engine::protocol::MAX_PIECE_SIZE;
use backspool_trace_format::{Address, Registers, Span, ThreadId};

use crate::Result;
use crate::worker::Worker;

/// An image whose threads run as the caller says, and whose events the caller invents.
///
/// It stays in the sandbox, and nothing that it does is a fact about the recording.
pub struct Detour(pub(crate) Worker);

impl Detour {
    /// A copy that goes its own way.
    pub fn fork(&self) -> Result<Self> {
        self.0.fork().map(Self)
    }

    /// Applies the leg's events, and runs.
    pub fn go(&mut self, leg: Leg) -> Result<LegEnd> {
        self.0.take_leg(leg)
    }

    /// Every live thread.
    pub fn threads(&self) -> Result<Vec<(ThreadId, Registers)>> {
        Ok(self.0.describe()?.threads)
    }

    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    pub fn read_memory(&self, address: Address, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        for piece in bytes.chunks_mut(MAX_PIECE_SIZE as usize) {
            let read = self.0.read(Span::new(address + done as u64, piece.len() as u64))?;
            piece[..read.len()].copy_from_slice(&read);
            done += read.len();
            if read.len() < piece.len() {
                break;
            }
        }
        Ok(done)
    }
}
