//! Stepping, in either direction.
//!
//! A call passes through its statements, and a *line start* is a statement whose line is not that
//! of the one before. A step goes to the nearest line start of the same call, whichever way time
//! runs. That is why n steps forward and n steps back visit the same states.
//!
//! Nothing is single-stepped. A step is a few searches for [`sites::Sites`]: statements, and the
//! ways into and out of the call, each a breakpoint that hits only in one thread and at one CFA.
//! Recursion, signal handlers, other threads and tail calls thus need no cases of their own: they
//! never hit. The direction decides only which way out is looked for, and that a line's start is
//! known going forward at once, but going back only from the statement before it.

mod goroutine;
mod jumps;
mod lines;
mod sites;
mod tasks;

use std::sync::Arc;

use backspool_replayer::{Direction, Stop as ReplayStop};
use backspool_trace_format::Position;

pub(super) use goroutine::Goroutine;
pub(super) use sites::Plans;
use sites::{Call, Meaning, Sites};

use super::hooks::Hook;
use super::search::{Audience, Found};
use super::{Error, Focus, Reason, Result, Stop, ThreadStack, Timeline, View};
use crate::stack::{Frame, PhysicalFrame};
use crate::target::{Address, Target, ThreadId};

/// The lengths that a call instruction can have.
pub(super) const CALL_LENGTHS: std::ops::RangeInclusive<u64> = 2..=9;

/// How far one step goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    /// To the nearest line of this call.
    Over,
    /// To the nearest line of the user's, in whatever call.
    Into,
    /// To the caller.
    Out,
    /// One instruction.
    Instruction,
    /// One instruction, with all of a call that it makes. Backwards it is one instruction.
    InstructionOver,
    /// To the caller in the machine's terms, whether or not it has a source.
    InstructionOut,
}

/// Why a step ends before its goal.
enum Halt {
    At(Box<Stop>),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type Stepped<T = Stop> = std::result::Result<T, Halt>;

fn settle(outcome: Stepped) -> Result<Stop> {
    match outcome {
        Ok(stop) => Ok(stop),
        Err(Halt::At(stop)) => Ok(*stop),
        Err(Halt::Failed(error)) => Err(error),
    }
}

fn arrived(thread: ThreadId, focus: Option<Focus>) -> Stop {
    Stop { focus, ..Stop::new(thread, Reason::Step) }
}

fn halt<T>(thread: ThreadId, reason: Reason) -> Stepped<T> {
    Err(Halt::At(Box::new(Stop::new(thread, reason))))
}

impl Timeline {
    pub(super) fn step(
        &mut self,
        thread: ThreadId,
        direction: Direction,
        stride: Stride,
    ) -> Result<Stop> {
        let origin = self.position();
        let frame = self.view().stack(thread, self.stop())?.shown_frame(self.view());
        let frame = frame.filter(|_| stride != Stride::Instruction);
        let stop = self
            .following(frame.as_deref(), |timeline| timeline.stride(thread, direction, stride))?;
        if direction == Direction::Forward || self.breakpoints.is_empty() {
            return Ok(stop);
        }
        // Going back overshoots to find its goal, so breakpoints are looked for once that is known.
        let goal = self.position();
        self.seek(origin)?;
        match self.search(direction, &[], Some(goal), Audience::Thread(thread))? {
            Found::Stop(hit) if self.position() > goal => Ok(hit),
            _ => Ok(stop),
        }
    }

    /// Makes a step that stays with the goroutine of `frame`, if it has one.
    fn following(
        &mut self,
        frame: Option<&Frame>,
        step: impl FnOnce(&mut Self) -> Stepped,
    ) -> Result<Stop> {
        self.goroutine = frame.and_then(|frame| self.goroutine_of(frame));
        let stop = settle(step(self)).map(|stop| match stop.reason {
            Reason::Step => Stop { thread: self.carrier(stop.thread), ..stop },
            _ => stop,
        });
        self.goroutine = None;
        stop
    }

    fn stride(&mut self, thread: ThreadId, direction: Direction, stride: Stride) -> Stepped {
        let mut stack = self.view().stack(thread, self.stop())?;
        match stride {
            Stride::Over | Stride::Into => self.step_line(&mut stack, thread, direction, stride),
            Stride::Out => self.step_out(&mut stack, thread, direction),
            Stride::InstructionOut => self.step_out_of_top(thread, direction),
            Stride::InstructionOver if direction == Direction::Forward => {
                self.step_over_instruction(thread)
            }
            Stride::Instruction | Stride::InstructionOver => {
                self.step_instruction(thread, direction)?;
                self.announce_output();
                Ok(arrived(thread, None))
            }
        }
    }

    fn step_instruction(&mut self, thread: ThreadId, direction: Direction) -> Stepped<()> {
        let thread = self.carrier(thread);
        match self.drive(|replay, control| replay.step_instruction(direction, thread, control))? {
            ReplayStop::Start => halt(thread, Reason::Start),
            ReplayStop::End => halt(thread, Reason::End),
            _ if self.target.registers(thread).is_err() => halt(thread, Reason::ThreadBoundary),
            _ => Ok(()),
        }
    }

    fn step_over_instruction(&mut self, thread: ThreadId) -> Stepped {
        let registers = self.target.registers(thread)?;
        let instruction = self.view().instruction_at(registers.pc());
        if !instruction.is_call() {
            return self.stride(thread, Direction::Forward, Stride::Instruction);
        }
        let mut sites = Sites::new(thread);
        sites.add_at_depth(instruction.end(), registers.stack_pointer(), Meaning::Goal);
        self.run_out(sites, 0)
    }

    /// Searches for `sites` within the life of their thread, and says what the hit means.
    fn hunt(
        &mut self,
        direction: Direction,
        sites: &Sites,
        audience: Audience,
    ) -> Stepped<Meaning> {
        let life = self.history().thread(sites.thread).filter(|_| self.goroutine.is_none());
        let limit = life.and_then(|life| match direction {
            Direction::Forward => life.end,
            Direction::Backward => life.parent.map(|_| life.start),
        });
        match self.hunt_until(direction, sites, limit, audience)? {
            Some(meaning) => Ok(meaning),
            None => halt(sites.thread, Reason::ThreadBoundary),
        }
    }

    fn hunt_until(
        &mut self,
        direction: Direction,
        sites: &Sites,
        limit: Option<Position>,
        audience: Audience,
    ) -> Stepped<Option<Meaning>> {
        let probes = sites.probes(self.goroutine);
        // A goroutine may hit a breakpoint in any thread.
        let audience = if audience.is_user() && self.goroutine.is_some() {
            Audience::Everyone
        } else {
            audience
        };
        loop {
            let indexes = match self.search(direction, &probes, limit, audience)? {
                Found::Sites(indexes) => indexes,
                Found::Limit => return Ok(None),
                Found::Stop(stop) => return Err(Halt::At(Box::new(stop))),
            };
            let cfa = self.top_frame(sites.thread)?.cfa.map(|cfa| self.anchor(cfa));
            let counting = indexes.into_iter().filter(|&index| {
                let calls = sites.all[index].calls.as_ref();
                calls.zip(cfa).is_none_or(|(calls, cfa)| calls.contains(&cfa))
            });
            if let Some(index) =
                counting.min_by_key(|&index| (sites.all[index].meaning.rank(), index))
            {
                return Ok(Some(sites.all[index].meaning.clone()));
            }
        }
    }

    fn top_frame(&self, thread: ThreadId) -> Result<PhysicalFrame> {
        Ok(PhysicalFrame::top(&self.target, &self.modules, self.carrier(thread))?)
    }

    /// The call of a frame of the present.
    fn call_of(&self, frame: &Arc<Frame>) -> Option<Call> {
        Call::of(frame).map(|call| Call { cfa: self.anchor(call.cfa), ..call })
    }

    /// Lends the plans out beside the view, to build sites with.
    fn plan<T>(&mut self, build: impl FnOnce(&mut Plans, View<'_>) -> T) -> T {
        let mut plans = std::mem::take(&mut self.plans);
        let built = build(&mut plans, self.view());
        self.plans = plans;
        built
    }

    /// The user's calls on the stack of `thread` whose CFA `is_wanted` accepts.
    fn calls_on_stack(
        &self,
        thread: ThreadId,
        is_wanted: impl Fn(Address) -> bool,
    ) -> Result<Vec<Call>> {
        let view = self.view();
        let mut stack = view.focused_stack(self.carrier(thread), None)?;
        let (mut calls, mut next) = (Vec::new(), 0);
        while let Some((index, frame)) = stack.users_frame(view, next) {
            calls.extend(self.call_of(&frame).filter(|call| is_wanted(call.cfa)));
            next = index + 1;
        }
        Ok(calls)
    }

    /// Runs forward to `sites`. If unwinding begins, any statement of a call whose CFA is above
    /// `floor` ends the run too, since the sites may then never be reached.
    fn hunt_through_unwinding(&mut self, sites: &mut Sites, floor: Address) -> Stepped<Meaning> {
        let audience = Audience::Thread(sites.thread);
        let count = sites.all.len();
        for entry in self.hook(Hook::Unwinder) {
            sites.add(entry, Meaning::Unwinding);
        }
        let meaning = self.hunt(Direction::Forward, sites, audience);
        sites.all.truncate(count);
        if !matches!(meaning, Ok(Meaning::Unwinding)) {
            return meaning;
        }
        let outer = self.calls_on_stack(sites.thread, |cfa| cfa > floor)?;
        self.plan(|plans, view| sites.add_others(plans, view, outer.into_iter()));
        self.hunt(Direction::Forward, sites, audience)
    }

    /// Runs forward to sites that lie outside the innermost call, or `depth` bytes above it.
    fn run_out(&mut self, mut sites: Sites, depth: u64) -> Stepped {
        let floor = self.target.registers(sites.thread)?.stack_pointer() + depth;
        match self.hunt_through_unwinding(&mut sites, floor)? {
            Meaning::Other(statement) => Ok(arrived(sites.thread, Some(statement.focus()))),
            _ => Ok(arrived(sites.thread, None)),
        }
    }

    fn step_out(
        &mut self,
        stack: &mut ThreadStack,
        thread: ThreadId,
        direction: Direction,
    ) -> Stepped {
        let view = self.view();
        let top = stack.frame(view, 0).ok_or(Error::NoEntry)?;
        let Some((index, shown)) = stack.users_frame(view, 0) else {
            return self.step_out_of_top(thread, direction);
        };
        // Under code of the runtime, the way out leads to the frame that the user is shown.
        let goal = if Arc::ptr_eq(&shown.physical, &top.physical) {
            stack.users_frame(view, index + 1).map(|(_, frame)| frame)
        } else {
            Some(shown.clone())
        };
        match (goal, Call::of(&shown)) {
            (Some(goal), Some(call)) if Arc::ptr_eq(&goal.physical, &top.physical) => {
                self.leave_inlined(&call, direction)
            }
            (Some(goal), _) => self.step_out_to(&top, &goal, direction),
            (None, _) if direction == Direction::Backward && self.goroutine.is_some() => {
                self.leave_by_entry(&shown)?;
                match self.back_to_go_statement()? {
                    true => self.go_statement(thread),
                    false => Ok(arrived(thread, None)),
                }
            }
            (None, _) => self.step_out_of_top(thread, direction),
        }
    }

    fn step_out_of_top(&mut self, thread: ThreadId, direction: Direction) -> Stepped {
        let top = Arc::new(self.top_frame(thread)?);
        let Ok(caller) = top.caller(&self.target, &self.modules) else {
            self.goroutine = None;
            self.hunt(direction, &Sites::new(thread), Audience::Quiet)?;
            return Ok(arrived(thread, None));
        };
        let [top, caller] =
            [top, Arc::new(caller)].map(|physical| Frame::expand(&physical).remove(0));
        self.step_out_to(&top, &Frame { function: None, ..caller }, direction)
    }

    /// Goes to where the frame `goal` goes on, or to where it left off.
    fn step_out_to(&mut self, top: &Frame, goal: &Frame, direction: Direction) -> Stepped {
        let (thread, stack) = (goal.physical.thread, goal.registers().stack_pointer());
        let focus = goal.function.clone().map(|function| Focus { function, place: None });
        let mut sites = Sites::new(thread);
        if direction == Direction::Forward {
            sites.add_at_depth(goal.pc(), stack, Meaning::Goal);
            let depth = stack.0.wrapping_sub(top.registers().stack_pointer().0);
            let stop = self.run_out(sites, depth)?;
            if stop.focus.is_some() {
                return Ok(stop);
            }
            let callee = top.function.as_ref().filter(|_| top.cfa() == Some(stack));
            let returned = callee.and_then(|callee| self.returned_by(&callee.physical(), thread));
            return Ok(Stop { returned, ..arrived(thread, focus) });
        }
        if goal.physical.is_in_call {
            // The call starts at one of these, and a probe inside an instruction never hits.
            for length in CALL_LENGTHS {
                sites.add_at_depth(goal.pc() - length, stack, Meaning::Goal);
            }
            self.hunt(direction, &sites, Audience::Quiet)?;
        } else {
            self.leave_by_entry(top)?;
        }
        Ok(arrived(thread, focus))
    }

    /// The name and result of a function that has just returned.
    pub(super) fn returned_by(
        &self,
        function: &crate::symbols::FunctionInstance,
        thread: ThreadId,
    ) -> Option<(String, crate::values::Value)> {
        let value = self
            .view()
            .inspector()
            .return_value(function, &self.target.registers(self.carrier(thread)).ok()?)?;
        Some((function.name().to_string(), value))
    }
}
