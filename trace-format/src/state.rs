//! What a snapshot holds besides the contents of memory.

use alloc::vec::Vec;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Mapping, Registers, ThreadId};

/// The mappings and threads of an image at one moment.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct ImageState {
    /// In rising order.
    pub mappings: Vec<Mapping>,
    /// The thread whose pc is that of the position.
    pub running: ThreadId,
    /// Every live thread.
    pub threads: Vec<(ThreadId, Registers)>,
}
