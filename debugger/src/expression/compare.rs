//! Equality and order.
//!
//! One side of `==` may be a pattern such as `Some(3)` or `Red`, which means something only next to
//! the value on the other side. The same goes for the key in a look-up.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;

use super::arithmetic;
use super::evaluator::Evaluator;
use super::syntax::{BinaryOperator, Node, UnaryOperator};
use crate::values::names::last_part;
use crate::values::object::Object;
use crate::values::rust::enums;
use crate::values::shape::{Fields, Look, Shape};
use crate::values::text::{Extent, Text};
use crate::values::types::{Kind, Type};
use crate::values::{Error, Language, Result};

/// How many parts of two values are compared.
const MOST_COMPARED: u64 = 1 << 20;
const DEEPEST: usize = 64;
/// So much of two texts is read before the whole of them.
const FIRST_LOOK: u64 = 1024;

pub(super) struct Pattern<'a> {
    pub node: &'a Node,
    arguments: Vec<Self>,
    value: OnceCell<Result<Object>>,
}

impl<'a> Pattern<'a> {
    fn new(node: &'a Node) -> Self {
        let arguments = match node {
            Node::Call(_, arguments) | Node::Tuple(arguments) => {
                arguments.iter().map(Self::new).collect()
            }
            _ => Vec::new(),
        };
        Self { node, arguments, value: OnceCell::new() }
    }

    /// Rust passes a key by reference.
    pub fn of_key(node: &'a Node, language: Language) -> Self {
        match node {
            Node::Unary(UnaryOperator::AddressOf, key) if language == Language::Rust => {
                Self::new(key)
            }
            _ => Self::new(node),
        }
    }
}

/// Whether `name`, with whatever scopes it has, may mean a variant of `of`.
fn is_scoped_in(name: &str, of: &Type) -> bool {
    name.rsplit_once("::")
        .is_none_or(|(scopes, _)| [of.short_name(), "Self"].contains(&last_part(scopes)))
}

impl Evaluator<'_> {
    /// The enumerator of `of` that `node` names, unless a variable has that name.
    pub fn enumerator(&self, node: &Node, of: &Type) -> Option<u128> {
        let (Node::Name(name), Kind::Enumeration { enumerators, .. }) = (node, of.kind()) else {
            return None;
        };
        let found = enumerators.iter().find(|(own, _)| own == last_part(name))?;
        (is_scoped_in(name, of) && self.local(name).is_none()).then_some(found.1)
    }

    pub fn are_equal(&self, left: &Node, right: &Node) -> Result<bool> {
        match self.evaluate(left) {
            Err(
                error @ (Error::UnknownName(_)
                | Error::UnknownFunction(_)
                | Error::Ambiguous { .. }),
            ) => self.matches(&self.evaluate(right).or(Err(error))?, &Pattern::new(left)),
            left => self.matches(&left?, &Pattern::new(right)),
        }
    }

    pub fn matches(&self, object: &Object, pattern: &Pattern<'_>) -> Result<bool> {
        if let Node::Name(name) | Node::Call(name, _) = pattern.node
            && self.local(name).is_none()
        {
            let (object, shape) = self.settled(object)?;
            if let Some(bits) = self.enumerator(pattern.node, &object.of) {
                return Ok(object.bits(self.inspector)? == bits);
            }
            if matches!(name.as_str(), "nullopt" | "std::nullopt") {
                return Ok(
                    matches!(shape, Shape::Wrapper(wrapper) if wrapper.look == Look::Optional),
                );
            }
            let variants = object.of.record().and_then(|record| record.variants());
            if let (Some(listed), Shape::Record(record)) = (variants, shape)
                && listed.variants.iter().any(|variant| variant.member.name == last_part(name))
                && is_scoped_in(name, &object.of)
            {
                let is_active =
                    enums::active(self.inspector, &object)?.member.name == last_part(name);
                return Ok(is_active && self.fields_match(&record, pattern)?);
            }
        }
        if let Node::Tuple(parts) = pattern.node {
            return match self.settled(object)? {
                (_, Shape::Record(record)) if record.fields.len() == parts.len() => {
                    self.fields_match(&record, pattern)
                }
                (object, _) => Err(object.of.cannot("compare this tuple with")),
            };
        }
        if matches!(pattern.node, Node::Name(name) if name == "nil")
            && object.of.language() == Language::Go
            && let Shape::Wrapper(wrapper) = object.shape(self.inspector)?
        {
            return Ok(wrapper.inner.is_err());
        }
        let value = pattern
            .value
            .get_or_init(|| self.evaluate(pattern.node))
            .as_ref()
            .map_err(Error::clone)?;
        self.equal(object, value, 0, &Cell::new(0))
    }

    fn fields_match(&self, record: &Fields, pattern: &Pattern<'_>) -> Result<bool> {
        let mut is_match = true;
        for ((_, field), argument) in record.fields.iter().zip(&pattern.arguments) {
            let is_wildcard = matches!(argument.node, Node::Name(name) if name == "_");
            is_match = is_match && (is_wildcard || self.matches(field, argument)?);
        }
        Ok(is_match)
    }

    fn equal(
        &self,
        left: &Object,
        right: &Object,
        depth: usize,
        compared: &Cell<u64>,
    ) -> Result<bool> {
        compared.set(compared.get() + 1);
        if depth > DEEPEST || compared.get() > MOST_COMPARED {
            return Err(Error::TooLarge(MOST_COMPARED));
        }
        let inner = |left: &Object, right: &Object| self.equal(left, right, depth + 1, compared);
        let is_c_array = |object: &Object| {
            depth == 0
                && object.of.language().is_c_family()
                && matches!(object.of.kind(), Kind::Array { .. })
        };
        let is_absent = |shape: &Shape| matches!(shape, Shape::Wrapper(wrapper) if wrapper.look != Look::Address);
        let ((first, first_shape), (second, second_shape)) =
            (self.settled(left)?, self.settled(right)?);
        match (&first_shape, &second_shape) {
            (Shape::Record(one), Shape::Record(other)) if first.of.path() == second.of.path() => {
                let mut is_equal =
                    one.title == other.title && one.fields.len() == other.fields.len();
                for (one, other) in one.fields.iter().zip(&other.fields) {
                    is_equal = is_equal && inner(&one.1, &other.1)?;
                }
                Ok(is_equal)
            }
            (Shape::Collection(one), Shape::Collection(other)) if !is_c_array(&first) => {
                if one.sort != crate::values::collection::Sort::List || other.sort != one.sort {
                    return Err(first.of.cannot("compare"));
                }
                for index in (0..one.length)
                    .filter(|_| one.length == other.length)
                    .take(MOST_COMPARED as usize + 1)
                {
                    if !inner(
                        &one.get(self.inspector, index)?.value,
                        &other.get(self.inspector, index)?.value,
                    )? {
                        return Ok(false);
                    }
                }
                Ok(one.length == other.length)
            }
            (Shape::Text(one), Shape::Text(other))
                if depth > 0 && one.extent != Extent::Terminated =>
            {
                Ok(self.order_texts(one, other)?.is_eq())
            }
            (one, other) if is_absent(one) || is_absent(other) => Ok(is_absent(one)
                && is_absent(other)
                || [left, right].iter().any(|side| side.of.language() == Language::Go)
                    && [left, right].iter().any(|side| side.of.target().is_some())),
            _ => Ok(self.order(BinaryOperator::Equal, &first, &second)? == Some(Ordering::Equal)),
        }
    }

    pub fn order(
        &self,
        operator: BinaryOperator,
        left: &Object,
        right: &Object,
    ) -> Result<Option<Ordering>> {
        let text = |object| match self.settled(object) {
            Ok((_, Shape::Text(text))) => Some(text),
            _ => None,
        };
        let is_counted = |text: &Option<Text>| {
            text.as_ref().is_some_and(|text| matches!(text.extent, Extent::Counted(_)))
        };
        // Two `char *` are compared as the pointers that they are.
        let texts = [text(left), text(right)];
        if texts.iter().any(is_counted) {
            if let [Some(left), Some(right)] = &texts {
                return self.order_texts(left, right).map(Some);
            }
            if [left, right]
                .iter()
                .any(|side| matches!(self.number(side), Ok(arithmetic::Number::Pointer(0, _))))
            {
                return Ok(None);
            }
        }
        match (self.number(left), self.number(right)) {
            (Ok(left), Ok(right)) => Ok(arithmetic::compare(&left, &right, self.language)),
            (Err(error), _) | (_, Err(error)) if !matches!(error, Error::Operand { .. }) => {
                Err(error)
            }
            _ => Err(Error::Operands {
                operator: operator.spelling(),
                left: left.of.name().into(),
                right: right.of.name().into(),
            }),
        }
    }

    pub fn order_texts(&self, left: &Text, right: &Text) -> Result<Ordering> {
        let ((one, one_goes_on), (other, other_goes_on)) =
            (left.prefix(self.inspector, FIRST_LOOK)?, right.prefix(self.inspector, FIRST_LOOK)?);
        let is_open =
            one_goes_on && other.starts_with(&one) || other_goes_on && one.starts_with(&other);
        Ok(if is_open {
            left.whole(self.inspector)?.cmp(&right.whole(self.inspector)?)
        } else {
            one.cmp(&other)
        })
    }
}
