//! One moment at source level.

use std::sync::Arc;

use super::{Focus, Result, Stop};
use crate::stack::{Frame, FrameKind, Stack, StackEnd};
use crate::symbols::Modules;
use crate::target::{Target, ThreadId};
use crate::values::{Cache, Inspector};

/// Runtime frames are not searched for the user's code past this depth.
const SEARCH_DEPTH: usize = 256;

/// All that is needed to look at one moment.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Its threads and memory.
    pub target: &'a dyn Target,
    /// Its modules.
    pub modules: &'a Modules,
    pub(super) cache: &'a Cache,
}

impl<'a> View<'a> {
    /// Reads variables and evaluates expressions.
    pub fn inspector(&self) -> Inspector<'a> {
        Inspector::new(self.target, self.modules, self.cache)
    }

    /// The stack of `thread` as the user is to see it at `stop`.
    pub fn stack(&self, thread: ThreadId, stop: &Stop) -> Result<ThreadStack> {
        self.focused_stack(thread, stop.focus.as_ref().filter(|_| stop.thread == thread))
    }

    pub(super) fn focused_stack(
        &self,
        thread: ThreadId,
        focus: Option<&Focus>,
    ) -> Result<ThreadStack> {
        let mut stack = Stack::new(self.target, self.modules, thread)?;
        let focused = focus.and_then(|focus| {
            let top = stack.frame(self.target, 0)?;
            let inside =
                top.function.as_ref()?.with_parents().position(|it| it == focus.function)?;
            let mut frame = Frame::clone(&*stack.frame(self.target, inside)?);
            frame.place = focus.place.clone().or(frame.place);
            Some((inside, Arc::new(frame)))
        });
        let is_line_chosen = focused.is_some() && focus.is_some_and(|focus| focus.place.is_some());
        Ok(ThreadStack { stack, focused, is_line_chosen })
    }
}

/// The frames of one thread, innermost first, without the inlined calls that are not entered yet.
#[derive(Clone)]
pub struct ThreadStack {
    stack: Stack,
    /// How many frames are left out, and the one that then comes first.
    focused: Option<(usize, Arc<Frame>)>,
    /// Whether the user stopped on the very line of that frame.
    is_line_chosen: bool,
}

impl ThreadStack {
    /// The frame `index` calls out from the innermost.
    pub fn frame(&mut self, view: View<'_>, index: usize) -> Option<Arc<Frame>> {
        match &self.focused {
            Some((_, frame)) if index == 0 => Some(frame.clone()),
            Some((hidden, _)) => self.stack.frame(view.target, index.saturating_add(*hidden)),
            None => self.stack.frame(view.target, index),
        }
    }

    /// Whether a frame is at a line that the user would step through. Code of the runtime is not,
    /// unless the user stopped there on purpose.
    pub fn is_users(&mut self, view: View<'_>, index: usize) -> bool {
        let is_chosen = index == 0 && self.is_line_chosen;
        let frame = self.frame(view, index);
        frame.is_some_and(|frame| frame.place.is_some() && (is_chosen || !frame.is_runtime()))
    }

    /// The innermost frame of the user's, or else the innermost of all.
    pub fn shown_frame(&mut self, view: View<'_>) -> Option<Arc<Frame>> {
        self.users_frame(view, 0).map(|(_, frame)| frame).or_else(|| self.frame(view, 0))
    }

    /// The first live frame of the user's at `start` or further out, with its index.
    pub fn users_frame(&mut self, view: View<'_>, start: usize) -> Option<(usize, Arc<Frame>)> {
        for index in start..start + SEARCH_DEPTH {
            let frame = self.frame(view, index)?;
            if frame.physical.kind == FrameKind::Call && self.is_users(view, index) {
                return Some((index, frame));
            }
        }
        None
    }

    /// Why there are no more frames, once unwinding has come that far.
    pub fn end(&self) -> Option<&StackEnd> {
        self.stack.end()
    }
}
