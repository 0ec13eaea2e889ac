//! Translated code: where it is put, how it is found and linked, and how it is dropped.
//!
//! Units are only ever appended. One is dropped by patching its ways in, so nothing has to track
//! who branches to it, and its space comes back when the full cache is flushed. No thread is ever
//! inside a unit meanwhile: all but the running one have left translated code.

use alloc::borrow::ToOwned;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ptr;

use backspool_trace_format::{Address, PAGE_SIZE, Span};
use backspool_translator::{Entry, Options, Program, Request, Routines, Spot, Translator, abi};
use hashbrown::{HashMap, HashSet};
use linux_raw_sys::general::{
    MAP_ANONYMOUS, MAP_NORESERVE, MAP_POPULATE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE,
};

use crate::{layout, switch, sys};

const BASE: u64 = layout::CODE_CACHE.start.0;
/// The shared routines come first, then room for one temporary unit.
const TEMPORARY_HOT: u64 = BASE + PAGE_SIZE;
const TEMPORARY_COLD: u64 = TEMPORARY_HOT + LARGEST_UNIT;
const HOT_START: u64 = TEMPORARY_COLD + LARGEST_UNIT;
const COLD_START: u64 = BASE + (192 << 20);
const COLD_END: u64 = layout::CODE_CACHE.end().0;
const LARGEST_UNIT: u64 = 64 << 10;

/// How a cached unit is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Way {
    Direct,
    Indirect,
    Redirected,
}

/// Host addresses are offsets from the start of the cache.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Unit {
    pc: Address,
    start: u32,
    body: u32,
    table_entry: u32,
    next_in_chain: u32,
    first_spot: u32,
    guest_length: u16,
    way: Way,
    is_live: bool,
}

impl Unit {
    fn span(&self) -> Span {
        Span::new(self.pc, self.guest_length.into())
    }
}

/// What the translator asks about.
#[derive(Default)]
pub struct Directory {
    bodies: HashMap<(Address, Way), u32>,
    pub breakpoints: HashSet<Address>,
    pub touch_shared_memory: HashSet<Address>,
}

impl Program for Directory {
    fn body(&self, pc: Address) -> Option<u64> {
        self.bodies.get(&(pc, Way::Direct)).map(|&body| host(body))
    }

    fn has_breakpoint(&self, pc: Address) -> bool {
        self.breakpoints.contains(&pc)
    }

    fn touches_shared_memory(&self, pc: Address) -> bool {
        self.touch_shared_memory.contains(&pc)
    }
}

/// A program with no probes and no other units.
struct Bare;

impl Program for Bare {
    fn body(&self, _: Address) -> Option<u64> {
        None
    }

    fn has_breakpoint(&self, _: Address) -> bool {
        false
    }

    fn touches_shared_memory(&self, _: Address) -> bool {
        false
    }
}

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
    units: Vec<Unit>,
    spots: Vec<Spot>,
    /// The units that depend on each page. It is brought up to date only to drop some.
    by_page: BTreeMap<Address, Vec<u32>>,
    indexed_units: usize,
    hot: u64,
    cold: u64,
    temporary: (Address, Vec<Spot>),
    /// Changes whenever a host address that was handed out may have become invalid.
    pub generation: u64,
}

const fn host(offset: u32) -> u64 {
    BASE + offset as u64
}

const fn offset(host: u64) -> u32 {
    host.wrapping_sub(BASE) as u32
}

/// The host address whose low half translated code left in [`abi::SITE`].
pub const fn site_address(low: u32) -> u64 {
    host(low.wrapping_sub(BASE as u32))
}

fn write_code(address: u64, code: &[u8]) {
    assert!(address >= BASE && address + code.len() as u64 <= COLD_END);
    let to = ptr::with_exposed_provenance_mut(address as usize);
    // SAFETY: the cache is mapped for as long as a `CodeCache` exists, and holds no Rust value.
    unsafe { ptr::copy_nonoverlapping(code.as_ptr(), to, code.len()) };
}

/// Points the 32-bit displacement at `site` to `target`.
pub fn link(site: u64, target: u64) {
    write_code(site, &(target.wrapping_sub(site + 4) as u32).to_le_bytes());
}

fn write_jump(address: u64, target: u64) {
    write_code(address, &[0xe9]);
    link(address + 1, target);
}

/// Whether `host` is in a unit that the next temporary one will overwrite.
pub fn is_temporary(host: u64) -> bool {
    host < HOT_START
}

impl CodeCache {
    /// Maps the cache and the tables.
    ///
    /// # Safety
    /// There may be only one.
    pub unsafe fn new(options: Options, max_instructions: usize) -> sys::Result<Self> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        let tables = Span::between(Address(abi::BRANCH_TABLE), layout::TABLES.end());
        // SAFETY: these zones are set aside for this.
        unsafe {
            sys::map_at(layout::CODE_CACHE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0)?;
            sys::map_zeros(Span::between(layout::TABLES.start, tables.start), 0)?;
            sys::map_zeros(tables, MAP_POPULATE)?;
            ptr::with_exposed_provenance_mut::<u64>(abi::LEAVE as usize)
                .write(switch::leave_routine());
        }
        let mut translator = Translator::default();
        let (routines, code) = translator.routines(BASE);
        write_code(BASE, code);
        let mut cache = Self {
            translator,
            routines,
            options,
            max_instructions,
            directory: Directory::default(),
            units: Vec::new(),
            spots: Vec::new(),
            by_page: BTreeMap::new(),
            indexed_units: 0,
            hot: HOT_START,
            cold: COLD_START,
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
        self.units.clear();
        self.spots.clear();
        self.by_page.clear();
        (self.indexed_units, self.hot, self.cold) = (0, HOT_START, COLD_START);
        self.generation += 1;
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
    pub fn find(&self, pc: Address, way: Way) -> Option<u64> {
        self.directory.bodies.get(&(pc, way)).map(|&body| host(body))
    }

    fn make_room(&mut self) -> bool {
        let is_full = self.hot + LARGEST_UNIT > COLD_START || self.cold + LARGEST_UNIT > COLD_END;
        if is_full {
            self.flush();
        }
        is_full
    }

    /// Translates and keeps a unit. Returns its body, and the guest bytes that it depends on.
    pub fn translate(&mut self, pc: Address, way: Way, code: &[u8]) -> Option<(u64, Span)> {
        self.make_room();
        let next_in_chain = if way == Way::Indirect { *self.chain_head(pc) } else { BASE };
        let mut request = Request {
            pc,
            code,
            entry: if way == Way::Indirect {
                Entry::Indirect(next_in_chain)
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
        let unit = Unit {
            pc,
            start: offset(self.hot),
            body: offset(translation.body),
            table_entry: offset(translation.table_entry),
            next_in_chain: offset(next_in_chain),
            first_spot: self.spots.len() as u32,
            guest_length: translation.guest_length as u16,
            way,
            is_live: true,
        };
        self.hot += translation.hot.len() as u64;
        self.cold += translation.cold.len() as u64;
        self.spots.extend_from_slice(translation.spots);
        self.units.push(unit);
        self.directory.bodies.insert((pc, way), unit.body);
        if way == Way::Indirect {
            *self.chain_head(pc) = host(unit.table_entry);
        }
        Some((host(unit.body), unit.span()))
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

    fn spots_of(&self, index: usize) -> &[Spot] {
        let end =
            self.units.get(index + 1).map_or(self.spots.len(), |next| next.first_spot as usize);
        &self.spots[self.units[index].first_spot as usize..end]
    }

    /// The guest instruction that faulted at this host address, and how to recover its state.
    pub fn explain(&self, address: u64) -> Option<(Address, backspool_translator::Fault)> {
        let (pc, start, spots) = if is_temporary(address) {
            (self.temporary.0, TEMPORARY_HOT, &self.temporary.1[..])
        } else {
            let index =
                self.units.partition_point(|unit| host(unit.start) <= address).checked_sub(1)?;
            (self.units[index].pc, host(self.units[index].start), self.spots_of(index))
        };
        let fault = Spot::explain(spots, address.checked_sub(start)?)?;
        Some((pc + fault.guest_offset, fault))
    }

    /// The guest code that the live units were made from.
    pub fn translated_spans(&self) -> impl Iterator<Item = Span> {
        self.units.iter().filter(|unit| unit.is_live).map(Unit::span)
    }

    /// Drops the units that depend on any byte of `span`.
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
                if unit.is_live && unit.span().intersection(span).is_some() {
                    unit.is_live = false;
                    dropped.push(index as usize);
                }
                unit.is_live
            });
        }
        for index in dropped {
            if self.make_room() {
                return;
            }
            self.close_entries(index);
        }
    }

    fn close_entries(&mut self, index: usize) {
        let unit = self.units[index];
        self.generation += 1;
        self.directory.bodies.remove(&(unit.pc, unit.way));
        for landing in self.spots_of(index).iter().filter_map(|spot| spot.landing()) {
            write_jump(host(unit.start) + landing, self.routines.return_miss);
        }
        match unit.way {
            Way::Direct => {
                let stub = self.translator.replacement(self.cold, unit.pc, host(unit.body));
                write_code(self.cold, stub);
                write_jump(host(unit.body), self.cold);
                self.cold += stub.len() as u64;
            }
            Way::Indirect => {
                write_jump(host(unit.table_entry), host(unit.next_in_chain));
                if *self.chain_head(unit.pc) == host(unit.table_entry) {
                    *self.chain_head(unit.pc) = host(unit.next_in_chain);
                }
            }
            Way::Redirected => {}
        }
    }
}
