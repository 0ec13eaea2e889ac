//! Finds units by their pcs, and answers what the translator asks about the program.

use alloc::vec::Vec;
use core::cell::RefCell;

use backspool_trace_format::{Address, Span};
use backspool_translator::Program;
use hashbrown::{HashMap, HashSet};

use super::bundle::Bundle;
use super::unit::{Offset, Unit, Way};
use crate::layout;
use crate::machine::Live;
use crate::range_map::RangeMap;
use crate::survey::Coverage;

#[derive(Default)]
pub struct Directory {
    /// The units that were translated here, and those of bundles that have been looked up. An
    /// indirect one is in the branch table too.
    pub(super) bodies: HashMap<(Address, Way), Offset>,
    pub(super) bundles: Vec<Bundle>,
    pub breakpoints: HashSet<Address>,
    /// Where in [`layout::SIEVES`] each breakpoint is weighed.
    pub sieves: HashMap<Address, u32>,
    pub coverage: RefCell<Coverage>,
    pub touch_shared_memory: HashSet<Address>,
    pub write_busy_page: HashSet<Address>,
    pub live_views: RangeMap<Live>,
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

    fn sieve(&self, pc: Address) -> Option<u64> {
        self.sieves.get(&pc).map(|&offset| layout::SIEVES.start.0 + u64::from(offset))
    }

    fn coverage_mark(&self, block: Span) -> u64 {
        self.coverage.borrow_mut().mark_of(block)
    }

    fn touches_shared_memory(&self, pc: Address) -> bool {
        self.touch_shared_memory.contains(&pc)
    }

    fn writes_busy_page(&self, pc: Address) -> bool {
        self.write_busy_page.contains(&pc)
    }

    fn live_address(&self, pc: Address) -> Option<u64> {
        self.live_views.at(pc).map(|(_, live)| live.0)
    }
}

/// A program with no probes and no other units.
pub struct Bare;

impl Program for Bare {}
