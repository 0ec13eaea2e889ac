//! One image, standing at one position, that can move both ways.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, ImageId, Mapping, Position, Registers, ThreadId};

use crate::{Control, Direction, Error, Hit, Output, Probes, Result, Stop};

/// One image of a trace, standing at one position. It is `Send` and `Sync`.
///
/// After an error it stands at a position that was replayed faithfully, and can move again.
pub struct Replay {
    trace: Arc<Trace>,
    image: ImageId,
    position: Position,
    threads: BTreeMap<ThreadId, Registers>,
    mappings: Vec<Mapping>,
}

fn unavailable<T>() -> Result<T> {
    Err(Error::Worker("there is no engine yet".into()))
}

impl Replay {
    /// Opens an image at its start. A forked image starts at the fork.
    pub fn open(_trace: Arc<Trace>, _image: ImageId) -> Result<Self> {
        unavailable()
    }

    /// The trace, which holds the stored files that [`Self::mappings`] name.
    pub fn trace(&self) -> &Arc<Trace> {
        &self.trace
    }

    /// The image.
    pub fn image(&self) -> ImageId {
        self.image
    }

    /// The first position.
    pub fn start(&self) -> Position {
        self.position
    }

    /// The last position.
    pub fn end(&self) -> Position {
        self.position
    }

    /// Where it stands.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The thread whose pc is that of the position.
    pub fn running_thread(&self) -> ThreadId {
        ThreadId::FIRST
    }

    /// Every live thread. One in a blocking system call stands before its `syscall` instruction.
    pub fn threads(&self) -> &BTreeMap<ThreadId, Registers> {
        &self.threads
    }

    /// The mappings, in order of address.
    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    pub fn read_memory(&self, _address: Address, _bytes: &mut [u8]) -> Result<usize> {
        unavailable()
    }

    /// The output that forward runs and steps have passed since the last call. Seeks add none.
    pub fn take_output(&mut self) -> Vec<Output> {
        Vec::new()
    }

    /// Goes to the first position at or after `target`, or else the end. Gives
    /// [`Stop::Arrived`] or [`Stop::Cancelled`].
    pub fn seek(&mut self, _target: Position, _control: &Control) -> Result<Stop> {
        unavailable()
    }

    /// Runs to the nearest hit, or else to `limit` or an end of the recording.
    ///
    /// A breakpoint does not hit at the position where the run begins. It does at the limit.
    pub fn run(
        &mut self,
        _direction: Direction,
        _probes: &Probes,
        _limit: Option<Position>,
        _control: &Control,
    ) -> Result<Stop> {
        unavailable()
    }

    /// Does or undoes one instruction of `thread`, passing whatever other threads do in between.
    ///
    /// Entering a signal handler counts as an instruction, and so does the thread's exit. On
    /// [`Stop::Arrived`] the thread is the running one, unless it has just exited.
    pub fn step_instruction(
        &mut self,
        _direction: Direction,
        _thread: ThreadId,
        _control: &Control,
    ) -> Result<Stop> {
        unavailable()
    }

    /// Stands at each hit in `range` in turn, earliest first, and calls `visit` there.
    ///
    /// It gives [`Stop::Hit`] if `visit` broke off, and stays wherever it stopped.
    pub fn visit_hits(
        &mut self,
        _range: RangeInclusive<Position>,
        _probes: &Probes,
        _control: &Control,
        _visit: impl FnMut(&Self, &Hit) -> ControlFlow<()>,
    ) -> Result<Stop> {
        unavailable()
    }
}
