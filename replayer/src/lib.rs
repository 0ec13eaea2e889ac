//! Checkpoints, seeking and searching over sandboxed replay workers. See `docs/replay.md`.

mod error;
mod motion;
mod replay;

pub use backspool_replay_engine::condition::{Condition, Operation, Operator};
pub use backspool_replay_engine::probes::*;
pub use error::{Error, Result};
pub use motion::{Control, Direction, Output, Stop};
pub use replay::Replay;
