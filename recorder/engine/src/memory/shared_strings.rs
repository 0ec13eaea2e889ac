//! Repeated string instructions on shared memory, run with their pointers moved to the copy.

use backspool_runtime::{Access, Exit, faults};
use backspool_trace_format::{Gpr, Span};

use super::shared::TO_SEEN;
use super::shared_access::needed;
use crate::image::Image;

const DIRECTION_FLAG: u64 = 1 << 10;
/// Those of string instructions.
const POINTERS: [Gpr; 2] = [Gpr::Rsi, Gpr::Rdi];

impl Image {
    /// Runs the instruction at the pc. `None` if it is not of the usual kind, which goes upwards
    /// and stays in its views.
    pub(super) fn step_string(&mut self) -> Option<Exit> {
        let whole = self.machine[Gpr::Rcx];
        let writes = self.machine.accesses()?.list.iter().any(|access| access.writes);
        // A search may have no end but what it finds, and changes only registers.
        let mut count = if writes { whole } else { whole.min(256) };
        loop {
            let before = self.machine.park();
            let exit = self.repeat(count)?;
            if count == whole || exit != Exit::Arrived || self.machine[Gpr::Rcx] > whole - count {
                return Some(exit);
            }
            self.machine.unpark(&before);
            count = whole.min(count.saturating_mul(2));
        }
    }

    /// Runs the instruction as if its count were only this.
    fn repeat(&mut self, count: u64) -> Option<Exit> {
        let whole = core::mem::replace(&mut self.machine[Gpr::Rcx], count);
        let accesses =
            self.machine.accesses().map(|all| [0, 1].map(|at| all.list.get(at).copied()));
        self.machine[Gpr::Rcx] = whole;
        let mut moved = [None; 2];
        for access in accesses?.into_iter().flatten() {
            let Access { span, writes, .. } = access;
            if !self.memory.shared.touches(span) {
                continue;
            }
            let live = self.memory.shared.live_span(span)?;
            let pointer = usize::from(self.machine[Gpr::Rdi] == span.start.0);
            // A low address may be the work of a 32-bit pointer.
            let is_usual = self.machine[POINTERS[pointer]] == span.start.0
                && self.machine[Gpr::Rsi] != self.machine[Gpr::Rdi]
                && span.start.0 >> 32 != 0
                && self.machine.flags & DIRECTION_FLAG == 0
                && self.machine.memory.accessible(span, needed(writes)) == span.length;
            is_usual.then_some(())?;
            // What is overwritten need not be known, but the file must reach that far.
            let skipped = if writes { span.length - 1 } else { 0 };
            self.catch_up_view(Span::between(span.start + skipped, span.end()), live + skipped)
                .ok()?;
            moved[pointer] = Some((access, live));
        }
        moved.iter().flatten().next()?;
        if !self.commit_catching_up() {
            return Some(Exit::Arrived);
        }
        let moved = || POINTERS.into_iter().zip(moved).filter_map(|(at, part)| Some((at, part?)));
        for (pointer, (_, live)) in moved() {
            self.machine[pointer] = live + TO_SEEN;
        }
        self.machine[Gpr::Rcx] = count;
        let exit = self.machine.step();
        self.machine[Gpr::Rcx] += whole - count;
        for (pointer, (Access { span, writes, .. }, live)) in moved() {
            let done = self.machine[pointer] - (live + TO_SEEN);
            self.machine[pointer] = span.start.0 + done;
            if writes {
                // SAFETY: the guest may write that part of the view.
                unsafe { faults::copy_words(live, live + TO_SEEN, done) };
                self.machine.shared_memory_changed(span);
            }
        }
        Some(exit)
    }
}
