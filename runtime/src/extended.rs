//! The x87 and vector state, in the one layout that the virtual CPU has.

use alloc::vec::Vec;
use core::arch::asm;
use core::ops::Range;

use backspool_trace_format::{AVX512_STATE_SIZE, XSAVE_SIZE};
use linux_raw_sys::auxvec::AT_HWCAP2;

use crate::startup;
use crate::sys::{self, Sysno};

/// The components that the virtual CPU has: x87, SSE and AVX.
pub const COMPONENTS: u64 = 0b111;
const AVX512_COMPONENTS: u64 = 0b1110_0000;
/// In `XCOMP_BV`, marks the compacted layout.
pub const COMPACTED: u64 = 1 << 63;

/// The x87 control, status and tag words, and its pointers.
pub const X87_CONTROL: Range<usize> = 0..24;
/// `MXCSR` and its mask.
pub const MXCSR: Range<usize> = 24..32;
/// The x87 registers.
pub const X87_REGISTERS: Range<usize> = 32..160;
/// xmm0 to xmm15.
pub const XMM: Range<usize> = 160..416;
/// `XSTATE_BV`. `XCOMP_BV` follows it.
pub const PRESENT: Range<usize> = 512..520;
/// The upper halves of ymm0 to ymm15.
pub const YMM_UPPER: Range<usize> = 576..XSAVE_SIZE;
const AVX512: Range<usize> = XSAVE_SIZE..XSAVE_SIZE + AVX512_STATE_SIZE;
const ZMM_UPPER: usize = AVX512.start + 64;
const HIGH_ZMM: usize = ZMM_UPPER + 512;

/// An `xsave` area whose bytes depend on the guest's state alone.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Extended(pub [u8; AVX512.end]);

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}

/// The components that the host's CPU has, of those that matter here.
fn host_components() -> u64 {
    let enabled: u32;
    // SAFETY: it only reads XCR0.
    unsafe {
        asm!("xgetbv", in("ecx") 0, out("eax") enabled, out("edx") _, options(nomem, nostack))
    };
    u64::from(enabled) & (COMPONENTS | AVX512_COMPONENTS)
}

impl Extended {
    /// The state that a program or a signal handler starts with.
    pub fn initial() -> Self {
        let mut state = Self([0; AVX512.end]);
        state.0[..2].copy_from_slice(&0x037f_u16.to_le_bytes());
        state.0[MXCSR][..2].copy_from_slice(&0x1f80_u16.to_le_bytes());
        state.normalise();
        state
    }

    /// From [`Registers::extended`](backspool_trace_format::Registers::extended).
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut state = Self::initial();
        let length = bytes.len().min(AVX512.end);
        state.0[..length].copy_from_slice(&bytes[..length]);
        state
    }

    /// The bytes that hold anything.
    pub fn bytes(&self) -> &[u8] {
        &self.0[..if is_zero(&self.0[AVX512]) { XSAVE_SIZE } else { AVX512.end }]
    }

    /// For [`Registers::extended`](backspool_trace_format::Registers::extended).
    pub fn to_vec(&self) -> Vec<u8> {
        self.bytes().to_vec()
    }

    fn normalise(&mut self) {
        self.0[5..X87_CONTROL.end].fill(0);
        self.0[MXCSR][2..].copy_from_slice(&[0, 0, 0xff, 0xff, 0, 0]);
        for register in self.0[X87_REGISTERS].as_chunks_mut::<16>().0 {
            register[10..].fill(0);
        }
        self.0[XMM.end..YMM_UPPER.start].fill(0);
        self.0[PRESENT].copy_from_slice(&COMPONENTS.to_le_bytes());
    }

    /// The CPU's state, with xmm0-15 from where they were put on leaving translated code.
    pub fn save(vectors: &[[u8; 16]; 16]) -> Self {
        let mut state = Self::initial();
        state.save_raw();
        state.finish(vectors)
    }

    /// The quick part of [`Self::save`], which leaves some bytes stale.
    #[inline]
    pub fn save_raw(&mut self) {
        let (area, mask) = (self.0.as_mut_ptr(), host_components() as u32);
        // SAFETY: the area is aligned and large enough. With AVX-512 only the compacted layout is
        // the same on all CPUs, and every CPU with AVX-512 has it.
        unsafe {
            if u64::from(mask) & AVX512_COMPONENTS == 0 {
                asm!("xsave64 [{}]", in(reg) area, in("eax") mask, in("edx") 0, options(nostack));
            } else {
                asm!("xsavec64 [{}]", in(reg) area, in("eax") mask, in("edx") 0, options(nostack));
            }
            asm!("stmxcsr [{}]", in(reg) area.add(MXCSR.start), options(nostack));
        }
    }

    /// The rest of [`Self::save`].
    pub fn finish(&self, vectors: &[[u8; 16]; 16]) -> Self {
        let (mut state, present) = (Self::initial(), self.0[PRESENT.start]);
        let parts = [
            (0b1, X87_CONTROL),
            (0b1, X87_REGISTERS),
            (0, MXCSR),
            (0b100, YMM_UPPER),
            (0b10_0000, AVX512.start..ZMM_UPPER),
            (0b100_0000, ZMM_UPPER..HIGH_ZMM),
            (0b1000_0000, HIGH_ZMM..AVX512.end),
        ];
        for (_, part) in parts.into_iter().filter(|part| present & part.0 == part.0) {
            state.0[part.clone()].copy_from_slice(&self.0[part]);
        }
        state.0[XMM].copy_from_slice(vectors.as_flattened());
        state.normalise();
        state
    }

    /// Makes this the CPU's state, but for xmm0-15, which go to `vectors`.
    pub fn load(mut self, vectors: &mut [[u8; 16]; 16]) {
        self.normalise();
        vectors.as_flattened_mut().copy_from_slice(&self.0[XMM]);
        let mask = host_components();
        // Upper halves that are loaded as zeros would still slow SSE code down on Intel.
        let mut present = 0b11;
        present |= if is_zero(&self.0[YMM_UPPER]) { 0 } else { 0b100 };
        present |= if is_zero(&self.0[AVX512]) { 0 } else { AVX512_COMPONENTS };
        let layout = if mask & AVX512_COMPONENTS == 0 { 0 } else { COMPACTED | mask };
        self.0[PRESENT].copy_from_slice(&(present & mask).to_le_bytes());
        self.0[PRESENT.end..][..8].copy_from_slice(&layout.to_le_bytes());
        // SAFETY: the area is aligned, and its header and `MXCSR` are valid.
        unsafe {
            asm!(
                "xrstor64 [{}]", in(reg) self.0.as_ptr(), in("eax") mask as u32, in("edx") 0,
                clobber_abi("C"), options(nostack),
            );
        }
    }

    /// The bytes of one zmm register.
    pub fn vector(&self, number: usize) -> [u8; 64] {
        let mut bytes = [0; 64];
        if let Some(high) = number.checked_sub(16) {
            bytes.copy_from_slice(&self.0[HIGH_ZMM + 64 * high..][..64]);
        } else {
            bytes[..16].copy_from_slice(&self.0[XMM][16 * number..][..16]);
            bytes[16..32].copy_from_slice(&self.0[YMM_UPPER][16 * number..][..16]);
            bytes[32..].copy_from_slice(&self.0[ZMM_UPPER + 32 * number..][..32]);
        }
        bytes
    }

    /// Sets one of zmm0 to zmm15.
    pub fn set_vector(&mut self, number: usize, bytes: &[u8; 64]) {
        self.0[XMM][16 * number..][..16].copy_from_slice(&bytes[..16]);
        self.0[YMM_UPPER][16 * number..][..16].copy_from_slice(&bytes[16..32]);
        self.0[ZMM_UPPER + 32 * number..][..32].copy_from_slice(&bytes[32..]);
    }
}

/// Access to the FS and GS bases, which are the guest's throughout.
#[derive(Clone, Copy)]
pub struct SegmentBases {
    has_instructions: bool,
}

impl SegmentBases {
    const SET_GS: u64 = 0x1001;
    const SET_FS: u64 = 0x1002;
    const GET_FS: u64 = 0x1003;
    const GET_GS: u64 = 0x1004;

    pub fn new() -> Self {
        const HWCAP2_FSGSBASE: u64 = 2;
        let capabilities = startup::auxiliary(AT_HWCAP2).unwrap_or(0);
        Self { has_instructions: capabilities & HWCAP2_FSGSBASE != 0 }
    }

    /// The bases of FS and GS.
    pub fn get(self) -> [u64; 2] {
        let (mut fs, mut gs) = (0, 0);
        // SAFETY: both ways only read the bases.
        unsafe {
            if self.has_instructions {
                asm!("rdfsbase {}", "rdgsbase {}", out(reg) fs, out(reg) gs, options(nomem, nostack));
            } else {
                let _ = sys::call(Sysno::arch_prctl, [Self::GET_FS, sys::output(&mut fs)]);
                let _ = sys::call(Sysno::arch_prctl, [Self::GET_GS, sys::output(&mut gs)]);
            }
        }
        [fs, gs]
    }

    /// Sets both, cut to canonical addresses.
    pub fn set(self, bases: [u64; 2]) {
        let [fs, gs] = bases.map(|base| ((base << 16) as i64 >> 16) as u64);
        // SAFETY: the runtime uses neither segment.
        unsafe {
            if self.has_instructions {
                asm!("wrfsbase {}", "wrgsbase {}", in(reg) fs, in(reg) gs, options(nomem, nostack));
            } else {
                let _ = sys::call(Sysno::arch_prctl, [Self::SET_FS, fs]);
                let _ = sys::call(Sysno::arch_prctl, [Self::SET_GS, gs]);
            }
        }
    }
}
