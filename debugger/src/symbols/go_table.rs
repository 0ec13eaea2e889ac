//! Go's own table of functions, which stays when a program is stripped, as `go test` does.
//!
//! It gives each function's name, lines and frame sizes. They are written out as symbols and DWARF,
//! so that nothing else has to know of it. The layout is that of `runtime/symtab.go` since Go 1.18.

use gimli::{EndianSlice, LittleEndian, leb128};
use object::elf;

use super::elf::Elf;
use crate::target::Architecture;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// Flags of a function.
const IS_OUTERMOST: u8 = 1;
const IS_ASSEMBLY: u8 = 4;
/// A damaged table could give every function one enormous name.
const LONGEST_NAME: usize = 1024;

fn number<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let bytes = bytes.get(offset..)?.first_chunk::<SIZE>()?;
    Some(bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn name_at(names: &[u8], offset: usize) -> Option<&[u8]> {
    names.get(offset..)?.split(|&byte| byte == 0).next().filter(|name| name.len() < LONGEST_NAME)
}

struct Table<'a> {
    text: u64,
    flags_offset: usize,
    names: &'a [u8],
    /// For each unit, where the names of its files are in `paths`.
    files: &'a [u8],
    paths: &'a [u8],
    changes: &'a [u8],
    functions: &'a [u8],
}

struct Function<'a> {
    name: &'a [u8],
    start: u64,
    size: u64,
    flags: u8,
    first_file: usize,
    /// Each has the offsets in the code from which on a value holds.
    depths: Vec<(u64, i64)>,
    files: Vec<(u64, i64)>,
    lines: Vec<(u64, i64)>,
}

impl<'a> Table<'a> {
    fn function(&self, index: usize, text_size: u64) -> Option<Function<'a>> {
        let [start, record, end] = [0, 4, 8].map(|at| number::<4>(self.functions, index * 8 + at));
        let size = (end? as u64).min(text_size).checked_sub(start? as u64)?;
        let field = |offset| number::<4>(self.functions, record? + offset);
        Some(Function {
            name: name_at(self.names, field(4)?)?,
            start: self.text.wrapping_add(start? as u64),
            size,
            flags: *self.functions.get(record? + self.flags_offset)?,
            first_file: field(32)?,
            depths: self.values(field(16)?, size),
            files: self.values(field(20)?, size),
            lines: self.values(field(24)?, size),
        })
    }

    /// Decodes pairs of a change in value and a length of code.
    fn values(&self, offset: usize, size: u64) -> Vec<(u64, i64)> {
        let bytes = self.changes.get(offset..).filter(|_| offset > 0).unwrap_or_default();
        let (mut bytes, mut at, mut value) = (EndianSlice::new(bytes, LittleEndian), 0u64, -1i64);
        let next = || {
            let change =
                leb128::read::unsigned(&mut bytes).ok().filter(|&it| it != 0 || at == 0)?;
            let length =
                leb128::read::unsigned(&mut bytes).ok().filter(|&it| it > 0 && at < size)?;
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            let start = at;
            at = at.saturating_add(length);
            Some((start, value))
        };
        std::iter::from_fn(next).collect()
    }
}

/// A section that is being written.
#[derive(Default)]
struct Output(Vec<u8>);

impl Output {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn fixed<const SIZE: usize>(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes()[..SIZE])
    }

    fn unsigned(&mut self, number: u64) -> &mut Self {
        self.bytes(leb128::write::Leb128::unsigned(number).bytes())
    }

    /// Adds `content` after its length.
    fn sized(&mut self, content: &Self) -> &mut Self {
        self.fixed::<4>(content.0.len() as u64).bytes(&content.0)
    }
}

#[derive(Default)]
struct Writer<'a> {
    symbols: Output,
    symbol_names: Output,
    entries: Output,
    frames: Output,
    rows: Output,
    paths: Output,
    file_numbers: std::collections::HashMap<&'a [u8], u64>,
}

impl<'a> Writer<'a> {
    fn add_symbol(&mut self, function: &Function<'_>) {
        let name = self.symbol_names.0.len() as u64;
        let suffix: &[u8] = if function.flags & IS_ASSEMBLY != 0 { b".abi0\0" } else { b"\0" };
        self.symbol_names.bytes(function.name).bytes(suffix);
        // A global function in the first section.
        self.symbols.fixed::<4>(name).bytes(&[0x12, 0, 1, 0]);
        self.symbols.fixed::<8>(function.start).fixed::<8>(function.size);
        self.entries.bytes(&[2]).bytes(function.name).bytes(&[0]);
        self.entries.fixed::<8>(function.start).fixed::<8>(function.size);
    }

    fn add_frame(&mut self, function: &Function<'_>) {
        let (mut rules, mut last) = (Output::default(), 0);
        rules.fixed::<4>(0).fixed::<8>(function.start).fixed::<8>(function.size);
        if function.flags & IS_OUTERMOST != 0 {
            rules.bytes(&[gimli::DW_CFA_undefined.0, 16]);
        }
        for &(at, depth) in &function.depths {
            rules.bytes(&[gimli::DW_CFA_advance_loc4.0]).fixed::<4>(at - last);
            rules.bytes(&[gimli::DW_CFA_def_cfa_offset.0]).unsigned((depth as u64).wrapping_add(8));
            last = at;
        }
        self.frames.sized(&rules);
    }

    fn file_number(
        &mut self,
        table: &Table<'a>,
        function: &Function<'_>,
        file: i64,
    ) -> Option<u64> {
        let index = function.first_file + u32::try_from(file).ok()? as usize;
        let path = name_at(table.paths, number::<4>(table.files, index * 4)?)?;
        let (path, next) = (Some(path).filter(|it| !it.is_empty())?, self.file_numbers.len() + 1);
        Some(*self.file_numbers.entry(path).or_insert_with(|| {
            self.paths.bytes(path).bytes(&[0; 4]);
            next as u64
        }))
    }

    fn add_rows(&mut self, table: &Table<'a>, function: &Function<'_>) {
        let value_at = |values: &[(u64, i64)], at| {
            Some(values[values.partition_point(|it| it.0 <= at).checked_sub(1)?].1)
        };
        // Up to where it takes its frame, a function may begin again after its stack has grown.
        let body = function.depths.get(1).map_or(0, |it| it.0);
        let changes = function.lines.iter().chain(&function.files).map(|it| it.0);
        let starts: std::collections::BTreeSet<u64> = changes.chain([body]).collect();
        self.rows.bytes(&[0, 9, gimli::DW_LNE_set_address.0]).fixed::<8>(function.start);
        let (mut last, mut last_file, mut last_line) = (0, None, 1);
        for at in starts {
            let (file, line) = (value_at(&function.files, at), value_at(&function.lines, at));
            if file != last_file {
                let number = file.and_then(|file| self.file_number(table, function, file));
                self.rows.bytes(&[gimli::DW_LNS_set_file.0]).unsigned(number.unwrap_or(0));
            }
            let line = line.unwrap_or(0).max(0);
            self.rows.bytes(&[gimli::DW_LNS_advance_pc.0]).unsigned(at - last);
            self.rows.bytes(&[gimli::DW_LNS_advance_line.0]);
            self.rows.bytes(leb128::write::Leb128::signed(line - last_line).bytes());
            if at == body {
                self.rows.bytes(&[gimli::DW_LNS_set_prologue_end.0]);
            }
            self.rows.bytes(&[gimli::DW_LNS_copy.0]);
            (last, last_file, last_line) = (at, file, line);
        }
        self.rows.bytes(&[gimli::DW_LNS_advance_pc.0]).unsigned(function.size - last);
        self.rows.bytes(&[0, 1, gimli::DW_LNE_end_sequence.0]);
    }

    /// The sections of DWARF 4, with one unit for all of the code.
    fn finish(self, text: u64, text_size: u64) -> Vec<(&'static str, elf::SectionType, Vec<u8>)> {
        /// 1: a unit with children, a language, lines and a range. 2: a function with a name and a range.
        const ABBREVIATIONS: &[u8] = &[
            1, 0x11, 1, 0x13, 0x0b, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07, 0, 0, //
            2, 0x2e, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x07, 0, 0, 0,
        ];
        /// The usual parameters and operand counts of a line program, and no folders.
        const LINE_HEADER: &[u8] = &[1, 1, 1, 0xfb, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0];
        /// The rules at the entry of any function: the return address is on top of the stack.
        const COMMON_RULES: &[u8] =
            &[0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1];
        let new = Output::default;
        let (mut unit, mut program, mut info, mut lines, mut frames) =
            (new(), new(), new(), new(), new());
        unit.fixed::<2>(4).fixed::<4>(0).bytes(&[8, 1, gimli::DW_LANG_Go.0 as u8]).fixed::<4>(0);
        unit.fixed::<8>(text).fixed::<8>(text_size).bytes(&self.entries.0).bytes(&[0]);
        info.sized(&unit);
        program.fixed::<2>(4).sized(new().bytes(LINE_HEADER).bytes(&self.paths.0).bytes(&[0]));
        lines.sized(program.bytes(&self.rows.0));
        frames.sized(new().bytes(COMMON_RULES)).bytes(&self.frames.0);
        vec![
            (".strtab", elf::SHT_STRTAB, self.symbol_names.0),
            (".symtab", elf::SHT_SYMTAB, self.symbols.0),
            (".debug_abbrev", elf::SHT_PROGBITS, ABBREVIATIONS.to_vec()),
            (".debug_info", elf::SHT_PROGBITS, info.0),
            (".debug_line", elf::SHT_PROGBITS, lines.0),
            (".debug_frame", elf::SHT_PROGBITS, frames.0),
        ]
    }
}

/// A debug file for `program`, if that is Go's.
pub(super) fn debug_file(program: &Elf) -> Option<Elf> {
    let section = program.sections.iter().find(|section| section.name.ends_with(".gopclntab"));
    let section = section.filter(|_| program.architecture == Architecture::X86_64)?;
    let (bytes, text) = (program.stored(section), program.section(".text")?);
    let text_size = program.stored(text).len() as u64;
    let header = |index: usize| number::<8>(&bytes, 8 + index * 8);
    let part = |index| bytes.get(header(index)?..);
    let table = Table {
        text: Some(header(2)? as u64).filter(|&start| start != 0).unwrap_or(text.address.0),
        flags_offset: match number::<4>(&bytes, 0)? as u32 {
            MAGIC_1_18 => 37,
            MAGIC_1_20 => 41,
            _ => return None,
        },
        names: part(3)?,
        files: part(4)?,
        paths: part(5)?,
        changes: part(6)?,
        functions: part(7)?,
    };
    let (mut writer, mut end) = (Writer::default(), table.text);
    writer.symbol_names.bytes(&[0]);
    // Functions that rise cannot overlap, so all that is written is bounded by the code's size.
    let functions = (0..header(0)?).map_while(|index| table.function(index, text_size));
    for function in functions {
        if function.start < end {
            break;
        }
        end = function.start.saturating_add(function.size);
        writer.add_symbol(&function);
        writer.add_frame(&function);
        writer.add_rows(&table, &function);
    }
    Some(Elf::of_sections(program, writer.finish(table.text, end - table.text)))
}
