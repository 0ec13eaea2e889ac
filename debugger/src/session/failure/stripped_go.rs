//! The panic of a Go program that has no symbols, which the recorder therefore could not mark.

use backspool_replayer::{Breakpoint, Direction, ProbeId};
use backspool_trace_format::{Ending, Mark, Note, NoteKind};

use crate::session::Timeline;
use crate::session::search::{Audience, Found};

/// The status with which Go's runtime ends after a panic.
const PANIC_STATUS: u8 = 2;

impl Timeline {
    /// The note that such a panic would have had. The timeline is left anywhere.
    pub(super) fn unmarked_go_panic(&mut self) -> Option<Note> {
        (self.history().ending()?.1 == Ending::Exited(PANIC_STATUS)).then_some(())?;
        let entries =
            ["runtime.fatalpanic", "runtime.gopanic"].map(|it| self.modules.address_of(it));
        entries[0]?;
        self.seek(self.replay().end()).ok()?;
        for entry in entries {
            let sites = [Breakpoint::new(ProbeId(0), entry?)];
            let found = self.search(Direction::Backward, &sites, None, Audience::Quiet);
            matches!(found, Ok(Found::Sites(_))).then_some(())?;
        }
        let (position, thread) = (self.position(), self.running_thread());
        let before = self.history().notes().around(position).0?;
        Some(Note { position, thread, kind: NoteKind::Mark(Mark::GoPanic), ..before.clone() })
    }
}
