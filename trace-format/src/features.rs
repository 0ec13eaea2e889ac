//! The instruction set extensions that a recording used, and that a replay therefore needs.

use core::arch::x86_64::__cpuid_count;
use core::fmt;

use rkyv::{Archive, Deserialize, Serialize};

/// The `cpuid` words that hold feature bits: a leaf, a subleaf, and one of eax, ebx, ecx and edx.
const WORDS: [(u32, u32, usize); 6] =
    [(1, 0, 2), (7, 0, 1), (7, 0, 2), (7, 0, 3), (7, 1, 0), (0x8000_0001, 0, 2)];

macro_rules! features {
    ($($feature:ident $name:literal $word:literal $bit:literal,)*) => {
        /// An extension to the first x86-64. Their order is part of the format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $(#[doc = $name] $feature,)*
        }

        /// The name of each feature, and its word and bit.
        const FEATURES: &[(&str, usize, u32)] = &[$(($name, $word, $bit),)*];
    };
}

features! {
    Sse3 "SSE3" 0 0,
    Pclmulqdq "PCLMULQDQ" 0 1,
    Ssse3 "SSSE3" 0 9,
    Fma "FMA" 0 12,
    Cmpxchg16b "CMPXCHG16B" 0 13,
    Sse41 "SSE4.1" 0 19,
    Sse42 "SSE4.2" 0 20,
    Movbe "MOVBE" 0 22,
    Popcnt "POPCNT" 0 23,
    Aes "AES" 0 25,
    Avx "AVX" 0 28,
    F16c "F16C" 0 29,
    Fsgsbase "FSGSBASE" 1 0,
    Bmi1 "BMI1" 1 3,
    Avx2 "AVX2" 1 5,
    Bmi2 "BMI2" 1 8,
    Avx512F "AVX512F" 1 16,
    Avx512Dq "AVX512DQ" 1 17,
    Adx "ADX" 1 19,
    Avx512Ifma "AVX512_IFMA" 1 21,
    Clflushopt "CLFLUSHOPT" 1 23,
    Clwb "CLWB" 1 24,
    Avx512Cd "AVX512CD" 1 28,
    Sha "SHA" 1 29,
    Avx512Bw "AVX512BW" 1 30,
    Avx512Vl "AVX512VL" 1 31,
    Avx512Vbmi "AVX512_VBMI" 2 1,
    Avx512Vbmi2 "AVX512_VBMI2" 2 6,
    Gfni "GFNI" 2 8,
    Vaes "VAES" 2 9,
    Vpclmulqdq "VPCLMULQDQ" 2 10,
    Avx512Vnni "AVX512_VNNI" 2 11,
    Avx512Bitalg "AVX512_BITALG" 2 12,
    Avx512Vpopcntdq "AVX512_VPOPCNTDQ" 2 14,
    Movdiri "MOVDIRI" 2 27,
    Movdir64b "MOVDIR64B" 2 28,
    Avx512Vp2intersect "AVX512_VP2INTERSECT" 3 8,
    Serialize "SERIALIZE" 3 14,
    Avx512Fp16 "AVX512_FP16" 3 23,
    AvxVnni "AVX_VNNI" 4 4,
    Avx512Bf16 "AVX512_BF16" 4 5,
    AvxIfma "AVX_IFMA" 4 23,
    Lzcnt "LZCNT" 5 5,
    Sse4a "SSE4A" 5 6,
    Xop "XOP" 5 11,
    Fma4 "FMA4" 5 16,
    Tbm "TBM" 5 21,
}

/// A set of features, a bit for each. It is shown as their names.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(pub u64);

impl Features {
    /// Those that this machine has.
    pub fn of_host() -> Self {
        let words = WORDS.map(|(leaf, subleaf, register)| {
            let exists = leaf <= __cpuid_count(leaf & 0x8000_0000, 0).eax;
            let result = __cpuid_count(leaf, subleaf);
            if exists { [result.eax, result.ebx, result.ecx, result.edx][register] } else { 0 }
        });
        let bits = FEATURES.iter().rev().map(|&(_, word, bit)| u64::from(words[word] >> bit & 1));
        Self(bits.fold(0, |all, bit| all << 1 | bit))
    }

    /// Those that are not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The name of each.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let numbers = (0..64).filter(move |number| self.0 >> number & 1 != 0);
        numbers.map(|number| FEATURES.get(number).map_or("an unknown feature", |feature| feature.0))
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().enumerate().try_for_each(|(index, name)| {
            write!(out, "{}{name}", if index == 0 { "" } else { ", " })
        })
    }
}
