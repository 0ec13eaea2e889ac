//! Operators, their spellings and their precedence.

use crate::values::Language;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOperator {
    Negate,
    Plus,
    /// Logical, except on a Rust integer.
    Not,
    Complement,
    Dereference,
    AddressOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOperator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

impl BinaryOperator {
    /// A spelling comes before any that is a prefix of it.
    pub(super) const SPELLINGS: [(&'static str, Self); 18] = [
        ("<<", Self::ShiftLeft),
        (">>", Self::ShiftRight),
        ("<=", Self::LessOrEqual),
        (">=", Self::GreaterOrEqual),
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("&&", Self::And),
        ("||", Self::Or),
        ("+", Self::Add),
        ("-", Self::Subtract),
        ("*", Self::Multiply),
        ("/", Self::Divide),
        ("%", Self::Remainder),
        ("&", Self::BitAnd),
        ("|", Self::BitOr),
        ("^", Self::BitXor),
        ("<", Self::Less),
        (">", Self::Greater),
    ];

    pub(crate) fn spelling(self) -> &'static str {
        Self::SPELLINGS.iter().find(|(_, operator)| *operator == self).map_or("", |found| found.0)
    }

    /// What a comparison says of operands in this order, or nothing for another operator.
    /// Operands without an order, as with NaN, are unequal and nothing else.
    pub(crate) fn holds(self, order: Option<std::cmp::Ordering>) -> Option<bool> {
        use std::cmp::Ordering;
        let test = match self {
            Self::Equal => Ordering::is_eq,
            Self::NotEqual => Ordering::is_ne,
            Self::Less => Ordering::is_lt,
            Self::LessOrEqual => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::GreaterOrEqual => Ordering::is_ge,
            _ => return None,
        };
        Some(order.map_or(self == Self::NotEqual, test))
    }

    pub(crate) fn is_comparison(self) -> bool {
        self.holds(None).is_some()
    }

    pub(crate) fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }

    pub(crate) fn can_overflow(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Remainder)
    }

    /// Higher binds tighter.
    pub(super) fn precedence(self, language: Language) -> u8 {
        let (c, rust, go) = match self {
            Self::Or => (1, 1, 1),
            Self::And => (2, 2, 2),
            Self::BitOr => (3, 4, 4),
            Self::BitXor => (4, 5, 4),
            Self::BitAnd => (5, 6, 5),
            Self::Equal | Self::NotEqual => (6, 3, 3),
            Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual => (7, 3, 3),
            Self::ShiftLeft | Self::ShiftRight => (8, 7, 5),
            Self::Add | Self::Subtract => (9, 8, 4),
            Self::Multiply | Self::Divide | Self::Remainder => (10, 9, 5),
        };
        match language {
            Language::C | Language::Cpp => c,
            Language::Rust => rust,
            Language::Go => go,
        }
    }
}
