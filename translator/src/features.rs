//! Makes a recording note which instruction set extensions really ran.
//!
//! Each straight run of instructions first sets a byte at [`abi::FEATURES`] for each extension that
//! it uses, unless every way there has set it already. A loop sets them before its head.

use backspool_trace_format::Feature;
use iced_x86::{CpuidFeature as Iced, Instruction};

use crate::abi;
use crate::assembler::Memory;
use crate::select::Kind;
use crate::unit::Emitter;

fn feature(feature: Iced) -> Option<Feature> {
    Some(match feature {
        Iced::SSE3 => Feature::Sse3,
        Iced::PCLMULQDQ => Feature::Pclmulqdq,
        Iced::SSSE3 => Feature::Ssse3,
        Iced::FMA => Feature::Fma,
        Iced::CMPXCHG16B => Feature::Cmpxchg16b,
        Iced::SSE4_1 => Feature::Sse41,
        Iced::SSE4_2 => Feature::Sse42,
        Iced::MOVBE => Feature::Movbe,
        Iced::POPCNT => Feature::Popcnt,
        Iced::AES => Feature::Aes,
        Iced::AVX => Feature::Avx,
        Iced::F16C => Feature::F16c,
        Iced::FSGSBASE => Feature::Fsgsbase,
        Iced::BMI1 => Feature::Bmi1,
        Iced::AVX2 => Feature::Avx2,
        Iced::BMI2 => Feature::Bmi2,
        Iced::AVX512F => Feature::Avx512F,
        Iced::AVX512DQ => Feature::Avx512Dq,
        Iced::ADX => Feature::Adx,
        Iced::AVX512_IFMA => Feature::Avx512Ifma,
        Iced::CLFLUSHOPT => Feature::Clflushopt,
        Iced::CLWB => Feature::Clwb,
        Iced::AVX512CD => Feature::Avx512Cd,
        Iced::SHA => Feature::Sha,
        Iced::AVX512BW => Feature::Avx512Bw,
        Iced::AVX512VL => Feature::Avx512Vl,
        Iced::AVX512_VBMI => Feature::Avx512Vbmi,
        Iced::AVX512_VBMI2 => Feature::Avx512Vbmi2,
        Iced::GFNI => Feature::Gfni,
        Iced::VAES => Feature::Vaes,
        Iced::VPCLMULQDQ => Feature::Vpclmulqdq,
        Iced::AVX512_VNNI => Feature::Avx512Vnni,
        Iced::AVX512_BITALG => Feature::Avx512Bitalg,
        Iced::AVX512_VPOPCNTDQ => Feature::Avx512Vpopcntdq,
        Iced::MOVDIRI => Feature::Movdiri,
        Iced::MOVDIR64B => Feature::Movdir64b,
        Iced::AVX512_VP2INTERSECT => Feature::Avx512Vp2intersect,
        Iced::SERIALIZE => Feature::Serialize,
        Iced::AVX512_FP16 => Feature::Avx512Fp16,
        Iced::AVX_VNNI => Feature::AvxVnni,
        Iced::AVX512_BF16 => Feature::Avx512Bf16,
        Iced::AVX_IFMA => Feature::AvxIfma,
        Iced::LZCNT => Feature::Lzcnt,
        Iced::SSE4A => Feature::Sse4a,
        Iced::XOP => Feature::Xop,
        Iced::FMA4 => Feature::Fma4,
        Iced::TBM => Feature::Tbm,
        _ => return None,
    })
}

fn features_of(instruction: &Instruction) -> u64 {
    let known = instruction.cpuid_features().iter().filter_map(|&iced| feature(iced));
    known.fold(0, |all, feature| all | 1 << feature as u8)
}

impl Emitter<'_> {
    /// Notes the features of the straight run that starts at `index`, if one does.
    pub fn note_features(&mut self, index: usize) {
        let first = &self.unit[index];
        let starts_run = index == 0 || first.is_label || self.unit[index - 1].kind != Kind::Plain;
        if self.request.options.exact_budget || !starts_run {
            return;
        }
        if first.is_join {
            self.out.noted_features = self.out.entry_features;
        }
        let run = self.unit[index..].iter().enumerate().take_while(|&(offset, selected)| {
            selected.kind == Kind::Plain && (offset == 0 || !selected.is_label)
        });
        let used = run.fold(0, |all, (_, selected)| all | features_of(&selected.instruction));
        let mut new = used & !self.out.noted_features;
        while new != 0 {
            let slot = Memory::slot(abi::FEATURES + u64::from(new.trailing_zeros()));
            self.out.hot.with_memory(false, &[0xc6], 0, slot); // mov byte
            self.out.hot.code.push(1);
            new &= new - 1;
        }
        self.out.noted_features |= used;
        if index == 0 {
            self.out.entry_features = used;
        }
    }
}
