//! Why a replay cannot go on.

/// The result of anything that replays.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a replay cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The worker could not be started, or was lost.
    #[error("the replay worker failed: {0}")]
    Worker(String),
}
