//! The span of time of one call, which is also that of the variables in its frame.
//!
//! Other calls use the same stack before and after, and what they write there is not the variable.
//! Finding the ends of a call can take a long replay, so they are looked for only as far as needed.

use backspool_replayer::{Breakpoint, Direction, ProbeId};
use backspool_trace_format::Position;

use super::search::{Audience, Found, comes_before};
use super::stepping::CALL_LENGTHS;
use super::{Result, Timeline};
use crate::stack::PhysicalFrame;
use crate::target::{Address, Target, ThreadId};

/// A leaf function may keep its variables this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// Where a call returns to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Return {
    pub thread: ThreadId,
    pub pc: Address,
    pub stack: Address,
}

impl Return {
    pub fn to(caller: &PhysicalFrame) -> Self {
        Self { thread: caller.thread, pc: caller.pc(), stack: caller.registers.stack_pointer() }
    }

    /// The sites at which the call ends when time runs in `direction`.
    pub fn sites(self, direction: Direction) -> Vec<Breakpoint> {
        // A probe inside an instruction never hits.
        let distances = if direction == Direction::Forward { 0..=0 } else { CALL_LENGTHS };
        let site = |distance| Breakpoint {
            thread: Some(self.thread),
            lowest_stack: self.stack,
            highest_stack: self.stack,
            ..Breakpoint::new(ProbeId(0), self.pc - distance)
        };
        distances.map(site).collect()
    }
}

/// What is known so far of when a call was in progress. Each pair is of the past, then the future.
#[derive(Clone, Copy)]
pub(super) struct Lifetime {
    exit: Return,
    /// It was in progress between these.
    alive: [Position; 2],
    /// It was not, from these outwards.
    dead: [Option<Position>; 2],
}

fn side(direction: Direction) -> usize {
    (direction == Direction::Forward).into()
}

impl Lifetime {
    /// The position past which the call may be in progress, when time runs in `direction`.
    pub fn threshold(&self, direction: Direction) -> Option<Position> {
        self.dead[1 - side(direction)]
    }

    /// Whether the call may be in progress right after `position`, when time runs in `direction`.
    pub fn may_be_ahead(&self, direction: Direction, position: Position) -> bool {
        self.threshold(direction).is_none_or(|it| !comes_before(direction, position, it))
            && self.dead[side(direction)].is_none_or(|it| comes_before(direction, position, it))
    }
}

impl Timeline {
    fn callers(&self, thread: ThreadId) -> impl Iterator<Item = PhysicalFrame> {
        let top = PhysicalFrame::top(&self.target, &self.modules, thread).ok();
        std::iter::successors(top, |frame| frame.caller(&self.target, &self.modules).ok()).skip(1)
    }

    /// The lifetime of the call that has `address` in its frame now, if any has.
    pub(super) fn lifetime_at(&self, address: Address) -> Option<Lifetime> {
        let stacks = self.replay().threads().keys().filter_map(|&thread| {
            Some((self.target.registers(thread).ok()?.stack_pointer() - RED_ZONE, thread))
        });
        let (bottom, thread) = stacks.filter(|(bottom, _)| *bottom <= address).max()?;
        let caller =
            self.callers(thread).find(|caller| caller.registers.stack_pointer() > address)?;
        // A signal handler or a coroutine may have its caller on another stack altogether.
        let mut mappings = self.replay().mappings().iter();
        mappings.find(|it| it.span.contains(bottom + RED_ZONE) && it.span.contains(address))?;
        let lifetime =
            Lifetime { exit: Return::to(&caller), alive: [self.position(); 2], dead: [None; 2] };
        caller.is_in_call.then_some(lifetime)
    }

    /// Whether the stack shows that the call is not in progress. One that is unwound never returns.
    pub(super) fn is_off_the_stack(&self, lifetime: &Lifetime) -> bool {
        let Return { thread, stack, .. } = lifetime.exit;
        let Ok(registers) = self.target.registers(thread) else { return true };
        let exits: Vec<Return> = self.callers(thread).map(|caller| Return::to(&caller)).collect();
        // A stack that cannot be followed that far shows nothing.
        let highest = exits.iter().map(|exit| exit.stack).fold(registers.stack_pointer(), Ord::max);
        !exits.contains(&lifetime.exit) && highest >= stack
    }

    /// Whether the call is in progress now.
    pub(super) fn is_alive(&mut self, lifetime: &mut Lifetime) -> Result<bool> {
        let here = self.position();
        let direction =
            if here < lifetime.alive[0] { Direction::Backward } else { Direction::Forward };
        let side = side(direction);
        if !comes_before(direction, lifetime.alive[side], here) {
            return Ok(true);
        }
        let end = match self.is_off_the_stack(lifetime) {
            true => Some(here),
            false => self.end_of(lifetime, direction, Some(here))?,
        };
        self.seek(here)?;
        match end {
            Some(end) => lifetime.dead[side] = Some(end),
            None => lifetime.alive[side] = here,
        }
        Ok(end.is_none())
    }

    /// Goes to where the call ends in `direction`, and gives that unless it is beyond `limit`.
    pub(super) fn end_of(
        &mut self,
        lifetime: &Lifetime,
        direction: Direction,
        limit: Option<Position>,
    ) -> Result<Option<Position>> {
        self.seek(lifetime.alive[side(direction)])?;
        let mut sites = lifetime.exit.sites(Direction::Backward);
        // A call that was unwound is over at the latest when the next is made in its place.
        if direction == Direction::Forward {
            sites.extend(lifetime.exit.sites(direction));
        }
        let found = self.search(direction, &sites, limit, Audience::Quiet)?;
        Ok(matches!(found, Found::Sites(_)).then(|| self.position()))
    }
}
