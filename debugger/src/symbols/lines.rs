//! Line tables: which source line an instruction came from.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, ColumnType, DebugLineOffset, IncompleteLineProgram};

use super::dwarf_file::{Dwarf, DwarfFile};
use super::range_map::RangeMap;
use super::{FileAddress, FileRange, Reader};

/// A source file as debug info names it. Two are equal if their paths are.
#[derive(Debug)]
pub struct SourceFile {
    /// Where it was at build time. It is relative if the build hid its folder.
    pub path: PathBuf,
    /// The checksum of the text that was compiled, which clang and rustc record in DWARF 5.
    pub md5: Option<[u8; 16]>,
    /// How many of the last components of `path` lie below the folder of the compilation.
    pub(super) depth_in_build: usize,
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.path.as_os_str() == other.path.as_os_str()
    }
}

impl Eq for SourceFile {}

impl std::hash::Hash for SourceFile {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.path.as_os_str().hash(state);
    }
}

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourcePlace {
    /// The file.
    pub file: Arc<SourceFile>,
    /// From 1. Zero marks code that belongs to no line.
    pub line: u32,
    /// From 1, or zero if it is not known.
    pub column: u32,
}

impl SourcePlace {
    /// Whether both are on one line of one file.
    pub fn same_line(&self, other: &Self) -> bool {
        self.line == other.line && self.file == other.file
    }
}

impl fmt::Display for SourcePlace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file.path.display(), self.line)
    }
}

/// One row of a line table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LineRow {
    /// Its first instruction. Several rows may share one.
    pub address: FileAddress,
    /// The next higher address that has a row.
    pub end: FileAddress,
    /// Its source.
    pub place: SourcePlace,
    /// `is_stmt`: the compiler recommends stopping here.
    pub is_statement: bool,
    /// The function's frame is set up here.
    pub is_prologue_end: bool,
    /// The function's frame is taken down from here.
    pub is_epilogue_begin: bool,
}

/// The line table of one unit. Its files and its rows are each read when first needed.
pub(super) struct LineTable {
    dwarf: Arc<Dwarf>,
    offset: Option<DebugLineOffset>,
    address_size: u8,
    directory: Option<Reader>,
    name: Option<Reader>,
    code_start: FileAddress,
    files: OnceLock<Vec<Option<Arc<SourceFile>>>>,
    sequences: OnceLock<RangeMap<Sequence>>,
}

struct Sequence {
    /// Not empty, and in order of address.
    rows: Vec<Row>,
    end: FileAddress,
}

#[derive(Clone, Copy)]
struct Row {
    address: FileAddress,
    file: u32,
    line: u32,
    column: u32,
    is_statement: bool,
    is_prologue_end: bool,
    is_epilogue_begin: bool,
}

impl LineTable {
    pub fn new(
        file: &DwarfFile,
        unit: &gimli::Unit<Reader>,
        offset: Option<DebugLineOffset>,
    ) -> Self {
        Self {
            dwarf: file.dwarf.clone(),
            offset,
            address_size: unit.address_size(),
            directory: unit.comp_dir.clone(),
            name: unit.name.clone(),
            code_start: file.code_start,
            files: OnceLock::new(),
            sequences: OnceLock::new(),
        }
    }

    fn program(&self) -> Option<IncompleteLineProgram<Reader>> {
        let (directory, name) = (self.directory.clone(), self.name.clone());
        self.dwarf.debug_line.program(self.offset?, self.address_size, directory, name).ok()
    }

    /// Indexed by file number.
    pub fn files(&self) -> &[Option<Arc<SourceFile>>] {
        self.files.get_or_init(|| self.read_files().unwrap_or_default())
    }

    pub fn file(&self, index: u64) -> Option<&Arc<SourceFile>> {
        self.files().get(usize::try_from(index).ok()?)?.as_ref()
    }

    fn read_files(&self) -> Option<Vec<Option<Arc<SourceFile>>>> {
        let program = self.program()?;
        let header = program.header();
        let string = |value: AttributeValue<Reader>| self.dwarf.attr_line_string(value).ok();
        let build_directory = self.directory.clone().or_else(|| string(header.directory(0)?));
        let build_directory = build_directory.as_ref().map(Reader::bytes);
        let build_path = path_of([build_directory]);
        let files = header.file_names().iter().map(|entry| {
            // Directory 0 is the folder of the compilation itself.
            let directory =
                (entry.directory_index() != 0).then(|| string(entry.directory(header)?));
            let (directory, name) = (directory.flatten(), string(entry.path_name())?);
            let path = path_of([
                build_directory,
                directory.as_ref().map(Reader::bytes),
                Some(name.bytes()),
            ]);
            let shared = path.components().zip(build_path.components()).take_while(|(a, b)| a == b);
            let depth_in_build = match shared.count() {
                0 | 1 if path.is_absolute() => 1,
                shared if path.starts_with(&build_path) => path.components().count() - shared,
                // The build was out of the tree, so the rest may hold the checkout's own name.
                shared => (path.components().count() - shared).min(2),
            };
            let md5 = Some(*entry.md5()).filter(|md5| header.file_has_md5() && *md5 != [0; 16]);
            Some(Arc::new(SourceFile { path, md5, depth_in_build }))
        });
        // Before DWARF 5, files are numbered from 1.
        Some((header.version() < 5).then_some(None).into_iter().chain(files).collect())
    }

    fn sequences(&self) -> &RangeMap<Sequence> {
        self.sequences.get_or_init(|| {
            let sequences = self.program().map(read_sequences).unwrap_or_default().into_iter();
            let live = sequences.filter(|sequence| sequence.rows[0].address >= self.code_start);
            live.map(|sequence| (sequence.rows[0].address..sequence.end, sequence)).collect()
        })
    }

    /// The row that describes the instruction at `address`.
    ///
    /// An optimiser leaves several rows at one address. The last is the instruction's own, but a
    /// statement of the same file is where the user expects to be, and gdb shows that too.
    pub fn row_at(&self, address: FileAddress) -> Option<LineRow> {
        let sequence = self.sequences().containing(address).next()?;
        let last = sequence.rows.partition_point(|row| row.address <= address).checked_sub(1)?;
        let own = sequence.rows[last];
        let statement = (0..=last)
            .rev()
            .take_while(|&index| sequence.rows[index].address == own.address)
            .find(|&index| sequence.rows[index].is_statement && sequence.rows[index].line != 0)
            .filter(|&index| sequence.rows[index].file == own.file || own.line == 0);
        self.expand(sequence, statement.unwrap_or(last))
    }

    /// The rows that start in `range`, in order.
    pub fn rows_in(&self, range: FileRange) -> Vec<LineRow> {
        let mut rows = Vec::new();
        let mut next = range.start;
        while let Some(sequence) =
            self.sequences().containing(next).next().filter(|_| next < range.end)
        {
            let index_of = |address| sequence.rows.partition_point(|row| row.address < address);
            let indexes = index_of(next)..index_of(range.end);
            rows.extend(indexes.filter_map(|index| self.expand(sequence, index)));
            next = sequence.end;
        }
        rows
    }

    /// The statements on `lines` of the files whose numbers `is_wanted` accepts.
    pub fn statements(
        &self,
        is_wanted: impl Fn(u32) -> bool,
        lines: &std::ops::RangeInclusive<u32>,
    ) -> Vec<LineRow> {
        let mut rows = Vec::new();
        for sequence in self.sequences().values() {
            for (index, row) in sequence.rows.iter().enumerate() {
                if row.is_statement && lines.contains(&row.line) && is_wanted(row.file) {
                    rows.extend(self.expand(sequence, index));
                }
            }
        }
        rows
    }

    fn expand(&self, sequence: &Sequence, index: usize) -> Option<LineRow> {
        let row = sequence.rows[index];
        let later = &sequence.rows[index..];
        let next = later.get(later.partition_point(|other| other.address <= row.address));
        Some(LineRow {
            address: row.address,
            end: next.map_or(sequence.end, |next| next.address),
            place: SourcePlace {
                file: self.file(row.file.into())?.clone(),
                line: row.line,
                column: row.column,
            },
            is_statement: row.is_statement,
            is_prologue_end: row.is_prologue_end,
            is_epilogue_begin: row.is_epilogue_begin,
        })
    }
}

fn read_sequences(program: IncompleteLineProgram<Reader>) -> Vec<Sequence> {
    let mut sequences = Vec::new();
    let mut rows: Vec<Row> = Vec::new();
    let mut machine = program.rows();
    while let Ok(Some((_, row))) = machine.next_row() {
        let address = FileAddress(row.address());
        if row.end_sequence() {
            rows.retain(|row| row.address < address);
            if !rows.is_empty() {
                sequences.push(Sequence { rows: rows.clone(), end: address });
                rows.clear();
            }
        } else if rows.last().is_none_or(|last| last.address <= address) {
            rows.push(Row {
                address,
                file: row.file_index() as u32,
                line: row.line().map_or(0, |line| line.get() as u32),
                column: match row.column() {
                    ColumnType::LeftEdge => 0,
                    ColumnType::Column(column) => column.get() as u32,
                },
                is_statement: row.is_stmt(),
                is_prologue_end: row.prologue_end(),
                is_epilogue_begin: row.epilogue_begin(),
            });
        }
    }
    sequences
}

/// Joins `parts`, each relative to those before it unless it is absolute.
pub(super) fn path_of<const COUNT: usize>(parts: [Option<&[u8]>; COUNT]) -> PathBuf {
    normalize(&parts.into_iter().flatten().map(OsStr::from_bytes).collect::<PathBuf>())
}

/// Resolves `.` and `..` by the text alone, since the folders may not exist here.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match (component, normal.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(normal.pop()),
            _ => normal.push(component),
        }
    }
    normal
}
