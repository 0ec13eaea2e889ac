//! Translates one unit.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Gpr, Span};
use iced_x86::{Encoder, InstructionInfoFactory};

use crate::abi::{self, Reason};
use crate::assembler::{Assembler, Memory, RSP, Register, SCRATCH};
use crate::budget::{self, Test};
use crate::select::{self, Kind, Selected};

/// How a unit is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// At its body, or by a call [`CALL_PROLOGUE`](abi::CALL_PROLOGUE) bytes before.
    Direct,
    /// Also through the [branch table](abi::BRANCH_TABLE), by an entry that checks the target and
    /// ticks. Other targets go on to this host address.
    Indirect(u64),
    /// At its body, with the memory operand of its one instruction at [`OPERAND`](abi::OPERAND).
    Redirected,
}

/// Choices that change speed and probes, and never a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Whether units may branch to each other. If not, each leaves at its first tick or sooner.
    pub chain: bool,
    /// Whether returns test the budget too, so that it stops a run at exactly its last tick.
    pub exact_budget: bool,
    /// Whether the CPU runs `loop` as fast as any branch, as AMD's do.
    pub fast_loop: bool,
    /// Whether stores go through the [watch filter](abi::WATCH_FILTER).
    pub watch_writes: bool,
    /// Whether watched pages are read-only, so that stores which would fault there need no filter.
    pub watches_are_guarded: bool,
    /// A guarded page that is also mapped at [`BYPASS`](abi::BYPASS).
    pub busy_page: Option<Address>,
    /// Whether loads go through the filter.
    pub watch_reads: bool,
    /// Whether blocks and stores leave marks. Nothing can be watched meanwhile.
    pub survey: bool,
}

/// What the translator asks about the code around a unit.
pub trait Program {
    /// The body of the [`Entry::Direct`] unit at `pc`, if there is one.
    fn body(&self, _pc: Address) -> Option<u64> {
        None
    }

    /// Whether the instruction at `pc` has a breakpoint.
    fn has_breakpoint(&self, _pc: Address) -> bool {
        false
    }

    /// Host code that weighs the breakpoint at `pc`, if it has any. It keeps the guest's state, and
    /// jumps to the address in r10 to stop, or [`SIEVE_SKIP`](abi::SIEVE_SKIP) bytes further.
    fn sieve(&self, _pc: Address) -> Option<u64> {
        None
    }

    /// The byte that a survey sets when the instructions that start in `block` run.
    fn coverage_mark(&self, _block: Span) -> u64 {
        unreachable!("this program is never surveyed")
    }

    /// Whether the instruction at `pc` has been seen to touch shared memory.
    fn touches_shared_memory(&self, _pc: Address) -> bool {
        false
    }

    /// Whether the instruction at `pc` has been seen to write the [busy page](Options::busy_page).
    fn writes_busy_page(&self, _pc: Address) -> bool {
        false
    }

    /// Where the code at `pc` really is, if it lies in shared memory.
    fn live_address(&self, _pc: Address) -> Option<u64> {
        None
    }
}

/// The addresses of the code that all units share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Routines {
    /// Ends every chain of the branch table.
    pub branch_miss: u64,
    /// Fills the return table, and takes returns that came to the wrong landing.
    pub return_miss: u64,
    /// As `return_miss`, for a landing that has already popped the return address.
    pub(crate) popped_return_miss: u64,
}

/// One unit to translate.
pub struct Request<'a> {
    /// Its first instruction.
    pub pc: Address,
    /// The guest's code from there on: no more than 32 KiB.
    pub code: &'a [u8],
    /// How it is entered.
    pub entry: Entry,
    /// How it is translated.
    pub options: Options,
    /// At least one, and no more than 256.
    pub max_instructions: usize,
    /// It holds no instruction at or above this address, but for its first.
    pub stop_before: Option<Address>,
    /// Where its main code will be.
    pub hot: u64,
    /// Where its rarely run code will be, within 2 GiB of the rest.
    pub cold: u64,
}

/// Ties a stretch of host code to the guest instruction whose faults it raises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Spot {
    /// Where the stretch starts in the unit's hot code. It ends at the next spot.
    pub(crate) host: u16,
    pub(crate) guest: u16,
    /// Not zero if the stretch is instructions of unchanged length, one after the other.
    pub(crate) copied: u8,
    /// One if r11 holds the guest's value, or [`Self::RAX_PARKED`].
    pub(crate) parked: u8,
    /// One more than the number of the borrowed register, or zero.
    pub(crate) borrowed: u8,
    /// Not zero if the stretch starts with a landing.
    pub(crate) landing: u8,
}

/// How to get the guest's state from the host's at a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The faulting instruction, from the unit's first.
    pub guest_offset: u64,
    /// Whether the tick counter is in its [slot](abi::COUNTER) rather than r11.
    pub counter_parked: bool,
    /// Whether rax is in [`ATOMIC_RAX`](abi::ATOMIC_RAX).
    pub rax_parked: bool,
    /// A register whose value is in [`BORROWED`](abi::BORROWED).
    pub borrowed: Option<Gpr>,
}

impl Spot {
    pub(crate) const RAX_PARKED: u8 = 2;

    /// Explains a fault at `host_offset` in the unit that has these spots.
    pub fn explain(spots: &[Self], host_offset: u64) -> Option<Fault> {
        let after = spots.partition_point(|spot| u64::from(spot.host) <= host_offset);
        let spot = spots[..after].last()?;
        let into_copy = if spot.copied == 0 { 0 } else { host_offset - u64::from(spot.host) };
        Some(Fault {
            guest_offset: u64::from(spot.guest) + into_copy,
            counter_parked: spot.parked == 1,
            rax_parked: spot.parked == Self::RAX_PARKED,
            borrowed: spot.borrowed.checked_sub(1).map(|number| Gpr::ALL[usize::from(number)]),
        })
    }

    /// The offset of the landing here, which a dead unit must point at [`Routines::return_miss`].
    pub fn landing(self) -> Option<u64> {
        (self.landing != 0).then_some(self.host.into())
    }
}

/// A translated unit. Its code is valid at the addresses of the request.
pub struct Translation<'a> {
    /// The main code.
    pub hot: &'a [u8],
    /// The rarely run code.
    pub cold: &'a [u8],
    /// The address for the branch table, for an [`Entry::Indirect`].
    pub table_entry: u64,
    /// Where it starts to run. A dead unit may have the five bytes there replaced by a jump.
    pub body: u64,
    /// How many guest bytes it depends on.
    pub guest_length: u64,
    /// What explains its faults.
    pub spots: &'a [Spot],
}

/// Translates units, and keeps its buffers between them.
#[derive(Default)]
pub struct Translator {
    /// Whether `rcpps` and its kin are left to the runtime.
    pub emulates_estimates: bool,
    selected: Vec<Selected>,
    state: State,
}

/// The part of a [`Translator`] that emitting changes.
#[derive(Default)]
pub(crate) struct State {
    pub hot: Assembler,
    pub cold: Assembler,
    pub spots: Vec<Spot>,
    /// Displacements in the hot code that go to a later instruction, and its index.
    pub forward_branches: Vec<(usize, usize)>,
    /// The displacement of a jump that has read an indirect branch's target from shared memory.
    pub shared_target: Option<usize>,
    /// The guest register whose value the scratch register is known to hold.
    pub scratch_holds: Option<Register>,
    /// The unit's last jump to [`Routines::popped_return_miss`], which later landings may share.
    pub return_miss_island: u64,
    /// The features that every way to here has noted, and those that the unit notes at its start.
    pub noted_features: u64,
    pub entry_features: u64,
    pub routines: Routines,
    // iced builds its tables on first use, which a warm start never needs.
    pub encoder: Option<Encoder>,
    pub factory: Option<InstructionInfoFactory>,
}

/// One unit while it is emitted.
pub(crate) struct Emitter<'a> {
    pub request: &'a Request<'a>,
    pub program: &'a dyn Program,
    pub unit: &'a mut [Selected],
    pub out: &'a mut State,
}

impl Translator {
    /// Emits the shared routines for `origin`. It must be called before anything is translated.
    pub fn routines(&mut self, origin: u64) -> (Routines, &[u8]) {
        self.state.hot.restart(origin);
        self.state.routines = crate::control::emit_routines(&mut self.state.hot);
        (self.state.routines, &self.state.hot.code)
    }

    /// Code for `origin` that stands in for a dead unit at `pc`, whose `body` will jump to it.
    pub fn replacement(&mut self, origin: u64, pc: Address, body: u64) -> &[u8] {
        self.state.cold.restart(origin);
        leave(&mut self.state.cold, Reason::Link, pc, Some(body + 1));
        &self.state.cold.code
    }

    /// Translates a unit. Returns `None` if the code ends inside the first instruction.
    pub fn translate(
        &mut self,
        request: &Request<'_>,
        program: &dyn Program,
    ) -> Option<Translation<'_>> {
        select::select(request, program, self.emulates_estimates, &mut self.selected);
        let last = &self.selected.last()?.instruction;
        let guest_length = last.next_ip().wrapping_sub(request.pc.0).max(1);
        let out = &mut self.state;
        out.hot.restart(request.hot);
        out.cold.restart(request.cold);
        out.spots.clear();
        out.forward_branches.clear();
        (out.scratch_holds, out.return_miss_island, out.noted_features) = (None, 0, 0);
        let (table_entry, body) =
            Emitter { request, program, unit: &mut self.selected, out }.emit();
        let State { hot, cold, spots, .. } = &self.state;
        Some(Translation {
            hot: &hot.code,
            cold: &cold.code,
            table_entry,
            body,
            guest_length,
            spots,
        })
    }
}

/// Emits code that leaves for the runtime.
pub(crate) fn leave(code: &mut Assembler, reason: Reason, pc: Address, site: Option<u64>) {
    if let Some(site) = site {
        code.store_u32(Memory::slot(abi::SITE), site as u32);
    }
    code.constant(SCRATCH, reason.pack(pc));
    code.jump_through(Memory::slot(abi::LEAVE));
}

impl Emitter<'_> {
    fn emit(mut self) -> (u64, u64) {
        let mut table_entry = 0;
        let entry_tests = budget::plan(self.request, self.program, self.unit);
        if let Entry::Indirect(next_in_chain) = self.request.entry {
            table_entry = self.indirect_entry(next_in_chain, entry_tests);
        } else {
            self.align_entry(abi::CALL_PROLOGUE);
            self.out.hot.copy(RSP, SCRATCH);
        }
        let body = self.out.hot.here();
        let mut index = 0;
        let mut falls_through = true;
        while index < self.unit.len() {
            self.begin_instruction(index);
            if self.unit[index].test == Test::WithNextTick {
                self.compare_and_loop(index);
                index += 1;
            } else {
                self.instruction(index);
            }
            falls_through = match self.unit[index].kind {
                Kind::Plain | Kind::Conditional => true,
                Kind::Call | Kind::IndirectCall => self.request.options.chain,
                _ => false,
            };
            index += 1;
        }
        if falls_through {
            self.branch(&[0xe9], self.unit[index - 1].instruction.next_ip());
        }
        for &(site, target) in &self.out.forward_branches {
            self.out.hot.patch_displacement(site, self.unit[target].host);
        }
        (table_entry, body)
    }

    /// Pads so that the code after a prologue starts a fetch block.
    pub fn align_entry(&mut self, prologue: u64) {
        const INT3: u8 = 0xcc;
        while !(self.out.hot.here() + prologue).is_multiple_of(16) {
            self.out.hot.code.push(INT3);
        }
    }

    fn begin_instruction(&mut self, index: usize) {
        let is_join = self.unit[index].is_join;
        if !is_join {
            self.note_features(index);
        }
        let selected = &mut self.unit[index];
        let into_line = self.out.hot.here() % 64;
        if selected.is_loop_head && into_line >= 32 {
            self.out.hot.nops(64 - into_line as usize);
        }
        if selected.is_label {
            self.out.scratch_holds = None;
        }
        selected.host = self.out.hot.here();
        if is_join {
            self.note_features(index);
        }
        self.probes(index);
    }

    fn instruction(&mut self, index: usize) {
        let instruction = self.unit[index].instruction;
        let test = self.unit[index].test;
        match self.unit[index].kind {
            Kind::Plain if test == Test::Before => {
                self.test_budget_before(&instruction);
                self.plain(index);
            }
            Kind::Plain => self.plain(index),
            Kind::Jump if index + 1 < self.unit.len() => {}
            Kind::Jump => self.jump(&instruction, test),
            Kind::Conditional => self.conditional(&instruction, test),
            Kind::Call => self.call(&instruction, test),
            Kind::IndirectJump => self.indirect_jump(&instruction),
            Kind::IndirectCall => self.indirect_call(&instruction),
            Kind::Return => self.ret(&instruction),
            Kind::Inexact => self.inexact(index),
            Kind::Syscall => self.syscall(&instruction),
            Kind::Assist(assist) => self.leave_for_assist(&instruction, assist),
        }
    }

    /// Says that the code from here on belongs to the guest instruction at `pc`.
    pub fn spot(&mut self, pc: u64, mut spot: Spot) {
        spot.host = u16::try_from(self.out.hot.code.len()).expect("a unit is under 64 KiB");
        spot.guest = pc.wrapping_sub(self.request.pc.0) as u16;
        let continues_copy = self.out.spots.last().is_some_and(|last| {
            last.copied & spot.copied != 0 && spot.host - last.host == spot.guest - last.guest
        });
        if !continues_copy {
            self.out.spots.push(spot);
        }
    }
}
