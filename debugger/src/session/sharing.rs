//! Several users of one trace or dump.

use backspool_replayer::Control;
use backspool_trace_format::file::Role;

use super::{OpenDump, Session, Subject};
use crate::values::Cache;

/// About how many bytes a session and its siblings hold between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// Programs, libraries and what has been read from them.
    pub files: u64,
    /// Checkpoints, which can be given up.
    pub checkpoints: u64,
}

impl Footprint {
    /// All of it.
    pub fn total(self) -> u64 {
        self.files.saturating_add(self.checkpoints)
    }
}

impl Session {
    /// Another user's session of the same process. It shares the symbols, checkpoints and index,
    /// and has no breakpoints. This one must not have moved.
    pub fn sibling(&self, control: Control) -> Self {
        Self(match &self.0 {
            Subject::Recording(timeline) => Subject::Recording(Box::new(timeline.sibling(control))),
            Subject::Dump(open) => {
                let (dump, stop, failure) =
                    (open.dump.clone(), open.stop.clone(), open.failure.clone());
                Subject::Dump(Box::new(OpenDump { dump, cache: Cache::default(), stop, failure }))
            }
        })
    }

    /// An estimate. Workers and the debugger each unpack a stored file, so it counts twice.
    pub fn footprint(&self) -> Footprint {
        let Ok(timeline) = self.timeline() else {
            let modules = self.view().modules.available();
            let files = modules.map(|(_, module)| module.bytes().len() as u64).sum();
            return Footprint { files, checkpoints: 0 };
        };
        let files = timeline.trace().files().iter().filter(|file| file.role != Role::Source);
        let sizes = files.flat_map(|file| {
            file.contents.pieces.iter().map(|piece| file.contents.piece_size(piece.offset) as u64)
        });
        Footprint {
            files: 2 * sizes.sum::<u64>(),
            checkpoints: timeline.replay().statistics().checkpoint_memory,
        }
    }
}
