//! Translated code: where it is put, how it is found and linked, and how it is dropped.
//!
//! Units are only ever appended. One is dropped by patching its ways in, so nothing has to track
//! who branches to it, and its space comes back when the full cache is flushed. No thread is ever
//! inside a unit meanwhile: all but the running one have left translated code.

mod bundle;
mod directory;
mod patch;
mod sharing;
mod unit;

use alloc::borrow::ToOwned;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ptr;

use backspool_trace_format::{Address, PAGE_SIZE, Span};
use backspool_translator::{
    Entry, Fault, Options, Program, Request, Routines, Spot, Translator, abi,
};
use linux_raw_sys::general::{
    MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_NORESERVE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE,
};

pub use self::bundle::{Source, Start, is_trusted_bundle};
use self::directory::{Bare, Directory};
use self::patch::write_jump;
pub use self::patch::{link, write_code};
use self::sharing::Sharing;
pub use self::unit::{Offset, Way};
use self::unit::{Unit, Units};
use crate::sys::{self, Sysno};
use crate::{layout, switch};

/// How many guest bytes one unit may cover.
pub const CODE_WINDOW: usize = 1024;
/// How many instructions one unit may have.
pub const UNIT_INSTRUCTIONS: usize = 64;
/// Dead units may take this much room, or as much as the live ones, before the cache starts afresh.
const TOLERATED_WASTE: u64 = 8 << 20;
const LARGEST_UNIT: u64 = 64 << 10;
/// After the bundles come the shared routines, then room for one temporary unit.
const ROUTINES: u64 = layout::BUNDLES.end().0;
const TEMPORARY_HOT: u64 = ROUTINES + PAGE_SIZE;
const TEMPORARY_COLD: u64 = TEMPORARY_HOT + LARGEST_UNIT;
const HOT_START: u64 = TEMPORARY_COLD + LARGEST_UNIT;
const COLD_START: u64 = ROUTINES + (192 << 20);
const COLD_END: u64 = layout::SIEVES.start.0;

/// How far a temporary unit may run.
#[derive(Clone, Copy)]
pub enum Reach {
    /// One instruction, with no probes.
    OneInstruction,
    /// To the next tick, or until the pc is at least this.
    Before(Address),
}

pub struct CodeCache {
    translator: Translator,
    routines: Routines,
    options: Options,
    max_instructions: usize,
    pub directory: Directory,
    pub sharing: Sharing,
    units: Vec<Unit>,
    spots: Vec<Spot>,
    /// The units that depend on each page. It is brought up to date only to drop some.
    by_page: BTreeMap<Address, Vec<u32>>,
    indexed_units: usize,
    hot: u64,
    cold: u64,
    /// How much of the hot code is dead.
    waste: u64,
    temporary: (Address, Vec<Spot>),
    /// Changes whenever a host address that was handed out may have become invalid.
    pub generation: u64,
}

/// Whether `host` is in a unit that the next temporary one will overwrite.
pub fn is_temporary(host: u64) -> bool {
    (TEMPORARY_HOT..HOT_START).contains(&host)
}

impl CodeCache {
    /// Maps the cache and the tables.
    ///
    /// # Safety
    /// There may be only one.
    pub unsafe fn new(options: Options, max_instructions: usize) -> sys::Result<Self> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: these zones are set aside for this.
        unsafe {
            sys::map_at(
                Span::between(Address(ROUTINES), layout::CODE_CACHE.end()),
                PROT_READ | PROT_WRITE | PROT_EXEC,
                flags,
                -1,
                0,
            )?;
            sys::map_zeros(layout::TABLES, 0)?;
            // Where one can be had, a huge page is four times as quick to get as the small ones.
            let Span { start, length } = layout::TABLES;
            let _ = sys::call(Sysno::madvise, [start.0, length, MADV_HUGEPAGE.into()]);
            ptr::with_exposed_provenance_mut::<u64>(abi::LEAVE as usize)
                .write(switch::leave_routine());
        }
        let mut translator = Translator::default();
        let (routines, code) = translator.routines(ROUTINES);
        write_code(ROUTINES, code);
        let mut cache = Self {
            translator,
            routines,
            options,
            max_instructions,
            directory: Directory::default(),
            sharing: Sharing::default(),
            units: Vec::new(),
            spots: Vec::new(),
            by_page: BTreeMap::new(),
            indexed_units: 0,
            hot: HOT_START,
            cold: COLD_START,
            waste: 0,
            temporary: Default::default(),
            generation: 0,
        };
        cache.flush();
        Ok(cache)
    }

    fn table(&mut self, address: u64) -> &mut [u64; abi::TABLE_ENTRIES] {
        // SAFETY: `new` mapped the tables, and translated code is not running.
        unsafe { &mut *ptr::with_exposed_provenance_mut(address as usize) }
    }

    fn chain_head(&mut self, pc: Address) -> &mut u64 {
        &mut self.table(abi::BRANCH_TABLE)[usize::from(pc.0 as u16)]
    }

    /// Drops every unit.
    pub fn flush(&mut self) {
        let Routines { branch_miss, return_miss, .. } = self.routines;
        self.table(abi::BRANCH_TABLE).fill(branch_miss);
        self.table(abi::RETURN_TABLE).fill(return_miss);
        self.directory.bodies.clear();
        self.directory.bundles.clear();
        self.sharing.sources.clear();
        self.sharing.reported = 0;
        self.waste = 0;
        self.units.clear();
        self.spots.clear();
        self.by_page.clear();
        (self.indexed_units, self.hot, self.cold) = (0, HOT_START, COLD_START);
        self.generation += 1;
    }

    pub fn emulate_estimates(&mut self) {
        self.translator.emulates_estimates = true;
        self.flush();
    }

    pub fn options(&self) -> Options {
        self.options
    }

    pub fn set_options(&mut self, options: Options) {
        if options != self.options {
            self.options = options;
            self.flush();
        }
    }

    /// The body of the unit at `pc`.
    #[inline]
    pub fn find(&self, pc: Address, way: Way) -> Option<u64> {
        self.directory.bodies.get(&(pc, way)).map(|body| body.host())
    }

    fn make_room(&mut self) -> bool {
        let is_wasteful = self.waste > TOLERATED_WASTE.max((self.hot - HOT_START) / 2);
        let is_full = is_wasteful
            || self.hot + LARGEST_UNIT > COLD_START
            || self.cold + LARGEST_UNIT > COLD_END;
        if is_full {
            self.flush();
        }
        is_full
    }

    /// Translates and keeps a unit. Returns its body, and the guest bytes that it depends on.
    pub fn translate(&mut self, pc: Address, way: Way, code: &[u8]) -> Option<(u64, Span)> {
        self.make_room();
        let mut request = Request {
            pc,
            code,
            entry: if way == Way::Indirect {
                Entry::Indirect(self.routines.branch_miss)
            } else {
                Entry::Direct
            },
            options: self.options,
            max_instructions: self.max_instructions,
            stop_before: None,
            hot: self.hot,
            cold: self.cold,
        };
        let mut program: &dyn Program = &self.directory;
        if way == Way::Redirected {
            request.entry = Entry::Redirected;
            (request.options, request.max_instructions) = (Options::default(), 1);
            program = &Bare;
        }
        let translation = self.translator.translate(&request, program)?;
        write_code(self.hot, translation.hot);
        write_code(self.cold, translation.cold);
        let unit = Unit::new(pc, way, self.hot, self.spots.len(), &translation);
        self.hot += translation.hot.len() as u64;
        self.cold += translation.cold.len() as u64;
        self.spots.extend_from_slice(translation.spots);
        self.units.push(unit);
        self.publish(&unit);
        Some((unit.body.host(), unit.span()))
    }

    fn publish(&mut self, unit: &Unit) {
        self.directory.bodies.insert((unit.pc, unit.way), unit.body);
        if unit.way == Way::Indirect {
            let next = core::mem::replace(self.chain_head(unit.pc), unit.table_entry());
            patch::set_next_in_chain(unit.table_entry(), next);
        }
    }

    /// Translates a unit that is good for one run, and leaves at its first tick or sooner.
    pub fn translate_temporary(
        &mut self,
        pc: Address,
        reach: Reach,
        code: &[u8],
    ) -> Option<(u64, Span)> {
        let (program, options, max_instructions, stop_before): (&dyn Program, _, _, _) = match reach
        {
            Reach::OneInstruction => (&Bare, Options::default(), 1, None),
            Reach::Before(stop) => {
                let options = Options { chain: false, ..self.options };
                (&self.directory, options, self.max_instructions, Some(stop))
            }
        };
        let (entry, hot, cold) = (Entry::Direct, TEMPORARY_HOT, TEMPORARY_COLD);
        let request =
            Request { pc, code, entry, options, max_instructions, stop_before, hot, cold };
        let translation = self.translator.translate(&request, program)?;
        write_code(hot, translation.hot);
        write_code(cold, translation.cold);
        self.temporary.0 = pc;
        translation.spots.clone_into(&mut self.temporary.1);
        Some((translation.body, Span::new(pc, translation.guest_length)))
    }

    /// The units of a bundle, or else those that were translated here.
    fn units(&self, bundle: Option<usize>) -> Units<'_> {
        let own = Units { list: &self.units, spots: &self.spots };
        bundle.map_or(own, |number| self.directory.bundles[number].units())
    }

    /// The guest instruction that faulted at this host address, and how to recover its state.
    pub fn explain(&self, address: u64) -> Option<(Address, Fault)> {
        if is_temporary(address) {
            let fault = Spot::explain(&self.temporary.1, address - TEMPORARY_HOT)?;
            return Some((self.temporary.0 + fault.guest_offset, fault));
        }
        let mut bundles = self.directory.bundles.iter();
        self.units(bundles.position(|bundle| bundle.host.contains(Address(address))))
            .explain(address)
    }

    /// Drops the units that depend on any byte of `span`.
    #[inline(never)]
    pub fn invalidate(&mut self, span: Span) {
        for (index, unit) in self.units.iter().enumerate().skip(self.indexed_units) {
            let pages = unit.span().pages();
            for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize) {
                self.by_page.entry(Address(page)).or_default().push(index as u32);
            }
        }
        self.indexed_units = self.units.len();
        let mut dropped = Vec::new();
        for (_, indices) in self.by_page.range_mut(span.pages().start..span.end()) {
            indices.retain(|&index| {
                let unit = &mut self.units[index as usize];
                if unit.dies_with(span) {
                    dropped.push((None, index as usize));
                }
                unit.is_live()
            });
        }
        for (number, bundle) in self.directory.bundles.iter_mut().enumerate() {
            dropped.extend(bundle.kill(span).into_iter().map(|index| (Some(number), index)));
        }
        for (bundle, index) in dropped {
            if self.make_room() {
                return;
            }
            self.close_entries(bundle, index);
        }
    }

    fn close_entries(&mut self, bundle: Option<usize>, index: usize) {
        let unit = self.units(bundle).list[index];
        self.generation += 1;
        self.directory.bodies.remove(&(unit.pc, unit.way));
        if bundle.is_none() {
            let end = self.units.get(index + 1).map_or(self.hot, |next| next.start.host());
            self.waste += end - unit.start.host();
        }
        for landing in self.units(bundle).landings(index) {
            write_jump(landing, self.routines.return_miss);
        }
        match unit.way {
            Way::Direct => {
                let stub = self.translator.replacement(self.cold, unit.pc, unit.body.host());
                write_code(self.cold, stub);
                write_jump(unit.body.host(), self.cold);
                self.cold += stub.len() as u64;
            }
            Way::Indirect => {
                let entry = unit.table_entry();
                write_jump(entry, entry - abi::CHAIN_JUMP);
                if *self.chain_head(unit.pc) == entry {
                    *self.chain_head(unit.pc) = patch::next_in_chain(entry);
                }
            }
            Way::Redirected => {}
        }
    }
}
