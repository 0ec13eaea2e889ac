//! The virtual CPU: the running thread's registers, and the ways to make it go on.

mod bundles;
mod parking;
mod portable;
mod probes;
mod run;
mod shared_pages;

use alloc::vec::Vec;
use core::arch::x86_64::__cpuid;
use core::ptr;

use backspool_trace_format::{Address, Gpr, Position, Protection, Registers, Span, Ticks};
use backspool_translator::abi::{self, Reason};
use backspool_translator::{Accesses, Analyser, Input, Options};

pub use self::parking::{Parked, Resting};
pub use self::shared_pages::Live;
use crate::address_space::AddressSpace;
use crate::code_cache::{CodeCache, UNIT_INSTRUCTIONS};
use crate::estimates::Estimates;
use crate::extended::{Extended, SegmentBases};
use crate::faults::{self, Fault};
use crate::range_map::RangeMap;
use crate::survey::Stores;
use crate::switch::{LIVE_FLAGS, Slots};
use crate::watches::Watches;
use crate::{layout, startup, sys};

/// The trap flag, which the runtime acts out.
pub(crate) const TRAP_FLAG: u64 = 1 << 8;
/// The ID and alignment-check flags, which programs toggle to identify the CPU. They do nothing.
const INERT_FLAGS: u64 = 1 << 21 | 1 << 18;
/// The interrupt flag and the bit that is always set.
pub(crate) const FIXED_FLAGS: u64 = 0x202;
/// No instruction is longer.
pub(crate) const LONGEST_INSTRUCTION: usize = 15;

/// What a machine is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A budget may be overrun by a few returns, and shared memory is hidden.
    Record,
    /// As `Record`, with one instruction to a unit and no chaining.
    RecordPlainly,
    /// A budget is exact, and shared memory is like any other.
    Replay,
}

/// Why the machine stopped. Unless it says otherwise, the instruction at the pc has not begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It went as far as it was asked to.
    Arrived,
    /// The pc is at a `syscall`. [`Machine::finish_syscall`] retires it.
    Syscall,
    /// The pc is at an instruction that reads the machine. [`Machine::finish_input`] retires it.
    Input(Input),
    /// The pc is just past an x87 instruction that CPUs round differently: see
    /// [`Machine::x87_result`]. Only in a recording.
    Inexact,
    /// The pc has a breakpoint. Running again goes past it.
    Breakpoint,
    /// The instruction uses watched memory: see [`Machine::accesses`]. Running again performs it.
    Watch,
    /// The instruction raised an exception. After a trap such as `int3` the pc is past it.
    Fault(Fault),
    /// As a `Fault` for an undefined instruction, at one that works natively.
    Unsupported(Fault),
    /// The instruction lies in hidden shared memory or uses some. Only in a recording.
    Shared,
}

/// A probe that has been reported, and must not be again.
#[derive(Clone, Copy)]
struct PassedProbe {
    position: Position,
    reason: Reason,
    /// The host address just after it, and the cache's generation.
    resume: Option<(u64, u64)>,
}

/// Where a budget ran out or a system call was made. Going on from there spares a look-up, or a
/// new unit for the rest of the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Pause {
    pc: Address,
    flags: u64,
    generation: u64,
    host: u64,
}

/// The one CPU of an image. Whichever host thread calls it is the guest thread that runs.
pub struct Machine {
    /// The guest's memory.
    pub memory: AddressSpace,
    /// The next instruction.
    pub pc: Address,
    /// `rflags`.
    pub flags: u64,
    /// Ticks so far.
    pub ticks: Ticks,
    mode: Mode,
    pub(crate) cache: CodeCache,
    pub(crate) estimates: Estimates,
    analyser: Analyser,
    bases: SegmentBases,
    watches: Watches,
    /// The marks of the survey that is going on.
    stores: Option<Stores>,
    passed: Option<PassedProbe>,
    /// The entries in use of the tables of shared pages.
    located_pages: Vec<u16>,
    /// The pages of shared memory that code has been translated from.
    shared_code: RangeMap<()>,
    pause: Option<Pause>,
    /// The instruction of the last [`Exit::Input`], and its length.
    pub(crate) input: Option<(Input, u64)>,
}

fn is_amd() -> bool {
    __cpuid(0).ebx.to_le_bytes() == *b"Auth"
}

impl Machine {
    /// Maps the code cache, and takes over the signals of faults.
    ///
    /// # Safety
    /// There may be only one, in the host binary. Guest code then runs in this process and can write
    /// any of its memory.
    pub unsafe fn new(mode: Mode) -> sys::Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Self::tuned(mode, is_amd()) }
    }

    /// As [`Self::new`], with a choice of [`Options::fast_loop`].
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn tuned(mode: Mode, fast_loop: bool) -> sys::Result<Self> {
        let plain = mode == Mode::RecordPlainly;
        let options = Options {
            fast_loop,
            chain: !plain,
            exact_budget: mode == Mode::Replay,
            ..Options::default()
        };
        // SAFETY: passed on to the caller.
        let cache = unsafe { CodeCache::new(options, if plain { 1 } else { UNIT_INSTRUCTIONS })? };
        for signal in faults::SIGNALS {
            faults::catch(signal, 0)?;
        }
        if mode == Mode::Replay && startup::is_host() {
            // SAFETY: all that the host has there is the vDSO, which a replay does not use.
            let _ = unsafe {
                sys::unmap(Span::between(layout::RUNTIME.end(), layout::HOST_STACK.start))
            };
        }
        Ok(Self {
            memory: AddressSpace::new(mode != Mode::Replay),
            pc: Address(0),
            flags: FIXED_FLAGS,
            ticks: Ticks(0),
            mode,
            cache,
            estimates: Estimates::default(),
            analyser: Analyser::default(),
            bases: SegmentBases::new(),
            watches: Watches::default(),
            stores: None,
            passed: None,
            located_pages: Vec::new(),
            shared_code: RangeMap::default(),
            pause: None,
            input: None,
        })
    }

    /// One of the fixed slots or tables.
    pub(crate) fn fixed<T>(&mut self, address: u64) -> &mut T {
        // SAFETY: `new` mapped them, callers name the type that is there, and translated code runs
        // only while the machine is borrowed for that.
        unsafe { &mut *ptr::with_exposed_provenance_mut(address as usize) }
    }

    fn slots(&mut self) -> &mut Slots {
        self.fixed(abi::RUNTIME_SLOTS)
    }

    fn vectors(&self) -> &[[u8; 16]; 16] {
        // SAFETY: as for `fixed`.
        unsafe { &(*ptr::with_exposed_provenance::<Slots>(abi::RUNTIME_SLOTS as usize)).vectors }
    }

    /// The general registers.
    pub fn general(&self) -> &[u64; 16] {
        // SAFETY: as for `fixed`.
        unsafe { &*ptr::with_exposed_provenance(abi::GENERAL as usize) }
    }

    /// The general registers.
    pub fn general_mut(&mut self) -> &mut [u64; 16] {
        self.fixed(abi::GENERAL)
    }

    /// Chooses whether a budget stops a run at exactly its last tick, or may be overrun as in a
    /// recording, which is quicker. A change drops all translated code.
    pub fn set_exact_budget(&mut self, exact_budget: bool) {
        self.cache.set_options(Options { exact_budget, ..self.cache.options() });
    }

    /// The bytes of the instruction at `address`, if it can be fetched and cannot be overwritten.
    pub fn fixed_instruction(&self, address: Address) -> Option<[u8; LONGEST_INSTRUCTION]> {
        let mut code = [0; LONGEST_INSTRUCTION];
        let (span, _) = self.memory.unchanged_code(address)?;
        let is_inside = span.end().0 - address.0 >= code.len() as u64;
        (is_inside && self.memory.read(address, &mut code) == code.len()).then_some(code)
    }

    /// Where the image stands.
    pub fn position(&self) -> Position {
        Position { ticks: self.ticks, pc: self.pc }
    }

    /// Counts a tick that no instruction did, as for a thread switch.
    pub fn tick(&mut self) {
        self.ticks.0 = self.ticks.0.wrapping_add(1);
    }

    /// The bases of FS and GS.
    pub fn segment_bases(&self) -> [u64; 2] {
        self.bases.get()
    }

    /// Sets the base of FS.
    pub fn set_fs_base(&mut self, base: u64) {
        self.bases.set([base, self.bases.get()[1]]);
    }

    /// Sets the base of GS.
    pub fn set_gs_base(&mut self, base: u64) {
        self.bases.set([self.bases.get()[0], base]);
    }

    pub(crate) fn extended(&self) -> Extended {
        Extended::save(self.vectors())
    }

    pub(crate) fn set_extended(&mut self, state: Extended) {
        state.load(&mut self.slots().vectors);
    }

    /// Sets the flags that a program can change.
    pub(crate) fn set_flags(&mut self, flags: u64) {
        self.flags = flags & (LIVE_FLAGS | TRAP_FLAG | INERT_FLAGS) | FIXED_FLAGS;
    }

    fn integer_registers(&self) -> Registers {
        let [fs_base, gs_base] = self.bases.get();
        let (general, extended) = (*self.general(), Vec::new());
        Registers { general, pc: self.pc, flags: self.flags, fs_base, gs_base, extended }
    }

    /// Every register of the running thread.
    pub fn registers(&self) -> Registers {
        Registers { extended: self.extended().to_vec(), ..self.integer_registers() }
    }

    /// Replaces every register of the running thread.
    pub fn load_registers(&mut self, registers: &Registers) {
        *self.general_mut() = registers.general;
        self.pc = registers.pc;
        self.set_flags(registers.flags);
        self.bases.set([registers.fs_base, registers.gs_base]);
        self.set_extended(Extended::from_bytes(&registers.extended));
    }

    /// Retires the `syscall` at the pc.
    pub fn finish_syscall(&mut self, result: i64) {
        self.pc = self.pc + 2;
        self[Gpr::Rax] = result as u64;
        self[Gpr::Rcx] = self.pc.0;
        self[Gpr::R11] = self.flags;
        self.tick();
    }

    /// What the instruction at the pc would touch. `None` if it cannot be fetched.
    pub fn accesses(&mut self) -> Option<&Accesses> {
        let mut code = [0; LONGEST_INSTRUCTION];
        let length = self.fetch(&mut code);
        self.accesses_of(&code[..length])
    }

    /// What the instruction in `code` would touch, if it were at the pc.
    pub fn accesses_of(&mut self, code: &[u8]) -> Option<&Accesses> {
        let (registers, vectors) = (self.integer_registers(), *self.vectors());
        self.analyser.analyse(code, &registers, &|number| Extended::save(&vectors).vector(number))
    }

    /// Reads the code at the pc, as far as it is executable and either private or in one view.
    fn fetch(&self, code: &mut [u8]) -> usize {
        let mut span = Span::new(self.pc, code.len() as u64);
        let view = self.cache.directory.live_views.at(self.pc);
        span.length = view.map_or(span.length, |(view, _)| view.length.min(span.length));
        let length = self.memory.regions().leading(span, |region| {
            region.protection.allows(Protection::EXECUTE)
                && self.memory.is_hidden(region) == view.is_some()
        });
        let source = view.map_or(self.pc.0, |(_, live)| live.0 + layout::LIVE_TO_SEEN);
        // SAFETY: it writes only within `code`.
        unsafe { faults::copy(sys::output(code), source, length) as usize }
    }
}

impl core::ops::Index<Gpr> for Machine {
    type Output = u64;

    fn index(&self, register: Gpr) -> &u64 {
        &self.general()[register as usize]
    }
}

impl core::ops::IndexMut<Gpr> for Machine {
    fn index_mut(&mut self, register: Gpr) -> &mut u64 {
        &mut self.general_mut()[register as usize]
    }
}
