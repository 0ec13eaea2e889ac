//! Going back a short way without a fork, whose cost grows with the program's memory.
//!
//! An *anchor* is a copy of all the state but memory, whose writes the runtime can undo. All are lost
//! when the mappings change, many pages are written, or the image runs far from the last.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use backspool_trace_format::{Effect, Position, Protection, Registers, ThreadId};

use super::Image;
use crate::events::{Entry, Place};
use crate::protocol::{ANCHOR_REACH, Behaviour};

const MAX_ANCHORS: usize = 48;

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
    fn kept_anchors(&self) -> &[Anchor] {
        &self.anchors[..if self.has_ended { 0 } else { self.machine.memory.undo_levels() }]
    }

    /// The positions that [`Self::rewind`] can go to, earliest first.
    pub fn anchors(&self) -> Vec<Position> {
        self.kept_anchors().iter().map(|anchor| anchor.position).collect()
    }

    /// Puts another anchor here.
    pub fn set_anchor(&mut self) {
        if self.anchors.len() >= MAX_ANCHORS || self.kept_anchors().is_empty() {
            self.leave_anchors();
        }
        self.machine.memory.remember_writes();
        self.anchors.push(Anchor {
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

    /// Goes back to an anchor, which stays while the later ones go.
    pub fn rewind(&mut self, position: Position) {
        let level = self.kept_anchors().iter().position(|anchor| anchor.position == position);
        let level = level.expect("there was an anchor");
        self.anchors.truncate(level + 1);
        let anchor = &self.anchors[level];
        self.machine.memory.undo_writes(level);
        self.machine.load_registers(&anchor.registers);
        self.machine.ticks = anchor.position.ticks;
        (self.running, self.next) = (anchor.running, anchor.next.clone());
        self.waiting.clone_from(&anchor.waiting);
        (self.due, self.last_agreed) = (anchor.due, anchor.last_agreed);
        self.last_exit = anchor.last_exit;
        self.events.return_to(anchor.place, &self.link);
        self.prober.forget_what_was_passed();
    }

    /// Gives the anchors up if the image has run far from them, so that writes are at full speed again.
    pub fn leave_distant_anchors(&mut self) {
        let ticks = self.machine.ticks.0;
        if self.anchors.last().is_some_and(|it| ticks.abs_diff(it.position.ticks.0) > ANCHOR_REACH)
        {
            self.leave_anchors();
        }
    }

    /// Gives the anchors up unless `effect` can be undone.
    pub fn leave_anchors_for(&mut self, effect: &Effect) {
        let can_be_undone = match *effect {
            Effect::Write(_) if self.anchors.is_empty() => true,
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
            self.last_irreversible = self.machine.ticks.0;
            self.leave_anchors();
        }
    }

    fn leave_anchors(&mut self) {
        self.anchors.clear();
        self.machine.memory.forget_writes();
    }
}
