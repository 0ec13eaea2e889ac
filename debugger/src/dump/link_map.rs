//! Modules from the dynamic loader's own list, for a core that has no list of mapped files.
//!
//! qemu-user writes such cores, and so does the kernel for a process with very many mappings.

use std::collections::HashSet;
use std::path::Path;

use object::elf::{PT_DYNAMIC, PT_INTERP};

use super::files::{Evidence, MODULE_LIMIT, Search};
use super::process::{path_from, until_zero};
use crate::symbols::FileAddress;
use crate::symbols::elf::Elf;
use crate::target::{AT_BASE, AT_ENTRY, AT_EXECFN, AT_PHDR, AT_SYSINFO_EHDR, Address, Span};

/// The tag of the dynamic entry that the loader points at its `r_debug`.
const DT_DEBUG: u64 = 21;
/// A dynamic section has a few dozen entries.
const DYNAMIC_ENTRY_LIMIT: u64 = 4096;

pub(super) fn add_modules(search: &mut Search<'_>) -> Option<()> {
    let (process, memory) = (search.process, &search.process.memory);
    let entry = process.auxiliary(AT_ENTRY)?;
    let path = process.auxiliary(AT_EXECFN).and_then(|address| memory.path_at(address));
    let path = path.or_else(|| search.program.map(Path::to_owned))?;
    // The program headers follow the ELF header in its page.
    let start = Address(process.auxiliary(AT_PHDR)?.0 & !0xfff);
    let evidence = Evidence::from_header(search.header_at(start), None);
    let (file, program) = search.add_file(&path, &evidence, true);
    let Some(program) = program else {
        search.add_whole(file, Span::between(start, entry + 1));
        return None;
    };
    let program_bias = entry.0.wrapping_sub(program.entry.0);
    search.lay_out(&file, &program, program_bias);

    let dynamic = Address(program.segments_of(PT_DYNAMIC).next()?.address.0) + program_bias;
    let entries = (0..DYNAMIC_ENTRY_LIMIT).map(|index| dynamic + index * 16);
    let mut entries = entries
        .map_while(|at| memory.u64_at(at).filter(|&tag| tag != 0).zip(memory.u64_at(at + 8)));
    let debug = Address(entries.find(|&(tag, _)| tag == DT_DEBUG)?.1);

    // `struct link_map` starts with the bias, the name, the dynamic section and the next entry.
    let mut seen = HashSet::new();
    let mut next = memory.u64_at(debug + 8)?;
    while next != 0 && seen.len() < MODULE_LIMIT && seen.insert(next) {
        let [bias, name, its_dynamic, following] =
            [0, 8, 16, 24].map(|offset| memory.u64_at(Address(next) + offset));
        let (start, its_dynamic) = (Address(bias?), Address(its_dynamic?));
        next = following?;
        let is_loader = process.auxiliary(AT_BASE) == Some(start);
        let path =
            memory.path_at(Address(name?)).or_else(|| interpreter(&program).filter(|_| is_loader));
        let is_listed_elsewhere =
            its_dynamic == dynamic || process.auxiliary(AT_SYSINFO_EHDR) == Some(start);
        let Some(path) = path.filter(|_| !is_listed_elsewhere) else { continue };
        let in_file = FileAddress((its_dynamic - start.0).0);
        match search.add_file(
            &path,
            &Evidence::from_header(search.header_at(start), Some(in_file)),
            false,
        ) {
            (file, Some(elf)) => search.lay_out(&file, &elf, start.0),
            (file, None) => search.add_whole(file, Span::between(start, its_dynamic)),
        }
    }
    Some(())
}

/// The loader's name is the program's constant, so a core leaves it out.
fn interpreter(program: &Elf) -> Option<std::path::PathBuf> {
    Some(path_from(until_zero(&program.bytes_at(program.segments_of(PT_INTERP).next()?.address)?)))
}
