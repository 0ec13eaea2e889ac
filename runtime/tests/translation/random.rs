//! Seeded random numbers.

use backspool_trace_format::{Address, Registers};

#[derive(Clone)]
pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        (product >> 64) as u64 ^ product as u64
    }

    pub fn byte(&mut self) -> u8 {
        self.word() as u8
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.word() % bound
    }

    pub fn one_in(&mut self, chances: u64) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < count {
            bytes.extend_from_slice(&self.word().to_le_bytes());
        }
        bytes.truncate(count);
        bytes
    }

    /// A register's value, often one at which something changes.
    pub fn value(&mut self) -> u64 {
        match self.below(6) {
            0 => self.below(3),
            1 => self.below(80).wrapping_neg(),
            2 => 1 << self.below(64),
            _ => self.word(),
        }
    }

    /// General registers, arithmetic flags and the direction flag.
    pub fn registers(&mut self, pc: Address) -> Registers {
        let general = std::array::from_fn(|_| self.value());
        Registers { general, pc, flags: self.word() & 0xcd5 | 0x202, ..Registers::default() }
    }
}
