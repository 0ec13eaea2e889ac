//! One line for any object.
//!
//! Writing stops when the line is full, and every step writes something or goes a level deeper. So
//! the cost is bounded by the width, whatever the size of the object and whatever cycles it has.

use std::fmt::Write;

use backspool_trace_format::Address;

use super::collection::{Collection, Sort};
use super::number::{extend, integer_text};
use super::object::{Object, Place};
use super::shape::{Fields, Look, Shape, Style, Wrapper};
use super::text::{Extent, Text, quoted};
use super::types::Kind;
use super::{Error, Format, Inspector, Language, Result};

const DEEPEST: usize = 24;
/// A string gets this much room even on a full line.
const SHORTEST_TEXT: usize = 16;

pub(crate) struct Summary<'a> {
    inspector: &'a Inspector<'a>,
    format: Format,
    line: String,
    depth: usize,
    /// Inside another value, or behind a pointer, a pointer is only its address.
    nested: bool,
    /// How many times something was left out.
    omissions: usize,
}

impl<'a> Summary<'a> {
    pub fn new(inspector: &'a Inspector<'a>, format: Format) -> Self {
        Self { inspector, format, line: String::new(), depth: 0, nested: false, omissions: 0 }
    }

    /// The line for `object`, and whether it shows all of it.
    pub fn of(mut self, object: &Object, shape: &Result<Shape>) -> (String, bool) {
        self.shaped(object, shape);
        (self.line, self.omissions == 0)
    }

    fn is_full(&self) -> bool {
        self.line.len() >= self.format.width
    }

    fn omit(&mut self) {
        self.omissions += 1;
        self.line.push('…');
    }

    fn fail(&mut self, error: &Error) {
        self.omissions += 1;
        _ = write!(self.line, "<{error}>");
    }

    fn object(&mut self, object: &Object) {
        if self.depth >= DEEPEST {
            return self.omit();
        }
        // Its shape would have the target's type looked up, which can mean indexing every module.
        if let Kind::Pointer { target, reference: false } = object.of.kind()
            && self.nested
            && matches!(target.kind(), Kind::Declared(_) | Kind::Record(_))
            && let Ok(address) = object.pointee_address(self.inspector)
        {
            return self.line += &address.to_string();
        }
        self.depth += 1;
        self.shaped(object, &object.shape(self.inspector));
        self.depth -= 1;
    }

    fn shaped(&mut self, object: &Object, shape: &Result<Shape>) {
        let language = object.of.language();
        match shape {
            Err(error) => self.fail(error),
            Ok(Shape::Scalar(scalar)) => match scalar_text(self.inspector, scalar, self.format) {
                Ok(text) => self.line += &text,
                Err(error) => self.fail(&error),
            },
            Ok(Shape::Text(text)) => self.text(text, language),
            Ok(Shape::Collection(collection)) => self.collection(collection),
            Ok(Shape::Record(record)) => self.record(record, language),
            Ok(Shape::Wrapper(wrapper)) => self.wrapper(wrapper),
        }
    }

    fn text(&mut self, text: &Text, language: Language) {
        let room = self.format.width.saturating_sub(self.line.len()).max(SHORTEST_TEXT);
        let prefix = text.prefix(self.inspector, room as u64);
        if let (Extent::Terminated, Ok(address)) = (text.extent, text.first.address())
            && (!self.nested || prefix.is_err())
        {
            _ = write!(self.line, "{address} ");
        }
        match prefix {
            Ok((bytes, more)) => {
                self.line += &quoted(&bytes, '"', language);
                if more {
                    self.omit();
                }
                if let (Extent::Counted(length), true, false) = (text.extent, more, self.nested) {
                    _ = write!(self.line, " (len {length})");
                }
            }
            Err(error) => self.fail(&error),
        }
    }

    /// Writes as many of `count` parts as fit, and says whether that was all. A part that returns
    /// false is the last.
    fn parts(&mut self, count: u64, mut part: impl FnMut(&mut Self, u64) -> bool) -> bool {
        let outer = std::mem::replace(&mut self.nested, true);
        let complete = (0..count).all(|index| {
            self.line += if index > 0 { ", " } else { "" };
            if self.is_full() {
                self.omit();
                return false;
            }
            part(self, index)
        });
        self.nested = outer;
        complete
    }

    fn collection(&mut self, collection: &Collection) {
        let start = self.line.len();
        let [open, close] = if collection.sort == Sort::List { ['[', ']'] } else { ['{', '}'] };
        self.line.push(open);
        let complete = self.parts(collection.length, |this, index| {
            let item = collection.get(this.inspector, index).inspect_err(|error| this.fail(error));
            let Ok(item) = item else { return false };
            if let Some(key) = &item.key {
                this.object(key);
                this.line += ": ";
            }
            this.object(&item.value);
            true
        });
        self.line.push(close);
        // In front, where a narrow pane does not hide it.
        if !complete {
            self.line.insert_str(start, &format!("(len {}) ", collection.length));
        }
    }

    fn record(&mut self, record: &Fields, language: Language) {
        self.line += &record.title;
        let (open, between, close) = match (record.style, language) {
            (Style::Title, _) => return,
            (_, Language::Rust) if record.fields.is_empty() => return,
            (Style::Positional, Language::Rust)
                if record.title.is_empty() && record.fields.len() == 1 =>
            {
                ("(", "", ",)")
            }
            (Style::Positional, _) => ("(", "", ")"),
            (Style::Named, Language::Rust) if record.title.is_empty() => ("{ ", ": ", " }"),
            (Style::Named, Language::Rust) => (" { ", ": ", " }"),
            (Style::Named, Language::Go) => ("{", ": ", "}"),
            (Style::Named, _) => ("{", " = ", "}"),
        };
        self.line += open;
        self.parts(record.fields.len() as u64, |this, index| {
            let (name, field) = &record.fields[index as usize];
            if record.style == Style::Named {
                _ = write!(this.line, "{name}{between}");
            }
            this.object(field);
            true
        });
        self.line += close;
    }

    fn wrapper(&mut self, wrapper: &Wrapper) {
        if let Look::Labelled(label, _) = &wrapper.look {
            _ = write!(self.line, "{label}(");
        }
        match (&wrapper.inner, &wrapper.look) {
            (Err(word), _) => self.line += word,
            (Ok(inner), Look::Address) => self.pointer(wrapper, inner),
            (Ok(inner), _) => self.pointee(wrapper, inner),
        }
        if let Look::Labelled(_, note) = &wrapper.look {
            _ = write!(self.line, "{})", note.map(|note| format!(", {note}")).unwrap_or_default());
        }
    }

    fn pointer(&mut self, wrapper: &Wrapper, inner: &Object) {
        let held = wrapper.pointer.as_ref().map(|pointer| pointer.pointee_address(self.inspector));
        let Some(Ok(address)) = held else {
            self.line += "(no address) -> ";
            return self.object(inner);
        };
        _ = write!(self.line, "{address}");
        if self.nested || inner.of.size().is_none() {
            return;
        }
        self.line += " -> ";
        self.nested = true;
        match inner.place.read(self.inspector, &mut [0]) {
            Err(error) if inner.of.size() != Some(0) => self.fail(&error),
            _ => self.pointee(wrapper, inner),
        }
        self.nested = false;
    }

    /// Names the class of a C++ object if the pointer's type does not.
    fn pointee(&mut self, wrapper: &Wrapper, inner: &Object) {
        let declared = wrapper.pointer.as_ref().and_then(|pointer| pointer.of.target());
        if inner.of.language().is_c_family()
            && declared.is_some_and(|declared| declared.defined_name() != inner.of.defined_name())
        {
            _ = write!(self.line, "{} ", inner.of.name());
        }
        self.object(inner);
    }
}

impl Object {
    /// Its summary, for use in another's.
    pub fn line(&self, inspector: &Inspector<'_>) -> String {
        Summary::new(inspector, Format::default()).of(self, &self.shape(inspector)).0
    }
}

fn code_address(inspector: &Inspector<'_>, address: Address) -> String {
    match inspector.symbol_at(address) {
        Some(name) => format!("{address} <{name}>"),
        None => address.to_string(),
    }
}

fn scalar_text(inspector: &Inspector<'_>, scalar: &Object, format: Format) -> Result<String> {
    let (of, language) = (&scalar.of, scalar.of.language());
    match (of.kind(), &scalar.place) {
        (Kind::Function, Place::Memory(address)) => return Ok(code_address(inspector, *address)),
        (Kind::Float(float), place) => {
            return Ok(float.text(float.read(inspector, place)?, language));
        }
        (Kind::Complex(float), place) => {
            let part = |offset| {
                Ok::<_, Error>(float.text(float.read(inspector, &place.plus(offset))?, language))
            };
            let (real, imaginary) = (part(0)?, part(of.known_size()? / 2)?);
            return Ok(format!("{real} + {imaginary}i").replace("+ -", "- "));
        }
        _ => {}
    }
    let bits = scalar.bits(inspector)?;
    let unsigned = extend(bits, of.known_size()? * 8, false);
    let number = match format.hexadecimal {
        true => format!("{unsigned:#x}"),
        false => integer_text(bits, of.is_signed()),
    };
    Ok(match of.kind() {
        Kind::Pointer { .. } => code_address(inspector, Address(bits as u64)),
        Kind::Boolean if bits <= 1 => (bits == 1).to_string(),
        Kind::Character { .. } => {
            let literal = match char::from_u32(unsigned as u32) {
                _ if of.size() == Some(1) => quoted(&[unsigned as u8], '\'', language),
                Some(character) => quoted(character.to_string().as_bytes(), '\'', language),
                None => return Ok(number),
            };
            if language == Language::Rust { literal } else { format!("{number} {literal}") }
        }
        Kind::Enumeration { enumerators, .. } => {
            enumerator_text(enumerators, bits).unwrap_or(number)
        }
        _ => number,
    })
}

/// The enumerator with this value, or the flags that make it up.
fn enumerator_text(enumerators: &[(String, u128)], bits: u128) -> Option<String> {
    if let Some((name, _)) = enumerators.iter().find(|(_, value)| *value == bits) {
        return Some(name.clone());
    }
    let are_flags = enumerators.iter().all(|(_, value)| value.count_ones() <= 1);
    let (mut names, mut rest) = (Vec::new(), bits);
    for (name, value) in enumerators.iter().filter(|_| are_flags) {
        if rest & value != 0 {
            names.push(name.as_str());
            rest &= !value;
        }
    }
    (rest == 0 && !names.is_empty()).then(|| names.join(" | "))
}
