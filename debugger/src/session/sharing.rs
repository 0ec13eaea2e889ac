//! Several users of one trace or dump.

use backspool_replayer::Control;

use super::{OpenDump, Session, Subject};
use crate::values::Cache;

impl Session {
    /// Another user's session of the same process. It shares the symbols, checkpoints and index,
    /// and has no breakpoints. It stands at the same position, with the stop of one that is just opened.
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

    /// A [sibling](Self::sibling) with which another thread can read this moment at once.
    pub fn twin(&self, control: Control) -> Self {
        let mut twin = self.sibling(control);
        if let (Ok(own), Ok(copy)) = (self.timeline(), twin.timeline_mut()) {
            copy.target.replay = own.replay().twin();
        }
        twin
    }

    /// Ends the worker that stands at its position. Another is made when one is needed.
    pub fn rest(&mut self) {
        if let Ok(timeline) = self.timeline_mut() {
            timeline.target.replay = timeline.replay().sibling();
        }
    }
}
