//! Functions that signal failure, found by their ELF symbols and noted whenever they are entered.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Sysno};
use backspool_trace_format::{Address, Mark, NoteKind, Span};
use linux_raw_sys::general::{MAP_PRIVATE, PROT_READ};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

use crate::image::Image;

#[derive(Default)]
pub struct Marks(BTreeMap<Address, Mark>);

impl Marks {
    pub fn has(&self, address: Address) -> bool {
        self.0.contains_key(&address)
    }
}

/// The mark for the NUL-terminated symbol name that `text` starts with.
fn mark_for(text: &[u8]) -> Option<Mark> {
    const NAMES: [(&[u8], Mark); 6] = [
        (b"abort\0", Mark::Abort),
        (b"__assert_fail\0", Mark::Assertion),
        (b"__cxa_throw\0", Mark::Throw),
        (b"__cxa_rethrow\0", Mark::Throw),
        (b"rust_panic\0", Mark::Panic),
        (b"runtime.gopanic\0", Mark::GoPanic),
    ];
    // Current compilers mangle it as `__rustc::rust_panic`, with a hash that depends on the version.
    if let Some(rest) = text.strip_prefix(b"_RNvCs") {
        let after_hash = rest.iter().position(|&byte| byte == b'_')?;
        return rest[after_hash..].starts_with(b"_7___rustc10rust_panic\0").then_some(Mark::Panic);
    }
    let is_named = |name: &[u8]| text.first() == name.first() && text.starts_with(name);
    NAMES.iter().find(|(name, _)| is_named(name)).map(|&(_, mark)| mark)
}

/// The marks of an ELF file, by their offsets in it.
fn find(file: &[u8]) -> Option<Vec<(u64, Mark)>> {
    let header = FileHeader64::<Le>::parse(file).ok()?;
    let (segments, sections) =
        (header.program_headers(Le, file).ok()?, header.sections(Le, file).ok()?);
    let table = [SHT_SYMTAB, SHT_DYNSYM]
        .into_iter()
        .find_map(|kind| sections.symbols(Le, file, kind).ok().filter(|table| !table.is_empty()))?;
    let names = sections.section(table.string_section()).ok()?.data(Le, file).ok()?;
    let functions =
        table.iter().filter(|symbol| symbol.st_type() == STT_FUNC && symbol.st_value(Le) != 0);
    let marks = functions.filter_map(|symbol| {
        let mark = mark_for(names.get(symbol.st_name(Le) as usize..)?)?;
        segments.iter().filter(|segment| segment.p_type(Le) == PT_LOAD).find_map(|segment| {
            let offset = symbol.st_value(Le).checked_sub(segment.p_vaddr(Le))?;
            (offset < segment.p_filesz(Le))
                .then(|| (segment.p_offset(Le).wrapping_add(offset), mark))
        })
    });
    Some(marks.collect())
}

pub fn find_in_file(descriptor: i32, size: u64) -> Vec<(u64, Mark)> {
    let arguments = [0, size, PROT_READ.into(), MAP_PRIVATE.into(), descriptor as u64];
    // SAFETY: the kernel picks a free place, which is given back before the guest can map anything.
    unsafe {
        let Ok(address) = sys::call(Sysno::mmap, arguments) else { return Vec::new() };
        let file = core::slice::from_raw_parts(
            core::ptr::with_exposed_provenance(address as usize),
            size as usize,
        );
        let marks = find(file);
        let _ = sys::unmap(Span::new(Address(address), size));
        marks.unwrap_or_default()
    }
}

impl Image {
    /// Adds those of a file's marks that lie in `span`, which maps it from `offset` on.
    pub fn add_marks(&mut self, span: Span, offset: u64, marks: &[(u64, Mark)]) {
        for &(place, mark) in marks {
            let address = span.start + place.wrapping_sub(offset);
            if span.contains(address) {
                self.marks.0.insert(address, mark);
                self.machine.add_breakpoint(address);
            }
        }
    }

    pub fn forget_marks(&mut self, span: Span) {
        if self.marks.0.extract_if(span.start..span.end(), |_, _| true).count() > 0 {
            self.machine.remove_breakpoints(|address| span.contains(address));
            self.place_traps();
        }
    }

    pub fn note_mark(&mut self) {
        if let Some(&mark) = self.marks.0.get(&self.machine.pc) {
            self.note(NoteKind::Mark(mark));
            self.snapshot_at_mark(mark);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_panic_entry_and_not_its_neighbours() {
        assert_eq!(mark_for(b"_RNvCsfLfy6EI15iL_7___rustc10rust_panic\0next"), Some(Mark::Panic));
        assert_eq!(mark_for(b"rust_panic\0"), Some(Mark::Panic));
        assert_eq!(mark_for(b"_RNvCsfLfy6EI15iL_7___rustc17rust_begin_unwind\0"), None);
        assert_eq!(mark_for(b"rust_panic_with_hook\0"), None);
        assert_eq!(mark_for(b"aborted\0"), None);
    }
}
