//! `rcpps` and its kin, whose results each maker of CPUs chooses.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

/// One such instruction. Registers are vector registers, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// Whether it estimates the reciprocal of the square root, and not of the number.
    pub is_root: bool,
    /// How many numbers it takes.
    pub lanes: usize,
    /// Where they are, unless in memory.
    pub source: Option<usize>,
    /// Where the results go.
    pub destination: usize,
    /// With a VEX prefix: what fills the rest of the low 16 bytes, and all above is cleared.
    pub filler: Option<usize>,
}

impl Estimate {
    /// The instruction that `code` starts with, if it is one.
    pub fn decode(code: &[u8]) -> Option<Self> {
        Self::of(&Decoder::new(64, code, DecoderOptions::NONE).decode())
    }

    pub(crate) fn of(instruction: &Instruction) -> Option<Self> {
        use Mnemonic::{Rcpps, Rcpss, Rsqrtps, Rsqrtss, Vrcpps, Vrcpss, Vrsqrtps, Vrsqrtss};
        let (mnemonic, destination) = (instruction.mnemonic(), instruction.op0_register());
        let (lanes, filler) = match mnemonic {
            Rcpss | Rsqrtss => (1, None),
            Rcpps | Rsqrtps => (4, None),
            Vrcpss | Vrsqrtss => (1, Some(instruction.op1_register().number())),
            Vrcpps | Vrsqrtps => (destination.size() / 4, Some(0)),
            _ => return None,
        };
        let last = instruction.op_count() - 1;
        let is_register = instruction.op_kind(last) == OpKind::Register;
        Some(Self {
            is_root: matches!(mnemonic, Rsqrtss | Rsqrtps | Vrsqrtss | Vrsqrtps),
            lanes,
            source: is_register.then(|| instruction.op_register(last).number()),
            destination: destination.number(),
            filler,
        })
    }
}
