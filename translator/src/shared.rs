//! The quick way for an instruction to use shared memory in a recording.
//!
//! The recorder keeps the real memory, the *live view*, away from the guest's address, and beside
//! it a copy of what the image has *seen*. While the two agree at the operand there is nothing to
//! log: the instruction runs on the copy, and what it wrote is passed on. Anything else leaves for
//! the runtime, which also fills the [tables](abi::SHARED_DISTANCES) that say where a page is.

use backspool_trace_format::Address;
use iced_x86::{Instruction, OpAccess};

use crate::abi::{self, Reason};
use crate::access::is_atomic;
use crate::assembler::{Assembler, Memory, RCX, SCRATCH};
use crate::rewrite::Location;
use crate::select::Kind;
use crate::unit::{Emitter, Spot, leave};

pub const OPERAND: Memory = Memory::slot(abi::OPERAND);
pub const GUEST_RCX: Memory = Memory::slot(abi::BORROWED);
/// Holds the page's tag, and then the operand's live address.
pub const SPARE: u64 = abi::SAVED_RCX;

/// An operand that is moved in whole words.
#[derive(Clone, Copy)]
pub struct Operand {
    pub size: usize,
    reads: bool,
    writes: bool,
}

impl Operand {
    /// `None` for a write that may leave some bytes alone, which another process may be changing.
    pub fn new(instruction: &Instruction, size: usize, access: OpAccess) -> Option<Self> {
        let (reads, writes) = match access {
            OpAccess::Read | OpAccess::CondRead => (true, false),
            OpAccess::Write => (false, true),
            OpAccess::ReadWrite => (true, true),
            _ if is_atomic(instruction) => (true, true),
            _ => return None,
        };
        size.is_power_of_two().then_some(Self { size, reads, writes })
    }

    fn offsets(self) -> impl Iterator<Item = i32> {
        (0..self.size as i32).step_by(8)
    }

    /// Loads a word of it through the address in `slot`.
    pub fn load(self, code: &mut Assembler, register: u8, slot: Memory, offset: i32) {
        let opcode: &[u8] = match self.size {
            1 => &[0x0f, 0xb6], // movzx
            2 => &[0x0f, 0xb7],
            _ => &[0x8b],
        };
        code.load(register, slot);
        code.with_memory(self.size >= 8, opcode, register, Memory::at(register, offset));
    }

    /// Emits an instruction that writes a word of it from rcx, through the scratch register.
    /// `opcode` is that for more than a byte.
    pub fn write(self, code: &mut Assembler, opcode: &[u8], offset: i32) {
        let mut opcode = opcode.to_vec();
        opcode.last_mut().into_iter().for_each(|last| *last -= u8::from(self.size == 1));
        code.bytes(if self.size == 2 { &[0x66] } else { &[] });
        code.with_memory(self.size >= 8, &opcode, RCX, Memory::at(SCRATCH, offset));
    }
}

/// The spot of code that has put the guest's rcx in [`GUEST_RCX`].
pub fn rcx_borrowed() -> Spot {
    Spot { borrowed: RCX + 1, ..Spot::default() }
}

pub fn jump_unless_rcx_is_zero(code: &mut Assembler, target: u64) {
    let zero = code.if_rcx_is_zero();
    code.jump(target);
    code.bind(zero);
}

impl Emitter<'_> {
    /// Emits all that the instruction does if its operand is shared, or for an indirect branch the
    /// loading of its target. If it is not, it falls through.
    pub fn use_shared_memory(&mut self, index: usize, location: Location, operand: Operand) {
        let instruction = self.unit[index].instruction;
        self.address_into_scratch(location);
        let (code, slow) = (&mut self.out.hot, self.out.cold.here());
        code.store(OPERAND, SCRATCH);
        code.store(GUEST_RCX, RCX);
        code.load_low_16(RCX, Memory::slot(abi::OPERAND + 4));
        code.with_memory(false, &[0x0f, 0xb6], RCX, Memory::at(RCX, abi::SHARED_FILTER as i32));
        let (clear, suspect) = (code.if_rcx_is_zero(), code.short_jump());
        code.bind(clear);
        let private = code.here();
        code.load(RCX, GUEST_RCX);
        let resume = code.here();
        code.jump(resume);
        let to_plain = code.code.len() - 4;
        code.bind(suspect);
        self.out.cold.load(RCX, GUEST_RCX);
        leave(&mut self.out.cold, Reason::Shared, Address(instruction.ip()), Some(resume));

        self.find_views(operand, private, slow);
        self.compare_views(&instruction, operand, slow);
        if self.unit[index].kind == Kind::Plain {
            match is_atomic(&instruction) {
                true => self.run_atomically(&instruction, operand, slow),
                false => self.run_on_copy(&instruction, operand),
            }
            if let Some(next) = self.unit.get_mut(index + 1) {
                next.is_label = true;
            }
            self.branch(&[0xe9], instruction.next_ip());
        } else {
            let code = &mut self.out.hot;
            operand.load(code, SCRATCH, OPERAND, 0);
            code.jump(code.here());
            self.out.shared_target = Some(code.code.len() - 4);
        }
        self.out.hot.patch_displacement(to_plain, self.out.hot.here());
        self.out.scratch_holds = None;
    }

    /// From the guest's address in the scratch register, puts the two others in their slots.
    fn find_views(&mut self, operand: Operand, private: u64, slow: u64) {
        let tags = if operand.writes { abi::SHARED_WRITE_TAGS } else { abi::SHARED_READ_TAGS };
        let (code, page_number) = (&mut self.out.hot, Memory::slot(SPARE + 2));
        code.lea(RCX, Memory::element(0, SCRATCH, 8));
        code.lea(RCX, Memory::sum(RCX, RCX));
        code.store(Memory::slot(SPARE), RCX);
        code.clear_low_16(RCX);
        code.load_low_16(SCRATCH, page_number);
        code.load(SCRATCH, Memory::element(tags, SCRATCH, 8));
        code.lea(RCX, Memory::sum(RCX, SCRATCH));
        jump_unless_rcx_is_zero(code, slow);
        code.load_low_16(RCX, page_number);
        code.load(RCX, Memory::element(abi::SHARED_DISTANCES, RCX, 8));
        let is_private = code.if_rcx_is_zero();
        code.aim(is_private, private);
        code.load(SCRATCH, OPERAND);
        code.lea(RCX, Memory::sum(RCX, SCRATCH));
        code.store(Memory::slot(SPARE), RCX);
        code.constant(SCRATCH, abi::LIVE_TO_SEEN);
        code.lea(RCX, Memory::sum(RCX, SCRATCH));
        code.store(OPERAND, RCX);
    }

    fn compare_views(&mut self, instruction: &Instruction, operand: Operand, slow: u64) {
        self.spot(instruction.ip(), rcx_borrowed());
        let code = &mut self.out.hot;
        // A store loads too, so that it faults before it begins if its file has shrunk.
        for offset in operand.offsets() {
            operand.load(code, RCX, Memory::slot(SPARE), offset);
            if operand.reads {
                operand.load(code, SCRATCH, OPERAND, offset);
                code.with_registers(true, &[0xf7], 2, RCX); // not
                code.lea(RCX, Memory { displacement: 1, ..Memory::sum(RCX, SCRATCH) });
                jump_unless_rcx_is_zero(code, slow);
            }
        }
        code.load(RCX, GUEST_RCX);
    }

    fn run_on_copy(&mut self, instruction: &Instruction, operand: Operand) {
        self.reencode(*instruction, true, false);
        if operand.writes {
            self.out.hot.store(GUEST_RCX, RCX);
            // The instruction has retired, even if the file shrinks just now.
            self.spot(instruction.next_ip(), rcx_borrowed());
            let code = &mut self.out.hot;
            for offset in operand.offsets() {
                operand.load(code, RCX, OPERAND, offset);
                code.load(SCRATCH, Memory::slot(SPARE));
                operand.write(code, &[0x89], offset);
            }
            code.load(RCX, GUEST_RCX);
        }
    }
}
