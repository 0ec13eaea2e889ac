//! Pieces of bytecode that each leave one value and change nothing, so that they can be repeated.

use backspool_replayer::{Condition, Operation, Operator};

use crate::expression::arithmetic::width;
use crate::values::types::Type;

/// Checks for overflow repeat their operands, so the code for a long sum would grow without end.
const LONGEST: usize = 1024;

#[derive(Clone)]
pub(super) struct Code(Vec<Operation>);

impl Code {
    pub fn of(operation: Operation) -> Self {
        Self(vec![operation])
    }

    pub fn constant(value: u64) -> Self {
        Self::of(Operation::Constant(value))
    }

    pub fn finish(self) -> Condition {
        Condition(self.0)
    }

    pub fn then(mut self, operation: Operation) -> Self {
        self.0.push(operation);
        self
    }

    fn followed_by(mut self, other: Self) -> Option<Self> {
        self.0.extend(other.0);
        (self.0.len() <= LONGEST).then_some(self)
    }

    pub fn binary(self, operator: Operator, right: Self) -> Option<Self> {
        Some(self.followed_by(right)?.then(Operation::Binary(operator)))
    }

    pub fn with(self, operator: Operator, constant: u64) -> Self {
        self.then(Operation::Constant(constant)).then(Operation::Binary(operator))
    }

    pub fn plus(self, offset: u64) -> Self {
        if offset == 0 { self } else { self.with(Operator::Add, offset) }
    }

    /// `then` if this is not zero, or else `otherwise`.
    pub fn choose(self, then: Self, otherwise: Self) -> Option<Self> {
        let then = then.then(Operation::Skip(otherwise.0.len().try_into().ok()?));
        self.then(Operation::SkipIfZero(then.0.len().try_into().ok()?))
            .followed_by(then)?
            .followed_by(otherwise)
    }

    /// This value, unless `is_wrong` is not zero: then the whole condition fails.
    pub fn unless(self, is_wrong: Self) -> Option<Self> {
        is_wrong.choose(Self::constant(0).with(Operator::DivideUnsigned, 0), self)
    }

    /// Keeps the low `bits`.
    pub fn extended(self, bits: u64, is_signed: bool) -> Option<Self> {
        match bits {
            64 => Some(self),
            1..64 if is_signed => Some(self.then(Operation::SignExtend(bits as u8))),
            1..64 => Some(self.then(Operation::ZeroExtend(bits as u8))),
            _ => None,
        }
    }

    /// As a value of `of`.
    pub fn wrapped(self, of: &Type) -> Option<Self> {
        self.extended(width(of), of.is_signed())
    }

    /// The integer or pointer at this address.
    pub fn load(self, of: &Type) -> Option<Self> {
        let size =
            of.size().filter(|&size| size <= 8 && (of.is_integral() || of.target().is_some()))?;
        let loaded = self.then(Operation::Load(size as u8));
        if of.is_signed() { loaded.wrapped(of) } else { Some(loaded) }
    }
}
