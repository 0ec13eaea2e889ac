//! Steps in `async` Rust follow a future, and not one of its polls.
//!
//! Each poll is a call of its own, in any thread. What they share is the future's address, so the
//! sites here test for that in place of a thread and a CFA.

use backspool_replayer::Direction::{self, Backward, Forward};
use backspool_replayer::Operation::{Binary, Constant, Load, Register};
use backspool_replayer::{Breakpoint, Condition, Operation, Operator, ProbeId};
use backspool_trace_format::Gpr;

use super::sites::{Call, Line, Statement, stack_register};
use super::{Halt, Stepped, arrived};
use crate::session::search::{Audience, Found};
use crate::session::{Stop, Timeline};
use crate::symbols::Coroutine;
use crate::target::{Address, Target};

/// The future that a call polls.
#[derive(Clone, Copy)]
pub(super) struct Future {
    address: Address,
    state: Address,
    /// Where every poll keeps `address`.
    slot: (Gpr, u64),
}

impl Future {
    fn site(self, address: Address, more: &[Operation]) -> Breakpoint {
        let (base, offset) = self.slot;
        let slot = [Register(base as u8), Constant(offset), Binary(Operator::Add), Load(8)];
        let code = [&slot, &[Constant(self.address.0), Binary(Operator::Equal)][..], more].concat();
        Breakpoint { condition: Condition(code), ..Breakpoint::new(ProbeId(0), address) }
    }
}

impl Timeline {
    /// The future of a call of the present.
    pub(super) fn future_of(&self, call: &Call) -> Option<Future> {
        let coroutine = call.function.coroutine()?;
        let (base, offset) = coroutine.slot?;
        let slot = call.frame.registers().get(base)?.wrapping_add_signed(offset);
        let address = Address(self.target.read_u64(Address(slot)).ok()?);
        let is_stored = !(call.entry()..call.body()).contains(&call.frame.pc());
        let slot = (stack_register(base)?, offset.cast_unsigned());
        is_stored.then_some(Future { address, state: address + coroutine.state_offset, slot })
    }

    fn state_of(&self, future: Future) -> u8 {
        let mut state = [Coroutine::UNRESUMED];
        self.target.read(future.state, &mut state);
        state[0]
    }

    pub(super) fn is_suspended(&self, future: Future) -> bool {
        self.state_of(future) >= Coroutine::FIRST_SUSPENDED
    }

    /// Whether its first poll is over.
    pub(super) fn has_begun(&self, future: Future) -> bool {
        self.state_of(future) != Coroutine::UNRESUMED
    }

    /// Goes to a wanted statement in any poll, or else back to the start of the first.
    fn hunt_in_polls(
        &mut self,
        (call, future): (&Call, Future),
        direction: Direction,
        audience: Audience,
        is_wanted: impl Fn(&Statement) -> bool,
    ) -> Stepped<Option<Statement>> {
        let statements: Vec<_> =
            self.plans.statements(call).iter().filter(|it| is_wanted(it)).cloned().collect();
        let mut sites: Vec<_> = statements.iter().map(|it| future.site(it.address, &[])).collect();
        let is_unresumed =
            [Constant(future.state.0), Load(1), Operation::IsZero, Binary(Operator::And)];
        sites.extend((direction == Backward).then(|| future.site(call.body(), &is_unresumed)));
        match self.search(direction, &sites, None, audience)? {
            Found::Stop(stop) => Err(Halt::At(Box::new(stop))),
            Found::Sites(indexes) => {
                Ok(indexes.iter().find_map(|&index| statements.get(index).cloned()))
            }
            Found::Limit => Ok(None),
        }
    }

    fn arrived_in_poll(&self, statement: Option<Statement>) -> Stop {
        arrived(self.running_thread(), statement.map(|statement| statement.focus()))
    }

    /// Goes on from a poll that has returned at `line`, to the next line that the future runs.
    pub(super) fn past_await(&mut self, task: (&Call, Future), line: Option<Line>) -> Stepped {
        let next =
            self.hunt_in_polls(task, Forward, Audience::Everyone, |it| Some(it.line()) != line)?;
        Ok(self.arrived_in_poll(next))
    }

    /// Goes back to the start of the last line, which is that of `latest` if the thread is there.
    /// With no such line it stands at the start of the first poll.
    pub(super) fn previous_line_in_polls(
        &mut self,
        task: (&Call, Future),
        latest: Option<Statement>,
    ) -> Stepped<Option<Stop>> {
        let latest = match latest {
            None => self.hunt_in_polls(task, Backward, Audience::Quiet, |_| true)?,
            here => here,
        };
        let Some(line) = latest.map(|statement| statement.line()) else { return Ok(None) };
        self.hunt_in_polls(task, Backward, Audience::Quiet, |it| it.line() != line)?;
        let first = self.hunt_in_polls(task, Forward, Audience::Quiet, |it| it.line() == line)?;
        Ok(Some(self.arrived_in_poll(first)))
    }
}
