//! Instances of functions: one compiled body, or one inlined copy.

use std::sync::{Arc, OnceLock};

use gimli::UnitOffset;

use super::die::Entry;
use super::range_map::RangeMap;
use super::{Die, FileAddress, FileRange, Language, LineRow, SourcePlace, Unit, lock, names};

/// A compiled function and every call inlined into it, parents before their children.
pub(super) struct FunctionTree {
    nodes: Vec<Node>,
    by_address: RangeMap<usize>,
    calls: Vec<Call>,
}

/// A call that debug info describes.
struct Call {
    /// The address after it.
    after: FileAddress,
    offset: UnitOffset,
    is_tail: bool,
}

struct Node {
    offset: UnitOffset,
    parent: Option<usize>,
    depth: usize,
    /// In the order of the debug info, which puts the part with the entry first.
    ranges: Vec<FileRange>,
    name: OnceLock<Arc<str>>,
    declaration: OnceLock<Option<SourcePlace>>,
}

/// One instance of a function. A generic function has one for each set of arguments, and an
/// inlined function one for each place that it was copied to. Clones are cheap.
#[derive(Clone)]
pub struct FunctionInstance {
    die: Die,
    tree: Arc<FunctionTree>,
    index: usize,
}

/// A place where stepping by line may stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// Its first instruction.
    pub address: FileAddress,
    /// Its source, which is never line 0.
    pub place: SourcePlace,
    /// The inlined call that starts here, if that is what this statement is.
    pub inlined_call: Option<FunctionInstance>,
}

impl Unit {
    /// The innermost instance at `address`.
    pub(super) fn function_at(&self, address: FileAddress) -> Option<FunctionInstance> {
        let function = self.function(self.subprogram_at(address)?)?;
        let tree = &function.tree;
        let deepest =
            tree.by_address.containing(address).max_by_key(|&&index| tree.nodes[index].depth);
        function.sibling(*deepest?)
    }

    /// The compiled functions of this unit, without their inlined calls.
    pub fn functions(&self) -> impl Iterator<Item = FunctionInstance> {
        self.subprograms().into_iter().filter_map(|offset| self.function(offset))
    }

    fn function(&self, offset: UnitOffset) -> Option<FunctionInstance> {
        let known = lock(&self.data.functions).get(&offset).cloned();
        let tree = known.unwrap_or_else(|| {
            let (mut nodes, mut calls) = (Vec::new(), Vec::new());
            // Damage ends the pass, and what came before it stands.
            let _ = self.scan_function(offset, &mut nodes, &mut calls);
            let by_address = nodes.iter().enumerate().flat_map(|(index, node)| {
                node.ranges.iter().map(move |range| (range.clone(), index))
            });
            let tree = Arc::new(FunctionTree { by_address: by_address.collect(), nodes, calls });
            lock(&self.data.functions).entry(offset).or_insert(tree).clone()
        });
        tree.nodes.first().filter(|node| node.offset == offset)?;
        Some(FunctionInstance { die: self.entry(offset)?, tree, index: 0 })
    }

    fn call(&self, offset: UnitOffset, entry: &Entry) -> Option<Call> {
        let address = |name| self.raw().attr_address(entry.attr_value(name)?).ok()?;
        // clang may give only the start of a jump. One byte on serves as well to look lines up.
        let after = address(gimli::DW_AT_call_return_pc)
            .or_else(|| address(gimli::DW_AT_low_pc))
            .or_else(|| address(gimli::DW_AT_call_pc)?.checked_add(1))?;
        let is_tail = entry.has_attr(gimli::DW_AT_call_tail_call)
            || entry.has_attr(gimli::DW_AT_GNU_tail_call);
        Some(Call { after: FileAddress(after), offset, is_tail })
    }

    fn scan_function(
        &self,
        root: UnitOffset,
        nodes: &mut Vec<Node>,
        calls: &mut Vec<Call>,
    ) -> gimli::Result<()> {
        let mut entries = self.data.raw.entries_raw(Some(root))?;
        let mut entry = Entry::null();
        // The nodes that enclose the next entry, with their depths among entries.
        let mut open: Vec<(isize, usize)> = Vec::new();
        let mut nested_function = None;
        loop {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            if depth <= 0 && offset != root {
                return Ok(());
            }
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            nested_function = nested_function.filter(|&function| function < depth);
            if abbreviation.tag() == gimli::DW_TAG_subprogram && offset != root {
                nested_function.get_or_insert(depth);
            }
            open.truncate(open.partition_point(|&(level, _)| level < depth));
            let is_inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
            let is_call =
                matches!(abbreviation.tag(), gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site);
            if nested_function.is_some() || !(is_inlined || is_call || offset == root) {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
            if is_call {
                calls.extend(self.call(offset, &entry));
                continue;
            }
            let ranges = self.ranges_of(&entry);
            if !ranges.is_empty() {
                let parent = open.last().map(|&(_, index)| index);
                let (name, declaration) = (OnceLock::new(), OnceLock::new());
                nodes.push(Node { offset, parent, depth: open.len(), ranges, name, declaration });
                open.push((depth, nodes.len() - 1));
            }
        }
    }
}

impl FunctionInstance {
    /// The instance that a `DW_TAG_subprogram` or `DW_TAG_inlined_subroutine` with code describes.
    pub fn of(die: &Die) -> Option<Self> {
        let mut enclosing = std::iter::successors(Some(die.clone()), Die::parent);
        let subprogram = enclosing.find(|each| each.tag() == gimli::DW_TAG_subprogram)?;
        let function = die.unit().function(subprogram.offset())?;
        let nodes = &function.tree.nodes;
        function.sibling(nodes.binary_search_by_key(&die.offset(), |node| node.offset).ok()?)
    }

    fn node(&self) -> &Node {
        &self.tree.nodes[self.index]
    }

    /// Another instance in the same compiled function.
    fn sibling(&self, index: usize) -> Option<Self> {
        let die = self.unit().entry(self.tree.nodes[index].offset)?;
        Some(Self { die, tree: self.tree.clone(), index })
    }

    /// Its `DW_TAG_subprogram` or `DW_TAG_inlined_subroutine`.
    pub fn die(&self) -> &Die {
        &self.die
    }

    /// The unit that holds its code.
    pub fn unit(&self) -> &Unit {
        self.die.unit()
    }

    /// The language that it was written in. After link-time optimisation its unit may have another.
    pub fn language(&self) -> Language {
        let languages = self.die.with_origins().map(|die| die.unit().language());
        languages.filter(|&language| language != Language::Other).last().unwrap_or(Language::Other)
    }

    /// Its full name, without parameters.
    pub fn name(&self) -> Arc<str> {
        self.node()
            .name
            .get_or_init(|| names::function_name(&self.die, self.language()).into())
            .clone()
    }

    /// Where the function was declared.
    pub fn declaration(&self) -> Option<&SourcePlace> {
        self.node().declaration.get_or_init(|| self.die.declaration()).as_ref()
    }

    /// Its code, that of the calls inlined into it included. It is never empty.
    pub fn ranges(&self) -> &[FileRange] {
        &self.node().ranges
    }

    /// Whether the instruction at `address` is part of it, or of a call inlined into it.
    pub fn contains(&self, address: FileAddress) -> bool {
        self.ranges().iter().any(|range| range.contains(&address))
    }

    /// Its first instruction.
    pub fn entry(&self) -> FileAddress {
        let stated = self.die.attribute(gimli::DW_AT_entry_pc);
        let stated =
            stated.and_then(|value| self.unit().raw().attr_address(value).ok()?).map(FileAddress);
        stated.filter(|&address| self.contains(address)).unwrap_or(self.ranges()[0].start)
    }

    /// How many inlined calls deep it is: zero for a compiled function.
    pub fn inline_depth(&self) -> usize {
        self.node().depth
    }

    /// Whether it is an inlined copy.
    pub fn is_inlined(&self) -> bool {
        self.index > 0
    }

    /// The instance that it was inlined into.
    pub fn parent(&self) -> Option<Self> {
        self.sibling(self.node().parent?)
    }

    /// This instance, then those that it was inlined into, ending with the compiled function.
    pub fn with_parents(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// The compiled function that it is part of.
    pub fn physical(&self) -> Self {
        self.sibling(0).unwrap_or_else(|| self.clone())
    }

    /// The calls inlined directly into it.
    pub fn inlined_calls(&self) -> impl Iterator<Item = Self> {
        self.descendants()
            .filter(|&index| self.tree.nodes[index].parent == Some(self.index))
            .filter_map(|index| self.sibling(index))
    }

    /// The calls inlined into it, at any depth.
    pub fn all_inlined_calls(&self) -> impl Iterator<Item = Self> {
        self.descendants().filter_map(|index| self.sibling(index))
    }

    fn descendants(&self) -> impl Iterator<Item = usize> {
        let nodes = &self.tree.nodes;
        (self.index + 1..nodes.len()).take_while(|&index| nodes[index].depth > self.node().depth)
    }

    /// The call that an inlined instance stands for.
    pub fn call_place(&self) -> Option<SourcePlace> {
        Some(SourcePlace {
            file: self.die.source_file(gimli::DW_AT_call_file)?,
            line: self.die.unsigned(gimli::DW_AT_call_line)? as u32,
            column: self.die.unsigned(gimli::DW_AT_call_column).unwrap_or(0) as u32,
        })
    }

    /// The entry for the call, anywhere in the compiled function, that returns to `address`.
    pub fn call_site(&self, address: FileAddress) -> Option<Die> {
        self.unit().entry(
            self.tree.calls.iter().find(|call| call.after == address && !call.is_tail)?.offset,
        )
    }

    /// The jumps with which the compiled function ends in another: the address after each, and its entry.
    pub fn tail_calls(&self) -> Vec<(FileAddress, Die)> {
        let jumps = self.tree.calls.iter().filter(|call| call.is_tail);
        jumps.filter_map(|call| Some((call.after, self.unit().entry(call.offset)?))).collect()
    }

    /// The rows of the line table in its ranges, those of inlined calls included.
    pub fn rows(&self) -> Vec<LineRow> {
        let lines = &self.unit().data.lines;
        self.ranges().iter().flat_map(|range| lines.rows_in(range.clone())).collect()
    }

    /// Its own statements and the entries of the calls inlined directly into it, by address.
    /// Statements that the optimiser emptied share an address with the next one.
    pub fn statements(&self) -> Vec<Statement> {
        let rows = self.rows().into_iter().filter(|row| row.is_statement && row.place.line != 0);
        let own = rows
            .filter(|row| self.owner_index(row) == Some(self.index))
            .map(|row| Statement { address: row.address, place: row.place, inlined_call: None });
        let calls = self.inlined_calls().filter_map(|call| {
            let place = call.call_place().filter(|place| place.line != 0)?;
            Some(Statement { address: call.entry(), place, inlined_call: Some(call) })
        });
        let mut statements: Vec<_> = own.chain(calls).collect();
        statements.sort_by_key(|statement| statement.address);
        statements
    }

    /// The instance, in this compiled function, whose source `row` is a line of.
    pub(super) fn owner_of(&self, row: &LineRow) -> Option<Self> {
        self.sibling(self.owner_index(row)?)
    }

    /// That is the innermost instance at the row, but for gcc's habit of marking a statement of the
    /// caller at the very address where inlined code begins or resumes. There, the line belongs to
    /// the function that was declared most closely before it.
    fn owner_index(&self, row: &LineRow) -> Option<usize> {
        let nodes = &self.tree.nodes;
        let at_address = self.tree.by_address.containing(row.address).copied();
        let innermost = at_address.max_by_key(|&index| nodes[index].depth)?;
        let candidates = std::iter::successors(Some(innermost), |&index| {
            let begins_here = nodes[index].ranges.iter().any(|range| range.start == row.address);
            nodes[index].parent.filter(|_| begins_here)
        });
        let candidates: Vec<_> = candidates.collect();
        if candidates.len() == 1 {
            return Some(innermost);
        }
        let distance = |index: usize| {
            let declare = || self.unit().entry(nodes[index].offset)?.declaration();
            let declaration = nodes[index].declaration.get_or_init(declare).as_ref()?;
            row.place
                .line
                .checked_sub(declaration.line)
                .filter(|_| declaration.file == row.place.file)
        };
        let ranked = candidates.into_iter().filter_map(|index| Some((distance(index)?, index)));
        Some(ranked.min_by_key(|&(distance, _)| distance).map_or(innermost, |(_, index)| index))
    }

    /// The first instruction at which its arguments can be read.
    pub fn after_prologue(&self) -> FileAddress {
        let entry = self.entry();
        let Some(range) = self.ranges().iter().find(|range| range.contains(&entry)) else {
            return entry;
        };
        if self.is_inlined() {
            return entry;
        }
        let rows = self.unit().data.lines.rows_in(entry..range.end);
        if let Some(marked) = rows.iter().find(|row| row.is_prologue_end) {
            return marked.address;
        }
        // gcc marks none. Unoptimised, the body begins at the second row. Optimised, location lists
        // describe the arguments from the entry on, and a later row may not be on every path.
        if self.language() == Language::Assembly || self.unit().is_optimized() == Some(true) {
            return entry;
        }
        let mut later = rows.iter().skip(1).filter(|row| row.is_statement && row.place.line != 0);
        let Some(second) = later.next() else { return entry };
        // A stack protector's set-up has a row of its own, at the opening brace again.
        let is_opening = second.place == rows[0].place;
        later.next().filter(|_| is_opening).unwrap_or(second).address
    }
}

impl PartialEq for FunctionInstance {
    fn eq(&self, other: &Self) -> bool {
        self.die == other.die
    }
}

impl Eq for FunctionInstance {}

impl std::hash::Hash for FunctionInstance {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.die.hash(state);
    }
}

impl std::fmt::Debug for FunctionInstance {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:?}", self.name(), self.entry())
    }
}
