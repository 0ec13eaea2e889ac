//! The state of one guest thread.

use alloc::vec::Vec;

use rkyv::{Archive, Deserialize, Serialize};

use crate::Address;

/// The general registers, numbered as instructions encode them.
#[allow(missing_docs, reason = "the names are the architecture's")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpr {
    Rax,
    Rcx,
    Rdx,
    Rbx,
    Rsp,
    Rbp,
    Rsi,
    Rdi,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
}

impl Gpr {
    /// Each at the index of its number.
    pub const ALL: [Self; 16] = {
        use Gpr::*;
        [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15]
    };
}

/// The size of the virtual CPU's `xsave` area: x87, SSE, the header and the upper halves of AVX.
pub const XSAVE_SIZE: usize = 832;
/// The size of the AVX-512 state: the masks, the upper halves of zmm0-15, then zmm16-31.
pub const AVX512_STATE_SIZE: usize = 64 + 512 + 1024;

/// Every register of a thread.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// Indexed by [`Gpr`].
    pub general: [u64; 16],
    /// The next instruction.
    pub pc: Address,
    /// `rflags`.
    pub flags: u64,
    /// The thread pointer.
    pub fs_base: u64,
    /// Zero, unless the guest set it.
    pub gs_base: u64,
    /// [`XSAVE_SIZE`] bytes in the standard `xsave` layout, then [`AVX512_STATE_SIZE`] more if any
    /// of those is not zero. Empty stands for the state that a program starts with.
    pub extended: Vec<u8>,
}

impl core::ops::Index<Gpr> for Registers {
    type Output = u64;

    fn index(&self, register: Gpr) -> &u64 {
        &self.general[register as usize]
    }
}

impl core::ops::IndexMut<Gpr> for Registers {
    fn index_mut(&mut self, register: Gpr) -> &mut u64 {
        &mut self.general[register as usize]
    }
}
