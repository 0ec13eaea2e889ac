//! The few instructions that the translator adds, none of which changes a flag.

use alloc::vec::Vec;

use backspool_trace_format::Gpr;

/// A general register by its encoding.
pub type Register = u8;

pub const RCX: Register = Gpr::Rcx as u8;
pub const RSP: Register = Gpr::Rsp as u8;
/// Free between guest instructions.
pub const SCRATCH: Register = Gpr::R10 as u8;
/// Counts ticks.
pub const COUNTER: Register = Gpr::R11 as u8;

/// A memory operand.
#[derive(Clone, Copy)]
pub struct Memory {
    pub base: Option<Register>,
    /// The register and its scale.
    pub index: Option<(Register, u8)>,
    pub displacement: i32,
}

impl Memory {
    /// One of the fixed addresses of the [`abi`](crate::abi).
    pub const fn slot(address: u64) -> Self {
        Self { base: None, index: None, displacement: address as i32 }
    }

    pub const fn at(base: Register, displacement: i32) -> Self {
        Self { base: Some(base), index: None, displacement }
    }

    pub const fn sum(base: Register, index: Register) -> Self {
        Self { base: Some(base), index: Some((index, 1)), displacement: 0 }
    }

    /// An entry of one of the fixed tables.
    pub const fn element(table: u64, index: Register, size: u8) -> Self {
        Self { base: None, index: Some((index, size)), displacement: table as i32 }
    }
}

/// A short forward branch whose target is not known yet.
#[must_use]
pub struct ShortBranch(usize);

/// Code that will run at a known address.
#[derive(Default)]
pub struct Assembler {
    pub origin: u64,
    pub code: Vec<u8>,
}

impl Assembler {
    pub fn restart(&mut self, origin: u64) {
        self.origin = origin;
        self.code.clear();
    }

    pub fn here(&self) -> u64 {
        self.origin + self.code.len() as u64
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// Whether an instruction about to be emitted can reach `address` relative to rip.
    pub fn reaches(&self, address: u64) -> bool {
        const MARGIN: u64 = 64;
        address.abs_diff(self.here()) < i32::MAX as u64 - MARGIN
    }

    fn prefix(&mut self, wide: bool, register: Register, index: Register, base: Register) {
        let bits = u8::from(wide) << 3 | register >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if bits != 0 {
            self.code.push(0x40 | bits);
        }
    }

    pub fn with_registers(
        &mut self,
        wide: bool,
        opcode: &[u8],
        register: Register,
        other: Register,
    ) {
        self.prefix(wide, register, 0, other);
        self.bytes(opcode);
        self.code.push(0xc0 | (register & 7) << 3 | other & 7);
    }

    pub fn with_memory(&mut self, wide: bool, opcode: &[u8], register: Register, memory: Memory) {
        const NO_BASE: Register = 5;
        let (index, scale) = memory.index.unwrap_or((RSP, 1));
        let base = memory.base.unwrap_or(NO_BASE);
        self.prefix(wide, register, index, base);
        self.bytes(opcode);
        let (mode, width) = match memory.displacement {
            _ if memory.base.is_none() => (0, 4),
            0 if base & 7 != NO_BASE => (0, 0),
            -128..=127 => (1, 1),
            _ => (2, 4),
        };
        let head = mode << 6 | (register & 7) << 3;
        if memory.index.is_some() || memory.base.is_none() || base & 7 == RSP {
            self.bytes(&[head | RSP, (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7]);
        } else {
            self.code.push(head | base & 7);
        }
        self.bytes(&memory.displacement.to_le_bytes()[..width]);
    }

    pub fn load(&mut self, register: Register, memory: Memory) {
        self.with_memory(true, &[0x8b], register, memory);
    }

    pub fn store(&mut self, memory: Memory, register: Register) {
        self.with_memory(true, &[0x89], register, memory);
    }

    pub fn store_u32(&mut self, memory: Memory, value: u32) {
        self.with_memory(false, &[0xc7], 0, memory);
        self.bytes(&value.to_le_bytes());
    }

    pub fn lea(&mut self, register: Register, memory: Memory) {
        self.with_memory(true, &[0x8d], register, memory);
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        self.with_registers(true, &[0x8b], to, from);
    }

    pub fn copy_low_16(&mut self, to: Register, from: Register) {
        self.with_registers(false, &[0x0f, 0xb7], to, from);
    }

    pub fn clear_low_16(&mut self, register: Register) {
        self.code.push(0x66);
        self.prefix(false, 0, 0, register);
        self.bytes(&[0xb8 | register & 7, 0, 0]);
    }

    pub fn load_low_16(&mut self, register: Register, memory: Memory) {
        self.with_memory(false, &[0x0f, 0xb7], register, memory);
    }

    pub fn constant(&mut self, register: Register, value: u64) {
        if let Ok(short) = u32::try_from(value) {
            self.prefix(false, 0, 0, register);
            self.code.push(0xb8 | register & 7);
            self.bytes(&short.to_le_bytes());
        } else if self.reaches(value) {
            self.prefix(true, register, 0, 0);
            self.bytes(&[0x8d, (register & 7) << 3 | 5]);
            self.displacement_to(value);
        } else {
            self.prefix(true, 0, 0, register);
            self.code.push(0xb8 | register & 7);
            self.bytes(&value.to_le_bytes());
        }
    }

    pub fn push(&mut self, register: Register) {
        self.prefix(false, 0, 0, register);
        self.code.push(0x50 | register & 7);
    }

    pub fn pop(&mut self, register: Register) {
        self.prefix(false, 0, 0, register);
        self.code.push(0x58 | register & 7);
    }

    /// The 32-bit displacement that ends an instruction.
    pub fn displacement_to(&mut self, target: u64) {
        self.bytes(&(target.wrapping_sub(self.here() + 4) as u32).to_le_bytes());
    }

    /// Points the displacement at offset `site` to `target`.
    pub fn patch_displacement(&mut self, site: usize, target: u64) {
        let displacement = target.wrapping_sub(self.origin + site as u64 + 4) as u32;
        self.code[site..site + 4].copy_from_slice(&displacement.to_le_bytes());
    }

    pub fn jump(&mut self, target: u64) {
        self.code.push(0xe9);
        self.displacement_to(target);
    }

    /// Emits a `nop` whose last five bytes are a jump to `target`, and returns their address.
    /// It gives a short branch a far target, where control must also fall through.
    pub fn island(&mut self, target: u64) -> u64 {
        self.bytes(&[0x0f, 0x1f, 0x84]);
        let island = self.here();
        self.jump(target);
        island
    }

    pub fn jump_through(&mut self, memory: Memory) {
        self.with_memory(false, &[0xff], 4, memory);
    }

    pub fn short_branch(&mut self, opcode: &[u8]) -> ShortBranch {
        self.bytes(opcode);
        self.code.push(0);
        ShortBranch(self.code.len())
    }

    pub fn short_jump(&mut self) -> ShortBranch {
        self.short_branch(&[0xeb])
    }

    pub fn if_rcx_is_zero(&mut self) -> ShortBranch {
        self.short_branch(&[0xe3])
    }

    /// Makes `branch` come here.
    pub fn bind(&mut self, branch: ShortBranch) {
        self.aim(branch, self.here());
    }

    pub fn aim(&mut self, ShortBranch(end): ShortBranch, target: u64) {
        let distance = target.wrapping_sub(self.origin + end as u64) as i64;
        self.code[end - 1] = i8::try_from(distance).expect("a short branch is short") as u8;
    }

    pub fn nops(&mut self, mut count: usize) {
        const NOPS: [&[u8]; 8] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while count > 0 {
            let nop = NOPS[count.min(NOPS.len()) - 1];
            self.bytes(nop);
            count -= nop.len();
        }
    }
}
