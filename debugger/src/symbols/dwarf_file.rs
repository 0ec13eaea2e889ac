//! The DWARF sections of one file, and the units parsed from them so far.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{DebugInfoOffset, DebugTypeSignature, DwarfPackage, UnitHeader, UnitOffset, UnitType};

use super::elf::Elf;
use super::unit::{Unit, UnitData};
use super::{Die, FileAddress, FileRange, Reader, lock};

pub(super) type Dwarf = gimli::Dwarf<Reader>;

/// A type unit, and its share of a package if that is where it is.
type TypeUnit = (Option<Arc<DwarfFile>>, Arc<UnitData>);

/// The main debug file of a module, its dwz companion, or one split unit's share of a file.
pub(super) struct DwarfFile {
    pub dwarf: Arc<Dwarf>,
    /// The file that dwz moved shared entries to.
    pub supplementary: Option<Arc<DwarfFile>>,
    /// Linkers move the debug info of discarded code to address zero, or near it. No real code is
    /// below this.
    pub code_start: FileAddress,
    /// Where a split unit's type units are, if not among its own sections.
    package: Option<Arc<DwarfPackage<Reader>>>,
    /// Where each unit of `.debug_info` ends, as far as the section has been walked.
    unit_ends: Mutex<Vec<usize>>,
    units: Mutex<HashMap<usize, Arc<UnitData>>>,
    type_headers: OnceLock<HashMap<DebugTypeSignature, UnitHeader<Reader>>>,
    type_units: Mutex<HashMap<DebugTypeSignature, TypeUnit>>,
}

/// The sections of `elf`, under their ordinary names or those of a split file.
pub(super) fn load_sections(elf: &Elf, split: bool) -> Dwarf {
    let Ok(dwarf) = Dwarf::load(|id| {
        let name = if split { id.dwo_name() } else { Some(id.name()) };
        Ok::<_, Infallible>(name.map(|name| elf.section_reader(name)).unwrap_or_default())
    });
    dwarf
}

impl DwarfFile {
    pub fn new(
        mut dwarf: Dwarf,
        code_start: FileAddress,
        supplementary: Option<Arc<Self>>,
        package: Option<Arc<DwarfPackage<Reader>>>,
    ) -> Arc<Self> {
        dwarf.sup = supplementary.as_ref().map(|file| file.dwarf.clone());
        Arc::new(Self {
            dwarf: Arc::new(dwarf),
            supplementary,
            code_start,
            package,
            unit_ends: Mutex::default(),
            units: Mutex::default(),
            type_headers: OnceLock::new(),
            type_units: Mutex::default(),
        })
    }

    /// `range`, unless it is empty or belongs to discarded code.
    pub fn live_range(&self, range: gimli::Range) -> Option<FileRange> {
        let range = FileAddress(range.begin)..FileAddress(range.end);
        (range.start >= self.code_start && !range.is_empty()).then_some(range)
    }

    /// The unit whose header is at `offset` in `.debug_info`.
    pub fn unit_at(self: &Arc<Self>, offset: usize) -> Option<Unit> {
        self.unit_with_skeleton(offset, None)
    }

    pub fn unit_with_skeleton(
        self: &Arc<Self>,
        offset: usize,
        skeleton: Option<&Unit>,
    ) -> Option<Unit> {
        let known = lock(&self.units).get(&offset).cloned();
        let data = known.or_else(|| {
            let header = self.dwarf.unit_header(DebugInfoOffset(offset)).ok()?;
            let data = Arc::new(UnitData::parse(self, header, skeleton)?);
            Some(lock(&self.units).entry(offset).or_insert(data).clone())
        })?;
        Some(Unit { file: self.clone(), data })
    }

    /// Where the units of `.debug_info` start. The section is walked only as far as this is.
    pub fn unit_offsets(&self) -> impl Iterator<Item = usize> {
        (0..).map_while(|index| {
            let mut ends = lock(&self.unit_ends);
            (index < ends.len() || self.walk_one_unit(&mut ends))
                .then(|| index.checked_sub(1).map_or(0, |previous| ends[previous]))
        })
    }

    /// Steps over a unit by its length alone, so that other damage to it spares those after it.
    fn walk_one_unit(&self, ends: &mut Vec<usize>) -> bool {
        use gimli::{Reader as _, Section as _};
        let section = self.dwarf.debug_info.reader();
        let mut rest = section.clone();
        let skipped = rest.skip(ends.last().copied().unwrap_or(0)).and_then(|()| {
            let (length, _) = rest.read_initial_length()?;
            rest.skip(length).map(|()| length > 0)
        });
        let walked = skipped == Ok(true);
        if walked {
            ends.push(rest.offset_from(section));
        }
        walked
    }

    /// The entry at `offset` in `.debug_info`.
    pub fn entry_at(self: &Arc<Self>, offset: DebugInfoOffset) -> Option<Die> {
        let start = {
            let mut ends = lock(&self.unit_ends);
            while ends.last().is_none_or(|&end| end <= offset.0) {
                self.walk_one_unit(&mut ends).then_some(())?;
            }
            let index = ends.partition_point(|&end| end <= offset.0);
            index.checked_sub(1).map_or(0, |previous| ends[previous])
        };
        self.unit_at(start)?.entry(UnitOffset(offset.0 - start))
    }

    fn type_headers(&self) -> &HashMap<DebugTypeSignature, UnitHeader<Reader>> {
        self.type_headers.get_or_init(|| {
            let headers = self.dwarf.type_units().map_while(Result::ok);
            let headers = headers.chain(self.dwarf.units().map_while(Result::ok));
            headers.filter_map(|header| Some((type_unit_key(&header)?.0, header))).collect()
        })
    }

    /// The type that the type unit with this signature defines.
    pub fn type_by_signature(self: &Arc<Self>, signature: DebugTypeSignature) -> Option<Die> {
        let known = lock(&self.type_units).get(&signature).cloned();
        let (file, data) = known.or_else(|| {
            let (file, header) = match self.type_headers().get(&signature) {
                Some(header) => (None, header.clone()),
                None => {
                    let dwarf = self.package.as_ref()?.find_tu(signature, &self.dwarf).ok()??;
                    let file = Self::new(dwarf, self.code_start, None, self.package.clone());
                    let header = file.type_headers().get(&signature)?.clone();
                    (Some(file), header)
                }
            };
            let data = Arc::new(UnitData::parse(file.as_ref().unwrap_or(self), header, None)?);
            Some(lock(&self.type_units).entry(signature).or_insert((file, data)).clone())
        })?;
        let unit = Unit { file: file.unwrap_or_else(|| self.clone()), data };
        unit.entry(type_unit_key(&unit.data.raw.header)?.1)
    }

    /// The type units among this file's own sections.
    pub fn type_units(self: &Arc<Self>) -> Vec<Unit> {
        let mut headers: Vec<_> = self.type_headers().iter().collect();
        headers.sort_by_key(|(_, header)| header.offset());
        let types =
            headers.into_iter().filter_map(|(&signature, _)| self.type_by_signature(signature));
        types.map(|die| die.unit().clone()).collect()
    }
}

/// The signature of a type unit, and where its type is.
pub(super) fn type_unit_key(
    header: &UnitHeader<Reader>,
) -> Option<(DebugTypeSignature, UnitOffset)> {
    match header.type_() {
        UnitType::Type { type_signature, type_offset }
        | UnitType::SplitType { type_signature, type_offset } => {
            Some((type_signature, type_offset))
        }
        _ => None,
    }
}
