//! Conditions as bytecode, so that the replay passes over a hit that is false without stopping.
//!
//! The bytecode is a filter: it never gives zero where the evaluator would say true. An overflow,
//! a bad index or a wild pointer makes it fail, which counts as true, and the evaluator has the last
//! word on every hit that gets through. So anything may be left uncompiled, and of `a && b` one half
//! is enough.

mod code;
mod operators;
mod parts;
mod variables;

use backspool_replayer::{Condition, Operation, Operator};

use self::code::Code;
use super::arithmetic::{self, Number};
use super::evaluator::Evaluator;
use super::syntax::{BinaryOperator, Node, TypeName, UnaryOperator};
use crate::symbols::BreakpointSite;
use crate::target::Architecture;
use crate::values::Inspector;
use crate::values::scope::Site;
use crate::values::types::{Kind, Type};

/// What the compiler knows of an expression.
#[derive(Clone)]
enum Term {
    /// The code leaves its address.
    Stored(Code, Type),
    /// The code leaves its value, extended to 64 bits by its sign if it has one.
    Computed(Code, Type),
    Constant(Number),
}

struct Compiler<'a>(Evaluator<'a>);

impl Inspector<'_> {
    /// A filter for the hits at `site`: it may hold where `text` does not, but never the reverse.
    /// There is none if no part of the condition is of integers and pointers alone.
    pub fn compile_condition(&self, text: &str, site: &BreakpointSite) -> Option<Condition> {
        let (compiler, node) = self.compiler(text, site)?;
        compiler.filter(&node).map(Code::finish)
    }

    /// Whether that filter leaves no part of the condition out.
    pub fn compiles_whole(&self, text: &str, site: &BreakpointSite) -> bool {
        self.compiler(text, site).is_some_and(|(compiler, node)| compiler.is_whole(&node))
    }

    fn compiler(&self, text: &str, site: &BreakpointSite) -> Option<(Compiler<'_>, Node)> {
        let place = Site {
            module: Some(site.module.clone()),
            function: site.function.clone(),
            address: site.module.file_address(site.address),
            place: site.place.clone(),
        };
        let compiler = Compiler(Evaluator::new(self, place, None));
        let node = compiler
            .0
            .parse(text)
            .ok()
            .filter(|_| self.target.architecture() == Architecture::X86_64)?;
        Some((compiler, node))
    }
}

impl Compiler<'_> {
    fn is_whole(&self, node: &Node) -> bool {
        self.filter(node).is_some()
            && match node {
                Node::Binary(BinaryOperator::And | BinaryOperator::Or, left, right) => {
                    self.is_whole(left) && self.is_whole(right)
                }
                _ => true,
            }
    }

    fn filter(&self, node: &Node) -> Option<Code> {
        match node {
            Node::Binary(BinaryOperator::And, left, right) => {
                match (self.filter(left), self.filter(right)) {
                    (Some(left), Some(right)) => left.choose(right, Code::constant(0)),
                    (left, right) => left.or(right),
                }
            }
            Node::Binary(BinaryOperator::Or, left, right) => {
                self.filter(left)?.choose(Code::constant(1), self.filter(right)?)
            }
            _ => self.truth(node),
        }
    }

    /// Code that leaves one or zero.
    fn truth(&self, node: &Node) -> Option<Code> {
        let (code, _) = self.value(self.term(node)?)?;
        Some(code.then(Operation::IsZero).then(Operation::IsZero))
    }

    fn boolean(&self, code: Code) -> Term {
        Term::Computed(code, Type::boolean(self.0.language))
    }

    fn term(&self, node: &Node) -> Option<Term> {
        if is_literal(node) {
            return self
                .0
                .evaluate(node)
                .and_then(|object| self.0.number(&object))
                .ok()
                .map(Term::Constant);
        }
        match node {
            Node::Name(name) => self.name(name),
            Node::Register(name) => self.register(name),
            Node::Field(owner, name) => self.field(self.term(owner)?, name),
            Node::Index(base, index) => self.index(self.term(base)?, self.term(index)?),
            Node::Call(name, arguments) => match (name.as_str(), &arguments[..]) {
                ("len" | "size", [owner]) => self.length(self.term(owner)?),
                _ => None,
            },
            Node::Unary(UnaryOperator::Dereference, pointer) => {
                self.dereference(self.term(pointer)?)
            }
            Node::Unary(UnaryOperator::AddressOf, operand) => {
                match self.referent(self.term(operand)?)? {
                    Term::Stored(address, of) => Some(Term::Computed(address, of.pointer())),
                    _ => None,
                }
            }
            Node::Unary(operator, operand) => self.unary(*operator, self.term(operand)?),
            Node::Binary(BinaryOperator::And, left, right) => {
                Some(self.boolean(self.truth(left)?.choose(self.truth(right)?, Code::constant(0))?))
            }
            Node::Binary(BinaryOperator::Or, left, right) => {
                Some(self.boolean(self.truth(left)?.choose(Code::constant(1), self.truth(right)?)?))
            }
            Node::Binary(operator, left, right) => {
                let left = self.term(left)?;
                let (_, of) = self.value(left.clone()).unzip();
                let named = of.filter(|_| {
                    matches!(operator, BinaryOperator::Equal | BinaryOperator::NotEqual)
                });
                let named = named.and_then(|of| {
                    Some(Term::Constant(Number::Integer(self.0.enumerator(right, &of)?, of)))
                });
                self.binary(*operator, left, named.or_else(|| self.term(right))?)
            }
            Node::Cast(name, operand) => self.cast(self.term(operand)?, name),
            _ => None,
        }
    }

    fn cast(&self, operand: Term, name: &TypeName) -> Option<Term> {
        let to = self.0.resolve_type(name).ok()?;
        // A cast between classes can move a pointer, and one of a Rust reference takes its address.
        let is_plain = |of: &Type| {
            of.target().is_none_or(|target| {
                target.language() != crate::values::Language::Cpp || target.members().is_empty()
            })
        };
        let is_reference = matches!(&operand, Term::Stored(_, of) | Term::Computed(_, of) if of.record().is_some() || matches!(of.kind(), Kind::Pointer { reference: true, .. }));
        let (code, from) = self.value(operand)?;
        match to.kind() {
            Kind::Pointer { .. } if !is_reference && (is_plain(&to) || from.is_integral()) => {
                Some(Term::Computed(code, to))
            }
            Kind::Integer { .. } | Kind::Character { .. } | Kind::Enumeration { .. } => {
                Some(Term::Computed(code.wrapped(&to)?, to))
            }
            _ => None,
        }
    }

    /// The code for an integer or a plain pointer, and its type.
    fn value(&self, term: Term) -> Option<(Code, Type)> {
        match self.settled(term)? {
            Term::Constant(Number::Integer(bits, of) | Number::Pointer(bits, of)) => {
                // A literal without a type gets the narrowest that shows how to read its 64 bits.
                let is_signed = of.is_signed() && (bits as i128) < 0;
                let fits = crate::values::number::extend(bits, 64, is_signed) == bits;
                (fits
                    && (arithmetic::width(&of) <= 64
                        || arithmetic::is_untyped(&of) && (is_signed || bits >> 63 == 0)))
                    .then(|| (Code::constant(bits as u64), of))
            }
            Term::Stored(address, of) => match of.kind() {
                Kind::Array { element, .. } if of.language().is_c_family() => {
                    Some((address, element.pointer()))
                }
                _ => Some((address.load(&of)?, of)),
            },
            Term::Computed(code, of) => {
                (of.is_integral() || of.target().is_some()).then_some((code, of))
            }
            Term::Constant(Number::Float(..)) => None,
        }
    }

    fn less(left: Code, right: Code, is_signed: bool) -> Option<Code> {
        left.binary(if is_signed { Operator::LessSigned } else { Operator::LessUnsigned }, right)
    }
}

/// Whether `node` reads nothing of the target.
fn is_literal(node: &Node) -> bool {
    match node {
        Node::Integer { .. } | Node::Character(_) | Node::SizeOfType(_) => true,
        Node::Unary(operator, operand) => {
            *operator != UnaryOperator::Dereference && is_literal(operand)
        }
        Node::Binary(_, left, right) => is_literal(left) && is_literal(right),
        _ => false,
    }
}
