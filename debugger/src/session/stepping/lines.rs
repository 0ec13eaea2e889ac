//! Steps from line to line.

use std::sync::Arc;

use backspool_replayer::Direction::{self, Backward, Forward};

use super::sites::{Call, Line, Meaning, Sites, Statement, is_users};
use super::{Halt, Stepped, Stride, arrived, settle};
use crate::session::search::Audience;
use crate::session::{Error, Focus, Reason, Result, Stop, ThreadStack, Timeline};

use crate::target::{Address, ThreadId};

impl Timeline {
    pub(super) fn step_line(
        &mut self,
        stack: &mut ThreadStack,
        thread: ThreadId,
        direction: Direction,
        stride: Stride,
    ) -> Stepped {
        let call = stack.users_frame(self.view(), 0).and_then(|(_, frame)| Call::of(&frame));
        match (call, direction) {
            (None, _) => self.step_to_users_code(thread, direction),
            (Some(call), Forward) => self.next_line(&call, stride, None),
            (Some(call), Backward) if stride == Stride::Into => self.back_into(&call),
            (Some(call), Backward) => self.previous_line(&call, false),
        }
    }

    pub(in crate::session) fn step_into_call(
        &mut self,
        thread: ThreadId,
        address: Address,
    ) -> Result<Stop> {
        let mut stack = self.view().stack(thread, self.stop())?;
        match stack.users_frame(self.view(), 0).and_then(|(_, frame)| Call::of(&frame)) {
            Some(call) if call.frame.pc() != address => self
                .following(Some(&call.frame), |timeline| {
                    timeline.next_line(&call, Stride::Over, Some(address))
                }),
            _ => self.step(thread, Forward, Stride::Into),
        }
    }

    /// The call that the user would be shown, where a step has just brought the thread.
    fn shown_call(&self, thread: ThreadId, focus: Option<&Focus>) -> Result<Option<Call>> {
        let view = self.view();
        let frame = view.focused_stack(self.carrier(thread), focus)?.users_frame(view, 0);
        Ok(frame.and_then(|(_, frame)| self.call_of(&frame)))
    }

    /// The pc, if the thread is in `call` itself and not in something that it called.
    fn pc_in(&self, call: &Call) -> Option<Address> {
        let top = self.top_frame(call.thread()).ok()?;
        (self.anchor(top.cfa?) == call.cfa).then(|| top.pc())
    }

    fn statement_at_pc(&mut self, call: &Call) -> Option<Statement> {
        let pc = self.pc_in(call)?;
        self.plans.statements(call).iter().find(|statement| statement.address == pc).cloned()
    }

    /// The statements of `call` that `is_wanted` accepts, and every way out of it in `direction`.
    fn sites_of(
        &mut self,
        call: &Call,
        direction: Direction,
        is_wanted: impl Fn(&Statement) -> bool,
    ) -> Sites {
        let mut sites = Sites::new(call.thread());
        self.plan(|plans, view| {
            sites.add_statements(plans, view, call, |it| {
                is_wanted(it).then(|| Meaning::Own(it.clone()))
            });
            for outer in std::iter::successors(call.parent(), Call::parent)
                .filter(|it| is_users(&it.function))
            {
                sites.add_statements(plans, view, &outer, |it| Some(Meaning::Other(it.clone())));
            }
            if direction == Backward {
                let entry = call.module.address(call.function.physical().entry());
                sites.add_in_calls(view, entry, call.cfa..=call.cfa, Meaning::Boundary);
            } else if let Ok(caller) = call.frame.physical.caller(view.target, view.modules) {
                sites.add_at_depth(caller.pc(), call.cfa, Meaning::Boundary);
            }
        });
        sites
    }

    /// Goes forward to the next line start. Passing `gate` turns the step into a step in.
    fn next_line(&mut self, call: &Call, stride: Stride, gate: Option<Address>) -> Stepped {
        let thread = call.thread();
        let line = call.frame.place.as_ref().map(Line::from);
        let mut sites = self.sites_of(call, Forward, |statement| Some(statement.line()) != line);
        if stride == Stride::Into {
            let pc = self.pc_in(call);
            for function in call.function.all_inlined_calls().filter(is_users) {
                let inlined = Call { function, ..call.clone() };
                let statements = self.plans.statements(&inlined);
                let Some(first) = statements.iter().find(|it| it.address == inlined.entry()) else {
                    continue;
                };
                if pc == Some(first.address) {
                    return Ok(arrived(thread, Some(first.focus())));
                }
                let meaning = Meaning::Other(first.clone());
                sites.add_in_calls(self.view(), first.address, call.cfa..=call.cfa, meaning);
            }
            self.plan(|plans, view| sites.add_callees(plans, view));
        }
        if let Some(gate) = gate {
            sites.add_in_calls(self.view(), gate, call.cfa..=call.cfa, Meaning::Goal);
        }
        let future = self.future_of(call);
        match self.hunt_through_unwinding(&mut sites, call.cfa)? {
            Meaning::Own(statement) | Meaning::Other(statement) => {
                Ok(arrived(thread, Some(statement.focus())))
            }
            Meaning::Goal => self.next_line(call, Stride::Into, None),
            Meaning::Boundary => match future.filter(|&future| self.is_suspended(future)) {
                Some(future) => self.past_await((call, future), line),
                None => self.after_return(call, stride),
            },
            Meaning::Callee | Meaning::Unwinding => self.pass_prologue(thread),
        }
    }

    /// The innermost function of the user's that the instruction at `address` is a part of.
    fn users_function_at(&self, address: Address) -> Option<Focus> {
        let function = self.modules.function_at(address)?.with_parents().find(is_users)?;
        Some(Focus { function, place: None })
    }

    /// A return into the user's code is a stop, and one into the runtime is a part of the step.
    fn after_return(&mut self, callee: &Call, stride: Stride) -> Stepped {
        let thread = callee.thread();
        let focus = self.users_function_at(self.top_frame(thread)?.pc() - 1);
        match self.shown_call(thread, focus.as_ref())? {
            Some(caller) if self.pc_in(&caller).is_some() => {
                let returned = self.returned_by(&callee.function.physical(), thread);
                Ok(Stop { returned, ..arrived(thread, focus) })
            }
            Some(caller) => self.next_line(&caller, stride, None),
            None => self.step_to_users_code(thread, Forward),
        }
    }

    /// Goes from the entry of a function to its first statement.
    pub(super) fn pass_prologue(&mut self, thread: ThreadId) -> Stepped {
        let frames = crate::stack::Frame::expand(&Arc::new(self.top_frame(thread)?));
        let Some(call) = frames.into_iter().last().and_then(|frame| self.call_of(&Arc::new(frame)))
        else {
            return Ok(arrived(thread, None));
        };
        if let Some(statement) = self.statement_at_pc(&call) {
            return Ok(arrived(thread, Some(statement.focus())));
        }
        let sites = self.sites_of(&call, Forward, |_| true);
        match self.hunt(Forward, &sites, Audience::Quiet)? {
            Meaning::Own(statement) => Ok(arrived(thread, Some(statement.focus()))),
            _ => Ok(arrived(thread, None)),
        }
    }

    /// Steps a thread that has none of the user's code on its stack.
    fn step_to_users_code(&mut self, thread: ThreadId, direction: Direction) -> Stepped {
        let origin = self.position();
        let mut sites = Sites::new(thread);
        self.plan(|plans, view| sites.add_callees(plans, view));
        if sites.all.is_empty() {
            return self.stride(thread, direction, Stride::InstructionOver);
        }
        if direction == Forward {
            self.hunt(Forward, &sites, Audience::Thread(thread))?;
            return self.pass_prologue(thread);
        }
        self.hunt(Backward, &sites, Audience::Quiet)?;
        self.back_to_last_statement(thread, origin, |_| true)
    }

    /// Goes back to the latest line start of `call`. The present position counts if `is_inclusive`.
    fn previous_line(&mut self, call: &Call, is_inclusive: bool) -> Stepped {
        let thread = call.thread();
        if !is_inclusive && self.is_at_inlined_entry(call) {
            return self.leave_inlined(call, Backward);
        }
        let here = self.statement_at_pc(call).filter(|_| is_inclusive);
        if let Some(future) = self.future_of(call).filter(|&future| self.has_begun(future)) {
            if let Some(stop) = self.previous_line_in_polls((call, future), here)? {
                return Ok(stop);
            }
            let first_poll = self.shown_call(self.running_thread(), None)?.ok_or(Error::NoEntry)?;
            return self.previous_line(&first_poll, false);
        }
        let statement = match here {
            Some(statement) => statement,
            None => match self.hunt_back(call, |_| true)? {
                Meaning::Own(statement) => statement,
                left => {
                    let focus = if let Meaning::Other(statement) = left {
                        Some(statement.focus())
                    } else {
                        None
                    };
                    return match self.shown_call(thread, focus.as_ref())? {
                        Some(caller) => self.previous_line(&caller, true),
                        None if self.back_to_go_statement()? => self.go_statement(thread),
                        None => Ok(arrived(thread, None)),
                    };
                }
            },
        };
        self.line_start(call, statement)
    }

    /// Goes from where [`Self::back_to_go_statement`] ends to the start of that line.
    pub(super) fn go_statement(&mut self, thread: ThreadId) -> Stepped {
        match self.shown_call(self.running_thread(), None)? {
            Some(creator) => self.previous_line(&creator, true),
            None => Ok(arrived(thread, None)),
        }
    }

    /// Goes from `statement`, where the thread stands, to the start of that pass over its line.
    fn line_start(&mut self, call: &Call, statement: Statement) -> Stepped {
        let line = statement.line();
        if self.is_at_inlined_entry(call) {
            return Ok(arrived(call.thread(), Some(statement.focus())));
        }
        match self.hunt_back(call, |other| other.line() != line) {
            // A forked process begins in the middle of its calls.
            Err(Halt::At(stop)) if matches!(stop.reason, Reason::Start) => {}
            outcome => drop(outcome?),
        }
        let first = match self.statement_at_pc(call).filter(|first| first.line() == line) {
            Some(first) => first,
            None => {
                let mut sites = Sites::new(call.thread());
                let on_line =
                    |it: &Statement| (it.line() == line).then(|| Meaning::Own(it.clone()));
                self.plan(|plans, view| sites.add_statements(plans, view, call, on_line));
                let Meaning::Own(first) = self.hunt(Forward, &sites, Audience::Quiet)? else {
                    return Ok(arrived(call.thread(), None));
                };
                first
            }
        };
        Ok(arrived(call.thread(), Some(first.focus())))
    }

    /// Goes back to a wanted statement of `call`, or else to just before the call began.
    fn hunt_back(
        &mut self,
        call: &Call,
        is_wanted: impl Fn(&Statement) -> bool,
    ) -> Stepped<Meaning> {
        let sites = self.sites_of(call, Backward, &is_wanted);
        let entry = call.module.address(call.function.physical().entry());
        loop {
            if self.pc_in(call) != Some(entry) {
                match self.hunt(Backward, &sites, Audience::Quiet)? {
                    Meaning::Boundary => {}
                    meaning => return Ok(meaning),
                }
            }
            if self.step_back_out_of(&call.frame, call.cfa)? {
                return Ok(Meaning::Boundary);
            }
            if let Some(statement) = self.statement_at_pc(call).filter(&is_wanted) {
                return Ok(Meaning::Own(statement));
            }
        }
    }

    fn is_at_inlined_entry(&self, call: &Call) -> bool {
        call.function.is_inlined() && self.pc_in(call) == Some(call.entry())
    }

    /// Goes to the first statement after an inlined call, or back to the call.
    pub(super) fn leave_inlined(&mut self, call: &Call, direction: Direction) -> Stepped {
        let thread = call.thread();
        if direction == Backward {
            self.back_to_inlined_entry(call)?;
            let caller = call.function.with_parents().skip(1).find(is_users);
            return Ok(arrived(thread, caller.map(|function| Focus { function, place: None })));
        }
        let mut sites = self.sites_of(call, Forward, |_| false);
        match self.hunt_through_unwinding(&mut sites, call.cfa)? {
            Meaning::Other(statement) => Ok(arrived(thread, Some(statement.focus()))),
            _ => Ok(arrived(thread, None)),
        }
    }

    pub(super) fn back_to_inlined_entry(&mut self, call: &Call) -> Stepped<()> {
        if !self.is_at_inlined_entry(call) {
            // Optimised code has ways into an inlined call that pass its entry by.
            let sites =
                self.sites_of(call, Backward, |statement| statement.address == call.entry());
            self.hunt(Backward, &sites, Audience::Quiet)?;
        }
        Ok(())
    }

    /// Goes back to the line of the user's that ran last, in whatever call.
    fn back_into(&mut self, call: &Call) -> Stepped {
        let (thread, origin) = (call.thread(), self.position());
        let own = self.goroutine;
        let over = settle(self.previous_line(call, false))?;
        let (goal, creator) = (self.position(), std::mem::replace(&mut self.goroutine, own));
        self.seek(origin)?;
        let mut sites = Sites::new(thread);
        self.plan(|plans, view| {
            sites.add_callees(plans, view);
            let inlined = call.function.all_inlined_calls().filter(is_users);
            sites.add_others(
                plans,
                view,
                inlined.map(|function| Call { function, ..call.clone() }),
            );
        });
        match self.hunt_until(Backward, &sites, Some(goal), Audience::Quiet)? {
            Some(Meaning::Other(statement)) => self.line_start(
                &Call { function: statement.function.clone(), ..call.clone() },
                statement,
            ),
            // The entry of this very call, or of one that was tail-called from it.
            Some(_)
                if self.pc_in(call)
                    == Some(call.module.address(call.function.physical().entry())) =>
            {
                self.back_to_call(thread)
            }
            Some(_) => self.back_to_last_statement(thread, origin, |cfa| cfa != call.cfa),
            None => {
                self.goroutine = creator;
                Ok(over)
            }
        }
    }

    /// Goes back from the entry of a function to the user's call, or to their last line before the
    /// runtime's.
    fn back_to_call(&mut self, thread: ThreadId) -> Stepped {
        self.step_instruction(thread, Backward)?;
        let focus = self.users_function_at(self.top_frame(thread)?.pc());
        match self.shown_call(thread, focus.as_ref())? {
            Some(caller) if self.pc_in(&caller).is_some() => Ok(arrived(thread, focus)),
            Some(caller) => self.back_into(&caller),
            None if self.back_to_go_statement()? => self.go_statement(thread),
            None => self.step_to_users_code(thread, Backward),
        }
    }

    /// The thread stands at the last entry of a function before `origin`. The last statement
    /// before `origin` is then one of a call that is on the stack now.
    fn back_to_last_statement(
        &mut self,
        thread: ThreadId,
        origin: backspool_trace_format::Position,
        is_wanted: impl Fn(Address) -> bool,
    ) -> Stepped {
        let entered = self.position();
        let calls = self.calls_on_stack(thread, is_wanted)?;
        let mut sites = Sites::new(thread);
        self.plan(|plans, view| sites.add_others(plans, view, calls.into_iter()));
        self.seek(origin)?;
        if let Some(Meaning::Other(statement)) =
            self.hunt_until(Backward, &sites, Some(entered), Audience::Quiet)?
            && let Some(call) = self.shown_call(thread, Some(&statement.focus()))?
        {
            return self.line_start(&call, statement);
        }
        Ok(arrived(thread, None))
    }
}
