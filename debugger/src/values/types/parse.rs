//! From debug entries to types.

use gimli::AttributeValue;

use super::{Definition, FloatFormat, Kind, Length, Record, Type, builtin};
use crate::symbols::DieId;
use crate::values::entry::Entry;
use crate::values::number::extend;
use crate::values::{Error, Inspector, Language, Result};

/// How many typedefs, qualifiers, pointers and arrays can be stacked.
const DEEPEST: usize = 48;
/// Function types repeat their parameters' names, so damage could double a name at every level.
const LONGEST_PARAMETER_LIST: usize = 2048;

/// Reads one type and those that it is made from.
struct Parser<'a> {
    inspector: &'a Inspector<'a>,
    /// The types being read, which damaged entries and Go's `type P *P` lead back to.
    open: Vec<DieId>,
}

impl Inspector<'_> {
    /// The type that `entry` defines. `language` applies where its unit names none.
    pub(crate) fn type_defined_by(&self, entry: &Entry, language: Language) -> Type {
        self.complete(Parser { inspector: self, open: Vec::new() }.read(entry, language))
    }

    /// The type of a variable, member or function.
    pub(crate) fn type_of(&self, entry: &Entry, language: Language) -> Type {
        self.complete(Parser { inspector: self, open: Vec::new() }.referenced(entry, language))
    }

    /// Finds the definition of a record that one unit only declares.
    pub(crate) fn complete(&self, declared: Type) -> Type {
        let Kind::Declared(entry) = declared.kind() else { return declared };
        let language = declared.language();
        let definition = match crate::values::cpp::known_size(declared.defined_name()) {
            Some(size) => declared.resized(Some(size), Kind::Record(Record::opaque())),
            None => match self.find_definition(declared.defined_name(), entry) {
                Some(entry) => Parser { inspector: self, open: Vec::new() }.read(&entry, language),
                None => return declared,
            },
        };
        Type { definition: definition.definition, ..declared }
    }
}

impl Parser<'_> {
    fn referenced(&mut self, entry: &Entry, language: Language) -> Type {
        let language = entry.language().unwrap_or(language);
        match entry.reference(gimli::DW_AT_type) {
            Some(target) => self.read(&target, language),
            None if entry.has(gimli::DW_AT_type) => Type::broken(Error::Damaged),
            None => Type::void(language),
        }
    }

    fn read(&mut self, entry: &Entry, language: Language) -> Type {
        let id = entry.id();
        if self.open.len() >= DEEPEST || self.open.contains(&id) {
            return Type::broken(Error::Unsupported("a type that is made of itself"));
        }
        let (_, parsed) = self.inspector.cache.types.get(id, || {
            self.open.push(id);
            let parsed = self.parse(entry, entry.language().unwrap_or(language));
            self.open.pop();
            (entry.clone(), parsed.unwrap_or_else(Type::broken))
        });
        parsed
    }

    fn parse(&mut self, entry: &Entry, language: Language) -> Result<Type> {
        if let Some(definition) = entry.reference(gimli::DW_AT_signature) {
            return Ok(self.read(&definition, language));
        }
        let size = entry.unsigned(gimli::DW_AT_byte_size);
        let unnamed = match entry.tag() {
            gimli::DW_TAG_base_type => return base(entry, language),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                return Ok(self.record(entry, language));
            }
            gimli::DW_TAG_enumeration_type => return self.enumeration(entry, language),
            gimli::DW_TAG_typedef | gimli::DW_TAG_template_alias => {
                let name = entry.die.qualified_name().ok_or(Error::Damaged)?;
                // C has these as typedefs of integers.
                let character = ["wchar_t", "char16_t", "char32_t"].contains(&name.as_str());
                let known = builtin(&name, language).filter(|_| character);
                return Ok(known.unwrap_or_else(|| self.referenced(entry, language).renamed(&name)));
            }
            gimli::DW_TAG_const_type => self.qualified("const", entry, language),
            gimli::DW_TAG_volatile_type => self.qualified("volatile", entry, language),
            gimli::DW_TAG_atomic_type => self.qualified("_Atomic", entry, language),
            gimli::DW_TAG_restrict_type => self.referenced(entry, language),
            gimli::DW_TAG_pointer_type => {
                let target = self.referenced(entry, language);
                let stands_for_target = match language {
                    Language::Rust => entry.name().is_some_and(|name| name.starts_with(['&', 'a'])),
                    Language::Go => crate::values::go::is_referred_to(&target),
                    Language::C | Language::Cpp => false,
                };
                target.indirect("*", stands_for_target)
            }
            gimli::DW_TAG_reference_type => self.referenced(entry, language).indirect("&", true),
            gimli::DW_TAG_rvalue_reference_type => {
                self.referenced(entry, language).indirect("&&", true)
            }
            gimli::DW_TAG_ptr_to_member_type => self.member_pointer(entry, language),
            gimli::DW_TAG_array_type => self.array(entry, language),
            gimli::DW_TAG_subroutine_type | gimli::DW_TAG_subprogram => {
                let function = self.function(entry, language);
                // A Go function value is a pointer to a closure.
                match size {
                    Some(8) => Type::void(language).pointer(),
                    _ if entry.tag() == gimli::DW_TAG_subprogram => return Ok(function),
                    _ => function,
                }
            }
            gimli::DW_TAG_unspecified_type if language == Language::Cpp => {
                Type::void(language).pointer()
            }
            gimli::DW_TAG_unspecified_type => Type::void(language),
            _ => return Err(Error::Unsupported("this kind of type")),
        };
        Ok(entry.name().map_or(unnamed.clone(), |name| unnamed.renamed(&name)))
    }

    fn qualified(&mut self, qualifier: &str, entry: &Entry, language: Language) -> Type {
        let plain = self.referenced(entry, language);
        let (before, after) = plain.name.split_at(plain.split);
        let before = if before.ends_with('*') {
            format!("{before}{qualifier}")
        } else if before.starts_with(qualifier) {
            before.to_owned()
        } else {
            format!("{qualifier} {before}")
        };
        Type { split: before.len(), name: (before + after).into(), definition: plain.definition }
    }

    fn record(&self, entry: &Entry, language: Language) -> Type {
        let is_union = entry.tag() == gimli::DW_TAG_union_type;
        let anonymous = if is_union { "union {…}" } else { "struct {…}" };
        let size = entry.unsigned(gimli::DW_AT_byte_size);
        let size = size.filter(|_| !entry.die.flag(gimli::DW_AT_declaration));
        Type::define(Definition {
            name: entry.die.qualified_name().as_deref().unwrap_or(anonymous).into(),
            path: std::sync::OnceLock::new(),
            size,
            alignment: entry.unsigned(gimli::DW_AT_alignment),
            language,
            kind: match size {
                Some(_) => Kind::Record(Record::new(entry.clone(), language)),
                None => Kind::Declared(entry.clone()),
            },
        })
    }

    fn enumeration(&mut self, entry: &Entry, language: Language) -> Result<Type> {
        let underlying = self.referenced(entry, language);
        let size = entry.unsigned(gimli::DW_AT_byte_size).or(underlying.size());
        let size = size.filter(|&size| size <= 16).ok_or(Error::Damaged)?;
        let listed: Vec<_> =
            entry.children().filter(|child| child.tag() == gimli::DW_TAG_enumerator).collect();
        let negative = |child: &Entry| {
            matches!(child.attribute(gimli::DW_AT_const_value), Some(AttributeValue::Sdata(..0)))
        };
        let signed = match underlying.kind() {
            Kind::Void => listed.iter().any(negative),
            _ => underlying.is_signed(),
        };
        let enumerator = |child: &Entry| {
            let value = child.constant(gimli::DW_AT_const_value)?;
            Some((child.name()?, extend(value, size * 8, signed)))
        };
        let enumerators = listed.iter().filter_map(enumerator).collect();
        let name = entry.die.qualified_name().unwrap_or_else(|| "enum {…}".into());
        Ok(Type::new(&name, Some(size), language, Kind::Enumeration { signed, enumerators }))
    }

    fn array(&mut self, entry: &Entry, language: Language) -> Type {
        let element = self.inspector.complete(self.referenced(entry, language));
        let ranges = entry.children().filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
        let length = |range: Entry| {
            let count = range.constant(gimli::DW_AT_count);
            let bound = range.constant(gimli::DW_AT_upper_bound).map(|bound| bound.wrapping_add(1));
            match count.or(bound) {
                Some(count) => Length::Known(count as u64),
                None if range.has(gimli::DW_AT_count) || range.has(gimli::DW_AT_upper_bound) => {
                    Length::Variable(range)
                }
                None => Length::Unknown,
            }
        };
        let lengths: Vec<Length> = ranges.take(DEEPEST).map(length).collect();
        if lengths.is_empty() {
            return element.array(Length::Unknown);
        }
        lengths.into_iter().rev().fold(element, |inner, length| inner.array(length))
    }

    fn function(&mut self, entry: &Entry, language: Language) -> Type {
        let mut parameters = String::new();
        for child in entry.children() {
            let name = match child.tag() {
                gimli::DW_TAG_formal_parameter => self.referenced(&child, language).name,
                gimli::DW_TAG_unspecified_parameters => "...".into(),
                _ => continue,
            };
            parameters += if parameters.is_empty() { "" } else { ", " };
            if parameters.len() + name.len() > LONGEST_PARAMETER_LIST {
                parameters += "…";
                break;
            }
            parameters += &name;
        }
        let result = self.referenced(entry, language);
        let (before, after) = result.name.split_at(result.split);
        let (before, after) = match language {
            Language::Rust => (format!("fn({parameters}) -> {}", result.name), String::new()),
            _ => (before.to_owned(), format!("({parameters}){after}")),
        };
        Type::spelled(&before, &after, None, language, Kind::Function)
    }

    /// An offset for a data member; a function's address and an adjustment for a method.
    fn member_pointer(&mut self, entry: &Entry, language: Language) -> Type {
        let member = self.referenced(entry, language);
        let class = entry
            .reference(gimli::DW_AT_containing_type)
            .and_then(|class| class.die.qualified_name());
        let name = member.indirect(&format!("{}::*", class.unwrap_or_default()), false).name;
        match member.kind() {
            Kind::Function => member.pointer().array(Length::Known(2)).renamed(&name),
            _ => Type::integer(8, true, language).renamed(&name),
        }
    }
}

fn base(entry: &Entry, language: Language) -> Result<Type> {
    let name = entry.name().unwrap_or_default();
    let size = entry.unsigned(gimli::DW_AT_byte_size).ok_or(Error::Damaged)?;
    let Some(AttributeValue::Encoding(encoding)) = entry.attribute(gimli::DW_AT_encoding) else {
        return Err(Error::Damaged);
    };
    let float = |size| match size {
        2 if name.contains("bf16") => Ok(FloatFormat::Brain),
        2 => Ok(FloatFormat::Half),
        4 => Ok(FloatFormat::Single),
        8 => Ok(FloatFormat::Double),
        16 if name.contains("128") => Ok(FloatFormat::Quadruple),
        16 => Ok(FloatFormat::Extended),
        _ => Err(Error::Unsupported("a float of this size")),
    };
    let signed = matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char);
    let is_character = ["char", "wchar_t", "char8_t", "char16_t", "char32_t"].contains(&&*name);
    let kind = match encoding {
        _ if size == 0 => Kind::Record(Record::opaque()),
        gimli::DW_ATE_float => Kind::Float(float(size)?),
        gimli::DW_ATE_complex_float => Kind::Complex(float(size / 2)?),
        _ if size > 16 => return Err(Error::Unsupported("an integer of more than 128 bits")),
        gimli::DW_ATE_boolean => Kind::Boolean,
        _ if is_character => Kind::Character { signed },
        gimli::DW_ATE_signed
        | gimli::DW_ATE_signed_char
        | gimli::DW_ATE_unsigned
        | gimli::DW_ATE_unsigned_char
        | gimli::DW_ATE_UTF
        | gimli::DW_ATE_address => Kind::Integer { signed },
        _ => return Err(Error::Unsupported("this encoding of numbers")),
    };
    Ok(Type::new(&name, Some(size), language, kind))
}
