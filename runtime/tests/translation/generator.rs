//! Makes programs of short snippets that branch, call and return to each other at random.

use backspool_trace_format::Address;

use crate::guest::{DATA_SIZE, Place};
use crate::random::Random;

const SNIPPETS: usize = 48;

pub struct Program {
    pub place: Place,
    pub start: Address,
    pub code: Vec<u8>,
    /// Addresses of snippets, so that a jump through it or a return with no call has a target.
    pub data: Vec<u8>,
    pub stack: Address,
    /// 64 bytes that it reads and writes.
    pub variables: Address,
}

struct Writer<'a> {
    random: Random,
    program: Program,
    /// Where each snippet starts, as the pass before found.
    labels: &'a [Address],
}

pub fn program(random: &mut Random, place: Place) -> Program {
    let seed = random.word();
    let (_, labels) = write(seed, place, &[Address(0); SNIPPETS]);
    write(seed, place, &labels).0
}

fn write(seed: u64, place: Place, labels: &[Address]) -> (Program, Vec<Address>) {
    let mut random = Random(seed);
    let data = (0..DATA_SIZE / 8).flat_map(|_| random.pick(labels).0.to_le_bytes()).collect();
    let (start, variables) = (place.0 + 3700 + random.below(64), place.data().start + 512);
    let stack = place.data().start + DATA_SIZE / 2 + 1024;
    let program = Program { place, start, code: Vec::new(), data, stack, variables };
    let mut writer = Writer { random, program, labels };
    let mut found = Vec::new();
    for index in 0..SNIPPETS {
        found.push(writer.here());
        if writer.random.below(5) < 2 { writer.control(index) } else { writer.computation() }
    }
    writer.relative(&[0xe9], start);
    (writer.program, found)
}

impl Writer<'_> {
    fn here(&self) -> Address {
        self.program.start + self.program.code.len() as u64
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.program.code.extend(bytes);
    }

    fn relative(&mut self, head: &[u8], target: Address) {
        self.bytes(head);
        self.bytes(&(target.0.wrapping_sub(self.here().0 + 4) as u32).to_le_bytes());
    }

    /// Any but rsp, and most often one that translated code has a use for.
    fn register(&mut self) -> u8 {
        self.random.pick(&[0, 1, 1, 1, 2, 3, 5, 6, 7, 8, 9, 10, 10, 10, 11, 11, 11, 12, 13, 14, 15])
    }

    fn direct(&mut self, opcode: &[u8], register: u8, other: u8) {
        let wide = self.random.pick(&[0x40, 0x48, 0x48]);
        self.bytes(&[wide | register >> 3 << 2 | other >> 3]);
        self.bytes(opcode);
        self.bytes(&[0xc0 | (register & 7) << 3 | other & 7]);
    }

    fn at(&mut self, opcode: u8, register: u8, target: Address) {
        self.relative(&[0x48 | register >> 3 << 2, opcode, (register & 7) << 3 | 5], target);
    }

    fn constant(&mut self, register: u8, value: u32) {
        self.bytes(&[0x40 | register >> 3, 0xb8 | register & 7]);
        self.bytes(&value.to_le_bytes());
    }

    /// An instruction whose operand is `target`, by rip or by a base and an index.
    fn memory(&mut self, opcode: u8, register: u8, target: Address) {
        let (base, index) = (self.register(), self.register());
        if base == index || self.random.one_in(3) {
            return self.at(opcode, register, target);
        }
        self.at(0x8d, base, target - 24);
        self.constant(index, 2);
        let prefix = 0x48 | register >> 3 << 2 | index >> 3 << 1 | base >> 3;
        self.bytes(&[
            prefix,
            opcode,
            0x44 | (register & 7) << 3,
            0xc0 | (index & 7) << 3 | base & 7,
            8,
        ]);
    }

    fn arithmetic(&mut self) {
        let (register, other) = (self.register(), self.register());
        let opcodes: [&[u8]; 12] = [
            &[0x01],
            &[0x09],
            &[0x11],
            &[0x19],
            &[0x21],
            &[0x29],
            &[0x31],
            &[0x39],
            &[0x85],
            &[0x87],
            &[0x89],
            &[0x0f, 0x44],
        ];
        let opcode = self.random.pick(&opcodes);
        let extension = self.random.pick(&[0, 1]);
        match self.random.below(5) {
            0 => self.direct(&[0xff], extension, other),
            _ => self.direct(opcode, register, other),
        }
    }

    fn computation(&mut self) {
        let register = self.register();
        let variable = self.program.variables + self.random.below(56);
        let opcode = self.random.pick(&[0x01, 0x03, 0x39, 0x87, 0x89, 0x8b]);
        match self.random.below(40) {
            0..=9 => self.memory(opcode, register, variable),
            10 | 11 => {
                let target = self.random.pick(self.labels);
                self.at(0x8d, register, target);
                self.bytes(&[0x40 | register >> 3, 0x50 | register & 7]); // push
            }
            12 | 13 => self.bytes(&[0x40 | register >> 3, 0x58 | register & 7]), // pop
            14 => {
                self.at(0x8d, 6, self.program.stack);
                self.at(0x8d, 7, variable);
                let count = self.random.below(4) as u32;
                self.constant(1, count);
                self.bytes(&[0xf3, 0xa4]); // rep movsb
            }
            15 => self.bytes(&[0x0f, 0x1f, 0x40, 0]),
            16 if self.random.one_in(2) => {
                self.memory(opcode, register, self.program.place.data().end())
            }
            17 if self.random.one_in(4) => self.direct(&[0xf7], 6, register), // div
            18..=21 => {
                let value = self.random.below(5) as u32;
                self.constant(register, value);
            }
            _ => self.arithmetic(),
        }
    }

    fn control(&mut self, index: usize) {
        let (register, anywhere) = (self.register(), self.random.pick(self.labels));
        let near = self.random.pick(&self.labels[index.saturating_sub(3)..SNIPPETS.min(index + 4)]);
        let condition = [0x0f, 0x80 | self.random.byte() & 15];
        let (target, call_or_jump) =
            (self.random.pick(&[near, anywhere]), self.random.pick(&[2, 2, 4]));
        match self.random.below(20) {
            0..=3 => {
                self.arithmetic();
                self.relative(&condition, target);
            }
            4 => {
                self.memory(0x39, register, self.program.variables);
                self.relative(&condition, target);
            }
            5 | 6 => self.relative(&condition, target),
            7 => self.relative(&[0xe9], target),
            8 => {
                let opcode = 0xe0 | self.random.byte() & 3; // loop and jrcxz
                self.bytes(&[opcode, near.0.wrapping_sub(self.here().0 + 2) as u8]);
            }
            9..=11 => self.relative(&[0xe8], anywhere),
            12 => {
                self.at(0x8d, register, anywhere);
                self.direct(&[0xff], call_or_jump, register);
            }
            13 => {
                let slot = self.program.place.data().start + 8 * self.random.below(32);
                self.memory(0xff, call_or_jump, slot);
            }
            14 if self.random.one_in(2) => self.bytes(&[0xff, call_or_jump << 3 | 4, 0x24]), // through [rsp]
            14 => self.bytes(&[0xc2, 8, 0]),
            _ => self.bytes(&[0xc3]),
        }
    }
}
