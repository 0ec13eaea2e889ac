//! Stacks: from the registers of a thread to the frames that a user sees.
//!
//! A [`PhysicalFrame`] is one real activation, found from unwind tables alone, so stepping can walk
//! them without touching debug info. A [`Frame`] is one function as the source has it: each physical
//! frame gives one for every inlined call at its pc and one for the compiled function. A [`Stack`]
//! unwinds only as deep as it is asked.

mod emulation;
mod frame;
pub(crate) mod go;
mod heuristics;
mod landing_pads;
mod physical;
mod runtime;
mod scan;
mod tables;
mod tail_calls;

use std::collections::HashMap;
use std::sync::Arc;

pub use frame::Frame;
pub use physical::{FrameKind, PhysicalFrame, StackEnd};
pub(crate) use tables::UnwindTables;

use crate::symbols::Modules;
use crate::target::{Address, Target, TargetError, ThreadId};

/// The frames of one thread at one moment, innermost first.
#[derive(Clone, Debug)]
pub struct Stack {
    modules: Modules,
    frames: Vec<Arc<Frame>>,
    /// The next physical frame to turn into frames, or why there is none.
    next: Result<PhysicalFrame, StackEnd>,
    /// The tail calls between two pcs, which recursion asks for again and again.
    tail_calls: HashMap<(Address, Address), Vec<Address>>,
}

impl Stack {
    /// No stack has more frames. A stack of 8 MiB that overflowed has fewer.
    pub const FRAME_LIMIT: usize = 1 << 20;

    /// The stack of `thread`. Every later call must be given the same moment of the same target.
    pub fn new(
        target: &dyn Target,
        modules: &Modules,
        thread: ThreadId,
    ) -> Result<Self, TargetError> {
        Ok(Self::from_frame(PhysicalFrame::top(target, modules, thread)?, modules))
    }

    /// The stack that has `top` as its innermost frame.
    pub fn from_frame(top: PhysicalFrame, modules: &Modules) -> Self {
        Self {
            modules: modules.clone(),
            frames: Vec::new(),
            next: Ok(top),
            tail_calls: HashMap::new(),
        }
    }

    /// The first `count` frames, or all if there are fewer.
    pub fn frames(&mut self, target: &dyn Target, count: usize) -> &[Arc<Frame>] {
        while self.frames.len() < count
            && let Ok(physical) = &self.next
        {
            let physical = Arc::new(physical.clone());
            self.add_tail_calls(target, &physical);
            self.frames.extend(Frame::expand(&physical).into_iter().map(Arc::new));
            self.next = if self.frames.len() < Self::FRAME_LIMIT {
                physical.caller(target, &self.modules)
            } else {
                Err(StackEnd::TooDeep)
            };
        }
        &self.frames[..count.min(self.frames.len())]
    }

    /// Adds the frames that lie between the last one and its `caller`.
    fn add_tail_calls(&mut self, target: &dyn Target, caller: &PhysicalFrame) {
        let Some(callee) = self.frames.last().filter(|_| caller.is_in_call && !caller.is_guessed)
        else {
            return;
        };
        let search =
            || tail_calls::between(&self.modules, &callee.physical, caller).unwrap_or_default();
        for &after_jump in
            self.tail_calls.entry((callee.pc(), caller.pc())).or_insert_with(search).iter()
        {
            let physical = Arc::new(caller.tail_callee(target, &self.modules, after_jump));
            // As in gdb, one frame stands for each jump, whatever it was inlined into.
            self.frames.extend(Frame::expand(&physical).into_iter().take(1).map(Arc::new));
        }
    }

    /// The frame `index` calls out from the innermost.
    pub fn frame(&mut self, target: &dyn Target, index: usize) -> Option<Arc<Frame>> {
        self.frames(target, index.saturating_add(1)).get(index).cloned()
    }

    /// The index of the innermost frame that is the user's code: one with a source line, for choice
    /// outside the packages that the program depends on.
    pub fn first_user_frame(&mut self, target: &dyn Target) -> Option<usize> {
        /// Deeper than this, the frame would say nothing about the stop.
        const SEARCH_DEPTH: usize = 128;
        let mut fallback: Option<(bool, usize)> = None;
        for index in 0..SEARCH_DEPTH {
            let Some(frame) = self.frame(target, index) else { break };
            match &frame.place {
                _ if frame.is_runtime() => {}
                Some(place) if !place.file.is_dependency() => return Some(index),
                place if fallback.is_none_or(|(has_place, _)| !has_place && place.is_some()) => {
                    fallback = Some((place.is_some(), index));
                }
                _ => {}
            }
        }
        fallback.map(|(_, index)| index)
    }

    /// Why there are no more frames, once unwinding has come that far.
    pub fn end(&self) -> Option<&StackEnd> {
        self.next.as_ref().err()
    }
}
