//! Steps in Go follow a goroutine, which changes threads and whose stack moves as it grows.
//!
//! Go code keeps its goroutine in `r14`, and that begins with the bounds of its stack. So a call is
//! known by its distance from the top of the stack. For the length of one step, every stack address
//! is given as it would have been when the step began.

use backspool_replayer::{Operation, Operator};
use backspool_trace_format::Gpr;

use crate::session::Timeline;
use crate::stack::Frame;
use crate::symbols::Language;
use crate::target::{Address, Target, ThreadId};

/// Where in a goroutine the top of its stack is kept.
const STACK_TOP_OFFSET: u64 = 8;

#[derive(Clone, Copy)]
pub(in crate::session) struct Goroutine {
    address: Address,
    /// The top of its stack when the step began.
    stack_top: Address,
}

impl Goroutine {
    /// Code that turns a stack address of the present into one of the step's.
    pub(super) fn anchoring(self) -> [Operation; 5] {
        [
            Operation::Constant(self.address.0 + STACK_TOP_OFFSET),
            Operation::Load(8),
            Operation::Binary(Operator::Subtract),
            Operation::Constant(self.stack_top.0),
            Operation::Binary(Operator::Add),
        ]
    }

    /// Code that tells whether it is running.
    pub(super) fn is_running(self) -> [Operation; 3] {
        [
            Operation::Register(Gpr::R14 as u8),
            Operation::Constant(self.address.0),
            Operation::Binary(Operator::Equal),
        ]
    }
}

impl Timeline {
    fn r14(&self, thread: ThreadId) -> Option<Address> {
        Some(Address(self.replay().threads().get(&thread)?[Gpr::R14]))
    }

    /// The goroutine that `frame` is on, if it is Go's.
    pub(super) fn goroutine_of(&self, frame: &Frame) -> Option<Goroutine> {
        frame.function.as_ref().filter(|function| function.language() == Language::Go)?;
        let address = self.r14(frame.physical.thread)?;
        let [bottom, top] =
            [0, STACK_TOP_OFFSET].map(|offset| self.target.read_u64(address + offset).ok());
        (bottom?..=top?)
            .contains(&frame.cfa()?.0)
            .then_some(Goroutine { address, stack_top: Address(top?) })
    }

    /// The thread that now runs what `thread` ran when the step began.
    pub(super) fn carrier(&self, thread: ThreadId) -> ThreadId {
        let running = self.running_thread();
        let has_moved = self.goroutine.is_some_and(|it| self.r14(running) == Some(it.address));
        if has_moved { running } else { thread }
    }

    /// A stack address of the present, as the step knows it.
    pub(super) fn anchor(&self, address: Address) -> Address {
        let Some(goroutine) = self.goroutine else { return address };
        let top = self.target.read_u64(goroutine.address + STACK_TOP_OFFSET);
        top.map_or(address, |top| address - top + goroutine.stack_top.0)
    }
}
