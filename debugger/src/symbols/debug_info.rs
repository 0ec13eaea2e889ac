//! All the DWARF of one module: which unit covers an address, and where split units are.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use gimli::DwarfPackage;

use super::dwarf_file::{Dwarf, DwarfFile, load_sections, type_unit_key};
use super::elf::Elf;
use super::lines::path_of;
use super::locator::Found;
use super::range_map::RangeMap;
use super::{FileAddress, Locator, Reader, Unit, lock};

pub(super) struct DebugInfo {
    pub main: Arc<DwarfFile>,
    locator: Arc<Locator>,
    module_path: PathBuf,
    /// What `.debug_aranges` lists: ranges with the offsets of their units.
    listed: RangeMap<usize>,
    /// The same for the units that it leaves out, as clang's and Go's are.
    unlisted: OnceLock<RangeMap<usize>>,
    package: OnceLock<Option<(Found, Arc<DwarfPackage<Reader>>)>>,
    /// The files beyond the main one that were used, by the paths they are looked for under.
    companions: Mutex<HashMap<PathBuf, Found>>,
    problems: Mutex<Vec<String>>,
}

impl DebugInfo {
    /// `file` holds the DWARF of the module `code`, and may be the same file.
    pub fn new(code: &Elf, module_path: &Path, file: &Found, locator: Arc<Locator>) -> Self {
        let sections = code.sections.iter().filter(|section| section.is_executable());
        let code_start = sections.map(|section| section.address).min().unwrap_or(FileAddress(1));
        let (mut companions, mut problems) = (HashMap::new(), Vec::new());
        let supplementary = match locator.supplementary_file(file) {
            Ok(found) => found.map(|found| {
                let dwarf = load_sections(&found.elf, false);
                companions.insert(found.name.clone(), found);
                DwarfFile::new(dwarf, code_start, None, None)
            }),
            Err(problem) => {
                problems.push(problem);
                None
            }
        };
        let main = DwarfFile::new(load_sections(&file.elf, false), code_start, supplementary, None);
        let listed = main.dwarf.debug_aranges.headers().map_while(Result::ok).flat_map(|header| {
            let ranges = header
                .entries()
                .map_while(Result::ok)
                .filter_map(|each| main.live_range(each.range()));
            ranges.map(move |range| (range, header.debug_info_offset().0))
        });
        let (listed, unlisted): (RangeMap<usize>, _) = (listed.collect(), OnceLock::new());
        if listed.values().next().is_some() && is_wasteful_to_search(&file.elf) {
            unlisted.get_or_init(|| std::iter::empty().collect());
        }
        Self {
            main,
            locator,
            module_path: module_path.to_owned(),
            listed,
            unlisted,
            package: OnceLock::new(),
            companions: Mutex::new(companions),
            problems: Mutex::new(problems),
        }
    }

    /// The first answer that `ask` gives for a unit that covers `address`. Several units cover an
    /// inline function that the linker kept one copy of.
    pub fn ask_units_at<T>(
        &self,
        address: FileAddress,
        ask: impl Fn(&Unit) -> Option<T>,
    ) -> Option<T> {
        let search = |ranges: &RangeMap<usize>| {
            let mut offsets: Vec<usize> = ranges.containing(address).copied().collect();
            // The copy that was kept is that of the first object file.
            offsets.sort_unstable();
            offsets.into_iter().find_map(|offset| ask(&self.main.unit_at(offset)?))
        };
        search(&self.listed).or_else(|| search(self.unlisted()))
    }

    fn unlisted(&self) -> &RangeMap<usize> {
        self.unlisted.get_or_init(|| {
            let listed: HashSet<usize> = self.listed.values().copied().collect();
            let offsets = self.main.unit_offsets().filter(|offset| !listed.contains(offset));
            let units = offsets.filter_map(|offset| Some((self.main.unit_at(offset)?, offset)));
            units
                .flat_map(|(unit, offset)| {
                    unit.root().ranges().into_iter().map(move |range| (range, offset))
                })
                .collect()
        })
    }

    /// The compilation and partial units of the main file. Split units stay skeletons.
    pub fn skeletons(&self) -> impl Iterator<Item = Unit> {
        let units = self.main.unit_offsets().filter_map(|offset| self.main.unit_at(offset));
        units.filter(|unit| type_unit_key(&unit.data.raw.header).is_none())
    }

    /// The full unit, if `unit` is a skeleton and that can be found.
    pub fn complete(&self, unit: &Unit) -> Unit {
        let split = unit
            .data
            .raw
            .dwo_id
            .and_then(|id| unit.data.split.get_or_init(|| self.load_split(unit, id)).clone());
        split.unwrap_or_else(|| unit.clone())
    }

    fn load_split(&self, skeleton: &Unit, id: gimli::DwoId) -> Option<Unit> {
        let open = |dwarf: Dwarf, package: Option<Arc<DwarfPackage<Reader>>>| {
            let file = DwarfFile::new(dwarf, self.main.code_start, None, package);
            let headers = file.dwarf.units().map_while(Result::ok);
            let mut compilations = headers.filter(|header| type_unit_key(header).is_none());
            compilations.find_map(|header| {
                let unit = file.unit_with_skeleton(header.offset().0, Some(skeleton))?;
                (unit.data.raw.dwo_id == Some(id)).then_some(unit)
            })
        };
        let packaged = self.package().and_then(|(found, package)| {
            let dwarf = package.find_cu(id, &self.main.dwarf).ok()??;
            Some((open(dwarf, Some(package.clone()))?, found.clone()))
        });
        let raw = skeleton.raw();
        let name = raw.attr_string(raw.dwo_name().ok()??).ok()?;
        let path = path_of([raw.comp_dir.as_ref().map(Reader::bytes), Some(name.bytes())]);
        let found = packaged.or_else(|| {
            self.locator.split_files(&path, &self.module_path).find_map(|found| {
                Some((open(split_sections(&found.elf, &self.main.dwarf), None)?, found))
            })
        });
        let Some((unit, file)) = found else {
            lock(&self.problems).push(format!(
                "the split debug file {} is missing or from another build, so its functions show \
                 no variables; add its folder to `debugDirs`",
                path.display()
            ));
            return None;
        };
        lock(&self.companions).insert(file.name.clone(), file);
        Some(unit)
    }

    fn package(&self) -> Option<&(Found, Arc<DwarfPackage<Reader>>)> {
        let package = self.package.get_or_init(|| {
            self.locator.package_files(&self.module_path).find_map(|found| {
                found.elf.section(".debug_cu_index")?;
                let section = |id: gimli::SectionId| {
                    let reader = id.dwo_name().map(|name| found.elf.section_reader(name));
                    Ok::<_, gimli::Error>(reader.unwrap_or_default())
                };
                let package = DwarfPackage::load(section, Reader::default()).ok()?;
                Some((found, Arc::new(package)))
            })
        });
        package.as_ref()
    }

    /// The dwz, `.dwo` and `.dwp` files used so far.
    pub fn companions(&self) -> Vec<Found> {
        let mut files: Vec<_> = lock(&self.companions).values().cloned().collect();
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files
    }

    pub fn problems(&self) -> Vec<String> {
        lock(&self.problems).clone()
    }
}

/// The sections of a `.dwo` file. gcc gives each type unit a section of its own there, under a
/// name that repeats.
fn split_sections(elf: &Elf, parent: &Dwarf) -> Dwarf {
    let joined = |name: &str| {
        let parts: Vec<_> = elf.sections.iter().filter(|section| section.name == name).collect();
        let size: u64 = parts.iter().map(|section| elf.stored(section).len() as u64).sum();
        (parts.len() > 1 && size <= elf.bytes.len() as u64).then(|| {
            let readers = parts.into_iter().filter_map(|section| elf.reader(section));
            let bytes: Vec<u8> = readers.flat_map(|reader| reader.bytes().to_vec()).collect();
            Reader::new(crate::target::Bytes::new(bytes))
        })
    };
    let mut dwarf = load_sections(elf, true);
    dwarf.debug_info = joined(".debug_info.dwo").map_or(dwarf.debug_info, Into::into);
    dwarf.debug_types = joined(".debug_types.dwo").map_or(dwarf.debug_types, Into::into);
    dwarf.make_dwo(parent);
    dwarf
}

/// Whether to trust `.debug_aranges` when it does not list an address. Every stack has such a
/// frame, `_start` for one, and to search a compressed `.debug_info` is to inflate all of it.
/// gcc and rustc list all their units, and `.comment` tells if anything else was linked in.
fn is_wasteful_to_search(elf: &Elf) -> bool {
    let lists_all = |tool: &[u8]| {
        tool.is_empty()
            || [&b"GCC:"[..], b"rustc ", b"Linker:", b"mold "]
                .iter()
                .any(|name| tool.starts_with(name))
    };
    elf.section(".debug_info").is_some_and(|section| section.is_compressed())
        && elf.sections.iter().all(|section| section.name != ".go.buildinfo")
        && elf
            .section_bytes(".comment")
            .is_some_and(|tools| tools.split(|&byte| byte == 0).all(lists_all))
}
