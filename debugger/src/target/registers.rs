//! Registers, by their DWARF numbers.

use std::sync::Arc;

use backspool_trace_format::{self as trace_format, AVX512_STATE_SIZE, Gpr, XSAVE_SIZE};

use super::{Address, Architecture};

/// Enough for every register of at most 8 bytes, on both architectures.
const SCALAR_COUNT: usize = 64;

/// The registers of a thread, or those that unwinding recovered for one of its frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers {
    architecture: Architecture,
    scalars: [u64; SCALAR_COUNT],
    /// One bit for each of `scalars`.
    known: u64,
    /// On x86-64 the layout of [`trace_format::Registers::extended`], or a prefix of it.
    /// On AArch64 v0 to v31, then fpsr and fpcr.
    extended: Option<Arc<[u8]>>,
}

impl Registers {
    /// The DWARF number of `rflags`.
    pub const X86_FLAGS: u16 = 49;
    /// The DWARF number of `es`, which `cs`, `ss`, `ds`, `fs` and `gs` follow.
    pub const X86_SEGMENTS: u16 = 50;
    /// The DWARF number of the base of `fs`.
    pub const X86_FS_BASE: u16 = 58;
    /// The DWARF number of the base of `gs`.
    pub const X86_GS_BASE: u16 = 59;
    /// The DWARF number of the link register, x30.
    pub const AARCH64_LINK: u16 = 30;
    /// The DWARF number of `tpidr_el0`.
    pub const AARCH64_THREAD_POINTER: u16 = 36;
    /// Where `pstate` is kept. DWARF has no number for it, and reserves this one.
    pub const AARCH64_FLAGS: u16 = 45;

    /// No register is known.
    pub fn unknown(architecture: Architecture) -> Self {
        Self { architecture, scalars: [0; SCALAR_COUNT], known: 0, extended: None }
    }

    /// Whose registers these are.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The register with this DWARF number, or the low 8 bytes of a wider one.
    pub fn get(&self, number: u16) -> Option<u64> {
        self.scalar(number).or_else(|| {
            let mut wide = self.wide(number)?;
            wide.resize(8, 0);
            wide.first_chunk().copied().map(u64::from_le_bytes)
        })
    }

    /// The whole register with this DWARF number, little-endian. An x86 vector has 16, 32 or 64
    /// bytes, as many as the target kept.
    pub fn bytes(&self, number: u16) -> Option<Vec<u8>> {
        self.scalar(number).map(|value| value.to_le_bytes().to_vec()).or_else(|| self.wide(number))
    }

    /// Sets or forgets a register of at most 8 bytes. Any other number is ignored.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        let is_wide = self.architecture == Architecture::X86_64 && (17..49).contains(&number);
        if let Some(slot) = self.scalars.get_mut(usize::from(number)).filter(|_| !is_wide) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }

    /// Sets the floating-point and vector state. On x86-64 it is an `fxsave` area, or is laid out
    /// as in a trace. On AArch64 it is v0 to v31, then fpsr and fpcr.
    pub fn set_extended(&mut self, state: &[u8]) {
        self.extended = Some(state.into());
    }

    /// The next instruction; in a caller's frame, the return address.
    pub fn pc(&self) -> Address {
        Address(self.scalar(self.architecture.program_counter()).unwrap_or(0))
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> Address {
        Address(self.scalar(self.architecture.stack_pointer()).unwrap_or(0))
    }

    /// The address that thread-local storage is reckoned from.
    pub fn thread_pointer(&self) -> Option<Address> {
        self.scalar(self.architecture.thread_pointer()).map(Address)
    }

    /// Those registers that a caller can count on, unless unwind information says otherwise.
    pub fn preserved_by_call(&self) -> Self {
        let per_thread: &[u16] = match self.architecture {
            Architecture::X86_64 => &[50, 51, 52, 53, 54, 55, Self::X86_FS_BASE, Self::X86_GS_BASE],
            Architecture::Aarch64 => &[Self::AARCH64_THREAD_POINTER],
        };
        let mut preserved = Self::unknown(self.architecture);
        for &number in self.architecture.callee_saved_registers().iter().chain(per_thread) {
            preserved.set(number, self.scalar(number));
        }
        preserved
    }

    fn scalar(&self, number: u16) -> Option<u64> {
        let value = *self.scalars.get(usize::from(number))?;
        (self.known >> number & 1 == 1).then_some(value)
    }

    pub(super) fn extended(&self, offset: usize, length: usize) -> Option<&[u8]> {
        self.extended.as_ref()?.get(offset..offset + length)
    }

    fn wide(&self, number: u16) -> Option<Vec<u8>> {
        const XMM: usize = 160;
        const YMM_HIGH: usize = 576;
        const MASKS: usize = XSAVE_SIZE;
        const ZMM_HIGH: usize = MASKS + 64;
        const ZMM_16: usize = ZMM_HIGH + 512;
        let nth = |base: usize, first: u16, stride: usize, length: usize| {
            self.extended(base + usize::from(number - first) * stride, length)
        };
        let bytes = match (self.architecture, number) {
            (Architecture::X86_64, 17..=32) => {
                let upper = [nth(YMM_HIGH, 17, 16, 16), nth(ZMM_HIGH, 17, 32, 32)];
                let [ymm, zmm] = upper.map(Option::unwrap_or_default);
                return Some([nth(XMM, 17, 16, 16)?, ymm, zmm].concat());
            }
            (Architecture::X86_64, 33..=40) => nth(32, 33, 16, 10),
            (Architecture::X86_64, 41..=48) => nth(32, 41, 16, 8),
            (Architecture::X86_64, 64) => self.extended(24, 4),
            (Architecture::X86_64, 65..=66) => nth(0, 65, 2, 2),
            (Architecture::X86_64, 67..=82) => nth(ZMM_16, 67, 64, 64),
            (Architecture::X86_64, 118..=125) => nth(MASKS, 118, 8, 8),
            (Architecture::Aarch64, 64..=95) => nth(0, 64, 16, 16),
            _ => None,
        };
        bytes.map(<[u8]>::to_vec)
    }
}

impl From<&trace_format::Registers> for Registers {
    fn from(recorded: &trace_format::Registers) -> Self {
        use Gpr::*;
        const DWARF_ORDER: [Gpr; 16] =
            [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15];
        /// es, cs, ss, ds, fs and gs, as Linux sets them for every 64-bit thread.
        const SELECTORS: [u64; 6] = [0, 0x33, 0x2b, 0, 0, 0];

        let mut registers = Self::unknown(Architecture::X86_64);
        let general = DWARF_ORDER.map(|register| recorded[register]);
        let others = [
            (Architecture::X86_64.program_counter(), recorded.pc.0),
            (Self::X86_FLAGS, recorded.flags),
            (Self::X86_FS_BASE, recorded.fs_base),
            (Self::X86_GS_BASE, recorded.gs_base),
        ];
        let selectors = (Self::X86_SEGMENTS..).zip(SELECTORS);
        for (number, value) in (0..).zip(general).chain(selectors).chain(others) {
            registers.set(number, Some(value));
        }
        if recorded.extended.is_empty() {
            let mut initial = [0; XSAVE_SIZE];
            initial[0..2].copy_from_slice(&0x037f_u16.to_le_bytes());
            initial[24..28].copy_from_slice(&0x1f80_u32.to_le_bytes());
            registers.set_extended(&initial);
        } else {
            let length = recorded.extended.len().min(XSAVE_SIZE + AVX512_STATE_SIZE);
            registers.set_extended(&recorded.extended[..length]);
        }
        registers
    }
}
