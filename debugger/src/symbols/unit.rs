//! One unit of debug info.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{AttributeValue, UnitHeader, UnitOffset, UnitRef, UnitType};

use super::die::Entry;
use super::dwarf_file::DwarfFile;
use super::function::FunctionTree;
use super::lines::{LineTable, path_of};
use super::unit_index::{NameIndex, Outline};
use super::{Die, FileRange, Reader, SourceFile};

/// The language of a unit, as far as a debugger treats them differently.
#[allow(missing_docs, reason = "the names are the languages'")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    C,
    Cpp,
    Rust,
    Go,
    Assembly,
    /// Another, or none is named, as in the partial units of dwz.
    Other,
}

/// A compilation, partial or type unit. For split DWARF it is the full unit, not its skeleton,
/// if that could be found. Clones are cheap.
#[derive(Clone)]
pub struct Unit {
    pub(super) file: Arc<DwarfFile>,
    pub(super) data: Arc<UnitData>,
}

pub(super) struct UnitData {
    pub raw: gimli::Unit<Reader>,
    pub root: Arc<Entry>,
    /// A split unit shares its skeleton's.
    pub lines: Arc<LineTable>,
    /// The offset of the unit, or of its skeleton, in the module's `.debug_info`.
    pub id: u64,
    /// For a skeleton, the full unit.
    pub split: OnceLock<Option<Unit>>,
    pub outline: OnceLock<Outline>,
    pub names: OnceLock<NameIndex>,
    pub functions: Mutex<HashMap<UnitOffset, Arc<FunctionTree>>>,
}

impl UnitData {
    /// Reads the root entry and no more. gimli's own constructor also reads the header of the line
    /// table, which is slow and would lose the unit along with a damaged table.
    pub fn parse(
        file: &DwarfFile,
        header: UnitHeader<Reader>,
        skeleton: Option<&Unit>,
    ) -> Option<Self> {
        let dwarf = &file.dwarf;
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        let root = header.entry(&abbreviations, header.root_offset()).ok()?;
        let (encoding, kind) = (header.encoding(), dwarf.file_type);
        let mut raw = gimli::Unit {
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
            header,
            abbreviations,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: gimli::DebugStrOffsetsBase::default_for_encoding_and_file(
                encoding, kind,
            ),
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase::default_for_encoding_and_file(encoding, kind),
            rnglists_base: gimli::DebugRngListsBase::default_for_encoding_and_file(encoding, kind),
            line_program: None,
        };
        let mut line_offset = None;
        for attribute in root.attrs() {
            match attribute.value() {
                AttributeValue::DebugStrOffsetsBase(base) => raw.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => raw.addr_base = base,
                AttributeValue::DebugLocListsBase(base) => raw.loclists_base = base,
                AttributeValue::DebugRngListsBase(base) => raw.rnglists_base = base,
                AttributeValue::DwoId(id) => raw.dwo_id = Some(id),
                AttributeValue::DebugLineRef(offset) => line_offset = Some(offset),
                _ => {}
            }
        }
        let string = |name| dwarf.attr_string(&raw, root.attr_value(name)?).ok();
        (raw.name, raw.comp_dir) = (string(gimli::DW_AT_name), string(gimli::DW_AT_comp_dir));
        let low_pc = root.attr_value(gimli::DW_AT_low_pc);
        raw.low_pc = low_pc.and_then(|value| dwarf.attr_address(&raw, value).ok()?).unwrap_or(0);

        let (lines, id) = match skeleton {
            Some(skeleton) => {
                raw.copy_relocated_attributes(&skeleton.data.raw);
                raw.comp_dir = raw.comp_dir.or_else(|| skeleton.data.raw.comp_dir.clone());
                (skeleton.data.lines.clone(), skeleton.data.id)
            }
            None => (Arc::new(LineTable::new(file, &raw, line_offset)), raw.offset().0 as u64),
        };
        Some(Self {
            raw,
            root: Arc::new(root),
            lines,
            id,
            split: OnceLock::new(),
            outline: OnceLock::new(),
            names: OnceLock::new(),
            functions: Mutex::default(),
        })
    }
}

impl Unit {
    /// The unit as gimli knows it, with its sections. Its `line_program` is not filled in.
    pub fn raw(&self) -> UnitRef<'_, Reader> {
        self.data.raw.unit_ref(&self.file.dwarf)
    }

    /// Names a compilation unit within its module, the same in every session.
    pub fn id(&self) -> u64 {
        self.data.id
    }

    /// The entry of the unit itself.
    pub fn root(&self) -> Die {
        Die::new(self.clone(), self.data.root.clone())
    }

    /// The entry at `offset`.
    pub fn entry(&self, offset: UnitOffset) -> Option<Die> {
        Some(Die::new(self.clone(), Arc::new(self.data.raw.entry(offset).ok()?)))
    }

    /// The entry at `offset` in the `.debug_info` that this unit is part of.
    pub fn entry_in_section(&self, offset: gimli::DebugInfoOffset) -> Option<Die> {
        match offset.to_unit_offset(&self.data.raw.header) {
            Some(offset) => self.entry(offset),
            None => self.file.entry_at(offset),
        }
    }

    /// The entry that an attribute of one of this unit's entries refers to, in whatever unit or file.
    pub fn follow(&self, reference: &AttributeValue<Reader>) -> Option<Die> {
        match *reference {
            AttributeValue::UnitRef(offset) => self.entry(offset),
            AttributeValue::DebugInfoRef(offset) => self.entry_in_section(offset),
            AttributeValue::DebugInfoRefSup(offset) => {
                self.file.supplementary.as_ref()?.entry_at(offset)
            }
            AttributeValue::DebugTypesRef(signature) => self.file.type_by_signature(signature),
            _ => None,
        }
    }

    /// The main source file.
    pub fn path(&self) -> Option<PathBuf> {
        let name = self.data.raw.name.as_ref()?.bytes();
        // rustc appends the name of the codegen unit.
        let name = &name[..memchr::memmem::find(name, b"/@/").unwrap_or(name.len())];
        Some(path_of([self.data.raw.comp_dir.as_ref().map(Reader::bytes), Some(name)]))
    }

    /// The compiler, and with gcc its options.
    pub fn producer(&self) -> Option<String> {
        Some(self.root().string(gimli::DW_AT_producer)?.text())
    }

    /// `DW_AT_language`.
    pub fn dwarf_language(&self) -> Option<gimli::DwLang> {
        match self.data.root.attr_value(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    /// The language and its edition, such as `c11`, `c++17` or `rust`.
    pub fn language_name(&self) -> Option<String> {
        let name = self.dwarf_language()?.static_string()?.strip_prefix("DW_LANG_")?;
        Some(name.replace("_plus_plus", "++").replace("++_", "++").to_lowercase())
    }

    /// The family of its language.
    pub fn language(&self) -> Language {
        match self.dwarf_language() {
            Some(gimli::DW_LANG_Rust) => Language::Rust,
            Some(gimli::DW_LANG_Go) => Language::Go,
            Some(gimli::DW_LANG_Mips_Assembler) => Language::Assembly,
            language => match language.and_then(|language| language.static_string()) {
                Some(name) if name.contains("C_plus_plus") => Language::Cpp,
                Some(name) if name.trim_end_matches(char::is_numeric) == "DW_LANG_C" => Language::C,
                _ => Language::Other,
            },
        }
    }

    /// Whether it was compiled with optimisation, if the debug info says.
    pub fn is_optimized(&self) -> Option<bool> {
        let producer = self.producer()?;
        match producer.split(' ').rfind(|option| option.starts_with("-O")) {
            Some(level) => Some(level != "-O0"),
            None => (producer.starts_with("GNU ") && producer.contains(" -")).then_some(false),
        }
    }

    /// The source file with this number in `DW_AT_decl_file` or `DW_AT_call_file`.
    pub fn source_file(&self, index: u64) -> Option<Arc<SourceFile>> {
        self.data.lines.file(index).cloned()
    }

    /// Every source file that its line table names.
    pub fn source_files(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.data.lines.files().iter().flatten()
    }

    /// The code that one of this unit's entries covers, in the order of the debug info.
    pub(super) fn ranges_of(&self, entry: &Entry) -> Vec<FileRange> {
        let ranges = self.raw().die_ranges(entry).unwrap_or_default();
        ranges.map_while(Result::ok).filter_map(|range| self.file.live_range(range)).collect()
    }
}

impl PartialEq for Unit {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.data, &other.data)
    }
}

impl Eq for Unit {}

impl std::fmt::Debug for Unit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Unit({:#x})", self.data.id)
    }
}
