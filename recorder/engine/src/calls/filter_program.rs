//! Classic BPF, as far as seccomp allows it.

use linux_raw_sys::ptrace::*;

/// A `struct seccomp_data`, in words.
pub type Data = [u32; 16];

/// A `struct sock_filter`.
struct Instruction {
    code: u32,
    if_true: usize,
    if_false: usize,
    constant: u32,
}

const RETURN_ACCUMULATOR: u32 = BPF_RET | BPF_A;
const LOAD_DATA: u32 = BPF_LD | BPF_W | BPF_ABS;

fn decode(word: u64) -> Instruction {
    let (if_true, if_false) = (usize::from((word >> 16) as u8), usize::from((word >> 24) as u8));
    Instruction { code: u32::from(word as u16), if_true, if_false, constant: (word >> 32) as u32 }
}

/// Whether the kernel would accept the program. One that it would always returns.
pub fn is_valid(program: &[u64]) -> bool {
    let is_allowed = |(index, &word): (usize, &u64)| {
        let Instruction { code, if_true, if_false, constant } = decode(word);
        let lands = |skipped: usize| index + 1 + skipped < program.len();
        match (code & 7, code & !7) {
            (BPF_LD, BPF_ABS) => {
                constant.is_multiple_of(4) && (constant as usize) < size_of::<Data>()
            }
            (BPF_LD | BPF_LDX, BPF_IMM | BPF_LEN)
            | (BPF_RET, BPF_K | BPF_A)
            | (BPF_MISC, BPF_TAX | BPF_TXA) => true,
            (BPF_LD | BPF_LDX, BPF_MEM) | (BPF_ST | BPF_STX, 0) => constant < BPF_MEMWORDS,
            (BPF_ALU, BPF_DIV) => constant != 0,
            (BPF_ALU, BPF_LSH | BPF_RSH) => constant < 32,
            (BPF_ALU, operation) => operation <= BPF_NEG || operation & !BPF_X == BPF_XOR,
            (BPF_JMP, BPF_JA) => lands(constant as usize),
            (BPF_JMP, test) => {
                (BPF_JEQ..=BPF_JSET | BPF_X).contains(&test) && lands(if_true.max(if_false))
            }
            _ => false,
        }
    };
    program.last().is_some_and(|&last| decode(last).code & 7 == BPF_RET)
        && program.iter().enumerate().all(is_allowed)
}

/// Runs a valid program.
pub fn run(program: &[u64], data: &Data) -> u32 {
    let (mut accumulator, mut index, mut memory, mut next) =
        (0u32, 0u32, [0; BPF_MEMWORDS as usize], 0);
    loop {
        let Instruction { code, if_true, if_false, constant } = decode(program[next]);
        next += 1;
        let operand = if code & BPF_X == 0 { constant } else { index };
        let loaded = || match code & 0xe0 {
            BPF_IMM => constant,
            BPF_MEM => memory[constant as usize],
            _ => size_of::<Data>() as u32,
        };
        match (code & 7, code & 0xf0) {
            _ if code == RETURN_ACCUMULATOR => return accumulator,
            _ if code == LOAD_DATA => accumulator = data[constant as usize / 4],
            (BPF_RET, _) => return constant,
            (BPF_LD, _) => accumulator = loaded(),
            (BPF_LDX, _) => index = loaded(),
            (BPF_ST, _) => memory[constant as usize] = accumulator,
            (BPF_STX, _) => memory[constant as usize] = index,
            (BPF_MISC, BPF_TAX) => index = accumulator,
            (BPF_MISC, _) => accumulator = index,
            (BPF_JMP, BPF_JA) => next += constant as usize,
            (BPF_JMP, test) => {
                let holds = match test {
                    BPF_JEQ => accumulator == operand,
                    BPF_JGT => accumulator > operand,
                    BPF_JGE => accumulator >= operand,
                    _ => accumulator & operand != 0,
                };
                next += if holds { if_true } else { if_false };
            }
            (_, BPF_DIV) if operand == 0 => return 0,
            (_, operation) => {
                accumulator = match operation {
                    BPF_ADD => accumulator.wrapping_add(operand),
                    BPF_SUB => accumulator.wrapping_sub(operand),
                    BPF_MUL => accumulator.wrapping_mul(operand),
                    BPF_DIV => accumulator / operand,
                    BPF_OR => accumulator | operand,
                    BPF_AND => accumulator & operand,
                    BPF_LSH => accumulator.wrapping_shl(operand),
                    BPF_RSH => accumulator.wrapping_shr(operand),
                    BPF_NEG => accumulator.wrapping_neg(),
                    _ => accumulator ^ operand,
                }
            }
        }
    }
}
