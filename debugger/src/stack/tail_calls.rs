//! Functions that ended with a jump, and so are missing from the stack.
//!
//! Debug info lists each function's calls. When a caller called something other than the function
//! found above it, the way between the two went through tail calls. What all possible ways have in
//! common is shown; if an indirect jump could be among them, nothing is.

use super::PhysicalFrame;
use crate::symbols::{Die, FunctionInstance, LoadedModule, Modules};
use crate::target::Address;

/// How many tail calls one search may follow in all.
const STEP_LIMIT: usize = 256;

/// The addresses after the jumps that led from `caller` to `callee`, innermost first.
pub(super) fn between(
    modules: &Modules,
    callee: &PhysicalFrame,
    caller: &PhysicalFrame,
) -> Option<Vec<Address>> {
    let (loaded, (module, address)) = (caller.module.as_ref()?, caller.location()?);
    let site = module.function_at(address)?.call_site(loaded.file_address(caller.pc()))?;
    let (goal, function) = entry_of(callee)?;
    let called = called_function(&site)?;
    // Nearly every call is plain, and names tell that without a search among symbols.
    if function.is_some_and(|function| symbol_name(function.die()) == symbol_name(&called)) {
        return None;
    }
    let mut search = Search { modules, goal, path: Vec::new(), ways: Vec::new(), steps: 0 };
    search.enter(address_of(modules, loaded, &called)?)?;

    let shortest = search.ways.iter().min_by_key(|way| way.len())?;
    let front = (0..shortest.len())
        .take_while(|&index| search.ways.iter().all(|way| way[index] == shortest[index]))
        .count();
    let from_end = |way: &[Address], index: usize| way[way.len() - 1 - index];
    let agree = |&index: &usize| {
        search.ways.iter().all(|way| from_end(way, index) == from_end(shortest, index))
    };
    let back = (0..shortest.len() - front).take_while(agree).count();
    Some(
        shortest[..front].iter().chain(&shortest[shortest.len() - back..]).rev().copied().collect(),
    )
}

struct Search<'modules> {
    modules: &'modules Modules,
    goal: Address,
    path: Vec<Address>,
    ways: Vec<Vec<Address>>,
    steps: usize,
}

impl Search<'_> {
    /// Follows the tail calls of the function at `entry`. `None` means that some cannot be followed.
    fn enter(&mut self, entry: Address) -> Option<()> {
        if entry == self.goal {
            self.ways.push(self.path.clone());
            return Some(());
        }
        let loaded = self.modules.at(entry)?;
        for (after, site) in self.modules.function_at(entry)?.tail_calls() {
            let after = loaded.address(after);
            self.steps += 1;
            if self.steps > STEP_LIMIT {
                return None;
            }
            if !self.path.contains(&after) {
                self.path.push(after);
                self.enter(address_of(self.modules, loaded, &called_function(&site)?)?)?;
                self.path.pop();
            }
        }
        Some(())
    }
}

fn entry_of(frame: &PhysicalFrame) -> Option<(Address, Option<FunctionInstance>)> {
    let (module, address) = frame.location()?;
    let function = module.function_at(address).map(|function| function.physical());
    let entry = function
        .as_ref()
        .map(FunctionInstance::entry)
        .or_else(|| Some(module.symbol_at(address)?.address))?;
    Some((frame.module.as_ref()?.address(entry), function))
}

fn called_function(site: &Die) -> Option<Die> {
    site.reference(gimli::DW_AT_call_origin)
        .or_else(|| site.reference(gimli::DW_AT_abstract_origin))
}

fn symbol_name(function: &Die) -> Option<String> {
    function.linkage_name().or_else(|| function.name())
}

/// Where a function that code in `loaded` calls begins.
fn address_of(modules: &Modules, loaded: &LoadedModule, function: &Die) -> Option<Address> {
    if let Some(range) = function.ranges().first() {
        return Some(loaded.address(range.start));
    }
    let name = symbol_name(function)?;
    let own = loaded.module()?.symbol_named(&name).map(|symbol| loaded.address(symbol.address));
    own.or_else(|| modules.address_of(&name))
}
