//! What one instruction is about to do, for the runtime's slow paths.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Gpr, Registers, Span};
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic,
    OpAccess, OpKind, Register, UsedMemory,
};

use crate::assist::{Assist, general};

const DIRECTION_FLAG: u64 = 1 << 10;

/// Memory that an instruction touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// At most these bytes.
    pub span: Span,
    /// Whether the instruction depends on them, or may leave some unwritten.
    pub reads: bool,
    /// Whether it may write them.
    pub writes: bool,
}

/// One instruction's use of memory.
#[derive(Debug, Default)]
pub struct Accesses {
    /// The instruction's length.
    pub length: u64,
    /// What the runtime must do in its place, if anything.
    pub assist: Option<Assist>,
    /// Whether it is a locked read and write.
    pub atomic: bool,
    /// Whether all it touches is its one memory operand, so [`Entry::Redirected`](crate::Entry)
    /// can send it elsewhere.
    pub redirectable: bool,
    /// Whether it is a string instruction with a `rep` prefix.
    pub repeats: bool,
    /// What it touches.
    pub list: Vec<Access>,
}

/// Decodes single instructions.
#[derive(Default)]
pub struct Analyser {
    factory: Option<InstructionInfoFactory>,
    result: Accesses,
}

pub(crate) fn reads(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::NoMemAccess | OpAccess::Write)
}

pub(crate) fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

pub(crate) fn repeats(instruction: &Instruction) -> bool {
    instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
}

/// Whether a register operand moves the address of a bit test.
pub(crate) fn indexes_bits(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts)
        && instruction.op0_kind() == OpKind::Memory
        && instruction.op1_kind() == OpKind::Register
}

pub(crate) fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg
}

pub(crate) fn is_redirectable(instruction: &Instruction, used: &[UsedMemory]) -> bool {
    used.len() == 1
        && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
        && instruction.flow_control() == iced_x86::FlowControl::Next
        && instruction.mnemonic() != Mnemonic::Xlatb
        && !instruction.is_vsib()
        && !indexes_bits(instruction)
}

impl Analyser {
    /// What the instruction in `code` would do with these registers.
    ///
    /// `vector` gives the bytes of a vector register, and is asked only for gathers and scatters.
    /// Returns `None` if `code` ends before the instruction does.
    pub fn analyse(
        &mut self,
        code: &[u8],
        registers: &Registers,
        vector: &dyn Fn(usize) -> [u8; 64],
    ) -> Option<&Accesses> {
        let mut decoder = Decoder::with_ip(64, code, registers.pc.0, DecoderOptions::NONE);
        let instruction = decoder.decode();
        if decoder.last_error() == iced_x86::DecoderError::NoMoreBytes {
            return None;
        }
        let factory = self.factory.get_or_insert_with(InstructionInfoFactory::new);
        let info = factory.info_options(&instruction, InstructionInfoOptions::NO_REGISTER_USAGE);
        let result = &mut self.result;
        result.length = instruction.len() as u64;
        result.assist = Assist::of(&instruction);
        result.atomic = is_atomic(&instruction);
        result.repeats = repeats(&instruction);
        result.redirectable = is_redirectable(&instruction, info.used_memory());
        result.list.clear();
        for used in info.used_memory() {
            let (reads, writes) = (reads(used.access()), writes(used.access()));
            for element in 0..element_count(&instruction, used) {
                let span = span_of(&instruction, used, element, registers, vector);
                result.list.extend(span.map(|span| Access { span, reads, writes }));
            }
        }
        Some(result)
    }
}

fn element_count(instruction: &Instruction, used: &UsedMemory) -> usize {
    if used.vsib_size() == 0 {
        return 1;
    }
    let data = [instruction.op0_register(), instruction.op1_register()]
        .into_iter()
        .find(|register| register.is_vector_register())
        .map_or(usize::MAX, |register| register.size() / used.memory_size().size().max(1));
    data.min(used.index().size() / used.vsib_size() as usize)
}

fn span_of(
    instruction: &Instruction,
    used: &UsedMemory,
    element: usize,
    registers: &Registers,
    vector: &dyn Fn(usize) -> [u8; 64],
) -> Option<Span> {
    let value = |register: Register, element: usize, size: usize| {
        Some(match register {
            Register::FS => registers.fs_base,
            Register::GS => registers.gs_base,
            Register::AL => registers[Gpr::Rax] & 0xff,
            _ if register.is_segment_register() => 0,
            _ if register.is_vector_register() => {
                let mut bytes = [0; 8];
                bytes[..size].copy_from_slice(&vector(register.number())[element * size..][..size]);
                u64::from_le_bytes(bytes)
            }
            _ => registers[general(register)],
        })
    };
    let mut start = Address(used.virtual_address(element, value)?);
    let mut length = used.memory_size().size() as u64;
    if repeats(instruction) {
        let size = instruction.memory_size().size() as u64;
        let count = match used.address_size() {
            iced_x86::CodeSize::Code32 => registers[Gpr::Rcx] & u64::from(u32::MAX),
            _ => registers[Gpr::Rcx],
        };
        length = count.saturating_mul(size);
        if registers.flags & DIRECTION_FLAG != 0 {
            length = length.min(start.0.saturating_add(size));
            start = start + size - length;
        }
        return (length > 0).then_some(Span::new(start, length));
    }
    if indexes_bits(instruction) {
        let unused = 64 - 8 * length as u32;
        let bit = (registers[general(instruction.op1_register())] << unused) as i64 >> unused;
        start = start + (bit.div_euclid(8 * length as i64) * length as i64) as u64;
    }
    if length == 0 {
        // Only the `xsave` family has no fixed size.
        length = backspool_trace_format::XSAVE_SIZE as u64;
    }
    Some(Span::new(start, length))
}
