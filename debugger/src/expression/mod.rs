//! Expressions over the values of a frame. See `docs/values.md`.
//!
//! They only ever read. Where the language would call a function, as for `len()` or a map's
//! look-up, the answer comes from the shape of the value.

mod access;
mod arithmetic;
mod builtins;
mod cast;
mod compare;
mod compile;
mod complete;
mod evaluator;
mod log_message;
mod lookup;
mod syntax;

pub use complete::{Completion, CompletionKind};
pub use log_message::check_log_message;

use std::sync::Arc;

use self::evaluator::Evaluator;
use self::syntax::Node;
use crate::stack::{Frame, PhysicalFrame};
use crate::values::object::{Object, Place};
use crate::values::scope::Site;
use crate::values::types::Kind;
use crate::values::{Error, Inspector, Language, Result, Value};

/// Says what is wrong with `text`, if it is an expression in no language and no frame.
pub fn check_syntax(text: &str) -> Result<()> {
    let parse = |language, is_type| syntax::parse(text, language, &|_| is_type).map(drop);
    parse(Language::C, false).or_else(|error| parse(Language::Rust, true).or(Err(error)))
}

impl Inspector<'_> {
    /// The value of an expression in `frame`. Without one, only global names are known.
    pub fn evaluate(&self, text: &str, frame: Option<&Frame>) -> Result<Value> {
        let evaluator = self.evaluator(frame)?;
        let node = evaluator.parse(text)?;
        let object = evaluator.evaluate(&node)?;
        self.check_available(&object)?;
        let is_tight =
            matches!(node, Node::Name(_) | Node::Field(..) | Node::Index(..) | Node::Register(_));
        let text = text.trim();
        Ok(Value::new(object, Some(if is_tight { text.to_owned() } else { format!("({text})") })))
    }

    /// Whether a condition is true in `frame`.
    pub fn holds(&self, text: &str, frame: &Frame) -> Result<bool> {
        let evaluator = self.evaluator(Some(frame))?;
        evaluator.test(&evaluator.parse(text)?)
    }

    /// The size, alignment and members of a type, or of the type of an expression.
    pub fn type_layout(&self, text: &str, frame: Option<&Frame>) -> Result<String> {
        let evaluator = self.evaluator(frame)?;
        let of = evaluator
            .parse(text)
            .and_then(|node| evaluator.evaluate(&node))
            .map(|object| object.of);
        let of = of.or_else(|error| match syntax::parse_type(text, evaluator.language) {
            Ok(name) if matches!(error, Error::Syntax { .. }) => evaluator.resolve_type(&name),
            Ok(name) => evaluator.resolve_type(&name).or(Err(error)),
            Err(_) => Err(error),
        });
        Ok(of?.layout(self))
    }

    /// A value of which there is nothing to see is an error, where nothing else is on show.
    fn check_available(&self, object: &Object) -> Result<()> {
        match (&object.place, object.of.kind()) {
            _ if object.of.size() == Some(0) => Ok(()),
            (Place::Missing(error), _) => Err(error.clone()),
            (_, Kind::Void | Kind::Declared(_) | Kind::Broken(_) | Kind::Function) => {
                object.shape(self).map(drop)
            }
            (Place::Held(..), _)
                if !object.of.is_integral() && !matches!(object.of.kind(), Kind::Float(_)) =>
            {
                Ok(())
            }
            (place, _) => place.read(self, &mut [0]),
        }
    }

    fn evaluator(&self, frame: Option<&Frame>) -> Result<Evaluator<'_>> {
        if let Some(frame) = frame {
            return Ok(Evaluator::new(self, Site::of(frame), Some(frame.clone())));
        }
        let thread = self.target.threads().first().map(|thread| thread.id);
        let top =
            thread.and_then(|thread| PhysicalFrame::top(self.target, self.modules, thread).ok());
        let physical = Arc::new(top.ok_or(Error::NoFrame)?);
        Ok(Evaluator::new(
            self,
            Site::default(),
            Some(Frame { physical, function: None, place: None }),
        ))
    }
}
