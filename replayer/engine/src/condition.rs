//! Conditions on probes: a stack bytecode over registers and memory.
//!
//! Values are 64-bit and arithmetic wraps. Jumps only go forwards, so every program ends. A
//! condition that cannot be evaluated holds, so that the user gets to see why.

use alloc::vec::Vec;

use backspool_trace_format::Address;
use rkyv::{Archive, Deserialize, Serialize};

/// The most values that a condition can have on its stack.
pub const MAX_DEPTH: usize = 32;

/// A program that holds if it leaves a value other than zero on top. The empty one always holds.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Condition(pub Vec<Operation>);

/// One step of a [`Condition`].
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Pushes this.
    Constant(u64),
    /// Pushes a general register, numbered as `Gpr` does.
    Register(u8),
    /// Pushes the thread pointer.
    FsBase,
    /// Replaces an address with the 1 to 8 bytes there, extended with zeros.
    Load(u8),
    /// Keeps the low 1 to 64 bits of the top value, and extends their sign.
    SignExtend(u8),
    /// Keeps the low 1 to 64 bits of the top value.
    ZeroExtend(u8),
    /// Replaces zero with one, and anything else with zero.
    IsZero,
    /// Pops the right operand, then the left, and pushes the result.
    Binary(Operator),
    /// Pushes the top value again.
    Duplicate,
    /// Pops a value.
    Drop,
    /// Exchanges the top two values.
    Swap,
    /// Skips so many operations.
    Skip(u16),
    /// Pops a value, and skips so many operations if it is zero.
    SkipIfZero(u16),
}

/// An operator on two values. Comparisons give one or zero, and shift counts are modulo 64.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    DivideSigned,
    DivideUnsigned,
    RemainderSigned,
    RemainderUnsigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRightSigned,
    ShiftRightUnsigned,
    Equal,
    LessSigned,
    LessUnsigned,
}

impl Operator {
    fn apply(self, left: u64, right: u64) -> Option<u64> {
        let (signed_left, signed_right) = (left as i64, right as i64);
        Some(match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::DivideSigned => signed_left.checked_div(signed_right)? as u64,
            Self::DivideUnsigned => left.checked_div(right)?,
            Self::RemainderSigned => signed_left.checked_rem(signed_right)? as u64,
            Self::RemainderUnsigned => left.checked_rem(right)?,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRightSigned => signed_left.wrapping_shr(right as u32) as u64,
            Self::ShiftRightUnsigned => left.wrapping_shr(right as u32),
            Self::Equal => (left == right).into(),
            Self::LessSigned => (signed_left < signed_right).into(),
            Self::LessUnsigned => (left < right).into(),
        })
    }
}

/// What a condition can see.
pub trait Observed {
    /// The general registers of the running thread.
    fn general(&self) -> &[u64; 16];
    /// Its thread pointer.
    fn fs_base(&self) -> u64;
    /// Fills `bytes` from memory, or returns false.
    fn load(&self, address: Address, bytes: &mut [u8]) -> bool;
}

#[derive(Default)]
struct Stack {
    values: [u64; MAX_DEPTH],
    depth: usize,
}

impl Stack {
    fn push(&mut self, value: u64) -> Option<()> {
        *self.values.get_mut(self.depth)? = value;
        self.depth += 1;
        Some(())
    }

    fn pop(&mut self) -> Option<u64> {
        self.depth = self.depth.checked_sub(1)?;
        self.values.get(self.depth).copied()
    }
}

/// How many high bits lie outside a value of `bits` bits.
pub(crate) fn spare_bits(bits: u8) -> Option<u8> {
    (1..=64).contains(&bits).then(|| 64 - bits)
}

impl Condition {
    /// Whether a probe with this condition hits.
    pub fn holds(&self, state: &impl Observed) -> bool {
        self.0.is_empty() || self.evaluate(state) != Some(0)
    }

    /// The value, unless the program is malformed, divides by zero or loads from unmapped memory.
    pub fn evaluate(&self, state: &impl Observed) -> Option<u64> {
        let mut stack = Stack::default();
        let mut next = 0;
        while let Some(&operation) = self.0.get(next) {
            next += 1;
            let result = match operation {
                Operation::Constant(value) => value,
                Operation::Register(number) => *state.general().get(usize::from(number))?,
                Operation::FsBase => state.fs_base(),
                Operation::Load(size) => {
                    let mut bytes = [0; 8];
                    let loaded = state.load(Address(stack.pop()?), bytes.get_mut(..size.into())?);
                    loaded.then_some(u64::from_le_bytes(bytes))?
                }
                Operation::SignExtend(bits) => {
                    let spare = spare_bits(bits)?;
                    ((stack.pop()? << spare) as i64 >> spare) as u64
                }
                Operation::ZeroExtend(bits) => stack.pop()? & u64::MAX >> spare_bits(bits)?,
                Operation::IsZero => (stack.pop()? == 0).into(),
                Operation::Binary(operator) => {
                    let right = stack.pop()?;
                    operator.apply(stack.pop()?, right)?
                }
                Operation::Duplicate => {
                    let top = stack.pop()?;
                    stack.push(top)?;
                    top
                }
                Operation::Swap => {
                    let (top, below) = (stack.pop()?, stack.pop()?);
                    stack.push(top)?;
                    below
                }
                Operation::Drop => {
                    stack.pop()?;
                    continue;
                }
                Operation::Skip(count) => {
                    next += usize::from(count);
                    continue;
                }
                Operation::SkipIfZero(count) => {
                    if stack.pop()? == 0 {
                        next += usize::from(count);
                    }
                    continue;
                }
            };
            stack.push(result)?;
        }
        stack.pop()
    }
}
