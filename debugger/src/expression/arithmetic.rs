//! Arithmetic, by the rules of the frame's language.
//!
//! C promotes, converts and wraps. Rust refuses to overflow, and Go wraps. In both of those a literal
//! takes the type of the other operand, and since a debugger should not be fussy, integers of two
//! different types are computed exactly.

use std::cmp::Ordering;

use super::syntax::{BinaryOperator, UnaryOperator};
use crate::values::number::extend;
use crate::values::object::{Object, Place};
use crate::values::types::{FloatFormat, Kind, Type, builtin};
use crate::values::{Error, Inspector, Language, Result};

const UNTYPED_INTEGER: &str = "{integer}";
const UNTYPED_FLOAT: &str = "{float}";

/// The bits of an integer are extended by its sign, if its type has one.
#[derive(Clone)]
pub(super) enum Number {
    Integer(u128, Type),
    Float(f64, Type),
    Pointer(u128, Type),
}

impl Number {
    pub fn read(inspector: &Inspector<'_>, scalar: &Object) -> Result<Self> {
        let of = scalar.of.clone();
        Ok(match (of.kind(), &scalar.place) {
            (Kind::Float(format), place) => {
                Self::Float(format.value(format.read(inspector, place)?), of)
            }
            (Kind::Pointer { .. }, _) => Self::Pointer(scalar.bits(inspector)?, of),
            _ if !of.is_integral() => return Err(of.cannot("compute with")),
            (_, Place::Held(held, _)) => {
                Self::Integer(scalar.bits(inspector)?, bit_field_type(of, held.width))
            }
            _ => Self::Integer(scalar.bits(inspector)?, of),
        })
    }

    pub fn of(&self) -> &Type {
        let (Self::Integer(_, of) | Self::Float(_, of) | Self::Pointer(_, of)) = self;
        of
    }

    pub fn float(&self) -> f64 {
        match self {
            Self::Float(value, _) => *value,
            Self::Integer(bits, of) if of.is_signed() => *bits as i128 as f64,
            Self::Integer(bits, _) | Self::Pointer(bits, _) => *bits as f64,
        }
    }

    fn is_negative(&self) -> bool {
        matches!(self, Self::Integer(bits, of) if of.is_signed() && (*bits as i128) < 0)
    }
}

impl From<Number> for Object {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(bits, of) | Number::Pointer(bits, of) => Self::from_bits(of, bits),
            Number::Float(value, of) => match of.kind() {
                Kind::Float(FloatFormat::Single) => {
                    Self::from_bits(of, (value as f32).to_bits().into())
                }
                Kind::Float(FloatFormat::Double) => Self::from_bits(of, value.to_bits().into()),
                _ => Self::from_bits(Type::float(false, of.language()), value.to_bits().into()),
            },
        }
    }
}

/// C computes with a narrow bit-field as an `int`, even if it is unsigned.
pub(super) fn bit_field_type(declared: Type, width: Option<u64>) -> Type {
    let is_narrow =
        width.is_some_and(|width| width < 32) && matches!(declared.kind(), Kind::Integer { .. });
    if is_narrow { Type::integer(4, true, declared.language()) } else { declared }
}

pub(super) fn width(of: &Type) -> u64 {
    of.size().unwrap_or(16) * 8
}

/// `bits` as a value of `of`.
pub(super) fn wrapped(bits: u128, of: &Type) -> u128 {
    extend(bits, width(of), of.is_signed())
}

pub(super) fn is_untyped(of: &Type) -> bool {
    [UNTYPED_INTEGER, UNTYPED_FLOAT].contains(&of.name())
}

pub(super) fn untyped_integer(language: Language) -> Type {
    Type::integer(16, true, language).renamed(UNTYPED_INTEGER)
}

pub(super) fn untyped_float(language: Language) -> Type {
    Type::float(false, language).renamed(UNTYPED_FLOAT)
}

pub(super) fn literal_type(
    value: u128,
    suffix: &str,
    decimal: bool,
    language: Language,
) -> Result<Type> {
    let fits = |of: &Type| wrapped(value, of) == value && !(of.is_signed() && (value as i128) < 0);
    if suffix.chars().any(|letter| !"ul".contains(letter)) {
        let unknown = Error::UnknownType(suffix.into());
        let of = builtin(suffix, language).filter(Type::is_integral).ok_or(unknown)?;
        return if fits(&of) { Ok(of) } else { Err(Error::Overflow) };
    }
    if suffix.is_empty() && !language.is_c_family() && fits(&untyped_integer(language)) {
        return Ok(untyped_integer(language));
    }
    let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
    let is_allowed = |&(size, signed): &(u64, bool)| match signed {
        _ if is_long && size < 8 => false,
        true => !is_unsigned,
        false => is_unsigned || !decimal || size > 4,
    };
    let candidates =
        [4, 8, 16].into_iter().flat_map(|size| [(size, true), (size, false)]).filter(is_allowed);
    candidates
        .map(|(size, signed)| Type::integer(size, signed, language))
        .find(fits)
        .ok_or(Error::Overflow)
}

/// The type in which one integer is computed with.
pub(super) fn promoted(of: &Type, language: Language) -> Type {
    match of.kind() {
        _ if language.is_c_family() && width(of) < 32 => Type::integer(4, true, language),
        Kind::Integer { .. } => of.clone(),
        Kind::Boolean if !language.is_c_family() => of.clone(),
        _ => Type::integer(width(of) / 8, of.is_signed(), language),
    }
}

/// The type in which two integers are computed with.
pub(super) fn common_type(left: &Type, right: &Type, language: Language) -> Type {
    let (left, right) = (promoted(left, language), promoted(right, language));
    // The wider one wins, and then the unsigned one.
    let rank = |of: &Type| (width(of), !of.is_signed());
    match (is_untyped(&left), is_untyped(&right)) {
        (true, _) => right,
        (_, true) => left,
        _ if rank(&left) == rank(&right) => left,
        _ if !language.is_c_family() && width(&left).max(width(&right)) < 128 => {
            untyped_integer(language)
        }
        _ => std::cmp::max_by_key(left, right, rank),
    }
}

fn float_type(left: &Number, right: &Number, language: Language) -> Type {
    let is_typed_float = |of: &&Type| matches!(of.kind(), Kind::Float(_)) && !is_untyped(of);
    match [left.of(), right.of()].into_iter().filter(is_typed_float).map(width).max() {
        Some(widest) => Type::float(widest <= 32, language),
        None => untyped_float(language),
    }
}

/// Both as floats of the type in which they are computed with.
fn floats(left: &Number, right: &Number, language: Language) -> (f64, f64, Type) {
    let of = float_type(left, right, language);
    let round = |number: &Number| {
        if width(&of) == 32 { number.float() as f32 as f64 } else { number.float() }
    };
    (round(left), round(right), of)
}

pub(super) fn compare(left: &Number, right: &Number, language: Language) -> Option<Ordering> {
    match (left, right) {
        (Number::Float(..), _) | (_, Number::Float(..)) => {
            let (left, right, _) = floats(left, right, language);
            left.partial_cmp(&right)
        }
        (Number::Integer(first, left), Number::Integer(second, right))
            if language.is_c_family() =>
        {
            let of = common_type(left, right, language);
            let (first, second) = (wrapped(*first, &of), wrapped(*second, &of));
            Some(if of.is_signed() {
                (first as i128).cmp(&(second as i128))
            } else {
                first.cmp(&second)
            })
        }
        (Number::Integer(first, _), Number::Integer(second, _)) => {
            Some((!left.is_negative(), first).cmp(&(!right.is_negative(), second)))
        }
        (
            Number::Integer(first, _) | Number::Pointer(first, _),
            Number::Integer(second, _) | Number::Pointer(second, _),
        ) => Some((*first as u64).cmp(&(*second as u64))),
    }
}

pub(super) fn unary(
    operator: UnaryOperator,
    operand: &Number,
    language: Language,
) -> Result<Number> {
    match (operator, operand) {
        (UnaryOperator::Negate, Number::Float(value, of)) => Ok(Number::Float(-value, of.clone())),
        (UnaryOperator::Plus, Number::Float(..) | Number::Pointer(..)) => Ok(operand.clone()),
        (UnaryOperator::Not, Number::Integer(bits, of)) if matches!(of.kind(), Kind::Boolean) => {
            Ok(Number::Integer((*bits == 0).into(), of.clone()))
        }
        (_, Number::Integer(bits, of)) => {
            let of = promoted(of, language);
            match operator {
                UnaryOperator::Negate => {
                    integers(BinaryOperator::Subtract, &Number::Integer(0, of), operand, language)
                }
                UnaryOperator::Plus => Ok(Number::Integer(*bits, of)),
                _ => Ok(Number::Integer(wrapped(!bits, &of), of)),
            }
        }
        _ => Err(operand.of().cannot("negate")),
    }
}

/// The size of what a pointer steps over. As in GNU C, `void` has one byte.
pub(super) fn stride(inspector: &Inspector<'_>, pointer: &Type) -> Result<u64> {
    let target = inspector.complete(pointer.target().ok_or(Error::Damaged)?.clone());
    if matches!(target.kind(), Kind::Void | Kind::Function) { Ok(1) } else { target.known_size() }
}

pub(super) fn binary(
    inspector: &Inspector<'_>,
    operator: BinaryOperator,
    left: &Number,
    right: &Number,
    language: Language,
) -> Result<Number> {
    use BinaryOperator::{Add, Divide, Multiply, Remainder, Subtract};
    use Number::{Float, Integer, Pointer};
    let misfit = || Error::Operands {
        operator: operator.spelling(),
        left: left.of().name().into(),
        right: right.of().name().into(),
    };
    match (left, operator, right) {
        (Integer(..), _, Integer(..)) => integers(operator, left, right, language),
        (Pointer(address, of), Add | Subtract, Integer(count, _))
        | (Integer(count, _), Add, Pointer(address, of)) => {
            let distance = count.wrapping_mul(stride(inspector, of)?.into());
            let moved = if operator == Add {
                address.wrapping_add(distance)
            } else {
                address.wrapping_sub(distance)
            };
            Ok(Pointer(wrapped(moved, of), of.clone()))
        }
        (Pointer(end, of), Subtract, Pointer(start, _)) => {
            let count =
                (end.wrapping_sub(*start) as i64).checked_div(stride(inspector, of)? as i64);
            Ok(Integer(
                count.ok_or(Error::DivisionByZero)? as u128,
                Type::integer(8, true, language),
            ))
        }
        (Pointer(..), ..) | (.., Pointer(..)) => Err(misfit()),
        _ => {
            let (left, right, of) = floats(left, right, language);
            let value = match operator {
                Add => left + right,
                Subtract => left - right,
                Multiply => left * right,
                Divide => left / right,
                Remainder => left % right,
                _ => return Err(misfit()),
            };
            Ok(Float(value, of))
        }
    }
}

/// The result in 128 bits, and whether it overflowed them.
macro_rules! apply {
    ($operator:expr, $left:expr, $right:expr) => {{
        let (left, right) = ($left, $right);
        match $operator {
            BinaryOperator::Add => left.overflowing_add(right),
            BinaryOperator::Subtract => left.overflowing_sub(right),
            BinaryOperator::Multiply => left.overflowing_mul(right),
            BinaryOperator::Divide => left.overflowing_div(right),
            BinaryOperator::Remainder => left.overflowing_rem(right),
            BinaryOperator::ShiftLeft => (left << right, false),
            BinaryOperator::ShiftRight => (left >> right, false),
            BinaryOperator::BitAnd => (left & right, false),
            BinaryOperator::BitOr => (left | right, false),
            _ => (left ^ right, false),
        }
    }};
}

fn integers(
    operator: BinaryOperator,
    left: &Number,
    right: &Number,
    language: Language,
) -> Result<Number> {
    let (Number::Integer(first, left_type), Number::Integer(second, right_type)) = (left, right)
    else {
        return Err(left.of().cannot("compute with"));
    };
    let of = if operator.is_shift() {
        promoted(left_type, language)
    } else {
        common_type(left_type, right_type, language)
    };
    if operator.is_shift() && *second >= width(&of).into() {
        return Err(Error::Shift);
    }
    let is_checked = operator.can_overflow() && (language == Language::Rust || is_untyped(&of));
    let convert = |bits: &u128| if is_checked { *bits } else { wrapped(*bits, &of) };
    let (first, second) =
        (convert(first), if operator.is_shift() { *second } else { convert(second) });
    if second == 0 && matches!(operator, BinaryOperator::Divide | BinaryOperator::Remainder) {
        return Err(Error::DivisionByZero);
    }
    let is_unsigned = !of.is_signed() && width(&of) == 128;
    let (result, overflowed) = match is_unsigned {
        true => apply!(operator, first, second),
        false => {
            let (result, overflowed) = apply!(operator, first as i128, second as i128);
            (result as u128, overflowed)
        }
    };
    let is_misread = is_unsigned && (left.is_negative() || right.is_negative());
    if is_checked && (overflowed || is_misread || wrapped(result, &of) != result) {
        return Err(Error::Overflow);
    }
    Ok(Number::Integer(wrapped(result, &of), of))
}
