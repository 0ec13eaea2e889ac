//! The members of structures, classes, unions and Rust's enums.

use std::sync::OnceLock;

use super::{Kind, Type};
use crate::values::entry::Entry;
use crate::values::names::arguments;
use crate::values::object::{Object, Place};
use crate::values::{Error, Inspector, Language, Result};

/// How many types a search through nested members looks at.
const MOST_NESTED_TYPES: usize = 4096;

pub(crate) struct Record {
    entry: Option<Entry>,
    language: Language,
    contents: OnceLock<Contents>,
}

#[derive(Clone, Default)]
struct Contents {
    members: Vec<Member>,
    /// Template or generic parameters, with packs spread out.
    parameters: Vec<Entry>,
    variants: Option<Variants>,
}

#[derive(Clone)]
pub(crate) struct Member {
    /// Empty for a base class and for an anonymous member.
    pub name: String,
    pub link: Link,
    pub offset: Offset,
    pub is_base: bool,
}

/// The type of a member, which is read when it is needed.
#[derive(Clone)]
pub(crate) enum Link {
    TypeOf(Entry, Language),
    Made(Type),
}

#[derive(Clone)]
pub(crate) enum Offset {
    Bytes(u64),
    Bits {
        start: u64,
        count: u64,
    },
    /// By this entry's expression, from the object's address: a virtual base.
    Computed(Entry),
    /// Not within the object at all: half of a pair that the debugger made.
    Apart(Place),
}

#[derive(Clone)]
pub(crate) struct Variants {
    /// Absent when at most one variant can exist.
    pub discriminant: Option<Member>,
    pub variants: Vec<Variant>,
}

#[derive(Clone)]
pub(crate) struct Variant {
    /// Absent for the variant that every other value of the discriminant stands for.
    pub tag: Option<u128>,
    pub member: Member,
    pub line: Option<u64>,
}

impl Link {
    pub fn resolve(&self, inspector: &Inspector<'_>) -> Type {
        match self {
            Self::TypeOf(entry, language) => inspector.type_of(entry, *language),
            Self::Made(made) => made.clone(),
        }
    }
}

impl Member {
    fn read(entry: &Entry, language: Language) -> Self {
        let bytes = entry.unsigned(gimli::DW_AT_data_member_location);
        let offset = match (entry.unsigned(gimli::DW_AT_bit_size), bytes) {
            (Some(count), _) => Offset::Bits { start: first_bit(entry, bytes, count), count },
            (None, Some(bytes)) => Offset::Bytes(bytes),
            _ if entry.has(gimli::DW_AT_data_member_location) => Offset::Computed(entry.clone()),
            _ => Offset::Bytes(entry.unsigned(gimli::DW_AT_data_bit_offset).unwrap_or(0) / 8),
        };
        Self {
            name: entry.name().unwrap_or_default(),
            link: Link::TypeOf(entry.clone(), language),
            offset,
            is_base: entry.tag() == gimli::DW_TAG_inheritance,
        }
    }

    pub fn is_virtual_table_pointer(&self) -> bool {
        self.name.starts_with("_vptr.") || self.name.starts_with("_vptr$")
    }
}

fn first_bit(entry: &Entry, bytes: Option<u64>, count: u64) -> u64 {
    entry.unsigned(gimli::DW_AT_data_bit_offset).unwrap_or_else(|| {
        // The older form counts down from the top of a storage unit, and can be negative.
        let from_top = entry.constant(gimli::DW_AT_bit_offset).unwrap_or(0) as u64;
        let unit = entry.unsigned(gimli::DW_AT_byte_size).unwrap_or(0);
        let end = bytes.unwrap_or(0).wrapping_add(unit).wrapping_mul(8);
        end.wrapping_sub(from_top).wrapping_sub(count)
    })
}

fn read_variants(part: &Entry, language: Language) -> Variants {
    let variant = |entry: Entry| {
        let member = entry.children().find(|child| child.tag() == gimli::DW_TAG_member)?;
        Some(Variant {
            tag: entry.constant(gimli::DW_AT_discr_value),
            line: member.unsigned(gimli::DW_AT_decl_line),
            member: Member::read(&member, language),
        })
    };
    let listed = part.children().filter(|child| child.tag() == gimli::DW_TAG_variant);
    Variants {
        discriminant: part.reference(gimli::DW_AT_discr).map(|tag| Member::read(&tag, language)),
        variants: listed.filter_map(variant).collect(),
    }
}

impl Record {
    pub(super) fn new(entry: Entry, language: Language) -> Self {
        Self { entry: Some(entry), language, contents: OnceLock::new() }
    }

    /// A record without members.
    pub fn opaque() -> Self {
        Self::of(Vec::new())
    }

    pub fn of(members: Vec<Member>) -> Self {
        let contents = Contents { members, ..Contents::default() };
        Self { entry: None, language: Language::C, contents: contents.into() }
    }

    /// The same record with other members.
    pub fn with_members(&self, members: Vec<Member>) -> Self {
        let contents = Contents { members, ..self.contents().clone() };
        Self { entry: self.entry.clone(), language: self.language, contents: contents.into() }
    }

    fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| {
            let mut contents = Contents::default();
            for child in self.entry.iter().flat_map(Entry::children) {
                match child.tag() {
                    gimli::DW_TAG_member if child.has(gimli::DW_AT_declaration) => {}
                    gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                        contents.members.push(Member::read(&child, self.language));
                    }
                    gimli::DW_TAG_template_type_parameter
                    | gimli::DW_TAG_template_value_parameter => contents.parameters.push(child),
                    gimli::DW_TAG_GNU_template_parameter_pack => {
                        contents.parameters.extend(child.children());
                    }
                    gimli::DW_TAG_variant_part => {
                        contents.variants = Some(read_variants(&child, self.language));
                    }
                    _ => {}
                }
            }
            contents
        })
    }

    pub fn entry(&self) -> Option<&Entry> {
        self.entry.as_ref()
    }

    pub fn members(&self) -> &[Member] {
        &self.contents().members
    }

    pub fn variants(&self) -> Option<&Variants> {
        self.contents().variants.as_ref()
    }
}

impl Type {
    pub fn members(&self) -> &[Member] {
        self.record().map_or(&[], Record::members)
    }

    fn parameter(&self, index: usize) -> Result<&Entry> {
        let parameters = self.record().map(|record| &record.contents().parameters);
        parameters.and_then(|all| all.get(index)).ok_or_else(|| self.no_field("a parameter"))
    }

    /// The type given for a template or generic parameter.
    pub fn type_argument(&self, inspector: &Inspector<'_>, index: usize) -> Result<Type> {
        match self.parameter(index) {
            Ok(parameter) => Ok(inspector.type_of(parameter, self.language())),
            // gcc leaves out the parameters of a template that was first declared without their names.
            Err(error) => {
                let name = arguments(self.defined_name()).get(index).copied();
                let near = self
                    .record()
                    .and_then(Record::entry)
                    .filter(|_| self.language() == Language::Cpp);
                name.zip(near)
                    .and_then(|(name, near)| inspector.type_spelled(name, Some(&near.module)))
                    .ok_or(error)
            }
        }
    }

    /// The number given for a template parameter.
    pub fn number_argument(&self, index: usize) -> Result<u64> {
        let number = self.parameter(index)?.constant(gimli::DW_AT_const_value);
        number.map(|number| number as u64).ok_or_else(|| self.no_field("a parameter"))
    }

    /// Visits this type and, breadth first, those stored within it for which `visit` says so.
    pub fn walk(&self, inspector: &Inspector<'_>, mut visit: impl FnMut(&Type) -> bool) {
        let mut found = vec![self.clone()];
        let mut next = 0;
        while let Some(current) = found.get(next).cloned() {
            next += 1;
            if visit(&current) && found.len() < MOST_NESTED_TYPES {
                found.extend(current.members().iter().map(|member| member.link.resolve(inspector)));
                if let Kind::Array { element, .. } = current.kind() {
                    found.push(element.clone());
                }
            }
        }
    }

    /// This class, then those that it derives from.
    pub fn with_bases(&self, inspector: &Inspector<'_>) -> impl Iterator<Item = Self> {
        let mut pending = vec![self.clone()];
        let classes = std::iter::from_fn(move || {
            let class = pending.pop()?;
            let bases = class.members().iter().rev().filter(|member| member.is_base);
            pending.extend(bases.map(|base| base.link.resolve(inspector)));
            Some(class)
        });
        classes.take(MOST_NESTED_TYPES)
    }

    pub fn alignment(&self, inspector: &Inspector<'_>) -> u64 {
        let mut alignment = 1;
        self.walk(inspector, |part| {
            let size = part.size().unwrap_or(1);
            let own = match part.kind() {
                // Only `std::string` has a size and no members, and it holds a pointer.
                Kind::Record(record) if record.entry.is_none() && record.members().is_empty() => {
                    size.min(8)
                }
                Kind::Record(record) => {
                    let stated = record.members().iter().filter_map(|member| match &member.link {
                        Link::TypeOf(entry, _) => entry.unsigned(gimli::DW_AT_alignment),
                        Link::Made(_) => None,
                    });
                    stated.max().unwrap_or(1)
                }
                Kind::Array { .. } | Kind::Text { .. } => 1,
                Kind::Complex(_) => size / 2,
                _ => size,
            };
            alignment = alignment.max(part.definition.alignment.unwrap_or(own));
            part.definition.alignment.is_none()
        });
        // A size is a multiple of the alignment, which tells of most packed structures.
        alignment.min(1 << self.size().unwrap_or(0).trailing_zeros().min(32))
    }

    /// Where the shallowest member with this name starts.
    pub fn offset_of(&self, inspector: &Inspector<'_>, name: &str) -> Result<u64> {
        Ok(Object::at(self, crate::target::Address(0)).find(inspector, name)?.address()?.0)
    }

    /// `offset`, rounded up to where a value of this type can start.
    pub fn align(&self, inspector: &Inspector<'_>, offset: u64) -> Result<u64> {
        offset.checked_next_multiple_of(self.alignment(inspector)).ok_or(Error::Damaged)
    }
}
