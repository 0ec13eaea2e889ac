//! The programs and libraries that a dump names, found and checked.
//!
//! Only ELF files are ever opened. Nothing could show that a mapped data file is unchanged, and a
//! hostile dump could name any file of the user's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::link_map;
use super::process::{Process, RawImage};
use crate::symbols::elf::Elf;
use crate::symbols::{BuildId, FileAddress, Locator, Segment};
use crate::target::{
    AT_ENTRY, AT_SYSINFO_EHDR, Address, Bytes, FileMapping, MappedFile, MissingFile, Span,
};

/// No process loads more libraries, and each one costs a search.
pub(super) const MODULE_LIMIT: usize = 1 << 14;
const VDSO: &str = "[vdso]";

pub(super) struct Files {
    /// In order of address.
    pub mappings: Vec<FileMapping>,
    /// Indexed by [`MappedFile::key`].
    contents: Vec<Result<Arc<Elf>, MissingFile>>,
    pub warnings: Vec<String>,
}

/// What a dump knows of one file, to recognise it by.
pub(super) struct Evidence {
    /// Its first page, which cores keep for this purpose.
    header: Option<Elf>,
    /// From a minidump.
    identifier: Vec<u8>,
    /// Where the loader's list says that its dynamic section is.
    dynamic: Option<FileAddress>,
}

/// The state of the search.
pub(super) struct Search<'dump> {
    pub files: Files,
    pub process: &'dump Process,
    pub program: Option<&'dump Path>,
    locator: &'dump Locator,
}

impl Files {
    pub fn find(process: &mut Process, program: Option<&Path>, locator: &Locator) -> Self {
        let files = Self { mappings: Vec::new(), contents: Vec::new(), warnings: Vec::new() };
        let mut search = Search { files, process, program, locator };
        search.add_listed_mappings();
        let entry = search.add_listed_images();
        if process.mappings.is_empty() && process.images.is_empty() {
            link_map::add_modules(&mut search);
        }
        search.add_vdso();
        let mut files = search.files;
        files.mappings.sort_by_key(|mapping| mapping.span.start);
        if process.auxiliary(AT_ENTRY).is_none() {
            process.auxiliary.extend(entry.map(|entry| [AT_ENTRY, entry.0]));
        }
        files
    }

    pub fn bytes_of(&self, file: &MappedFile) -> Result<Bytes, MissingFile> {
        let unknown = || MissingFile {
            message: format!("the dump does not map {}", file.path.display()),
            build_id: None,
        };
        self.contents
            .get(file.key as usize)
            .ok_or_else(unknown)?
            .clone()
            .map(|elf| elf.bytes.clone())
    }

    /// What a file puts at `address`. Unless the memory `is_unchanged`, only constants count.
    pub fn bytes_at(&self, address: Address, is_unchanged: bool) -> Option<Bytes> {
        let index = self
            .mappings
            .partition_point(|mapping| mapping.span.start <= address)
            .checked_sub(1)?;
        let mapping =
            Some(&self.mappings[index]).filter(|mapping| mapping.span.contains(address))?;
        let elf = self.contents[mapping.file.key as usize].as_ref().ok()?;
        let offset = mapping.offset.checked_add(address.0 - mapping.span.start.0)?;
        // Outside its segments, a stripped copy of the file differs from the original.
        let segment = elf
            .loadable()
            .find(|segment| offset.wrapping_sub(segment.offset) < segment.file_size)?;
        let length = (segment.file_size - offset.wrapping_sub(segment.offset))
            .min(mapping.span.end().0 - address.0);
        (is_unchanged || !segment.is_writable()).then(|| elf.bytes.slice_up_to(offset, length))
    }
}

impl Search<'_> {
    /// The ELF header in the dump's memory at `address`.
    pub fn header_at(&self, address: Address) -> Option<Elf> {
        /// The largest page. The headers and notes of a module are in its first.
        const HEADER_SIZE: u64 = 64 << 10;
        Elf::parse(self.process.memory.at(address).ok()?.slice_up_to(0, HEADER_SIZE)).ok()
    }

    fn add_listed_mappings(&mut self) {
        let process = self.process;
        let entry = process.auxiliary(AT_ENTRY).unwrap_or_default();
        let mut by_path: HashMap<&Path, Vec<_>> = HashMap::new();
        for mapping in &process.mappings {
            by_path.entry(&mapping.path).or_default().push(mapping);
        }
        let executable =
            |span: Span| process.memory.region(span.start).and_then(|region| region.executable);
        for first in &process.mappings {
            let Some(all) = by_path.remove(first.path.as_path()) else { continue };
            let mut starts = all.iter().filter(|mapping| mapping.offset == 0);
            let header = starts.find_map(|mapping| self.header_at(mapping.span.start));
            let is_program = all.iter().any(|mapping| mapping.span.contains(entry));
            let has_code = all.iter().any(|mapping| executable(mapping.span) == Some(true));
            // Anonymous shared memory, which JIT compilers run code from, is listed as a file too.
            let is_memory = ["/memfd:", "/dev/", "/SYSV"]
                .iter()
                .any(|start| first.path.to_string_lossy().starts_with(start));
            if self.files.contents.len() < MODULE_LIMIT
                && (is_program || header.is_some() || has_code && !is_memory)
            {
                let (file, _) =
                    self.add_file(&first.path, &Evidence::from_header(header, None), is_program);
                self.files.mappings.extend(all.iter().map(|mapping| FileMapping {
                    span: mapping.span,
                    offset: mapping.offset,
                    executable: executable(mapping.span),
                    file: file.clone(),
                }));
            }
        }
    }

    /// Returns an address in the program.
    fn add_listed_images(&mut self) -> Option<Address> {
        let process = self.process;
        let entry =
            process.auxiliary(AT_ENTRY).or(process.images.first().map(|image| image.span.start))?;
        let is_vdso = |image: &&RawImage| {
            ["linux-gate.so", "linux-vdso.so.1", VDSO]
                .iter()
                .any(|name| image.path == Path::new(name))
        };
        for image in process.images.iter().filter(|image| !is_vdso(image)).take(MODULE_LIMIT) {
            let header = self.header_at(image.span.start);
            let evidence = Evidence { header, identifier: image.identifier.clone(), dynamic: None };
            match self.add_file(&image.path, &evidence, image.span.contains(entry)) {
                (file, Some(elf)) => {
                    let first = elf
                        .loadable()
                        .next()
                        .map_or(0, |first| first.address.0.wrapping_sub(first.offset));
                    self.lay_out(&file, &elf, image.span.start.0.wrapping_sub(first));
                }
                (file, None) => self.add_whole(file, image.span),
            }
        }
        Some(entry)
    }

    fn add_vdso(&mut self) -> Option<()> {
        let start = self.process.auxiliary(AT_SYSINFO_EHDR)?;
        let elf = Arc::new(self.header_at(start)?);
        let span = Span::new(start, elf.bytes.len() as u64);
        let file = self.register(VDSO.into(), Ok(elf));
        self.add_whole(file, span);
        Some(())
    }

    /// Maps a file as one piece of code.
    pub fn add_whole(&mut self, file: Arc<MappedFile>, span: Span) {
        self.files.mappings.push(FileMapping { span, offset: 0, executable: Some(true), file });
    }

    /// Maps the segments of `elf` as a loader would have.
    pub fn lay_out(&mut self, file: &Arc<MappedFile>, elf: &Elf, bias: u64) {
        self.files.mappings.extend(elf.loadable().map(|segment| FileMapping {
            span: Span::new(Address(segment.address.0) + bias, segment.file_size),
            offset: segment.offset,
            executable: Some(segment.is_executable()),
            file: file.clone(),
        }));
    }

    fn register(
        &mut self,
        path: PathBuf,
        contents: Result<Arc<Elf>, MissingFile>,
    ) -> Arc<MappedFile> {
        self.files.contents.push(contents);
        Arc::new(MappedFile { path, key: self.files.contents.len() as u64 - 1 })
    }

    /// Looks for the file that was at `path`.
    pub fn add_file(
        &mut self,
        path: &Path,
        evidence: &Evidence,
        is_program: bool,
    ) -> (Arc<MappedFile>, Option<Arc<Elf>>) {
        let id = evidence.build_id();
        let named = self.program.filter(|_| is_program);
        let resembles =
            |elf: &Elf| elf.architecture == self.process.architecture && evidence.fits(elf);
        let mut hints: Vec<_> = named.into_iter().map(Path::to_owned).collect();
        // An application's own libraries lie beside it, and a minidump may give only their names.
        let program = self.program.or(self.process.images.first().map(|image| &*image.path));
        let folder = program.and_then(Path::parent).filter(|_| path.is_relative());
        hints.extend(
            folder.iter().flat_map(|folder| {
                ["", "lib", "../lib"].map(|below| folder.join(below).join(path))
            }),
        );
        let found = self.locator.binary(path, id.as_ref(), hints, &resembles);
        let is_turned_down = |named: &&Path| {
            found.as_ref().map_or(true, |found| found.path != *named && !found.is_stored)
        };
        if let Some(named) = named.filter(is_turned_down) {
            let wanted =
                id.as_ref().map(|id| format!(", which has build id {id}")).unwrap_or_default();
            let warning = format!(
                "{} is not used: it is not the program that was dumped{wanted}",
                named.display()
            );
            self.files.warnings.push(warning);
        }
        if let Ok(found) = &found
            && id.is_none()
            && evidence.identifier.is_empty()
            && evidence
                .header
                .as_ref()
                .is_none_or(|header| header.notes().all(|note| note.owner != b"Go"))
        {
            self.files.warnings.push(format!(
                "the dump has no build id for {}, so values are wrong if that was rebuilt since",
                found.path.display()
            ));
        }
        let contents = found.map(|found| found.elf);
        (self.register(path.to_owned(), contents.clone()), contents.ok())
    }
}

impl Evidence {
    pub fn from_header(header: Option<Elf>, dynamic: Option<FileAddress>) -> Self {
        Self { header, identifier: Vec::new(), dynamic }
    }

    fn build_id(&self) -> Option<BuildId> {
        let whole = ![0, 16].contains(&self.identifier.len());
        let listed = whole.then(|| BuildId(self.identifier.as_slice().into()));
        listed.or_else(|| self.header.as_ref()?.build_id())
    }

    /// Whether all that is known agrees with `elf`, for want of a whole build id.
    fn fits(&self, elf: &Elf) -> bool {
        let layout = |segment: &Segment| {
            (segment.address, segment.memory_size, segment.file_size, segment.flags.0)
        };
        let fits_header = |header: &Elf| {
            header.entry == elf.entry
                && header.loadable().map(layout).eq(elf.loadable().map(layout))
                && header.notes().all(|kept| elf.notes().any(|note| note.contents == kept.contents))
        };
        let has_dynamic_at = |address| {
            elf.segments_of(object::elf::PT_DYNAMIC).any(|segment| segment.address == address)
        };
        self.header.as_ref().is_none_or(fits_header)
            && self.dynamic.is_none_or(has_dynamic_at)
            && (self.identifier.is_empty() || self.identifier == short_identifier(elf))
    }
}

/// Breakpad's 16 bytes: the front of the build id, or else the first page of code folded by XOR.
fn short_identifier(elf: &Elf) -> [u8; 16] {
    let (id, text) = (elf.build_id(), elf.section_bytes(".text").unwrap_or_default());
    let source =
        id.as_ref().map_or(&text[..text.len().min(4096)], |id| &id.0[..id.0.len().min(16)]);
    let mut identifier = [0; 16];
    source.iter().enumerate().for_each(|(index, byte)| identifier[index % 16] ^= byte);
    identifier
}
