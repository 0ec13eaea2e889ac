//! Lets other threads run between the load and the store of one instruction.
//!
//! Without a `lock` prefix, `add [x], 1` is two accesses, and another core can get between them.
//! Here an instruction is one step. So the thread is stopped before it, and if the operand has changed
//! when it goes on, the old value is put back for that one instruction to load. No other thread can
//! see that, and the outcome is the one that two cores would have had.

use backspool_runtime::{Access, Exit};
use backspool_trace_format::{NoteKind, Span};

use crate::image::Running;

const WIDEST: usize = 8;

impl Running {
    /// The operand of the instruction at the pc, if that loads and stores it with no lock.
    fn unlocked_update(&mut self) -> Option<Span> {
        let accesses =
            self.machine.accesses().filter(|accesses| accesses.redirectable && !accesses.atomic)?;
        let [Access { span, reads: true, writes: true }] = accesses.list[..] else { return None };
        (span.length <= WIDEST as u64 && !self.memory.shared.touches(span)).then_some(span)
    }

    /// Calls `pause`, which lets others run, as if the instruction at the pc had done its load.
    pub(super) fn pause_after_load<T>(&mut self, pause: impl FnOnce(&mut Self) -> T) -> T {
        let Some(span) = self.unlocked_update() else { return pause(self) };
        let value = |running: &Self| {
            let mut bytes = [0; WIDEST];
            running.read(span.start, &mut bytes[..span.length as usize]).ok().map(|()| bytes)
        };
        let (loaded, result) = (value(self), pause(self));
        if let Some(loaded) = loaded.filter(|&loaded| value(self) != Some(loaded))
            && self.unlocked_update() == Some(span)
            && self.store(span.start, &loaded[..span.length as usize]).is_ok()
        {
            self.note(NoteKind::StaleLoad(span));
            self.commit_effects();
            match self.machine.step() {
                Exit::Arrived => {}
                exit => self.handle(exit),
            }
        }
        result
    }
}
