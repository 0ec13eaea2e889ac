//! The syntax of expressions.
//!
//! One grammar takes the spellings of C, C++, Rust and Go together, so `p->x`, `(u8)n` and
//! `n as u8` work in any frame. Only what the languages disagree on follows the frame's language:
//! the precedence of bit operators, and whether a leading zero means octal.

mod literal;
mod operators;
mod parser;
mod type_name;

pub(crate) use operators::{BinaryOperator, UnaryOperator};
pub(crate) use parser::{parse, parse_type};

/// A parsed expression.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    /// `suffix` is in lower case, and may be empty.
    Integer {
        value: u128,
        suffix: String,
        decimal: bool,
    },
    Float {
        value: f64,
        single: bool,
    },
    Character(char),
    Text(Vec<u8>),
    /// A variable, constant or enumerator, perhaps qualified with `::`.
    Name(String),
    Register(String),
    Unary(UnaryOperator, Box<Node>),
    Binary(BinaryOperator, Box<Node>, Box<Node>),
    Conditional {
        condition: Box<Node>,
        then: Box<Node>,
        otherwise: Box<Node>,
    },
    /// Both `.` and `->`, since either one goes through pointers.
    Field(Box<Node>, String),
    Index(Box<Node>, Box<Node>),
    Slice {
        base: Box<Node>,
        start: Option<Box<Node>>,
        end: Option<Box<Node>>,
        inclusive: bool,
    },
    /// `len(x)` and `x.len()` alike: a receiver is the first argument.
    Call(String, Vec<Node>),
    /// Only a pattern.
    Tuple(Vec<Node>),
    Cast(TypeName, Box<Node>),
    SizeOfType(TypeName),
}

/// A type as the user wrote it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TypeName {
    Named(String),
    Pointer(Box<TypeName>),
    Array(Box<TypeName>, u64),
}
