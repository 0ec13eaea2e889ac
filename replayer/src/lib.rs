//! Checkpoints, seeking and searching over sandboxed replay workers. See `docs/time-travel.md`.
//!
//! A [`Replay`] moves through one image in both directions. [`replay_tree`] runs every image once.

#![deny(unsafe_code)]

mod background;
mod checkpoints;
mod count;
pub mod detour;
mod divergence;
mod error;
mod events;
mod index;
mod motion;
mod origin;
mod output;
mod replay;
mod search;
mod snapshots;
mod timeline;
mod tree;
mod view;
mod worker;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backspool_replay_engine::condition::{Condition, Observed, Operation, Operator};
pub use backspool_replay_engine::probes::*;
pub use backspool_replay_engine::protocol::{Behaviour, Failure, Invalid, Mismatch, Output};
pub use backspool_replay_engine::walk;
pub use divergence::Divergence;
pub use error::{Error, Result, WorkerFault};
pub use events::NearbyEvent;
pub use motion::{Control, Direction, Stop};
pub use replay::{Replay, Statistics};
pub use tree::{OutputSink, replay_tree};
pub use worker::Usage;

/// What a [`Replay`] may use. Settings change its speed, and never its answers.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The bytes that checkpoints may take, beyond one copy of the program's memory.
    pub memory_budget: u64,
    /// How many workers a search runs at once.
    pub parallelism: usize,
    /// Whether to start from the snapshots that were taken while recording.
    pub use_snapshots: bool,
    /// Whether to work in the background, on checkpoints and a history index with which searches
    /// skip what cannot hit.
    pub use_index: bool,
    /// Where the history index is kept between sessions, if anywhere.
    pub index_folder: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let parallelism = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            memory_budget: 2 << 30,
            parallelism,
            use_snapshots: true,
            use_index: true,
            index_folder: index::default_folder(),
        }
    }
}

/// Locks even after a panic elsewhere, so that workers are still cleaned up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
