//! Going back a short way without a fork, whose cost grows with the program's memory.
//!
//! An *anchor* is a copy of all the state but memory, whose writes the runtime can undo. It is lost
//! when the mappings change, many pages are written, or the image runs far from it.

use alloc::collections::BTreeMap;

use backspool_trace_format::{Effect, Position, Protection, Registers, ThreadId};

use super::Image;
use crate::events::{Entry, Place};
use crate::protocol::{ANCHOR_REACH, Behaviour};

pub struct Anchor {
    position: Position,
    registers: Registers,
    running: Option<ThreadId>,
    waiting: BTreeMap<ThreadId, Registers>,
    place: Place,
    next: Option<Entry>,
    due: Option<(u64, Position)>,
    last_agreed: Position,
    last_exit: Option<(Position, Behaviour)>,
}

impl Image {
    /// The position that [`Self::rewind`] would go to.
    pub fn anchor(&self) -> Option<Position> {
        let is_kept = self.machine.memory.remembers_writes() && !self.has_ended;
        self.anchor.as_ref().filter(|_| is_kept).map(|anchor| anchor.position)
    }

    /// Puts the anchor here.
    pub fn set_anchor(&mut self) {
        self.machine.memory.remember_writes();
        self.anchor = Some(Anchor {
            position: self.position(),
            registers: self.machine.registers(),
            running: self.running,
            waiting: self.waiting.clone(),
            place: self.events.place,
            next: self.next.clone(),
            due: self.due,
            last_agreed: self.last_agreed,
            // Any other instruction has had no effect yet, and is simply attempted again.
            last_exit: self.last_exit.filter(|exit| matches!(exit.1, Behaviour::Fault { .. })),
        });
    }

    /// Goes back to the anchor, which stays.
    pub fn rewind(&mut self) {
        let anchor = self.anchor().and(self.anchor.as_ref()).expect("there was an anchor");
        self.machine.memory.undo_writes();
        self.machine.load_registers(&anchor.registers);
        self.machine.ticks = anchor.position.ticks;
        (self.running, self.next) = (anchor.running, anchor.next.clone());
        self.waiting.clone_from(&anchor.waiting);
        (self.due, self.last_agreed) = (anchor.due, anchor.last_agreed);
        self.last_exit = anchor.last_exit;
        self.events.return_to(anchor.place, &self.link);
        self.prober.forget_what_was_passed();
    }

    /// Gives the anchor up if the image has run far from it, so that writes are at full speed again.
    pub fn leave_distant_anchor(&mut self) {
        let ticks = self.machine.ticks.0;
        if self.anchor.as_ref().is_some_and(|it| ticks.abs_diff(it.position.ticks.0) > ANCHOR_REACH)
        {
            self.leave_anchor();
        }
    }

    /// Gives the anchor up unless `effect` can be undone.
    pub fn leave_anchor_for(&mut self, effect: &Effect) {
        let can_be_undone = match *effect {
            _ if self.anchor.is_none() => true,
            Effect::Write(span) => {
                self.machine.memory.accessible(span, Protection::WRITE) == span.length
            }
            Effect::Map(_)
            | Effect::Unmap(_)
            | Effect::Protect(_)
            | Effect::Remap(_)
            | Effect::Discard(_) => false,
            Effect::SetThread(_)
            | Effect::RemoveThread(_)
            | Effect::SetFsBase(_)
            | Effect::SetGsBase(_)
            | Effect::Fork(_)
            | Effect::Output(_)
            | Effect::SetX87(_)
            | Effect::CheckMemory(_) => true,
        };
        if !can_be_undone {
            self.leave_anchor();
        }
    }

    fn leave_anchor(&mut self) {
        self.anchor = None;
        self.machine.memory.forget_writes();
    }
}
