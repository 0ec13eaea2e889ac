//! Seeded choices.

/// SplitMix64.
pub struct Random(u64);

impl Random {
    /// One of many unrelated streams that come from a seed.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Self(seed).below(u64::MAX) ^ stream.wrapping_mul(0xd6e8_feb8_6659_fd93))
    }

    /// A number from zero up to `bound`, without that.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * u128::from(bound)) >> 64) as u64
    }

    /// True once in so many times, and never for zero.
    pub fn one_in(&mut self, times: u32) -> bool {
        times != 0 && self.below(times.into()) == 0
    }

    /// A number from one to about `most`, for which every order of magnitude is as likely.
    pub fn magnitude(&mut self, most: u64) -> u64 {
        let low = 1 << self.below(most.max(2).ilog2().into());
        low + self.below(low + 1)
    }
}
