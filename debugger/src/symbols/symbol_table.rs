//! ELF symbols, by address and by name.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};

use super::elf::Elf;
use super::{FileAddress, Section, names};
use crate::target::{Architecture, Bytes};

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function, or a label in code.
    Code,
    /// A function that picks the real one when the library is loaded (`STT_GNU_IFUNC`).
    Resolver,
    /// A variable or a constant.
    Data,
    /// A thread-local variable. Its address is an offset in the module's block.
    ThreadLocal,
    /// A stub in the procedure linkage table, named `target@plt`. No symbol table lists these.
    Trampoline,
}

/// A symbol that a module defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// As the file has it, without a version. See [`Symbol::demangled`].
    pub name: String,
    /// Where it starts.
    pub address: FileAddress,
    /// Its size, or zero if none was given.
    pub size: u64,
    /// What it stands for.
    pub kind: SymbolKind,
    /// Whether it is global or weak.
    pub is_external: bool,
}

impl Symbol {
    /// Its name as the source spells it.
    pub fn demangled(&self) -> String {
        super::demangle(&self.name)
    }
}

/// The symbols of a module, which stay in the file until one is asked for.
pub(super) struct SymbolTable {
    /// The string tables that entries point into.
    strings: Vec<Bytes>,
    /// Sorted by address. To sort them further would read their names, which can fill 100 MB.
    entries: Vec<Entry>,
    /// Indexes of entries, for [`Self::distinct`].
    distinct: OnceLock<Vec<usize>>,
    /// Whether it has local symbols too, so that code without one is part of the symbol before.
    is_full: bool,
}

struct Entry {
    address: FileAddress,
    size: u64,
    name: u32,
    table: u8,
    kind: SymbolKind,
    is_external: bool,
    /// It is a version kept for old programs, which no new one is linked to.
    is_superseded: bool,
}

/// A symbol table in a file, with its strings.
pub(super) struct RawTable {
    symbols: Bytes,
    strings: Bytes,
    /// Two bytes for each dynamic symbol. The full table has versions in its names instead.
    versions: Bytes,
    is_full: bool,
}

impl RawTable {
    pub fn find(elf: &Elf, kind: elf::SectionType) -> Option<Self> {
        let section = elf.sections.iter().find(|section| section.kind == kind)?;
        let strings = elf.stored(elf.sections.get(section.link as usize)?);
        let versions = elf.section_bytes(".gnu.version").filter(|_| kind == elf::SHT_DYNSYM);
        Some(Self {
            symbols: elf.stored(section),
            strings,
            versions: versions.unwrap_or_default(),
            is_full: kind == elf::SHT_SYMTAB,
        })
    }

    /// The high bit of a version hides it. In a name, the default version comes after `@@`.
    fn is_superseded(&self, index: usize, name: u32) -> bool {
        let name = string_at(&self.strings, name);
        self.versions.get(index * 2 + 1).is_some_and(|high| high & 0x80 != 0)
            || memchr::memchr(b'@', name).is_some_and(|at| name.get(at + 1) != Some(&b'@'))
    }

    fn symbols(&self) -> &[Sym64<LE>] {
        whole_records(&self.symbols)
    }
}

fn whole_records<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>())
        .map_or(&[], |(records, _)| records)
}

impl SymbolTable {
    /// `code` is the file that runs; `tables` may come from its debug files.
    pub fn new(code: &Arc<Elf>, tables: &[RawTable]) -> Self {
        let mut table = Self {
            strings: Vec::new(),
            entries: Vec::new(),
            distinct: OnceLock::new(),
            is_full: tables.iter().any(|raw| raw.is_full),
        };
        for raw in tables {
            table.add(code, raw);
        }
        table.add_trampolines(code);
        table.entries.sort_unstable_by_key(|entry| entry.address);
        table
    }

    /// Orders the names of one address, the best last.
    fn rank(&self, entry: &Entry) -> impl Ord + use<'_> {
        let name = self.name(entry);
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        (entry.size > 0, entry.is_external, Reverse((underscores, name.len(), name)))
    }

    /// The entries without the repeats that two tables give.
    fn distinct(&self) -> impl ExactSizeIterator<Item = &Entry> {
        let indexes = self.distinct.get_or_init(|| {
            let (entries, mut indexes) = (&self.entries, Vec::from_iter(0..self.entries.len()));
            let share_address = |&a: &usize, &b: &usize| entries[a].address == entries[b].address;
            for aliases in indexes.chunk_by_mut(share_address) {
                aliases.sort_by_key(|&index| self.rank(&entries[index]));
            }
            indexes.dedup_by(|a, b| {
                share_address(a, b) && self.name(&entries[*a]) == self.name(&entries[*b])
            });
            indexes
        });
        indexes.iter().map(|&index| &self.entries[index])
    }

    fn add(&mut self, code: &Elf, raw: &RawTable) {
        let table = self.strings.len() as u8;
        self.strings.push(raw.strings.clone());
        // Other files' names, which may be many megabytes, need not be read.
        let has_versions = code.section(".gnu.version_d").is_some();
        for (index, symbol) in raw.symbols().iter().enumerate() {
            let address = FileAddress(symbol.st_value.get(LE));
            let name = symbol.st_name.get(LE);
            let kind = match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Code,
                elf::STT_GNU_IFUNC => SymbolKind::Resolver,
                elf::STT_OBJECT => SymbolKind::Data,
                elf::STT_TLS => SymbolKind::ThreadLocal,
                // AArch64 marks the starts of code and data with `$x` and `$d`.
                elf::STT_NOTYPE if raw.strings.get(name as usize) == Some(&b'$') => continue,
                elf::STT_NOTYPE => {
                    let mut segments = code.loadable().filter(|segment| segment.is_executable());
                    let is_code = segments.any(|segment| segment.range().contains(&address));
                    if is_code { SymbolKind::Code } else { SymbolKind::Data }
                }
                _ => continue,
            };
            if name != 0 && ![elf::SHN_UNDEF, elf::SHN_ABS].contains(&symbol.st_shndx.get(LE)) {
                let (size, is_external) =
                    (symbol.st_size.get(LE), symbol.st_bind() != elf::STB_LOCAL);
                let is_superseded = has_versions && raw.is_superseded(index, name);
                self.entries.push(Entry {
                    address,
                    size,
                    name,
                    table,
                    kind,
                    is_external,
                    is_superseded,
                });
            }
        }
    }

    /// Names each stub after the symbol whose slot in the global offset table it jumps through.
    fn add_trampolines(&mut self, code: &Elf) {
        /// A hostile file could point every slot at one enormous name.
        const NAME_LIMIT: usize = 4096;
        let Some(dynamic) = RawTable::find(code, elf::SHT_DYNSYM) else { return };
        let mut stubs: HashMap<u64, (FileAddress, u64)> = HashMap::new();
        for name in [".plt", ".plt.got", ".plt.sec"] {
            let Some(section) = code.section(name) else { continue };
            stubs.extend(find_stubs(code.architecture, section, &code.stored(section)));
        }
        let mut strings = Vec::new();
        for name in [".rela.plt", ".rela.dyn"] {
            let relocations = code.section_bytes(name).unwrap_or_default();
            // Relative relocations, which name no symbol, come first and can be millions.
            for relocation in whole_records::<Rela64<LE>>(&relocations).iter().rev() {
                if stubs.is_empty() {
                    break;
                }
                let Some((address, size)) = stubs.remove(&relocation.r_offset.get(LE)) else {
                    continue;
                };
                let symbol = dynamic.symbols().get(relocation.r_sym(LE, false) as usize);
                let target = symbol
                    .map_or(&[][..], |each| string_at(&dynamic.strings, each.st_name.get(LE)));
                let (name, table) = (strings.len() as u32, self.strings.len() as u8);
                strings.extend([&target[..target.len().min(NAME_LIMIT)], b"@plt\0"].concat());
                let kind = SymbolKind::Trampoline;
                self.entries.push(Entry {
                    address,
                    size,
                    name,
                    table,
                    kind,
                    is_external: false,
                    is_superseded: false,
                });
            }
        }
        self.strings.push(Bytes::new(strings));
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        let name = string_at(&self.strings[usize::from(entry.table)], entry.name);
        let version = memchr::memchr(b'@', name).filter(|_| entry.kind != SymbolKind::Trampoline);
        &name[..version.unwrap_or(name.len())]
    }

    fn symbol(&self, entry: &Entry) -> Symbol {
        let &Entry { address, size, kind, is_external, .. } = entry;
        let name = String::from_utf8_lossy(self.name(entry)).into_owned();
        Symbol { name, address, size, kind, is_external }
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = Symbol> {
        self.distinct().map(|entry| self.symbol(entry))
    }

    /// A symbol with a size holds just that much. One without reaches to the next symbol, but no
    /// further than the end of its section.
    pub fn at(&self, address: FileAddress, sections: &[Section]) -> Option<Symbol> {
        /// How many labels and aliases inside a function are looked past.
        const LOOK_BACK: usize = 128;
        let after = self.entries.partition_point(|entry| entry.address <= address);
        let before = self.entries[..after].iter().rev().take(LOOK_BACK);
        let before = before.filter(|each| each.kind != SymbolKind::ThreadLocal);
        let best = |is_wanted: &dyn Fn(&Entry) -> bool| {
            let wanted = before.clone().filter(|entry| is_wanted(entry));
            let nearest = wanted.clone().next()?.address;
            wanted.take_while(|entry| entry.address == nearest).max_by_key(|entry| self.rank(entry))
        };
        let sized = best(&|entry| address.0 - entry.address.0 < entry.size);
        let label = || {
            best(&|_| true).filter(|entry| entry.size == 0).filter(|entry| {
                let holds_both = |section: &Section| {
                    section.address.0 != 0
                        && [address, entry.address]
                            .iter()
                            .all(|each| section.range().contains(each))
                };
                entry.address == address
                    || self.is_full
                        && entry.kind == SymbolKind::Code
                        && sections.iter().any(holds_both)
            })
        };
        sized.or_else(label).map(|entry| self.symbol(entry))
    }

    /// Of the symbols with exactly this name in the file, the one that a linker would pick.
    pub fn named_exactly(&self, name: &str) -> Option<Symbol> {
        let entries = self.entries.iter().filter(|entry| {
            let stored = self.strings[usize::from(entry.table)].get(entry.name as usize..);
            stored.is_some_and(|stored| stored.starts_with(name.as_bytes()))
                && self.name(entry) == name.as_bytes()
        });
        let picked = entries.min_by_key(|entry| (!entry.is_external, entry.is_superseded));
        picked.map(|entry| self.symbol(entry))
    }

    /// The symbols that a user means by `wanted`.
    pub fn matching(&self, wanted: &str) -> Vec<Symbol> {
        // Both manglings keep identifiers as they are, so few names need demangling.
        let last = names::components(wanted).pop().unwrap_or_default();
        let is_identifier = last.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let finder = memchr::memmem::Finder::new(if is_identifier { last.as_str() } else { "" });
        let candidates = self.distinct().filter(|entry| finder.find(self.name(entry)).is_some());
        let is_wanted = |symbol: &Symbol| {
            symbol.name == wanted
                || names::matches(&names::demangle_without_parameters(&symbol.name), wanted)
        };
        candidates.map(|entry| self.symbol(entry)).filter(is_wanted).collect()
    }
}

fn string_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

/// For each stub in `code`: the slot that it jumps through, then its address and size.
fn find_stubs(
    architecture: Architecture,
    section: &Section,
    code: &[u8],
) -> Vec<(u64, (FileAddress, u64))> {
    const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    let size = match architecture {
        Architecture::X86_64 if section.name == ".plt.got" && !code.starts_with(END_BRANCH) => 8,
        _ => 16,
    };
    let stride = if architecture == Architecture::X86_64 { size } else { 4 };
    let stubs = (0..code.len()).step_by(stride).filter_map(|offset| {
        let (address, stub) = (section.address.0.wrapping_add(offset as u64), &code[offset..]);
        let slot = match architecture {
            Architecture::X86_64 => {
                // [endbr64] [bnd] jmp [rip + displacement]
                let jump = stub.trim_prefix(END_BRANCH);
                let operand = jump.trim_prefix(&[0xf2]).strip_prefix(&[0xff, 0x25])?;
                let next = address.wrapping_add((stub.len() - operand.len() + 4) as u64);
                next.wrapping_add_signed(i32::from_le_bytes(*operand.first_chunk()?).into())
            }
            Architecture::Aarch64 => {
                // adrp x16, page; ldr x17, [x16, offset]
                let both = u64::from_le_bytes(*stub.first_chunk()?);
                let (page, load) = (both as u32, (both >> 32) as u32);
                (page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211)
                    .then_some(())?;
                let pages = ((page >> 5 & 0x7ffff) << 13 | (page >> 29 & 3) << 11) as i32 >> 11;
                let base = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
                base.wrapping_add(u64::from(load >> 10 & 0xfff) * 8)
            }
        };
        Some((slot, (FileAddress(address), size as u64)))
    });
    stubs.collect()
}
