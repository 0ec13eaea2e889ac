//! Code before an instruction that leaves for the runtime, which may resume just after it, or that
//! leaves a mark for a survey.
//!
//! A memory probe is a filter: it looks 16 bits of the address up in a table of bytes, and leaves
//! only on a match. The runtime then works out what the instruction really touches.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Span};
use iced_x86::{
    Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, Register,
    UsedMemory,
};

use crate::abi::{self, Reason};
use crate::access::{indexes_bits, is_atomic, is_redirectable, reads, repeats, writes};
use crate::assembler::{Assembler, Memory, RCX, SCRATCH};
use crate::rewrite::Location;
use crate::select::Kind;
use crate::shared::Operand;
use crate::shared_atomic::can_be_undone;
use crate::unit::{Emitter, leave};

const JUMP_LENGTH: u64 = 5;
const SWAP_SCRATCH: &[u8] = &[0x49, 0x0f, 0xca]; // bswap r10
const SWAP_LOW_SCRATCH: &[u8] = &[0x41, 0x0f, 0xca]; // bswap r10d

/// Whether the address alone tells if `used` is of interest.
pub fn can_filter(instruction: &Instruction, used: &UsedMemory) -> bool {
    (1..=abi::WATCH_REACH + 1).contains(&(used.memory_size().size() as u64))
        && !matches!(used.segment(), Register::FS | Register::GS)
        && !used.index().is_gpr8()
        && used.vsib_size() == 0
        && !repeats(instruction)
        && !indexes_bits(instruction)
}

/// Whether a store is sure to fault, with nothing done yet, if any byte that it may write is read-only.
fn faults_before_any_effect(instruction: &Instruction, used: &UsedMemory) -> bool {
    use Mnemonic::{
        Maskmovdqu, Maskmovq, Vmaskmovdqu, Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq,
    };
    const MASKED: [Mnemonic; 7] =
        [Maskmovdqu, Maskmovq, Vmaskmovdqu, Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq];
    matches!(used.access(), OpAccess::Write | OpAccess::ReadWrite)
        && (1..=abi::WATCH_REACH + 1).contains(&(used.memory_size().size() as u64))
        && instruction.op_mask() == Register::None
        && !MASKED.contains(&instruction.mnemonic())
        && !repeats(instruction)
}

/// Sets `size` bytes at `memory` to something other than zero.
fn fill(code: &mut Assembler, memory: Memory, size: usize) {
    let mut done = 0;
    while done < size {
        let width = 1 << (size - done).min(8).ilog2();
        let part = Memory { displacement: memory.displacement + done as i32, ..memory };
        code.bytes(if width == 2 { &[0x66] } else { &[] });
        code.with_memory(width == 8, &[if width == 1 { 0xc6 } else { 0xc7 }], 0, part);
        code.bytes(&[0xff; 4][..width.min(4)]);
        done += width;
    }
}

impl Emitter<'_> {
    pub fn probes(&mut self, index: usize) {
        let instruction = self.unit[index].instruction;
        let pc = Address(instruction.ip());
        self.check_shared_code(index);
        if self.program.has_breakpoint(pc) {
            self.breakpoint(&instruction);
        }
        let options = self.request.options;
        if options.survey {
            self.mark_block(index);
        }
        if options.survey || options.watch_reads || options.watch_writes {
            let is_guarded = options.watches_are_guarded
                && !matches!(self.unit[index].kind, Kind::Assist(_))
                && self.page_to_bypass(index).is_none();
            self.memory_probe(index, Reason::Watch, &|used| {
                options.watch_reads && reads(used.access())
                    || (options.survey || options.watch_writes)
                        && writes(used.access())
                        && !(is_guarded && faults_before_any_effect(&instruction, used))
            });
        }
        if self.program.touches_shared_memory(pc) {
            self.memory_probe(index, Reason::Shared, &|_| true);
        }
    }

    fn breakpoint(&mut self, instruction: &Instruction) {
        if let Some(sieve) = self.program.sieve(Address(instruction.ip())) {
            let code = &mut self.out.hot;
            code.bytes(&[0x4c, 0x8d, 0x15]); // lea r10, [rip + …]
            code.bytes(&(JUMP_LENGTH as u32).to_le_bytes());
            code.jump(sieve);
            // The jump that follows is the one that `abi::SIEVE_SKIP` skips.
        }
        self.always_leave(instruction, Reason::Breakpoint);
    }

    /// Notes that the instructions from here to the next branch or label have run, if they start a
    /// block.
    fn mark_block(&mut self, index: usize) {
        let starts_block = |index: usize| {
            index == 0 || self.unit[index].is_label || self.unit[index - 1].kind != Kind::Plain
        };
        if starts_block(index) {
            let end = (index + 1..self.unit.len()).find(|&next| starts_block(next));
            let last = end.unwrap_or(self.unit.len()) - 1;
            let (first, last) = (&self.unit[index].instruction, &self.unit[last].instruction);
            let length = (last.next_ip() - first.ip()).max(last.ip() - first.ip() + 1);
            let mark = self.program.coverage_mark(Span::new(Address(first.ip()), length));
            self.out.hot.bytes(&[0xc6, 0x05]); // mov byte [rip + …], 1
            self.out.hot.displacement_to(mark - 1);
            self.out.hot.bytes(&[1]);
        }
    }

    fn memory_probe(
        &mut self,
        index: usize,
        reason: Reason,
        matters: &dyn Fn(&UsedMemory) -> bool,
    ) {
        let (instruction, kind) = (&{ self.unit[index].instruction }, self.unit[index].kind);
        let factory = self.out.factory.get_or_insert_with(InstructionInfoFactory::new);
        let info = factory.info_options(instruction, InstructionInfoOptions::NO_REGISTER_USAGE);
        let accesses: Vec<_> = info.used_memory().iter().copied().filter(matters).collect();
        if !accesses.iter().all(|used| can_filter(instruction, used)) {
            return self.always_leave(instruction, reason);
        }
        let is_plain = kind == Kind::Plain
            && is_redirectable(instruction, &accesses)
            && (!is_atomic(instruction) || can_be_undone(instruction));
        let is_branch = matches!(kind, Kind::IndirectJump | Kind::IndirectCall);
        for used in accesses {
            let location = Location {
                base: used.base(),
                index: used.index(),
                scale: used.scale(),
                displacement: used.displacement(),
                size: used.address_size(),
            };
            match (reason, used.memory_size().size()) {
                (Reason::Shared, size) => {
                    let is_simple = self.request.options.chain
                        && (is_plain || is_branch && !writes(used.access()));
                    match Operand::new(instruction, size, used.access()).filter(|_| is_simple) {
                        Some(operand) => self.use_shared_memory(index, location, operand),
                        None => self.shared_filter(instruction, location),
                    }
                }
                (_, size) if self.request.options.survey => self.mark_store(location, size),
                (_, 16) if (location.displacement as i32).checked_add(8).is_some() => {
                    let displacement = location.displacement.wrapping_add(8);
                    self.watch_filter(instruction, location, 8);
                    self.watch_filter(instruction, Location { displacement, ..location }, 8);
                }
                (_, size) => self.watch_filter(instruction, location, size),
            }
        }
    }

    fn mark_store(&mut self, location: Location, size: usize) {
        self.out.scratch_holds = None;
        self.address_into_scratch(location);
        let code = &mut self.out.hot;
        // With the bytes swapped, `lea` can fill in the high half and leave the flags alone.
        code.with_registers(false, &[0x8b], SCRATCH, SCRATCH);
        code.bytes(SWAP_SCRATCH);
        code.lea(SCRATCH, Memory::at(SCRATCH, abi::WRITE_SHADOW.swap_bytes() as i32));
        code.bytes(SWAP_SCRATCH);
        fill(code, Memory::at(SCRATCH, abi::WRITE_SHADOW_SKEW as i32), size);
        code.bytes(SWAP_LOW_SCRATCH);
        code.copy_low_16(SCRATCH, SCRATCH);
        fill(code, Memory::at(SCRATCH, abi::WRITTEN_CHUNKS as i32), 1);
    }

    fn watch_filter(&mut self, instruction: &Instruction, location: Location, size: usize) {
        self.out.scratch_holds = None;
        self.address_into_scratch(location);
        self.out.hot.copy_low_16(SCRATCH, SCRATCH);
        match size {
            1 | 2 | 4 | 8 => self.filter(instruction, Reason::Watch, abi::WATCHED_BYTES, size),
            _ => self.filter(instruction, Reason::Watch, abi::WATCH_FILTER, 1),
        }
    }

    fn shared_filter(&mut self, instruction: &Instruction, location: Location) {
        self.out.scratch_holds = None;
        self.address_into_scratch(location);
        self.out.hot.store(Memory::slot(abi::OPERAND), SCRATCH);
        self.out.hot.load_low_16(SCRATCH, Memory::slot(abi::OPERAND + 4));
        self.filter(instruction, Reason::Shared, abi::SHARED_FILTER, 1);
    }

    /// Leaves unless `table` has `width` zeros at the index in the scratch register.
    fn filter(&mut self, instruction: &Instruction, reason: Reason, table: u64, width: usize) {
        let code = &mut self.out.hot;
        let load: &[u8] = match width {
            1 => &[0x0f, 0xb6],
            2 => &[0x0f, 0xb7],
            _ => &[0x8b],
        };
        code.with_registers(true, &[0x87], SCRATCH, RCX); // xchg
        code.with_memory(width == 8, load, RCX, Memory::at(RCX, table as i32));
        let clear = code.if_rcx_is_zero();
        code.jump(self.out.cold.here());
        self.out.cold.copy(RCX, SCRATCH);
        code.bind(clear);
        code.copy(RCX, SCRATCH);
        leave(&mut self.out.cold, reason, Address(instruction.ip()), Some(code.here()));
    }

    fn always_leave(&mut self, instruction: &Instruction, reason: Reason) {
        self.out.scratch_holds = None;
        self.out.hot.jump(self.out.cold.here());
        leave(&mut self.out.cold, reason, Address(instruction.ip()), Some(self.out.hot.here()));
    }
}
