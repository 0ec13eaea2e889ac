//! The quick way for an atomic instruction to use [shared memory](crate::shared) in a recording.
//!
//! It runs on the copy like any other, and a compare-and-swap passes the result on. If another
//! process came between, all that it did is undone and the runtime tries again.

use backspool_trace_format::Gpr;
use iced_x86::{Instruction, Mnemonic};

use crate::abi;
use crate::assembler::{Assembler, Memory, RCX, Register, SCRATCH};
use crate::assist::general;
use crate::rewrite::uses_stolen_register;
use crate::shared::{GUEST_RCX, OPERAND, Operand, SPARE, rcx_borrowed};
use crate::unit::{Emitter, Spot};

const RAX: Register = Gpr::Rax as u8;
const GUEST_RAX: Memory = Memory::slot(abi::ATOMIC_RAX);
const OLD_FLAGS: Memory = Memory::slot(abi::ATOMIC_RAX + 8);
const NEW_FLAGS: Memory = Memory::slot(abi::ATOMIC_RAX + 16);
const OLD_REGISTER: Memory = Memory::slot(abi::ATOMIC_RAX + 24);
const OLD_VALUE: Memory = Memory::slot(abi::ATOMIC_RAX + 32);

/// Whether an atomic instruction writes at most one register, which is where the CPU has it.
pub fn can_be_undone(instruction: &Instruction) -> bool {
    !matches!(instruction.mnemonic(), Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b)
        && !uses_stolen_register(instruction)
}

fn written_register(instruction: &Instruction) -> Register {
    match instruction.mnemonic() {
        Mnemonic::Xchg | Mnemonic::Xadd => general(instruction.op1_register()) as u8,
        _ => RAX,
    }
}

/// Leaves rax in its slot.
fn save_flags(code: &mut Assembler, slot: Memory) {
    code.store(GUEST_RAX, RAX);
    code.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
    code.store(slot, RAX);
}

/// Takes rax and rcx back too.
fn restore_flags(code: &mut Assembler, slot: Memory) {
    code.load(RAX, slot);
    code.bytes(&[0x04, 0x7f, 0x9e]); // add al, 127; sahf
    code.load(RAX, GUEST_RAX);
    code.load(RCX, GUEST_RCX);
}

impl Emitter<'_> {
    /// Emits the instruction, once the views have been found to agree. `slow` restores rcx and leaves.
    pub fn run_atomically(&mut self, instruction: &Instruction, operand: Operand, slow: u64) {
        let (code, written) = (&mut self.out.hot, written_register(instruction));
        code.store(OLD_REGISTER, written);
        save_flags(code, OLD_FLAGS);
        operand.load(code, RAX, OPERAND, 0);
        code.store(OLD_VALUE, RAX);
        code.load(RAX, GUEST_RAX);
        self.reencode(*instruction, true, false);

        let code = &mut self.out.hot;
        code.store(GUEST_RCX, RCX);
        save_flags(code, NEW_FLAGS);
        operand.load(code, RCX, OPERAND, 0);
        code.load(RAX, OLD_VALUE);
        code.load(SCRATCH, Memory::slot(SPARE));
        // The instruction has retired, even if the file shrinks just now.
        self.spot(instruction.next_ip(), Spot { parked: Spot::RAX_PARKED, ..rcx_borrowed() });
        let (code, undo) = (&mut self.out.hot, &mut self.out.cold);
        code.bytes(&[0xf0]); // lock
        operand.write(code, &[0x0f, 0xb1], 0); // cmpxchg
        code.bytes(&[0x0f, 0x85]); // jne
        code.displacement_to(undo.here());
        restore_flags(code, NEW_FLAGS);

        undo.load(RCX, OLD_VALUE);
        undo.load(SCRATCH, OPERAND);
        operand.write(undo, &[0x89], 0);
        restore_flags(undo, OLD_FLAGS);
        undo.load(written, OLD_REGISTER);
        undo.store(GUEST_RCX, RCX);
        undo.jump(slow);
    }
}
