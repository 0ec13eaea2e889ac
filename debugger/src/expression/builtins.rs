//! The functions and methods that are answered without running the program.

use super::evaluator::Evaluator;
use super::syntax::Node;
use crate::values::object::Object;
use crate::values::rust::enums;
use crate::values::shape::{Look, Shape};
use crate::values::text::Text;
use crate::values::types::{Length, Type};
use crate::values::{Error, Result};

/// Those worth offering as completions.
pub(super) const FUNCTIONS: [&str; 5] = ["len", "raw", "sizeof", "strcmp", "strlen"];
pub(super) const COLLECTION_METHODS: [&str; 7] =
    ["len", "size", "is_empty", "empty", "contains", "first", "last"];

impl Evaluator<'_> {
    pub fn call(&self, name: &str, arguments: &[Node]) -> Result<Object> {
        let unknown = || Error::UnknownFunction(name.into());
        let (receiver, rest) = arguments.split_first().ok_or_else(unknown)?;
        let object = self.evaluate(receiver)?;
        match rest {
            [] => self.query(name, &object),
            [argument] => self.query_with(name, &object, argument),
            _ => Ok(None),
        }?
        .ok_or_else(unknown)
    }

    fn query(&self, name: &str, object: &Object) -> Result<Option<Object>> {
        let count = |count| Object::count(count, self.language);
        Ok(Some(match name {
            "sizeof" | "size_of_val" => count(self.referent(object.clone())?.of.known_size()?),
            "len" | "size" | "length" | "strlen" => count(self.length(object)?),
            "is_empty" | "empty" => self.boolean(self.length(object)? == 0),
            "first" | "front" => self.nth(&self.elements(object)?, 0)?,
            "last" | "back" => {
                let elements = self.elements(object)?;
                self.nth(&elements, i128::from(elements.length) - 1)?
            }
            "raw" => match self.referent(object.clone())? {
                record if record.of.members().is_empty() => record,
                record => record.cast(&record.of.anonymous()),
            },
            "is_some" | "is_none" | "is_ok" | "is_err" => {
                let (object, _) = self.settled(object)?;
                let variant = &enums::active(self.inspector, &object)?.member.name;
                self.boolean(variant.eq_ignore_ascii_case(&name["is_".len()..]))
            }
            "is_null" => self.boolean(self.number(object)?.float() == 0.0),
            "unwrap" => match self.settled(object)? {
                (_, Shape::Record(record)) if ["Some", "Ok"].contains(&record.title.as_str()) => {
                    record.fields.into_iter().next().ok_or(Error::Damaged)?.1
                }
                (object, _) if enums::active(self.inspector, &object).is_ok() => {
                    return Err(Error::Absent(object.line(self.inspector)));
                }
                // As in `lock().unwrap()`.
                (inner, _) => inner,
            },
            "as_str" | "as_slice" | "c_str" | "str" => object.unwrapped(self.inspector)?.0,
            "as_bytes" => {
                let bytes = self.elements(object)?;
                let Some(first) = bytes.contiguous else { return Ok(None) };
                first.cast(&first.of.array(Length::Known(bytes.length)))
            }
            "data" | "as_ptr" => match self.elements(object)?.contiguous {
                Some(first) => first.pointer_to()?,
                None => return Ok(None),
            },
            _ => return self.wrapper_query(name, object),
        }))
    }

    /// The methods of smart pointers, cells, locks and optionals.
    fn wrapper_query(&self, name: &str, object: &Object) -> Result<Option<Object>> {
        let mut object = self.referent(object.clone())?;
        if object.of.target().is_some() {
            object = object.dereference(self.inspector)?;
        }
        let Shape::Wrapper(wrapper) = object.shape(self.inspector)? else { return Ok(None) };
        let extra =
            |name| wrapper.extras.iter().find(|extra| extra.0 == name).map(|extra| extra.1.clone());
        Ok(match (name, &wrapper.look) {
            ("has_value", Look::Optional) => Some(self.boolean(wrapper.inner.is_ok())),
            ("get", Look::Address) => wrapper.pointer,
            ("value" | "get" | "load" | "borrow" | "lock" | "read", _) => Some(wrapper.present()?),
            ("use_count" | "strong_count", _) => extra("[strong]"),
            ("index", _) => extra("[index]"),
            _ => None,
        })
    }

    fn query_with(&self, name: &str, object: &Object, argument: &Node) -> Result<Option<Object>> {
        let is_text = matches!(object.unwrapped(self.inspector)?.1, Shape::Text(_));
        Ok(Some(match name {
            "at" => self.index(object, argument)?,
            "nth" => self.nth(&self.elements(object)?, self.integer(argument)?)?,
            "strcmp" => {
                let order =
                    self.order_texts(&self.text(object)?, &self.text(&self.evaluate(argument)?)?)?;
                Object::from_bits(Type::integer(4, true, self.language), order as i128 as u128)
            }
            "starts_with" | "ends_with" | "contains" if is_text => {
                let (whole, part) =
                    (self.text(object)?.whole(self.inspector)?, self.needle(argument)?);
                self.boolean(match name {
                    "starts_with" => whole.starts_with(&part),
                    "ends_with" => whole.ends_with(&part),
                    _ => memchr::memmem::find(&whole, &part).is_some(),
                })
            }
            "contains" | "contains_key" => {
                self.boolean(self.find(&self.elements(object)?, argument)?.is_some())
            }
            "count" => {
                let elements = self.elements(object)?;
                let found = self
                    .matching(&elements, argument)
                    .try_fold(0, |count, item| item.map(|_| count + 1));
                Object::count(found?, self.language)
            }
            _ => return Ok(None),
        }))
    }

    fn needle(&self, node: &Node) -> Result<Vec<u8>> {
        match node {
            Node::Character(character) => Ok(character.to_string().into_bytes()),
            _ => self.text(&self.evaluate(node)?)?.whole(self.inspector),
        }
    }

    fn text(&self, object: &Object) -> Result<Text> {
        match object.unwrapped(self.inspector)? {
            (_, Shape::Text(text)) => Ok(text),
            (other, _) => Err(other.of.cannot("take the text of")),
        }
    }

    fn length(&self, object: &Object) -> Result<u64> {
        match object.unwrapped(self.inspector)? {
            (_, Shape::Text(text)) => text.length(self.inspector),
            (_, Shape::Collection(collection)) => Ok(collection.length),
            (other, _) => Err(other.of.cannot("take the length of")),
        }
    }
}
