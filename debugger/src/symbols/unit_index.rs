//! Two indexes of a unit, each made by one pass over it when first needed.

use std::collections::HashMap;

use gimli::UnitOffset;

use super::die::Entry;
use super::names::base_name;
use super::range_map::RangeMap;
use super::{Die, FileAddress, Unit};

/// Where the functions of a unit are, and how its entries nest.
pub(super) struct Outline {
    functions: RangeMap<UnitOffset>,
    /// The entries that have children, in order.
    containers: Vec<Container>,
    /// The file number and line of each inlined call, with its entry.
    inlined_calls: Vec<(u32, u32, UnitOffset)>,
}

struct Container {
    start: u32,
    /// The offset after its last descendant.
    end: u32,
    /// The index of the container around it. The root names itself.
    parent: u32,
}

/// The hashes of names, sorted, with the entries that bear them.
pub(super) struct NameIndex(Vec<(u32, u32)>);

impl Unit {
    fn outline(&self) -> &Outline {
        self.data.outline.get_or_init(|| {
            let (mut functions, mut containers, mut inlined_calls) = Default::default();
            // Damage ends the pass, and what came before it stands.
            let _ = self.scan_outline(&mut functions, &mut containers, &mut inlined_calls);
            Outline { functions: functions.into_iter().collect(), containers, inlined_calls }
        })
    }

    fn scan_outline(
        &self,
        functions: &mut Vec<(super::FileRange, UnitOffset)>,
        containers: &mut Vec<Container>,
        inlined_calls: &mut Vec<(u32, u32, UnitOffset)>,
    ) -> gimli::Result<()> {
        let mut entries = self.data.raw.entries_raw(None)?;
        let mut open: Vec<u32> = Vec::new();
        let mut entry = Entry::null();
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                if let Some(index) = open.pop() {
                    containers[index as usize].end = entries.next_offset().0 as u32;
                }
                continue;
            };
            let attributes = abbreviation.attributes();
            if abbreviation.tag() == gimli::DW_TAG_subprogram && has_code(attributes) {
                entries.read_attributes(attributes, &mut entry.attrs)?;
                functions.extend(self.ranges_of(&entry).into_iter().map(|range| (range, offset)));
            } else if abbreviation.tag() == gimli::DW_TAG_inlined_subroutine {
                entries.read_attributes(attributes, &mut entry.attrs)?;
                let number = |name| Some(entry.attr(name)?.udata_value()? as u32);
                let place = number(gimli::DW_AT_call_file).zip(number(gimli::DW_AT_call_line));
                inlined_calls.extend(place.map(|(file, line)| (file, line, offset)));
            } else {
                entries.skip_attributes(attributes)?;
            }
            if abbreviation.has_children() {
                let parent = open.last().copied().unwrap_or(0);
                open.push(containers.len() as u32);
                containers.push(Container { start: offset.0 as u32, end: u32::MAX, parent });
            }
        }
        Ok(())
    }

    /// The function whose code is at `address`.
    pub(super) fn subprogram_at(&self, address: FileAddress) -> Option<UnitOffset> {
        self.outline().functions.containing(address).next().copied()
    }

    /// Every function with code, once each.
    pub(super) fn subprograms(&self) -> Vec<UnitOffset> {
        let mut offsets: Vec<_> = self.outline().functions.values().copied().collect();
        offsets.sort_unstable();
        offsets.dedup();
        offsets
    }

    pub(super) fn inlined_call_lines(&self) -> &[(u32, u32, UnitOffset)] {
        &self.outline().inlined_calls
    }

    pub(super) fn parent_of(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let containers = &self.outline().containers;
        let offset = u32::try_from(offset.0).ok()?;
        let mut index = containers.partition_point(|each| each.start < offset).checked_sub(1)?;
        while containers[index].end <= offset && index > 0 {
            index = containers[index].parent as usize;
        }
        Some(UnitOffset(containers[index].start as usize))
    }

    /// Where the entry at `offset` ends with all its descendants, if that is known without a pass.
    pub(super) fn known_end_of(&self, offset: UnitOffset) -> Option<UnitOffset> {
        let containers = &self.data.outline.get()?.containers;
        let index = containers.binary_search_by_key(&offset.0, |each| each.start as usize).ok()?;
        Some(UnitOffset(containers[index].end as usize))
    }

    /// The types, enumerators, namespaces, variables with static storage, functions and inlined
    /// calls of this unit that are called `name`. Scopes and generic arguments are no part of a
    /// name here: `Vec` finds every `alloc::vec::Vec<T>`. Declarations are left out.
    pub fn entries_named(&self, name: &str) -> Vec<Die> {
        let wanted = base_name(name.as_bytes());
        let (NameIndex(index), key) = (self.name_index(), hash(wanted));
        index[index.partition_point(|entry| entry.0 < key)..]
            .iter()
            .take_while(|entry| entry.0 == key)
            .filter_map(|entry| self.entry(UnitOffset(entry.1 as usize)))
            .filter(|die| die.name_bytes().is_some_and(|name| base_name(name.bytes()) == wanted))
            .collect()
    }

    pub(super) fn name_index(&self) -> &NameIndex {
        self.data.names.get_or_init(|| {
            let mut names = Vec::new();
            // Damage ends the pass, and what came before it stands.
            let _ = self.scan_names(&mut names);
            names.sort_unstable();
            names.shrink_to_fit();
            NameIndex(names)
        })
    }

    fn scan_names(&self, names: &mut Vec<(u32, u32)>) -> gimli::Result<()> {
        let mut entries = self.data.raw.entries_raw(None)?;
        let mut entry = Entry::null();
        let mut inherited: HashMap<usize, Option<u32>> = HashMap::new();
        let mut function_depth = None;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            function_depth = function_depth.filter(|&function| function < depth);
            let attributes = abbreviation.attributes();
            let has = |name| attributes.iter().any(|attribute| attribute.name() == name);
            let is_wanted = match abbreviation.tag() {
                gimli::DW_TAG_subprogram => {
                    function_depth.get_or_insert(depth);
                    has_code(attributes)
                }
                gimli::DW_TAG_inlined_subroutine => has_code(attributes),
                gimli::DW_TAG_variable
                | gimli::DW_TAG_constant
                | gimli::DW_TAG_base_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_enumeration_type
                | gimli::DW_TAG_enumerator
                | gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_typedef
                | gimli::DW_TAG_union_type => {
                    !has(gimli::DW_AT_declaration) || has(gimli::DW_AT_const_value)
                }
                _ => false,
            };
            if !is_wanted {
                entries.skip_attributes(attributes)?;
                continue;
            }
            entries.read_attributes(attributes, &mut entry.attrs)?;
            let is_local = abbreviation.tag() == gimli::DW_TAG_variable && function_depth.is_some();
            if is_local && !has_fixed_address(&entry) {
                continue;
            }
            let key = self.name_key(&entry, &mut inherited);
            names.extend(key.map(|key| (key, offset.0 as u32)));
        }
        Ok(())
    }

    /// `inherited` remembers the keys of origins, since one function is inlined many times.
    fn name_key(&self, entry: &Entry, inherited: &mut HashMap<usize, Option<u32>>) -> Option<u32> {
        let key = |name: super::Reader| hash(base_name(name.bytes()));
        if let Some(name) = entry.attr_value(gimli::DW_AT_name) {
            return self.raw().attr_string(name).ok().map(key);
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        let origin = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))?;
        let follow = || self.follow(&origin)?.name_bytes().map(key);
        match origin {
            gimli::AttributeValue::UnitRef(offset) => {
                *inherited.entry(offset.0).or_insert_with(follow)
            }
            _ => follow(),
        }
    }
}

fn has_code(attributes: &[gimli::AttributeSpecification]) -> bool {
    attributes.iter().any(|each| matches!(each.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}

fn has_fixed_address(entry: &Entry) -> bool {
    let location = entry.attr(gimli::DW_AT_location).and_then(gimli::Attribute::exprloc_value);
    location.is_some_and(|expression| {
        let operations = expression.0.bytes();
        let is_address = matches!(
            operations.first().map(|&byte| gimli::DwOp(byte)),
            Some(gimli::DW_OP_addr | gimli::DW_OP_addrx | gimli::DW_OP_GNU_addr_index)
        );
        is_address && operations.len() <= 9
    })
}

fn hash(name: &[u8]) -> u32 {
    crc32fast::hash(name)
}
