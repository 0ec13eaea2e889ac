//! The headers of an ELF file.

use std::fmt;
use std::io::{Cursor, Read};
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};

use super::{FileAddress, FileRange, Reader};
use crate::target::{Architecture, Bytes};

/// The most that one compressed section may claim to hold.
const SECTION_SIZE_LIMIT: u64 = 16 << 30;

/// The id that a linker gives to one build of a program or library.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BuildId(pub Arc<[u8]>);

impl fmt::Display for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Why bytes cannot be used as an ELF file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ElfError {
    /// They do not start as one.
    #[error("it is not an ELF file")]
    NotElf,
    /// They are for another kind of machine.
    #[error("it is for {0}, and only 64-bit little-endian x86-64 and AArch64 are supported")]
    UnsupportedArchitecture(String),
    /// The headers are cut short or make no sense.
    #[error("its ELF headers are damaged or cut short")]
    Damaged,
}

/// A program header.
#[derive(Clone, Debug)]
pub struct Segment {
    /// `PT_*`.
    pub kind: elf::ProgramType,
    /// `PF_*`.
    pub flags: elf::ProgramFlags,
    /// Where it is loaded.
    pub address: FileAddress,
    /// Its size in memory.
    pub memory_size: u64,
    /// Where it is in the file.
    pub offset: u64,
    /// Its size in the file.
    pub file_size: u64,
    /// Its alignment.
    pub alignment: u64,
}

impl Segment {
    /// Whether it holds code.
    pub fn is_executable(&self) -> bool {
        self.flags.0 & elf::PF_X.0 != 0
    }

    /// Whether the program may change it.
    pub fn is_writable(&self) -> bool {
        self.flags.0 & elf::PF_W.0 != 0
    }

    /// The addresses that it takes.
    pub fn range(&self) -> FileRange {
        self.address..FileAddress(self.address.0.saturating_add(self.memory_size))
    }
}

/// A section header.
#[derive(Clone, Debug)]
pub struct Section {
    /// Such as `.text`.
    pub name: String,
    /// Where it is loaded, or zero.
    pub address: FileAddress,
    /// Its size, as stored.
    pub size: u64,
    pub(crate) kind: elf::SectionType,
    pub(crate) flags: elf::SectionFlags,
    pub(crate) link: u32,
    offset: u64,
}

impl Section {
    /// Whether it holds code.
    pub fn is_executable(&self) -> bool {
        self.flags.0 & elf::SHF_EXECINSTR.0 != 0
    }

    /// The addresses that it takes.
    pub fn range(&self) -> FileRange {
        self.address..FileAddress(self.address.0.saturating_add(self.size))
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.flags.0 & elf::SHF_COMPRESSED.0 != 0 || self.name.starts_with(".zdebug_")
    }
}

/// An ELF file, or as much of its front as there is.
#[derive(Debug)]
pub(crate) struct Elf {
    pub bytes: Bytes,
    pub architecture: Architecture,
    pub entry: FileAddress,
    pub segments: Vec<Segment>,
    /// Empty if the table is absent or damaged: a program runs without it.
    pub sections: Vec<Section>,
}

/// One entry of a note segment or section.
pub(crate) struct Note<'file> {
    pub owner: &'file [u8],
    pub kind: u32,
    pub contents: &'file [u8],
}

impl Elf {
    pub fn parse(bytes: Bytes) -> Result<Self, ElfError> {
        let data: &[u8] = &bytes;
        match data.strip_prefix(&elf::ELFMAG).ok_or(ElfError::NotElf)? {
            [1, ..] => return Err(ElfError::UnsupportedArchitecture("a 32-bit machine".into())),
            [2, 2, ..] => {
                return Err(ElfError::UnsupportedArchitecture("a big-endian machine".into()));
            }
            _ => {}
        }
        let header = FileHeader64::<LE>::parse(data).map_err(|_| ElfError::Damaged)?;
        let architecture = match header.e_machine(LE) {
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_AARCH64 => Architecture::Aarch64,
            other => {
                let name = match other {
                    elf::EM_RISCV => "RISC-V".to_owned(),
                    elf::EM_PPC64 => "PowerPC".to_owned(),
                    elf::EM_MIPS => "MIPS".to_owned(),
                    elf::EM_LOONGARCH => "LoongArch".to_owned(),
                    _ => format!("ELF machine {}", other.0),
                };
                return Err(ElfError::UnsupportedArchitecture(name));
            }
        };
        let segments = header.program_headers(LE, data).map_err(|_| ElfError::Damaged)?;
        let segments = segments.iter().map(|segment| Segment {
            kind: segment.p_type(LE),
            flags: segment.p_flags(LE),
            address: FileAddress(segment.p_vaddr(LE)),
            memory_size: segment.p_memsz(LE),
            offset: segment.p_offset(LE),
            file_size: segment.p_filesz(LE),
            alignment: segment.p_align(LE),
        });
        let (kind, entry) = (header.e_type(LE), FileAddress(header.e_entry(LE)));
        // gcore repeats every segment as a section, at the far end of the file.
        let sections = if kind == elf::ET_CORE { Vec::new() } else { read_sections(header, data) };
        Ok(Self { architecture, entry, segments: segments.collect(), sections, bytes })
    }

    /// A debug file for `code` that is nowhere on disk. A symbol table's strings come first.
    pub fn of_sections(code: &Self, parts: Vec<(&str, elf::SectionType, Vec<u8>)>) -> Self {
        let mut bytes = Vec::new();
        let sections = parts.into_iter().map(|(name, kind, contents)| {
            let (offset, size) = (bytes.len() as u64, contents.len() as u64);
            bytes.extend(contents);
            let (address, flags) = (FileAddress(0), elf::SectionFlags(0));
            Section { name: name.to_owned(), address, size, kind, flags, link: 0, offset }
        });
        let sections = sections.collect();
        Self { bytes: Bytes::new(bytes), segments: Vec::new(), sections, ..*code }
    }

    pub fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    pub fn loadable(&self) -> impl Iterator<Item = &Segment> {
        self.segments_of(elf::PT_LOAD)
    }

    /// The section of this name, if this file holds its contents.
    pub fn section(&self, name: &str) -> Option<&Section> {
        let is_named = |section: &Section| {
            section.name == name
                || section.name.strip_prefix(".z").is_some_and(|rest| Some(rest) == name.get(1..))
        };
        self.sections.iter().find(|section| section.kind != elf::SHT_NOBITS && is_named(section))
    }

    /// A section as it is stored.
    pub fn stored(&self, section: &Section) -> Bytes {
        let size = if section.kind == elf::SHT_NOBITS { 0 } else { section.size };
        self.bytes.slice_up_to(section.offset, size)
    }

    pub fn section_bytes(&self, name: &str) -> Option<Bytes> {
        Some(self.stored(self.section(name)?))
    }

    /// The contents of the section of this name, which are empty if it is absent or unreadable.
    pub fn section_reader(&self, name: &str) -> Reader {
        self.section(name).and_then(|section| self.reader(section)).unwrap_or_default()
    }

    /// The contents of a section, inflated as they are read.
    pub fn reader(&self, section: &Section) -> Option<Reader> {
        let stored = self.stored(section);
        let (format, size, header_size) = if !section.is_compressed() {
            return Some(Reader::new(stored));
        } else if let Some(rest) = stored.strip_prefix(b"ZLIB") {
            (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*rest.first_chunk()?), 12)
        } else {
            let (header, _) = object::from_bytes::<CompressionHeader64<LE>>(&stored).ok()?;
            (header.ch_type.get(LE), header.ch_size.get(LE), size_of_val(header) as u64)
        };
        let input = Cursor::new(stored.slice_up_to(header_size, u64::MAX));
        let decoder: Box<dyn Read + Send> = match format {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(input).ok()?),
            _ => return None,
        };
        (size <= SECTION_SIZE_LIMIT).then(|| Reader::inflating(decoder, size as usize))?
    }

    /// What the file holds from `address` to the end of the segment there.
    pub fn bytes_at(&self, address: FileAddress) -> Option<Bytes> {
        self.loadable().find_map(|segment| {
            let skip = address.0.checked_sub(segment.address.0)?;
            let length = segment.file_size.checked_sub(skip).filter(|&length| length > 0)?;
            Some(self.bytes.slice_up_to(segment.offset.checked_add(skip)?, length))
        })
    }

    /// The notes of the note segments, up to any damage.
    pub fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        self.segments_of(elf::PT_NOTE)
            .flat_map(|segment| self.notes_at(segment.offset, segment.file_size, segment.alignment))
    }

    fn notes_at(&self, offset: u64, size: u64, alignment: u64) -> impl Iterator<Item = Note<'_>> {
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        parse_notes(&rest[..rest.len().min(size as usize)], alignment)
    }

    pub fn build_id(&self) -> Option<BuildId> {
        // The program headers of a separate debug file may be stale, so sections come first.
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let in_sections =
            sections.flat_map(|section| self.notes_at(section.offset, section.size, 4));
        find_build_id(in_sections.chain(self.notes()))
    }

    /// Whether there is DWARF here, as opposed to in a separate file.
    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some_and(|section| section.size > 0)
    }
}

pub(crate) fn parse_notes(data: &[u8], alignment: u64) -> impl Iterator<Item = Note<'_>> {
    let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, alignment, data).ok();
    std::iter::from_fn(move || {
        let note = notes.as_mut()?.next().ok()??;
        Some(Note { owner: note.name(), kind: note.n_type(LE).0, contents: note.desc() })
    })
}

pub(crate) fn find_build_id<'file>(
    mut notes: impl Iterator<Item = Note<'file>>,
) -> Option<BuildId> {
    notes
        .find(|note| note.owner == elf::ELF_NOTE_GNU && note.kind == elf::NT_GNU_BUILD_ID.0)
        .filter(|note| (1..=256).contains(&note.contents.len()))
        .map(|note| BuildId(note.contents.into()))
}

fn read_sections(header: &FileHeader64<LE>, data: &[u8]) -> Vec<Section> {
    /// Longer names are of no section that is looked up, and could each be as long as the file.
    const NAME_LIMIT: usize = 128;
    let table = header.sections(LE, data).unwrap_or_default();
    let sections = table.iter().map(|section| {
        let name = table.section_name(LE, section).unwrap_or_default();
        Section {
            name: String::from_utf8_lossy(&name[..name.len().min(NAME_LIMIT)]).into_owned(),
            address: FileAddress(section.sh_addr(LE)),
            size: section.sh_size(LE),
            kind: section.sh_type(LE),
            flags: section.sh_flags(LE),
            link: section.sh_link(LE),
            offset: section.sh_offset(LE),
        }
    });
    sections.collect()
}
