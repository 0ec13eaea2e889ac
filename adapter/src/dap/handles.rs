//! The numbers by which the client refers to things of one stop.

use std::path::PathBuf;
use std::sync::Arc;

use backspool_debugger::stack::Frame;
use backspool_debugger::symbols::{LoadedModule, SourcePlace};
use backspool_debugger::target::Address;

use super::error::{RequestError, Result};
use super::variables::Container;

/// Ids fit 31 bits. They begin again here, which leaves room for any one stop.
const LAST_FIRST_ID: u32 = 0x7000_0000;

#[derive(Clone)]
pub enum Handle {
    Frame(Arc<Frame>),
    /// A line in a stack that is no frame.
    Label,
    Container(Container),
    Location(Arc<LoadedModule>, SourcePlace),
    Line(PathBuf, u32),
    Call(Address),
}

/// Ids rise through the whole session, so one of an earlier stop is never taken for another thing.
#[derive(Default)]
pub struct Handles {
    /// How many ids earlier stops have used.
    spent: u32,
    current: Vec<Handle>,
}

impl Handles {
    pub fn add(&mut self, handle: Handle) -> u32 {
        self.current.push(handle);
        self.spent + self.current.len() as u32
    }

    pub fn expire(&mut self) {
        self.spent = (self.spent + self.current.len() as u32) % LAST_FIRST_ID;
        self.current.clear();
    }

    /// What `pick` makes of the handle with this id, which should be a `kind` of thing.
    pub fn get<T>(
        &self,
        id: u32,
        kind: &'static str,
        pick: impl FnOnce(Handle) -> Option<T>,
    ) -> Result<T> {
        if (1..=self.spent).contains(&id) {
            return Err(RequestError::Stale(id));
        }
        let handle =
            id.checked_sub(self.spent + 1).and_then(|index| self.current.get(index as usize));
        handle.cloned().and_then(pick).ok_or_else(|| RequestError::no_such(kind, id))
    }

    /// The frame with this id, or `None` for a label.
    pub fn frame(&self, id: u32) -> Result<Option<Arc<Frame>>> {
        self.get(id, "frame", |handle| match handle {
            Handle::Frame(frame) => Some(Some(frame)),
            Handle::Label => Some(None),
            _ => None,
        })
    }

    pub fn container(&self, id: u32) -> Result<Container> {
        self.get(id, "variable reference", |handle| match handle {
            Handle::Container(container) => Some(container),
            _ => None,
        })
    }
}
