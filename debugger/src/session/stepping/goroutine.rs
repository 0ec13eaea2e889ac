//! Steps in Go follow a goroutine, which changes threads and whose stack moves as it grows.
//!
//! Go code keeps its goroutine in `r14`, and that begins with the bounds of its stack. So a call is
//! known by its distance from the top of the stack. For the length of one step, every stack address
//! is given as it would have been when the step began.

use backspool_replayer::Direction::Backward;
use backspool_replayer::{Operation, Operator, ProbeId, Probes, WatchKind, Watchpoint};
use backspool_trace_format::Gpr;

use super::Stepped;
use super::sites::{Meaning, Sites};
use crate::session::Timeline;
use crate::session::search::Audience;
use crate::stack::Frame;
use crate::stack::go::{SAVED_PC, STACK_TOP};
use crate::symbols::Language;
use crate::target::{Address, Span, Target, ThreadId};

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
            Operation::Constant(self.address.0 + STACK_TOP),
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
            [0, STACK_TOP].map(|offset| self.target.read_u64(address + offset).ok());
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
        let top = self.target.read_u64(goroutine.address + STACK_TOP);
        top.map_or(address, |top| address - top + goroutine.stack_top.0)
    }
}

impl Timeline {
    /// If the runtime is just starting the goroutine, goes back to the call that its `go` statement
    /// made, and follows the goroutine that ran that. Says whether it did.
    pub(super) fn back_to_go_statement(&mut self) -> Stepped<bool> {
        let function = self.frame_in_focus(None).map(|frame| frame.name());
        let goroutine = self.goroutine.filter(|_| function.is_some_and(|it| it.ends_with("gogo")));
        let Some((goroutine, maker)) = goroutine.zip(self.modules.address_of("runtime.newproc"))
        else {
            return Ok(false);
        };
        // Its maker was the last to say where it is to go on.
        let saved_pc = Span::new(goroutine.address + SAVED_PC, 8);
        let watchpoints = vec![Watchpoint::new(ProbeId(0), saved_pc, WatchKind::Write)];
        let probes = Probes { watchpoints, ..Probes::default() };
        self.drive(|replay, control| replay.run(Backward, &probes, None, control))?;
        let mut sites = Sites::new(self.running_thread());
        sites.add(maker, Meaning::Goal);
        self.goroutine = None;
        self.hunt(Backward, &sites, Audience::Quiet)?;
        self.goroutine = self.frame_in_focus(None).and_then(|frame| self.goroutine_of(&frame));
        Ok(true)
    }
}
