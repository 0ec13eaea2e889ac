//! What the engine sends to the supervisor.

mod channel;
mod ending;
mod journal;
mod quick;
mod ring;

pub use channel::Channel;
pub use journal::Journal;
