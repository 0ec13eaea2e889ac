//! Stores that go around the guard of a busy watched page.
//!
//! The page stays read-only, so no other store needs a check. An instruction that has faulted there
//! is given the watch filter, and writes that page through a [second mapping](abi::BYPASS).

use backspool_trace_format::Address;
use iced_x86::{InstructionInfoFactory, InstructionInfoOptions};

use crate::abi;
use crate::access::is_redirectable;
use crate::assembler::{Memory, RCX, SCRATCH};
use crate::probes::can_filter;
use crate::rewrite::Location;
use crate::unit::Emitter;

impl Emitter<'_> {
    /// The busy page, if the instruction has been seen to write it.
    pub fn page_to_bypass(&self, index: usize) -> Option<Address> {
        let pc = Address(self.unit[index].instruction.ip());
        self.request.options.busy_page.filter(|_| self.program.writes_busy_page(pc))
    }

    /// Puts the address that the instruction should use in [`abi::OPERAND`], if it can take another.
    pub fn choose_mapping(&mut self, index: usize, page: Address) -> bool {
        let instruction = self.unit[index].instruction;
        let factory = self.out.factory.get_or_insert_with(InstructionInfoFactory::new);
        let info = factory.info_options(&instruction, InstructionInfoOptions::NO_REGISTER_USAGE);
        let size = match info.used_memory() {
            all @ [used]
                if is_redirectable(&instruction, all) && can_filter(&instruction, used) =>
            {
                used.memory_size().size() as u64
            }
            _ => return false,
        };
        // `fnstenv` and its kin are followed by stores of the translator's own.
        if !size.is_power_of_two() {
            return false;
        }
        self.address_into_scratch(Location::of(&instruction));
        let code = &mut self.out.hot;
        code.store(Memory::slot(abi::SAVED_RCX), RCX);
        let ends_elsewhere = [0, size - 1].map(|offset| {
            // Times 16, an offset into the page fills just the low 16 bits.
            code.constant(RCX, offset.wrapping_sub(page.0));
            code.lea(RCX, Memory::sum(RCX, SCRATCH));
            code.lea(RCX, Memory::element(0, RCX, 8));
            code.lea(RCX, Memory::sum(RCX, RCX));
            code.clear_low_16(RCX);
            let (inside, outside) = (code.if_rcx_is_zero(), code.short_jump());
            code.bind(inside);
            outside
        });
        code.constant(RCX, abi::BYPASS.wrapping_sub(page.0));
        code.lea(SCRATCH, Memory::sum(RCX, SCRATCH));
        ends_elsewhere.into_iter().for_each(|branch| code.bind(branch));
        code.load(RCX, Memory::slot(abi::SAVED_RCX));
        code.store(Memory::slot(abi::OPERAND), SCRATCH);
        true
    }
}
