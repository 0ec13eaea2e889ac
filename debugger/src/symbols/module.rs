//! One ELF file with its debug info.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use object::elf;

use super::debug_info::DebugInfo;
use super::elf::Elf;
use super::locator::Found;
use super::symbol_table::{RawTable, SymbolTable};
use super::{
    BuildId, Die, ElfError, FileAddress, FileRange, FunctionInstance, LineRow, Locator, Section,
    Segment, SourceFile, SourcePlace, Symbol, Unit,
};
use crate::stack::UnwindTables;
use crate::target::{Architecture, Bytes};

/// A program or library. It knows no process, and is shared between threads and sessions.
pub struct Module {
    file: Found,
    build_id: Option<BuildId>,
    locator: Arc<Locator>,
    debug_file: OnceLock<Result<Option<Found>, String>>,
    go_table: OnceLock<Option<Found>>,
    debug_info: OnceLock<Option<DebugInfo>>,
    symbols: OnceLock<SymbolTable>,
    unwind_tables: OnceLock<UnwindTables>,
}

impl Module {
    /// Reads the headers of the file that was at `path`. Debug files are looked for when first needed.
    pub fn open(path: &Path, bytes: Bytes, locator: Arc<Locator>) -> Result<Arc<Self>, ElfError> {
        let elf = Arc::new(Elf::parse(bytes)?);
        Ok(Arc::new(Self {
            build_id: elf.build_id(),
            file: Found { name: path.to_owned(), path: path.to_owned(), is_stored: false, elf },
            locator,
            debug_file: OnceLock::new(),
            go_table: OnceLock::new(),
            debug_info: OnceLock::new(),
            symbols: OnceLock::new(),
            unwind_tables: OnceLock::new(),
        }))
    }

    /// Where the file was when the program ran.
    #[expect(clippy::misnamed_getters, reason = "the name is the path as it was recorded")]
    pub fn path(&self) -> &Path {
        &self.file.name
    }

    /// Its build id.
    pub fn build_id(&self) -> Option<&BuildId> {
        self.build_id.as_ref()
    }

    /// Its instruction set.
    pub fn architecture(&self) -> Architecture {
        self.file.elf.architecture
    }

    /// The whole file.
    pub fn bytes(&self) -> &Bytes {
        &self.file.elf.bytes
    }

    /// What the file holds from `address` to the end of the segment there.
    pub fn bytes_at(&self, address: FileAddress) -> Option<Bytes> {
        self.file.elf.bytes_at(address)
    }

    /// The entry point of a program.
    pub fn entry(&self) -> FileAddress {
        self.file.elf.entry
    }

    /// Its program headers.
    pub fn segments(&self) -> &[Segment] {
        &self.file.elf.segments
    }

    /// The `PT_TLS` segment: the first contents of each thread's block.
    pub fn thread_local_segment(&self) -> Option<&Segment> {
        self.file.elf.segments_of(elf::PT_TLS).next()
    }

    /// Its section headers.
    pub fn sections(&self) -> &[Section] {
        &self.file.elf.sections
    }

    /// Whether `address` is in the procedure linkage table, which stepping passes through.
    pub fn is_trampoline(&self, address: FileAddress) -> bool {
        let is_table =
            |section: &&Section| section.name.starts_with(".plt") || section.name == ".iplt";
        self.sections().iter().filter(is_table).any(|section| section.range().contains(&address))
    }

    pub(crate) fn elf(&self) -> &Elf {
        &self.file.elf
    }

    pub(super) fn locator(&self) -> &Locator {
        &self.locator
    }

    pub(super) fn separate_debug_file(&self) -> Option<&Found> {
        let search = || {
            if self.file.elf.has_dwarf() { Ok(None) } else { self.locator.debug_file(&self.file) }
        };
        self.debug_file.get_or_init(search).as_ref().ok()?.as_ref()
    }

    fn file_with_dwarf(&self) -> Option<&Found> {
        let convert = || {
            let elf = Arc::new(super::go_table::debug_file(self.elf())?);
            Some(Found { elf, ..self.file.clone() })
        };
        let written = self.separate_debug_file().unwrap_or(&self.file);
        Some(written)
            .filter(|found| found.elf.has_dwarf())
            .or_else(|| self.go_table.get_or_init(convert).as_ref())
    }

    /// The file with `.debug_frame`, which is not loaded and so may have been stripped.
    pub(crate) fn elf_with_debug_frame(&self) -> Option<&Elf> {
        let has_section = |found: &&Found| found.elf.section(".debug_frame").is_some();
        let found = Some(&self.file)
            .filter(has_section)
            .or_else(|| self.separate_debug_file().filter(has_section))
            .or_else(|| self.file_with_dwarf().filter(has_section));
        found.map(|found| &*found.elf)
    }

    pub(crate) fn unwind_tables(&self) -> &UnwindTables {
        self.unwind_tables.get_or_init(|| UnwindTables::new(self.elf()))
    }

    pub(super) fn debug_info(&self) -> Option<&DebugInfo> {
        let load = || {
            Some(DebugInfo::new(
                self.elf(),
                self.path(),
                self.file_with_dwarf()?,
                self.locator.clone(),
            ))
        };
        self.debug_info.get_or_init(load).as_ref()
    }

    /// The file that holds its DWARF, itself or a separate one, if there is any.
    pub fn debug_info_path(&self) -> Option<&Path> {
        Some(&self.file_with_dwarf()?.path)
    }

    /// The bytes that its DWARF sections take in their file.
    pub fn debug_info_size(&self) -> u64 {
        let sections = self.file_with_dwarf().into_iter().flat_map(|found| &found.elf.sections);
        let debug = sections
            .filter(|each| each.name.starts_with(".debug_") || each.name.starts_with(".zdebug_"));
        debug.fold(0, |total, section| total.saturating_add(section.size))
    }

    /// What the user should know of the debug files that were looked for so far.
    pub fn problems(&self) -> Vec<String> {
        let mismatch = self.debug_file.get().and_then(|search| search.as_ref().err().cloned());
        let others = self.debug_info.get().into_iter().flatten().flat_map(DebugInfo::problems);
        mismatch.into_iter().chain(others).collect()
    }

    fn symbol_table(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let full = |elf: &Elf| RawTable::find(elf, elf::SHT_SYMTAB);
            let local = full(self.elf())
                .or_else(|| full(&self.separate_debug_file()?.elf))
                .or_else(|| full(&self.file_with_dwarf()?.elf))
                .or_else(|| full(&mini_debug_info(self.elf())?));
            let tables = local.into_iter().chain(RawTable::find(self.elf(), elf::SHT_DYNSYM));
            SymbolTable::new(&self.file.elf, &tables.collect::<Vec<_>>())
        })
    }

    /// Every symbol, in order of address.
    pub fn symbols(&self) -> impl ExactSizeIterator<Item = Symbol> {
        self.symbol_table().all()
    }

    /// The symbol that `address` is inside.
    pub fn symbol_at(&self, address: FileAddress) -> Option<Symbol> {
        self.symbol_table().at(address, self.sections())
    }

    /// The symbol with exactly this name in the file, an external one for choice.
    pub fn symbol_named(&self, name: &str) -> Option<Symbol> {
        self.symbol_table().named_exactly(name)
    }

    /// The symbols that a user means by `name`: a mangled name, or the last components of a
    /// demangled one.
    pub fn symbols_matching(&self, name: &str) -> Vec<Symbol> {
        self.symbol_table().matching(name)
    }

    /// The compilation unit that covers `address`.
    pub fn unit_at(&self, address: FileAddress) -> Option<Unit> {
        let debug_info = self.debug_info()?;
        debug_info.ask_units_at(address, |unit| Some(debug_info.complete(unit)))
    }

    /// The compilation units, each parsed as the iterator reaches it.
    pub fn units(&self) -> impl Iterator<Item = Unit> {
        self.debug_info().into_iter().flat_map(|debug_info| {
            let compilations = debug_info
                .skeletons()
                .filter(|unit| unit.root().tag() != gimli::DW_TAG_partial_unit);
            compilations.map(|unit| debug_info.complete(&unit))
        })
    }

    /// Every unit that can define something: partial and type units too, and those of a dwz file.
    pub fn all_units(&self) -> Vec<Unit> {
        let Some(debug_info) = self.debug_info() else { return Vec::new() };
        let mut units: Vec<_> =
            debug_info.skeletons().map(|unit| debug_info.complete(&unit)).collect();
        let split_files =
            units.iter().map(|unit| &unit.file).filter(|file| !Arc::ptr_eq(file, &debug_info.main));
        let types: Vec<_> =
            split_files.chain([&debug_info.main]).flat_map(|file| file.type_units()).collect();
        units.extend(types);
        if let Some(file) = &debug_info.main.supplementary {
            units.extend(file.unit_offsets().filter_map(|offset| file.unit_at(offset)));
        }
        units
    }

    /// [`Unit::entries_named`] over the whole module. The first call indexes all of it, on every core.
    pub fn entries_named(&self, name: &str) -> Vec<Die> {
        let units = self.all_units();
        let unindexed: Vec<_> =
            units.iter().filter(|unit| unit.data.names.get().is_none()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(unit) = unindexed.get(next.fetch_add(1, Ordering::Relaxed)) {
                unit.name_index();
            }
        };
        if unindexed.len() > 1 {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            std::thread::scope(|scope| {
                for _ in 1..cores.min(unindexed.len()) {
                    // If no thread can be had, this one does the work.
                    let _ = std::thread::Builder::new().spawn_scoped(scope, work);
                }
                work();
            });
        }
        units.iter().flat_map(|unit| unit.entries_named(name)).collect()
    }

    /// The innermost function at `address`, which may be an inlined call.
    /// [`FunctionInstance::with_parents`] gives those around it.
    pub fn function_at(&self, address: FileAddress) -> Option<FunctionInstance> {
        let debug_info = self.debug_info()?;
        debug_info.ask_units_at(address, |unit| debug_info.complete(unit).function_at(address))
    }

    /// The row of the line table that describes the instruction at `address`. Its line may be 0.
    pub fn line_at(&self, address: FileAddress) -> Option<LineRow> {
        self.debug_info()?.ask_units_at(address, |unit| unit.data.lines.row_at(address))
    }

    /// The rows that start in `range`, which lies in one function.
    pub fn rows_in(&self, range: FileRange) -> Vec<LineRow> {
        let rows = |unit: &Unit| {
            Some(unit.data.lines.rows_in(range.clone())).filter(|rows| !rows.is_empty())
        };
        self.debug_info().and_then(|info| info.ask_units_at(range.start, rows)).unwrap_or_default()
    }

    /// The source to show for the instruction at `address`. Code of no line takes the line before
    /// it in the same function instance.
    pub fn place_at(&self, address: FileAddress) -> Option<SourcePlace> {
        let row = self.line_at(address)?;
        if row.place.line != 0 {
            return Some(row.place);
        }
        let function = self.function_at(address)?;
        let earlier =
            function.statements().into_iter().rfind(|statement| statement.address <= address);
        earlier.map(|statement| statement.place).or_else(|| function.declaration().cloned())
    }

    /// Every source file that its line tables name, once each.
    pub fn source_files(&self) -> Vec<Arc<SourceFile>> {
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for unit in self.debug_info().into_iter().flat_map(DebugInfo::skeletons) {
            files.extend(unit.source_files().filter(|&file| seen.insert(file.clone())).cloned());
        }
        files
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Module({})", self.path().display())
    }
}

/// The symbols that Fedora and its kin keep in a stripped file, as an xz-compressed ELF file.
fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    const SIZE_LIMIT: u64 = 256 << 20;
    let compressed = elf.section_bytes(".gnu_debugdata")?;
    let mut bytes = Vec::new();
    liblzma::bufread::XzDecoder::new(&compressed[..])
        .take(SIZE_LIMIT)
        .read_to_end(&mut bytes)
        .ok()?;
    Elf::parse(Bytes::new(bytes)).ok()
}
