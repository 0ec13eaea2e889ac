//! Finding the first hit after a position, and the latest hit or move before one.
//!
//! Both skip what the history index shows to be quiet. Both begin on one thread, since a step ends
//! there, and then spread over the cores, each of which starts from a checkpoint.

mod backward;
mod forward;

use std::time::Duration;

pub use self::backward::latest;
pub use self::forward::first_hit;

/// How long a search runs before it takes more cores.
const ALONE: Duration = Duration::from_millis(20);
/// Replaying so many ticks takes longer than forking.
const WORTH_A_FORK: u64 = 1 << 22;
