//! From a line or a function name to the instructions that a breakpoint goes on.
//!
//! A breakpoint binds once in each instance of a function, so that one pass over a line is one hit.
//! The user's checkout is seldom where the build was, so paths match by their last components, and
//! only the best match counts.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use super::flow::Flow;
use super::lines::normalize;
use super::{
    Coroutine, DieId, FileAddress, FunctionInstance, LoadedModule, Module, Modules, SourceFile,
    SourcePlace, SymbolKind, Unit, names,
};
use crate::target::Address;

/// One instruction that a breakpoint goes on.
#[derive(Clone, Debug)]
pub struct BreakpointSite {
    /// The instruction.
    pub address: Address,
    /// The module that it is in.
    pub module: Arc<LoadedModule>,
    /// The source that it stands for, which may be after the line that was asked for.
    pub place: Option<SourcePlace>,
    /// The instance that was meant. At the same address, a call inlined into it may begin.
    pub function: Option<FunctionInstance>,
}

/// A statement that a breakpoint might go on.
struct Candidate {
    module: Arc<LoadedModule>,
    address: FileAddress,
    place: SourcePlace,
    function: Option<FunctionInstance>,
}

/// How well a file of the build fits a path that the user gave. Greater is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// So many of their last components are the same.
    Suffix(usize),
    Exact,
}

impl Modules {
    /// The source files of the build that the user means by `path`.
    pub fn files_matching(&self, path: &Path) -> Vec<(Arc<LoadedModule>, Arc<SourceFile>)> {
        let path = normalize(path);
        let real = path.canonicalize().ok();
        let search = |is_runtime: bool| {
            let mut files = Vec::new();
            for (loaded, module) in
                self.available().filter(|(loaded, _)| loaded.is_runtime() == is_runtime)
            {
                for file in module.files_named(&path, real.as_deref()) {
                    let fit = fit(module, &file, &path, real.as_deref(), is_runtime);
                    files.extend(fit.map(|fit| (fit, loaded.clone(), file)));
                }
            }
            files
        };
        // The C library has thousands of units, and seldom the file that is asked for.
        let mut files = search(false);
        if files.iter().all(|(_, _, file)| file.is_toolchain()) {
            files.extend(search(true));
        }
        let best = files.iter().map(|(fit, ..)| *fit).max();
        files
            .into_iter()
            .filter(|(fit, ..)| Some(*fit) == best)
            .map(|(_, module, file)| (module, file))
            .collect()
    }

    /// Where a breakpoint on this line goes: once in each function instance that has code for it.
    /// A line without code stands for the next one that has some.
    pub fn resolve_line(&self, path: &Path, line: u32, column: Option<u32>) -> Vec<BreakpointSite> {
        let files = self.files_matching(path);
        let mut candidates = statements(&files, &(line..=line));
        if candidates.is_empty() {
            let later = files
                .iter()
                .filter_map(|(loaded, file)| loaded.module()?.next_line_with_code(file, line));
            candidates =
                later.min().map(|line| statements(&files, &(line..=line))).unwrap_or_default();
        } else if let Some(column) = column {
            // The statement that starts at or most closely before the column, or else the first.
            let columns = candidates.iter().map(|candidate| candidate.place.column);
            let best = columns.clone().filter(|&each| each <= column).max().or(columns.min());
            candidates.retain(|candidate| Some(candidate.place.column) == best);
        }

        // The call of an `async fn` only makes its future, but has the first and last line too.
        let bodies = candidates.iter().filter_map(|it| it.function.as_ref());
        let bodies: HashSet<_> = bodies
            .filter(|function| function.coroutine().is_some())
            .filter_map(|function| {
                Some((
                    function.name().rsplit_once("::")?.0.to_owned(),
                    function.declaration()?.line,
                ))
            })
            .collect();
        candidates.retain(|candidate| {
            let key = |it: &FunctionInstance| Some((it.name().to_string(), it.declaration()?.line));
            candidate.function.as_ref().and_then(key).is_none_or(|key| !bodies.contains(&key))
        });

        let mut by_instance: HashMap<(Address, Option<DieId>), Vec<Candidate>> = HashMap::new();
        for candidate in candidates {
            let start =
                candidate.function.as_ref().map(FunctionInstance::entry).or_else(|| {
                    Some(candidate.module.module()?.symbol_at(candidate.address)?.address)
                });
            let inlined = candidate
                .function
                .as_ref()
                .filter(|each| each.is_inlined())
                .map(|each| each.die().id());
            let key = (candidate.module.address(start.unwrap_or_default()), inlined);
            by_instance.entry(key).or_default().push(candidate);
        }
        let mut flows = HashMap::new();
        in_order(
            by_instance.into_values().filter_map(|each| first_reached(each, &mut flows)).collect(),
        )
    }

    /// The places on `lines` where a breakpoint can go, in order and once each.
    pub fn breakpoint_places(&self, path: &Path, lines: RangeInclusive<u32>) -> Vec<SourcePlace> {
        let candidates = statements(&self.files_matching(path), &lines);
        let mut places: Vec<_> = candidates.into_iter().map(|candidate| candidate.place).collect();
        places.sort_by_key(|place| (place.line, place.column));
        places.dedup_by_key(|place| (place.line, place.column));
        places
    }

    /// Where a breakpoint on a function goes: after the prologue of each instance, inlined ones
    /// included. `name` is a symbol, or the last components of a qualified name.
    pub fn resolve_function(&self, name: &str) -> Vec<BreakpointSite> {
        let mut sites = Vec::new();
        for (loaded, module) in self.available() {
            let symbols = module.symbols_matching(name).into_iter();
            // gcc moves the unlikely part of a function to a symbol of its own.
            let symbols = symbols
                .filter(|symbol| symbol.kind == SymbolKind::Code && !symbol.name.contains(".cold"));
            let mut entries: Vec<_> = symbols
                .map(|symbol| {
                    let function =
                        module.function_at(symbol.address).map(|function| function.physical());
                    (symbol.address, function.filter(|function| function.entry() == symbol.address))
                })
                .collect();
            // What the C library inlines into itself is not worth indexing it for.
            if !loaded.is_runtime() {
                entries.extend(
                    module.instances_named(name).into_iter().map(|each| (each.entry(), Some(each))),
                );
            }
            sites.extend(entries.into_iter().map(|(entry, function)| {
                let address = function.as_ref().map_or(entry, FunctionInstance::after_prologue);
                let place = module.place_at(address);
                BreakpointSite {
                    address: loaded.address(address),
                    module: loaded.clone(),
                    place,
                    function,
                }
            }));
        }
        in_order(sites)
    }
}

impl Module {
    /// The files of the build with the same last component as `path` or `real`.
    fn files_named(&self, path: &Path, real: Option<&Path>) -> Vec<Arc<SourceFile>> {
        let names = [path.file_name(), real.and_then(Path::file_name)];
        let mut files = HashSet::new();
        for unit in self.debug_info().into_iter().flat_map(|debug_info| debug_info.skeletons()) {
            files.extend(
                unit.source_files().filter(|file| names.contains(&file.path.file_name())).cloned(),
            );
        }
        files.into_iter().collect()
    }

    /// The units that name `file`, each with the numbers that it has there.
    fn units_naming(&self, file: &SourceFile) -> impl Iterator<Item = (Unit, Vec<u32>)> {
        self.debug_info().into_iter().flat_map(move |debug_info| {
            debug_info.skeletons().filter_map(move |unit| {
                let files = unit.data.lines.files().iter().zip(0..);
                let numbers: Vec<u32> = files
                    .filter(|(each, _)| each.as_deref() == Some(file))
                    .map(|(_, number)| number)
                    .collect();
                (!numbers.is_empty()).then(|| (debug_info.complete(&unit), numbers))
            })
        })
    }

    fn next_line_with_code(&self, file: &SourceFile, line: u32) -> Option<u32> {
        let lines = line.max(1)..=u32::MAX;
        self.units_naming(file)
            .flat_map(|(unit, numbers)| {
                let rows = unit.data.lines.statements(|number| numbers.contains(&number), &lines);
                let calls = unit
                    .calls_inlined_at(&numbers, &lines)
                    .into_iter()
                    .filter_map(|call| call.call_place());
                rows.into_iter().map(|row| row.place).chain(calls).map(|place| place.line).min()
            })
            .min()
    }

    fn instances_named(&self, name: &str) -> Vec<FunctionInstance> {
        let last = names::components(name).pop().unwrap_or_default();
        // Go's names are whole, and may hold brackets.
        let spellings: HashSet<&str> = [last.as_str(), name].into();
        let entries = spellings.into_iter().flat_map(|spelling| self.entries_named(spelling));
        let is_function = |die: &super::Die| {
            matches!(die.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine)
        };
        let is_wanted = |function: &FunctionInstance| {
            names::matches(&function.name(), name)
                || function
                    .die()
                    .qualified_name()
                    .is_some_and(|declared| names::matches(&declared, name))
        };
        // gcc splits a function and inlines the rest back into it, which is no second call.
        let is_remainder = |function: &FunctionInstance| {
            function.parent().is_some_and(|parent| {
                parent.name() == function.name()
                    && function
                        .call_place()
                        .zip(function.declaration())
                        .is_some_and(|(call, declared)| call == *declared)
            })
        };
        let instances = entries.filter(is_function).filter_map(|die| FunctionInstance::of(&die));
        instances.filter(|function| is_wanted(function) && !is_remainder(function)).collect()
    }
}

impl Unit {
    /// The calls on `lines` that were inlined. Such a line may have no row of its own.
    fn calls_inlined_at(
        &self,
        files: &[u32],
        lines: &RangeInclusive<u32>,
    ) -> Vec<FunctionInstance> {
        let is_wanted = |&&(file, line, _): &&(u32, u32, gimli::UnitOffset)| {
            files.contains(&file) && lines.contains(&line)
        };
        let calls = self.inlined_call_lines().iter().filter(is_wanted);
        calls.filter_map(|&(.., offset)| FunctionInstance::of(&self.entry(offset)?)).collect()
    }
}

fn statements(
    files: &[(Arc<LoadedModule>, Arc<SourceFile>)],
    lines: &RangeInclusive<u32>,
) -> Vec<Candidate> {
    let lines = &(*lines.start().max(&1)..=*lines.end());
    let mut candidates = Vec::new();
    for (loaded, file) in files {
        for (unit, numbers) in
            loaded.module().into_iter().flat_map(|module| module.units_naming(file))
        {
            for row in unit.data.lines.statements(|number| numbers.contains(&number), lines) {
                // Of the units that describe one copy of an inline function, frames use the first.
                let function = loaded.module().and_then(|module| module.function_at(row.address));
                if function.as_ref().is_none_or(|function| *function.unit() == unit) {
                    let function = function.and_then(|function| function.owner_of(&row));
                    candidates.push(Candidate {
                        module: loaded.clone(),
                        address: row.address,
                        place: row.place,
                        function,
                    });
                }
            }
            candidates.extend(unit.calls_inlined_at(&numbers, lines).into_iter().filter_map(
                |call| {
                    let (address, place) = (call.entry(), call.call_place()?);
                    let is_kept_copy = *loaded.module()?.function_at(address)?.unit() == unit;
                    is_kept_copy.then(|| Candidate {
                        module: loaded.clone(),
                        address,
                        place,
                        function: call.parent(),
                    })
                },
            ));
        }
    }
    candidates
}

/// Of the statements that one line has in one instance, the one that a pass reaches first.
/// `flows` keeps the flow of each compiled function, which many inlined instances may share.
fn first_reached(
    mut candidates: Vec<Candidate>,
    flows: &mut HashMap<DieId, Flow>,
) -> Option<BreakpointSite> {
    candidates.sort_by_key(|candidate| candidate.address);
    if let [first, .., last] = candidates.as_slice()
        && first.address != last.address
        && let Some((module, function)) = first.module.module().zip(first.function.as_ref())
    {
        let (module, coroutine) = (module.clone(), function.coroutine());
        let function = function.physical();
        let flow =
            flows.entry(function.die().id()).or_insert_with(|| Flow::new(&module, &function));
        candidates.sort_by_key(|Candidate { address, place, .. }| {
            let resumes = |it: &Coroutine| it.is_resumption(&module, *address, place.line);
            (coroutine.as_ref().is_some_and(resumes), flow.order(*address))
        });
    }
    let Candidate { module, mut address, mut place, function } = candidates.into_iter().next()?;
    if let Some(function) = function.as_ref().filter(|function| !function.is_inlined()) {
        let body = function.after_prologue();
        if (function.entry()..body).contains(&address) {
            address = body;
            let statement =
                function.statements().into_iter().find(|statement| statement.address == body);
            place = statement.map_or(place, |statement| statement.place);
        }
    }
    Some(BreakpointSite { address: module.address(address), module, place: Some(place), function })
}

fn in_order(mut sites: Vec<BreakpointSite>) -> Vec<BreakpointSite> {
    sites.sort_by_key(|site| {
        (site.address, site.function.as_ref().map(FunctionInstance::inline_depth))
    });
    sites.dedup_by_key(|site| site.address);
    sites
}

fn fit(
    module: &Module,
    file: &SourceFile,
    path: &Path,
    real: Option<&Path>,
    is_runtime: bool,
) -> Option<Fit> {
    let is_same = |other: &Path| {
        other == path || real.is_some() && other.canonicalize().ok().as_deref() == real
    };
    if file.path == path
        || module.locator().source_paths(&file.path).iter().any(|other| is_same(other))
    {
        return Some(Fit::Exact);
    }
    // The copy of a stored or downloaded source that an editor was given.
    if module.locator().cache_directory.as_ref().is_some_and(|cache| path.starts_with(cache)) {
        return (module.source(file)?.path? == path).then_some(Fit::Exact);
    }
    let shared = file.path.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count();
    // A checkout moves as a whole, so all that lies below the folder of the build must agree. Every
    // package has a `src/lib.rs`, so for one that is not the user's, its own folder must too.
    let is_foreign = is_runtime || file.is_toolchain() || file.is_dependency();
    let needed = if is_foreign { file.depth_in_build.max(2) + 1 } else { file.depth_in_build };
    let available =
        [&file.path, path].map(|path| path.iter().count()).into_iter().min().unwrap_or(0);
    let needed = if path.is_absolute() { needed.min(file.path.iter().count()) } else { available };
    (shared >= needed.max(1)).then_some(Fit::Suffix(shared))
}
