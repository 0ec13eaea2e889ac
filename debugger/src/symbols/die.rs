//! One debugging information entry, with the means to reach those that it refers to.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};

use super::{FileRange, Reader, SourcePlace, Unit};

pub(super) type Entry = gimli::DebuggingInformationEntry<Reader>;

/// How many origins and specifications are followed. Real chains have two or three links.
const INHERITANCE_LIMIT: usize = 8;
/// How many enclosing scopes a name may have.
const SCOPE_LIMIT: usize = 64;

/// A parsed entry that keeps its unit alive. Clones are cheap.
#[derive(Clone)]
pub struct Die {
    unit: Unit,
    entry: Arc<Entry>,
}

/// Tells entries apart, across units and modules, for as long as their modules are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DieId(usize, usize);

impl Die {
    pub(super) fn new(unit: Unit, entry: Arc<Entry>) -> Self {
        Self { unit, entry }
    }

    /// A key for maps.
    pub fn id(&self) -> DieId {
        DieId(Arc::as_ptr(&self.unit.data).addr(), self.entry.offset.0)
    }

    /// The unit that its attributes are relative to.
    pub fn unit(&self) -> &Unit {
        &self.unit
    }

    /// The entry as gimli knows it.
    pub fn entry(&self) -> &gimli::DebuggingInformationEntry<Reader> {
        &self.entry
    }

    /// Its place in its unit.
    pub fn offset(&self) -> UnitOffset {
        self.entry.offset
    }

    /// What kind of entry it is.
    pub fn tag(&self) -> DwTag {
        self.entry.tag
    }

    /// An attribute of this very entry.
    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.entry.attr_value(name)
    }

    /// An attribute of this very entry that is an unsigned constant.
    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    /// Whether this very entry has the flag set.
    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.attribute(name), Some(AttributeValue::Flag(true)))
    }

    /// An attribute of this very entry that is a string.
    pub fn string(&self, name: DwAt) -> Option<Reader> {
        self.unit.raw().attr_string(self.attribute(name)?).ok()
    }

    /// The entry that an attribute of this very entry refers to, in whatever unit or file.
    pub fn reference(&self, name: DwAt) -> Option<Self> {
        self.unit.follow(&self.attribute(name)?)
    }

    /// This entry, then the abstract origins and specifications that it inherits attributes from.
    pub fn with_origins(&self) -> impl Iterator<Item = Self> + use<> {
        let mut last: Option<Self> = None;
        let first = self.clone();
        let origins = std::iter::from_fn(move || {
            last = match &last {
                None => Some(first.clone()),
                Some(die) => Some(
                    die.reference(gimli::DW_AT_abstract_origin)
                        .or_else(|| die.reference(gimli::DW_AT_specification))?,
                ),
            };
            last.clone()
        });
        origins.take(INHERITANCE_LIMIT)
    }

    /// The entry that holds the attribute: this one, or one that it inherits from.
    pub fn holder_of(&self, name: DwAt) -> Option<Self> {
        self.with_origins().find(|die| die.entry.has_attr(name))
    }

    /// Its name, own or inherited, without copying it.
    pub fn name_bytes(&self) -> Option<Reader> {
        self.holder_of(gimli::DW_AT_name)?.string(gimli::DW_AT_name)
    }

    /// Its name, own or inherited.
    pub fn name(&self) -> Option<String> {
        Some(self.name_bytes()?.text())
    }

    /// Its mangled name, own or inherited.
    pub fn linkage_name(&self) -> Option<String> {
        let name = self.with_origins().find_map(|die| {
            die.string(gimli::DW_AT_linkage_name)
                .or_else(|| die.string(gimli::DW_AT_MIPS_linkage_name))
        });
        Some(name?.text())
    }

    /// Its name after those of the namespaces, types and functions that it was declared in.
    pub fn qualified_name(&self) -> Option<String> {
        let mut parts = vec![self.name()?];
        let declared_in = |die: &Self| die.with_origins().last()?.parent();
        for scope in std::iter::successors(declared_in(self), declared_in).take(SCOPE_LIMIT) {
            let scope = scope.reference(gimli::DW_AT_signature).unwrap_or(scope);
            let unnamed = match scope.tag() {
                gimli::DW_TAG_namespace => "(anonymous namespace)",
                gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                | gimli::DW_TAG_subprogram => "{unnamed}",
                _ => continue,
            };
            parts.push(scope.name().unwrap_or_else(|| unnamed.to_owned()));
        }
        parts.reverse();
        Some(parts.join("::"))
    }

    /// Where it was declared, by its own or inherited attributes.
    pub fn declaration(&self) -> Option<SourcePlace> {
        let number = |name| self.holder_of(name)?.unsigned(name);
        Some(SourcePlace {
            file: self.holder_of(gimli::DW_AT_decl_file)?.source_file(gimli::DW_AT_decl_file)?,
            line: number(gimli::DW_AT_decl_line)? as u32,
            column: number(gimli::DW_AT_decl_column).unwrap_or(0) as u32,
        })
    }

    pub(super) fn source_file(&self, name: DwAt) -> Option<Arc<super::SourceFile>> {
        self.unit.source_file(self.unsigned(name)?)
    }

    /// The code that it covers, in the order of the debug info.
    pub fn ranges(&self) -> Vec<FileRange> {
        self.unit.ranges_of(&self.entry)
    }

    /// The entry that it is a child of. The first call in a unit costs a pass over the unit.
    pub fn parent(&self) -> Option<Self> {
        self.unit.entry(self.unit.parent_of(self.offset())?)
    }

    /// Its children, up to any damage.
    pub fn children(&self) -> Children {
        let first = self.entry.has_children.then(|| {
            let mut entries = self.unit.data.raw.entries_raw(Some(self.offset())).ok()?;
            let abbreviation = entries.read_abbreviation().ok()??;
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            Some(entries.next_offset())
        });
        Children { unit: self.unit.clone(), next: first.flatten() }
    }
}

/// The children of an entry.
pub struct Children {
    unit: Unit,
    next: Option<UnitOffset>,
}

impl Iterator for Children {
    type Item = Die;

    fn next(&mut self) -> Option<Die> {
        let mut entries = self.unit.data.raw.entries_raw(Some(self.next.take()?)).ok()?;
        let mut entry = Entry::null();
        entries.read_entry(&mut entry).ok()?.then_some(())?;
        self.next = match entry.attr_value(gimli::DW_AT_sibling) {
            _ if !entry.has_children => Some(entries.next_offset()),
            Some(AttributeValue::UnitRef(sibling)) if sibling > entry.offset => Some(sibling),
            _ => self.unit.known_end_of(entry.offset).or_else(|| {
                while entries.next_depth() > 0 {
                    if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                        entries.skip_attributes(abbreviation.attributes()).ok()?;
                    }
                }
                Some(entries.next_offset())
            }),
        };
        Some(Die::new(self.unit.clone(), Arc::new(entry)))
    }
}

impl PartialEq for Die {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Die {}

impl Hash for Die {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl std::fmt::Debug for Die {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:#x} in {:?}", self.tag(), self.offset().0, self.unit)
    }
}
