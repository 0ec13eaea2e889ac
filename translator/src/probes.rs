//! Code before an instruction that leaves for the runtime, which may resume just after it.
//!
//! A memory probe is a filter: it looks 16 bits of the address up in a table of bytes, and leaves
//! only on a match. The runtime then works out what the instruction really touches.

use alloc::vec::Vec;

use backspool_trace_format::Address;
use iced_x86::{Instruction, InstructionInfoFactory, InstructionInfoOptions, Register, UsedMemory};

use crate::abi::{self, Reason};
use crate::access::{indexes_bits, is_atomic, is_redirectable, reads, repeats, writes};
use crate::assembler::{Memory, RCX, SCRATCH};
use crate::rewrite::Location;
use crate::select::Kind;
use crate::shared::Operand;
use crate::unit::{Emitter, leave};

/// Whether the address alone tells if `used` is of interest.
fn can_filter(instruction: &Instruction, used: &UsedMemory) -> bool {
    (1..=abi::WATCH_REACH + 1).contains(&(used.memory_size().size() as u64))
        && !matches!(used.segment(), Register::FS | Register::GS)
        && !used.index().is_gpr8()
        && used.vsib_size() == 0
        && !repeats(instruction)
        && !indexes_bits(instruction)
}

impl Emitter<'_> {
    pub fn probes(&mut self, index: usize) {
        let instruction = self.unit[index].instruction;
        let pc = Address(instruction.ip());
        if self.program.has_breakpoint(pc) {
            self.probe(&instruction, Reason::Breakpoint, None);
        }
        let options = self.request.options;
        if options.watch_reads || options.watch_writes {
            self.memory_probe(index, Reason::Watch, &|used| {
                options.watch_reads && reads(used.access())
                    || options.watch_writes && writes(used.access())
            });
        }
        if self.program.touches_shared_memory(pc) {
            self.memory_probe(index, Reason::Shared, &|_| true);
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
        if accesses.iter().all(|used| can_filter(instruction, used)) {
            let is_simple = reason == Reason::Shared
                && self.request.options.chain
                && kind == Kind::Plain
                && is_redirectable(instruction, &accesses)
                && !is_atomic(instruction);
            for used in accesses {
                let location = Location {
                    base: used.base(),
                    index: used.index(),
                    scale: used.scale(),
                    displacement: used.displacement(),
                    size: used.address_size(),
                };
                match Operand::new(used.memory_size().size(), used.access()).filter(|_| is_simple) {
                    Some(operand) => self.use_shared_memory(index, location, operand),
                    None => self.probe(instruction, reason, Some(location)),
                }
            }
        } else {
            self.probe(instruction, reason, None);
        }
    }

    fn probe(&mut self, instruction: &Instruction, reason: Reason, filter: Option<Location>) {
        self.out.scratch_holds = None;
        let resume = if let Some(location) = filter {
            self.address_into_scratch(location);
            let code = &mut self.out.hot;
            let table = if reason == Reason::Watch {
                code.copy_low_16(SCRATCH, SCRATCH);
                abi::WATCH_FILTER
            } else {
                code.store(Memory::slot(abi::OPERAND), SCRATCH);
                code.load_low_16(SCRATCH, Memory::slot(abi::OPERAND + 4));
                abi::SHARED_FILTER
            };
            code.with_registers(true, &[0x87], SCRATCH, RCX); // xchg
            code.with_memory(false, &[0x0f, 0xb6], RCX, Memory::at(RCX, table as i32)); // movzx
            let clear = code.if_rcx_is_zero();
            code.jump(self.out.cold.here());
            self.out.cold.copy(RCX, SCRATCH);
            code.bind(clear);
            code.copy(RCX, SCRATCH);
            code.here()
        } else {
            self.out.hot.jump(self.out.cold.here());
            self.out.hot.here()
        };
        leave(&mut self.out.cold, reason, Address(instruction.ip()), Some(resume));
    }
}
