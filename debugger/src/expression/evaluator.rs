//! Walks the tree of an expression.

use std::cell::OnceCell;

use super::arithmetic::{self, Number};
use super::syntax::{self, BinaryOperator, Node, UnaryOperator};
use crate::stack::Frame;
use crate::values::object::{Object, Place};
use crate::values::scope::{Local, Site};
use crate::values::shape::{Look, MOST_WRAPPERS, Shape};
use crate::values::types::{Kind, Type, builtin};
use crate::values::{Error, Inspector, Language, Result};

pub(super) struct Evaluator<'a> {
    pub inspector: &'a Inspector<'a>,
    pub site: Site,
    pub language: Language,
    /// Absent while a condition is compiled, when only constants have values.
    frame: Option<Frame>,
    locals: OnceCell<Vec<Local>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(inspector: &'a Inspector<'a>, site: Site, frame: Option<Frame>) -> Self {
        Self { inspector, language: site.language(), site, frame, locals: OnceCell::new() }
    }

    pub fn frame(&self) -> Result<&Frame> {
        self.frame.as_ref().ok_or(Error::NoFrame)
    }

    pub fn locals(&self) -> &[Local] {
        self.locals.get_or_init(|| self.site.locals())
    }

    pub fn parse(&self, text: &str) -> Result<Node> {
        let is_type = |name: &str| {
            self.local(name).is_none() && self.inspector.find_type(name, &self.site).is_ok()
        };
        syntax::parse(text, self.language, &is_type)
    }

    pub fn boolean(&self, truth: bool) -> Object {
        Object::from_bits(Type::boolean(self.language), truth.into())
    }

    pub fn evaluate(&self, node: &Node) -> Result<Object> {
        let language = self.language;
        match node {
            Node::Integer { value, suffix, decimal } => Ok(Object::from_bits(
                arithmetic::literal_type(*value, suffix, *decimal, language)?,
                *value,
            )),
            Node::Float { value, single } => {
                let of = if *single || language.is_c_family() {
                    Type::float(*single, language)
                } else {
                    arithmetic::untyped_float(language)
                };
                Ok(Number::Float(*value, of).into())
            }
            Node::Character(character) => {
                let name = if language == Language::Rust || character.is_ascii() {
                    "char"
                } else {
                    "char32_t"
                };
                Ok(Object::from_bits(
                    builtin(name, language).ok_or(Error::Damaged)?,
                    (*character).into(),
                ))
            }
            Node::Text(bytes) => Ok(Object::literal(bytes, language)),
            Node::Name(name) => self.name(name),
            Node::Register(name) => self.register(name),
            Node::Unary(operator, operand) => self.unary(*operator, operand),
            Node::Binary(operator, left, right) => self.binary(*operator, left, right),
            Node::Conditional { condition, then, otherwise } => {
                self.evaluate(if self.test(condition)? { then } else { otherwise })
            }
            Node::Field(owner, name) => match self.in_package(owner, name) {
                Some(global) => Ok(global),
                None => self.field(&self.evaluate(owner)?, name),
            },
            Node::Index(base, index) => self.index(&self.evaluate(base)?, index),
            Node::Slice { base, start, end, inclusive } => {
                let bound = |node: &Option<Box<Node>>| {
                    node.as_deref().map(|node| self.integer(node)).transpose()
                };
                let end = bound(end)?.map(|end| end.saturating_add((*inclusive).into()));
                self.slice(&self.evaluate(base)?, bound(start)?.unwrap_or(0), end)
            }
            Node::Call(name, arguments) => self.call(name, arguments),
            Node::Tuple(_) => Err(Error::Unsupported("a tuple that is not a key or after `==`")),
            Node::Cast(name, operand) => {
                self.cast(&self.evaluate(operand)?, &self.resolve_type(name)?)
            }
            Node::SizeOfType(name) => {
                Ok(Object::count(self.resolve_type(name)?.known_size()?, language))
            }
        }
    }

    fn unary(&self, operator: UnaryOperator, operand: &Node) -> Result<Object> {
        let object = self.evaluate(operand)?;
        match operator {
            UnaryOperator::Dereference => self.dereference(&object),
            UnaryOperator::AddressOf => match self.referent(object)? {
                // Rust compares `&5` by its value.
                object
                    if self.language == Language::Rust
                        && matches!(object.place, Place::Held(..)) =>
                {
                    Ok(object)
                }
                object => object.pointer_to(),
            },
            UnaryOperator::Not if self.language != Language::Rust => {
                Ok(self.boolean(!self.truth(&object)?))
            }
            _ => Ok(arithmetic::unary(operator, &self.number(&object)?, self.language)?.into()),
        }
    }

    fn binary(&self, operator: BinaryOperator, left: &Node, right: &Node) -> Result<Object> {
        let truth = match operator {
            BinaryOperator::And => self.test(left)? && self.test(right)?,
            BinaryOperator::Or => self.test(left)? || self.test(right)?,
            BinaryOperator::Equal => self.are_equal(left, right)?,
            BinaryOperator::NotEqual => !self.are_equal(left, right)?,
            _ if operator.is_comparison() => {
                operator.holds(self.order(
                    operator,
                    &self.evaluate(left)?,
                    &self.evaluate(right)?,
                )?) == Some(true)
            }
            _ => {
                let (left, right) =
                    (self.number(&self.evaluate(left)?)?, self.number(&self.evaluate(right)?)?);
                return Ok(arithmetic::binary(
                    self.inspector,
                    operator,
                    &left,
                    &right,
                    self.language,
                )?
                .into());
            }
        };
        Ok(self.boolean(truth))
    }

    /// A C++ reference is its target in every expression.
    pub fn referent(&self, object: Object) -> Result<Object> {
        match object.of.kind() {
            Kind::Pointer { reference: true, .. } if object.of.language() == Language::Cpp => {
                object.dereference(self.inspector)
            }
            _ => Ok(object),
        }
    }

    /// Sees through references, cells and their like, but not through what counts as a pointer.
    pub fn settled(&self, object: &Object) -> Result<(Object, Shape)> {
        let mut object = object.clone();
        for _ in 0..MOST_WRAPPERS {
            match object.shape(self.inspector)? {
                Shape::Wrapper(wrapper)
                    if wrapper.look != Look::Address && wrapper.inner.is_ok() =>
                {
                    object = wrapper.present()?
                }
                shape => return Ok((object, shape)),
            }
        }
        Err(Error::Corrupt("pointers lead only to pointers"))
    }

    pub fn number(&self, object: &Object) -> Result<Number> {
        // A plain pointer is a number whatever is where it points.
        let (object, shape) = match object.of.kind() {
            Kind::Pointer { reference: false, .. } => {
                (object.clone(), Shape::Scalar(object.clone()))
            }
            _ => self.settled(object)?,
        };
        let scalar = match (object.of.kind(), shape) {
            (Kind::Function, _) => object.pointer_to()?,
            (Kind::Array { element, .. }, _) if object.of.language().is_c_family() => {
                object.cast(element).pointer_to()?
            }
            (Kind::Pointer { .. }, _) => object,
            (_, Shape::Scalar(scalar)) => scalar,
            (_, Shape::Wrapper(wrapper)) => match wrapper.pointer {
                Some(pointer) => pointer,
                None => return Err(wrapper.present().err().unwrap_or(Error::NoAddress)),
            },
            _ => return Err(object.of.cannot("compute with")),
        };
        Number::read(self.inspector, &scalar)
    }

    pub fn integer(&self, node: &Node) -> Result<i128> {
        match self.number(&self.evaluate(node)?)? {
            Number::Integer(bits, of) if of.is_signed() => Ok(bits as i128),
            Number::Integer(bits, _) => bits.try_into().or(Err(Error::Overflow)),
            other => Err(other.of().cannot("count with")),
        }
    }

    pub fn test(&self, node: &Node) -> Result<bool> {
        self.truth(&self.evaluate(node)?)
    }

    fn truth(&self, object: &Object) -> Result<bool> {
        let object = self.referent(object.clone())?;
        if object.of.record().is_some()
            && let Shape::Wrapper(wrapper) = object.shape(self.inspector)?
            && wrapper.look == Look::Optional
        {
            return Ok(wrapper.inner.is_ok());
        }
        match self.number(&object) {
            Ok(Number::Integer(bits, _) | Number::Pointer(bits, _)) => Ok(bits != 0),
            Ok(Number::Float(value, _)) => Ok(value != 0.0),
            Err(Error::Operand { .. }) => Err(object.of.cannot("take the truth of")),
            Err(error) => Err(error),
        }
    }
}
