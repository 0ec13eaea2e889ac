//! Modules at their places in a target.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{
    BuildId, FileAddress, FunctionInstance, Locator, Module, Segment, SourcePlace, Symbol, lock,
};
use crate::target::{AT_ENTRY, Address, FileMapping, MappedFile, MissingFile, Span, Target};

/// The smallest page of any supported machine.
const PAGE_MASK: u64 = 0xfff;

/// A program or library in a target.
#[derive(Debug)]
pub struct LoadedModule {
    /// The file that the target mapped.
    pub file: Arc<MappedFile>,
    /// From its first byte in memory to its last.
    pub span: Span,
    /// What is added to a file address to give the address in the target.
    pub bias: u64,
    /// Whether it is the program, as opposed to a library.
    pub is_program: bool,
    /// Its contents, or why they cannot be had.
    pub contents: Result<Arc<Module>, MissingFile>,
}

impl LoadedModule {
    /// Its contents, unless the file is missing.
    pub fn module(&self) -> Option<&Arc<Module>> {
        self.contents.as_ref().ok()
    }

    /// Where the file was when the program ran.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The last component of its path.
    pub fn name(&self) -> String {
        self.path().file_name().unwrap_or(self.path().as_os_str()).to_string_lossy().into_owned()
    }

    /// Its build id, which a dump knows even for a missing file.
    pub fn build_id(&self) -> Option<&BuildId> {
        match &self.contents {
            Ok(module) => module.build_id(),
            Err(missing) => missing.build_id.as_ref(),
        }
    }

    /// Where a file address is in the target.
    pub fn address(&self, address: FileAddress) -> Address {
        Address(address.0) + self.bias
    }

    /// The file address of an address in the target.
    pub fn file_address(&self, address: Address) -> FileAddress {
        FileAddress((address - self.bias).0)
    }
}

/// The modules of a target at one moment, in order of address. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Modules(Arc<[Arc<LoadedModule>]>);

impl FromIterator<Arc<LoadedModule>> for Modules {
    fn from_iter<I: IntoIterator<Item = Arc<LoadedModule>>>(modules: I) -> Self {
        let mut modules: Vec<_> = modules.into_iter().collect();
        modules.sort_by_key(|module| module.span.start);
        Self(modules.into())
    }
}

impl Modules {
    /// All of them.
    pub fn iter(&self) -> std::slice::Iter<'_, Arc<LoadedModule>> {
        self.0.iter()
    }

    /// Those whose files were found, the program first.
    pub fn available(&self) -> impl Iterator<Item = (&Arc<LoadedModule>, &Arc<Module>)> {
        let libraries = self.iter().filter(|loaded| !loaded.is_program);
        self.program()
            .into_iter()
            .chain(libraries)
            .filter_map(|loaded| Some((loaded, loaded.module()?)))
    }

    /// The program.
    pub fn program(&self) -> Option<&Arc<LoadedModule>> {
        self.iter().find(|module| module.is_program)
    }

    /// The module that `address` is inside.
    pub fn at(&self, address: Address) -> Option<&Arc<LoadedModule>> {
        let index = self.0.partition_point(|module| module.span.start <= address).checked_sub(1)?;
        Some(&self.0[index]).filter(|module| module.span.contains(address))
    }

    /// The module that `address` is inside, if its file was found, and the address in that file.
    pub fn locate(&self, address: Address) -> Option<(&Arc<Module>, FileAddress)> {
        let loaded = self.at(address)?;
        Some((loaded.module()?, loaded.file_address(address)))
    }

    /// The symbol that `address` is inside, and how far inside.
    pub fn symbol_at(&self, address: Address) -> Option<(Symbol, u64)> {
        let (module, address) = self.locate(address)?;
        let symbol = module.symbol_at(address)?;
        let offset = address.0 - symbol.address.0;
        Some((symbol, offset))
    }

    /// The address of the symbol with exactly this name, looking in the program first.
    pub fn address_of(&self, name: &str) -> Option<Address> {
        self.available()
            .find_map(|(loaded, module)| Some(loaded.address(module.symbol_named(name)?.address)))
    }

    /// The innermost function at `address`.
    pub fn function_at(&self, address: Address) -> Option<FunctionInstance> {
        let (module, address) = self.locate(address)?;
        module.function_at(address)
    }

    /// The source of the instruction at `address`.
    pub fn place_at(&self, address: Address) -> Option<SourcePlace> {
        let (module, address) = self.locate(address)?;
        module.place_at(address)
    }

    /// What the user should know: missing files, and debug files that were turned down so far.
    pub fn problems(&self) -> Vec<String> {
        let problems = self.iter().flat_map(|loaded| match &loaded.contents {
            Ok(module) => module.problems(),
            Err(missing) => vec![missing.to_string()],
        });
        problems.collect()
    }
}

/// `None` is a file that is no program or library.
type Opened = Option<Result<Arc<Module>, MissingFile>>;

/// A file, where it starts in memory, and whether it is the program.
type Placement = (Arc<MappedFile>, Address, bool);

/// Finds the modules of one trace or dump, and opens each file once for all moments and sessions.
pub struct ModuleLoader {
    locator: Arc<Locator>,
    opened: Mutex<HashMap<Arc<MappedFile>, Opened>>,
    placed: Mutex<HashMap<Placement, Arc<LoadedModule>>>,
}

impl ModuleLoader {
    /// Debug files will be looked for with `locator`.
    pub fn new(locator: Arc<Locator>) -> Self {
        Self { locator, opened: Mutex::default(), placed: Mutex::default() }
    }

    /// Where it looks.
    pub fn locator(&self) -> &Arc<Locator> {
        &self.locator
    }

    /// The modules of `target` now. One that has not moved is the same `Arc` as last time.
    pub fn load(&self, target: &dyn Target) -> Modules {
        let entry = Address(target.auxiliary(AT_ENTRY).unwrap_or(0));
        let mut by_file: HashMap<Arc<MappedFile>, Vec<FileMapping>> = HashMap::new();
        for mapping in target.file_mappings() {
            by_file.entry(mapping.file.clone()).or_default().push(mapping);
        }
        let mut modules = Vec::new();
        for (file, mappings) in by_file {
            if mappings.iter().all(|mapping| mapping.executable == Some(false)) {
                continue;
            }
            let Some(contents) = self.open(target, &file) else { continue };
            let placements = match &contents {
                Ok(module) => placements(module, &mappings),
                Err(missing) => missing_placement(missing, &mappings).into_iter().collect(),
            };
            for (span, bias) in placements {
                let is_program = span.contains(entry);
                let make = || LoadedModule {
                    file: file.clone(),
                    span,
                    bias,
                    is_program,
                    contents: contents.clone(),
                };
                let key = (file.clone(), span.start, is_program);
                modules.push(
                    lock(&self.placed).entry(key).or_insert_with(|| Arc::new(make())).clone(),
                );
            }
        }
        modules.into_iter().collect()
    }

    /// The module in a file that `target` maps at some moment, or `None` if it is no ELF file.
    pub fn open(&self, target: &dyn Target, file: &Arc<MappedFile>) -> Opened {
        let open = || match target.file_bytes(file) {
            Ok(bytes) => Module::open(&file.path, bytes, self.locator.clone()).ok().map(Ok),
            Err(missing) => Some(Err(missing)),
        };
        lock(&self.opened).entry(file.clone()).or_insert_with(open).clone()
    }
}

/// The span and bias of each copy of `module` that a loader has laid out. A file that is merely
/// mapped, as by a program that reads its own debug info, does not have its segments in place.
fn placements(module: &Module, mappings: &[FileMapping]) -> Vec<(Span, u64)> {
    let segments: Vec<&Segment> =
        module.elf().loadable().filter(|segment| segment.file_size > 0).collect();
    let Some(first) = segments.first() else { return Vec::new() };
    let end = module.elf().loadable().map(|segment| segment.range().end.0).max().unwrap_or(0);
    let mut found: Vec<(Span, u64)> = Vec::new();
    for candidate in mappings {
        let Some(skip) =
            first.offset.checked_sub(candidate.offset).filter(|&skip| skip < candidate.span.length)
        else {
            continue;
        };
        if found.last().is_some_and(|(span, _)| span.contains(candidate.span.start)) {
            continue;
        }
        let bias = (candidate.span.start + skip - first.address.0).0;
        let mapping_of = |segment: &Segment| {
            let address = Address(segment.address.0) + bias;
            let index =
                mappings.partition_point(|mapping| mapping.span.start <= address).checked_sub(1)?;
            Some(&mappings[index]).filter(|mapping| {
                let offset =
                    mapping.offset.wrapping_add(address.0.wrapping_sub(mapping.span.start.0));
                mapping.span.contains(address) && offset == segment.offset
            })
        };
        let runs = |segment: &&Segment| {
            segment.is_executable()
                && mapping_of(segment).is_some_and(|each| each.executable == Some(true))
        };
        let is_in_place = |segment: &&Segment| {
            mapping_of(segment)
                .is_some_and(|each| !segment.is_executable() || each.executable != Some(false))
        };
        if segments.iter().any(runs) || segments.iter().all(is_in_place) {
            let start = Address(first.address.0 & !PAGE_MASK) + bias;
            found.push((Span::between(start, Address(end) + bias), bias));
        }
    }
    found
}

/// Without its headers, a module is taken to start at its first mapping.
fn missing_placement(missing: &MissingFile, mappings: &[FileMapping]) -> Option<(Span, u64)> {
    let is_code =
        missing.build_id.is_some() || mappings.iter().any(|each| each.executable == Some(true));
    let (first, last) = (mappings.first()?, mappings.last()?);
    is_code.then(|| {
        (Span::between(first.span.start, last.span.end()), (first.span.start - first.offset).0)
    })
}
