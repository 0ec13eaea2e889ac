//! Finds units by their pcs, and answers what the translator asks about the program.

use alloc::vec::Vec;

use backspool_trace_format::Address;
use backspool_translator::Program;
use hashbrown::{HashMap, HashSet};

use super::bundle::Bundle;
use super::unit::{Offset, Unit, Way};

#[derive(Default)]
pub struct Directory {
    /// The units that were translated here, and those of bundles that have been looked up. An
    /// indirect one is in the branch table too.
    pub(super) bodies: HashMap<(Address, Way), Offset>,
    pub(super) bundles: Vec<Bundle>,
    pub breakpoints: HashSet<Address>,
    pub touch_shared_memory: HashSet<Address>,
}

impl Directory {
    pub(super) fn bundled(&self, pc: Address, way: Way) -> Option<&Unit> {
        self.bundles.iter().find_map(|bundle| bundle.find(pc, way).filter(|unit| unit.is_live()))
    }
}

impl Program for Directory {
    fn body(&self, pc: Address) -> Option<u64> {
        let known = self.bodies.get(&(pc, Way::Direct)).copied();
        Some(known.or_else(|| Some(self.bundled(pc, Way::Direct)?.body))?.host())
    }

    fn has_breakpoint(&self, pc: Address) -> bool {
        self.breakpoints.contains(&pc)
    }

    fn touches_shared_memory(&self, pc: Address) -> bool {
        self.touch_shared_memory.contains(&pc)
    }
}

/// A program with no probes and no other units.
pub struct Bare;

impl Program for Bare {}
