//! Arithmetic and comparison in 64 bits, with the results that the evaluator gives.

use backspool_replayer::{Operation, Operator};

use super::code::Code;
use super::{Compiler, Term};
use crate::expression::arithmetic::{
    Number, common_type, is_untyped, promoted, stride, width, wrapped,
};
use crate::expression::syntax::{BinaryOperator, UnaryOperator};
use crate::values::Language;
use crate::values::types::{Kind, Type};

impl Compiler<'_> {
    pub(super) fn unary(&self, operator: UnaryOperator, operand: Term) -> Option<Term> {
        let (code, of) = self.value(operand)?;
        if operator == UnaryOperator::Not
            && (self.0.language != Language::Rust || matches!(of.kind(), Kind::Boolean))
        {
            return Some(self.boolean(code.then(Operation::IsZero)));
        }
        let of = of.is_integral().then(|| promoted(&of, self.0.language))?;
        match operator {
            UnaryOperator::Plus => Some(Term::Computed(code, of)),
            UnaryOperator::Negate => {
                let zero = Term::Constant(Number::Integer(0, of.clone()));
                self.binary(BinaryOperator::Subtract, zero, Term::Computed(code, of))
            }
            _ => Some(Term::Computed(code.with(Operator::Xor, u64::MAX).wrapped(&of)?, of)),
        }
    }

    pub(super) fn binary(&self, operator: BinaryOperator, left: Term, right: Term) -> Option<Term> {
        let (left, right) = (self.adopt(left, &right, operator), right);
        let right = self.adopt(right, &left, operator);
        let (left, right) = (self.value(left)?, self.value(right)?);
        if operator.is_comparison() {
            return Some(self.boolean(self.compare(operator, left, right)?));
        }
        match (left.1.is_integral(), operator, right.1.is_integral()) {
            (true, _, true) => self.integers(operator, left, right),
            (false, BinaryOperator::Add | BinaryOperator::Subtract, true) => {
                let distance =
                    right.0.with(Operator::Multiply, stride(self.0.inspector, &left.1).ok()?);
                let step = if operator == BinaryOperator::Add {
                    Operator::Add
                } else {
                    Operator::Subtract
                };
                Some(Term::Computed(left.0.binary(step, distance)?, left.1))
            }
            _ => None,
        }
    }

    /// Gives a literal the type of the other operand, if it is a value of that type.
    fn adopt(&self, term: Term, other: &Term, operator: BinaryOperator) -> Term {
        match (&term, self.value(other.clone())) {
            (Term::Constant(Number::Integer(bits, own)), Some((_, of)))
                if is_untyped(own)
                    && of.is_integral()
                    && !operator.is_shift()
                    && wrapped(*bits, &of) == *bits =>
            {
                Term::Constant(Number::Integer(*bits, of))
            }
            _ => term,
        }
    }

    fn compare(
        &self,
        operator: BinaryOperator,
        left: (Code, Type),
        right: (Code, Type),
    ) -> Option<Code> {
        let is_full_unsigned = |of: &Type| !of.is_signed() && width(of) == 64;
        let (first, second, is_signed) = if !left.1.is_integral() || !right.1.is_integral() {
            (left.0, right.0, false)
        } else if self.0.language.is_c_family() {
            let of = common_type(&left.1, &right.1, self.0.language);
            (left.0.wrapped(&of)?, right.0.wrapped(&of)?, of.is_signed())
        } else {
            // Compared exactly, for which one reading of the 64 bits has to suit both.
            let is_signed = left.1.is_signed() || right.1.is_signed();
            if is_signed && (is_full_unsigned(&left.1) || is_full_unsigned(&right.1)) {
                return None;
            }
            (left.0, right.0, is_signed)
        };
        let not = |code: Code| code.then(Operation::IsZero);
        match operator {
            BinaryOperator::Equal => first.binary(Operator::Equal, second),
            BinaryOperator::NotEqual => first.binary(Operator::Equal, second).map(not),
            BinaryOperator::Less => Self::less(first, second, is_signed),
            BinaryOperator::GreaterOrEqual => Self::less(first, second, is_signed).map(not),
            BinaryOperator::Greater => Self::less(second, first, is_signed),
            _ => Self::less(second, first, is_signed).map(not),
        }
    }

    fn integers(
        &self,
        operator: BinaryOperator,
        left: (Code, Type),
        right: (Code, Type),
    ) -> Option<Term> {
        let language = self.0.language;
        let of = if operator.is_shift() {
            promoted(&left.1, language)
        } else {
            common_type(&left.1, &right.1, language)
        };
        let either = |signed, unsigned| if of.is_signed() { signed } else { unsigned };
        let machine = match operator {
            BinaryOperator::Add => Operator::Add,
            BinaryOperator::Subtract => Operator::Subtract,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => either(Operator::DivideSigned, Operator::DivideUnsigned),
            BinaryOperator::Remainder => {
                either(Operator::RemainderSigned, Operator::RemainderUnsigned)
            }
            BinaryOperator::ShiftLeft => Operator::ShiftLeft,
            BinaryOperator::ShiftRight => {
                either(Operator::ShiftRightSigned, Operator::ShiftRightUnsigned)
            }
            BinaryOperator::BitAnd => Operator::And,
            BinaryOperator::BitOr => Operator::Or,
            BinaryOperator::BitXor => Operator::Xor,
            _ => return None,
        };
        let is_checked = language == Language::Rust && operator.can_overflow();
        // A literal that is still without a type does not fit the other operand's.
        if is_checked && (is_untyped(&left.1) || is_untyped(&right.1)) {
            return None;
        }
        let first = left.0.wrapped(&of)?;
        let second = match operator.is_shift() {
            true => right.0.clone().unless(Self::less(
                Code::constant(width(&of) - 1),
                right.0,
                false,
            )?)?,
            false => right.0.wrapped(&of)?,
        };
        let exact = first.clone().binary(machine, second.clone())?;
        let result = exact.clone().wrapped(&of)?;
        let result = match is_checked {
            false => result,
            true if width(&of) < 64 => {
                result.clone().unless(result.binary(Operator::Xor, exact)?)?
            }
            true => result.unless(overflows(operator, first, second, exact, of.is_signed())?)?,
        };
        Some(Term::Computed(result, of))
    }
}

/// Whether a 64-bit `result` has wrapped. A division that would fails by itself.
fn overflows(
    operator: BinaryOperator,
    left: Code,
    right: Code,
    result: Code,
    is_signed: bool,
) -> Option<Code> {
    let is_negative = |code| Compiler::less(code, Code::constant(0), is_signed);
    match operator {
        BinaryOperator::Add => {
            Compiler::less(result, left, is_signed)?.binary(Operator::Xor, is_negative(right)?)
        }
        BinaryOperator::Subtract => {
            Compiler::less(left, result, is_signed)?.binary(Operator::Xor, is_negative(right)?)
        }
        BinaryOperator::Multiply => {
            let divide = if is_signed { Operator::DivideSigned } else { Operator::DivideUnsigned };
            left.clone().choose(
                result.binary(divide, left)?.binary(Operator::Xor, right)?,
                Code::constant(0),
            )
        }
        _ => Some(Code::constant(0)),
    }
}
