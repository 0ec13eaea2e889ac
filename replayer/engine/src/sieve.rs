//! Compiles the threads, stack bounds and conditions of breakpoints to host code.
//!
//! Translated code jumps to a breakpoint's *sieve*, and leaves for the runtime only if that says
//! so. A sieve is only a shortcut: the runtime weighs the breakpoint again. So whatever goes wrong
//! in one, such as a fault, it stops, and a condition that cannot be compiled gets no sieve.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ptr;

use backspool_runtime::{Machine, abi, layout};
use backspool_trace_format::{Address, ThreadId};

use crate::condition::{Condition, MAX_DEPTH, Operation, Operator, spare_bits};
use crate::probes::Breakpoint;

const FLAGS: u64 = abi::SIEVE_SLOTS;
const THREAD: u64 = abi::SIEVE_SLOTS + 8;
const FS_BASE: u64 = abi::SIEVE_SLOTS + 16;
const VALUES: u64 = abi::SIEVE_SLOTS + 24;

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;

const TEST_RAX: &[u8] = &[0x48, 0x85, 0xc0];
const JUMP: &[u8] = &[0xe9];
const IF_BELOW: &[u8] = &[0x0f, 0x82];
const IF_ZERO: &[u8] = &[0x0f, 0x84];
const IF_NOT_ZERO: &[u8] = &[0x0f, 0x85];
const IF_ABOVE: &[u8] = &[0x0f, 0x87];
/// The offset of the code that stops, where the runtime also sends a fault.
const STOP: usize = 0;

/// Gives `machine` the sieves of `breakpoints`, which are in order of address. Returns whether
/// there are any.
pub fn install(machine: &mut Machine, breakpoints: &[Breakpoint]) -> bool {
    let mut code = Code::default();
    code.restore();
    code.bytes(&[0x41, 0xff, 0xe2]); // jmp r10
    // A step into a call has thousands of breakpoints that differ only in their address.
    let mut known = BTreeMap::new();
    let mut entries: Vec<(Address, u32)> = Vec::new();
    for group in breakpoints.chunk_by(|left, right| left.address == right.address) {
        let Some(sieve) = Code::sieve(group) else { continue };
        if (code.bytes.len() + sieve.bytes.len()) as u64 > layout::SIEVES.length {
            break;
        }
        let offset = *known.entry(sieve.bytes.clone()).or_insert_with(|| code.append(&sieve));
        entries.push((group[0].address, offset));
    }
    // SAFETY: every path saves what it changes, and restores it before it jumps through r10.
    unsafe { machine.set_sieves(&code.bytes, &entries) };
    !entries.is_empty()
}

/// Tells the sieves what they cannot read from the registers. It must precede every run.
pub fn prepare(machine: &Machine, thread: ThreadId) {
    for (slot, value) in [(THREAD, thread.0.into()), (FS_BASE, machine.segment_bases()[0])] {
        // SAFETY: the machine has mapped these slots, for sieves alone.
        unsafe { ptr::with_exposed_provenance_mut::<u64>(slot as usize).write(value) };
    }
}

fn general(register: u8) -> u64 {
    abi::GENERAL + 8 * u64::from(register)
}

fn value(index: usize) -> u64 {
    VALUES + 8 * index as u64
}

/// The end of a branch whose target is not known yet.
#[derive(Clone, Copy)]
struct Branch(usize);

#[derive(Default)]
struct Code {
    bytes: Vec<u8>,
    stops: Vec<Branch>,
}

impl Code {
    fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn with_slot(&mut self, opcode: u8, register: u8, slot: u64) {
        self.bytes(&[0x48 | register >> 3 << 2, opcode, (register & 7) << 3 | 4, 0x25]);
        self.bytes(&(slot as u32).to_le_bytes());
    }

    fn load(&mut self, register: u8, slot: u64) {
        self.with_slot(0x8b, register, slot);
    }

    fn store(&mut self, slot: u64, register: u8) {
        self.with_slot(0x89, register, slot);
    }

    fn constant(&mut self, value: u64) {
        self.bytes(&[0x48, 0xb8]); // mov rax, …
        self.bytes(&value.to_le_bytes());
    }

    fn branch(&mut self, opcode: &[u8]) -> Branch {
        self.bytes(opcode);
        self.bytes(&[0; 4]);
        Branch(self.bytes.len())
    }

    fn aim(&mut self, Branch(end): Branch, target: usize) {
        self.bytes[end - 4..end].copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    fn bind(&mut self, branches: &[Branch]) {
        branches.iter().for_each(|&branch| self.aim(branch, self.bytes.len()));
    }

    fn append(&mut self, sieve: &Self) -> u32 {
        let start = self.bytes.len();
        self.bytes(&sieve.bytes);
        sieve.stops.iter().for_each(|stop| self.aim(Branch(start + stop.0), STOP));
        start as u32
    }

    fn save(&mut self) {
        [RAX, RCX, RDX].into_iter().for_each(|register| self.store(general(register), register));
        self.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
        self.store(FLAGS, RAX);
    }

    fn restore(&mut self) {
        self.load(RAX, FLAGS);
        self.bytes(&[0x04, 0x7f, 0x9e]); // add al, 0x7f; sahf
        [RAX, RCX, RDX].into_iter().for_each(|register| self.load(register, general(register)));
    }

    /// The sieve of the breakpoints at one address, unless one of them must always stop.
    fn sieve(breakpoints: &[Breakpoint]) -> Option<Self> {
        let mut code = Self::default();
        code.save();
        for breakpoint in breakpoints {
            let mut misses = Vec::new();
            if let Some(thread) = breakpoint.thread {
                code.constant(thread.0.into());
                code.with_slot(0x3b, RAX, THREAD); // cmp
                misses.push(code.branch(IF_NOT_ZERO));
            }
            let (lowest, highest) = (breakpoint.lowest_stack.0, breakpoint.highest_stack.0);
            for (bound, none, outside) in [(lowest, 0, IF_BELOW), (highest, u64::MAX, IF_ABOVE)] {
                if bound != none {
                    code.constant(bound);
                    code.bytes(&[0x48, 0x39, 0xc4]); // cmp rsp, rax
                    misses.push(code.branch(outside));
                }
            }
            let stop = if breakpoint.condition.0.is_empty() {
                misses.first()?;
                code.branch(JUMP)
            } else {
                code.condition(&breakpoint.condition)?;
                code.bytes(TEST_RAX);
                code.branch(IF_NOT_ZERO)
            };
            code.stops.push(stop);
            code.bind(&misses);
        }
        code.restore();
        code.bytes(&[0x4d, 0x8d, 0x52, abi::SIEVE_SKIP, 0x41, 0xff, 0xe2]); // lea r10; jmp r10
        Some(code)
    }

    /// Leaves the value in rax. Each place must have one depth of the stack, however it is reached.
    fn condition(&mut self, Condition(operations): &Condition) -> Option<()> {
        let mut depths = vec![None; operations.len() + 1];
        let mut arrivals = vec![Vec::new(); operations.len() + 1];
        depths[0] = Some(0);
        for (index, &operation) in operations.iter().enumerate() {
            self.bind(&arrivals[index]);
            let Some(depth) = depths[index] else { continue };
            let depth = self.operation(operation, depth)?;
            let mut reach =
                |place: usize| (*depths[place].get_or_insert(depth) == depth).then_some(());
            if let Operation::Skip(count) | Operation::SkipIfZero(count) = operation {
                let target = operations.len().min(index + 1 + usize::from(count));
                let opcode = if let Operation::Skip(_) = operation { JUMP } else { IF_ZERO };
                arrivals[target].push(self.branch(opcode));
                reach(target)?;
            }
            if !matches!(operation, Operation::Skip(_)) {
                reach(index + 1)?;
            }
        }
        self.bind(&arrivals[operations.len()]);
        self.load(RAX, value(depths[operations.len()]?.checked_sub(1)?));
        Some(())
    }

    /// All of an operation but its branch. Returns the depth after it.
    fn operation(&mut self, operation: Operation, mut depth: usize) -> Option<usize> {
        let operands: &[u8] = match operation {
            Operation::Constant(_) | Operation::Register(_) | Operation::FsBase => &[],
            Operation::Skip(_) => return Some(depth),
            Operation::Binary(_) | Operation::Swap => &[RCX, RAX],
            _ => &[RAX],
        };
        for &register in operands {
            depth = depth.checked_sub(1)?;
            self.load(register, value(depth));
        }
        let mut results: &[u8] = &[RAX];
        match operation {
            Operation::Constant(constant) => self.constant(constant),
            // The translator keeps r10 and r11 in their slots.
            Operation::Register(number @ (RAX..=RDX | 10 | 11)) => self.load(RAX, general(number)),
            Operation::Register(number @ ..16) => {
                self.bytes(&[0x48 | number >> 3, 0x8b, 0xc0 | number & 7]);
            }
            Operation::FsBase => self.load(RAX, FS_BASE),
            Operation::Load(1) => self.bytes(&[0x0f, 0xb6, 0]),
            Operation::Load(2) => self.bytes(&[0x0f, 0xb7, 0]),
            Operation::Load(4) => self.bytes(&[0x8b, 0]),
            Operation::Load(8) => self.bytes(&[0x48, 0x8b, 0]),
            Operation::Register(_) | Operation::Load(_) => return None,
            Operation::SignExtend(bits) | Operation::ZeroExtend(bits) => {
                let right = if let Operation::SignExtend(_) = operation { 0xf8 } else { 0xe8 };
                let spare = spare_bits(bits)?;
                self.bytes(&[0x48, 0xc1, 0xe0, spare, 0x48, 0xc1, right, spare]); // shl; sar or shr
            }
            Operation::IsZero => {
                self.bytes(TEST_RAX);
                self.bytes(&[0x0f, 0x94, 0xc0, 0x0f, 0xb6, 0xc0]); // sete al; movzx eax, al
            }
            Operation::Binary(operator) => self.bytes(binary(operator)),
            Operation::Duplicate => results = &[RAX, RAX],
            Operation::Swap => results = &[RCX, RAX],
            Operation::Drop | Operation::Skip(_) | Operation::SkipIfZero(_) => {
                self.bytes(TEST_RAX);
                results = &[];
            }
        }
        for &register in results {
            self.store(value(depth), register);
            depth += 1;
        }
        (depth <= MAX_DEPTH).then_some(depth)
    }
}

/// The instructions that compute `rax = rax OPERATOR rcx`.
fn binary(operator: Operator) -> &'static [u8] {
    match operator {
        Operator::Add => &[0x48, 0x01, 0xc8],
        Operator::Subtract => &[0x48, 0x29, 0xc8],
        Operator::Multiply => &[0x48, 0x0f, 0xaf, 0xc1],
        Operator::And => &[0x48, 0x21, 0xc8],
        Operator::Or => &[0x48, 0x09, 0xc8],
        Operator::Xor => &[0x48, 0x31, 0xc8],
        Operator::ShiftLeft => &[0x48, 0xd3, 0xe0],
        Operator::ShiftRightSigned => &[0x48, 0xd3, 0xf8],
        Operator::ShiftRightUnsigned => &[0x48, 0xd3, 0xe8],
        // cqo or xor edx, edx; idiv or div; and for a remainder, xchg rax, rdx
        Operator::DivideSigned => &[0x48, 0x99, 0x48, 0xf7, 0xf9],
        Operator::DivideUnsigned => &[0x31, 0xd2, 0x48, 0xf7, 0xf1],
        Operator::RemainderSigned => &[0x48, 0x99, 0x48, 0xf7, 0xf9, 0x48, 0x92],
        Operator::RemainderUnsigned => &[0x31, 0xd2, 0x48, 0xf7, 0xf1, 0x48, 0x92],
        // cmp; set al; movzx eax, al
        Operator::Equal => &[0x48, 0x39, 0xc8, 0x0f, 0x94, 0xc0, 0x0f, 0xb6, 0xc0],
        Operator::LessSigned => &[0x48, 0x39, 0xc8, 0x0f, 0x9c, 0xc0, 0x0f, 0xb6, 0xc0],
        Operator::LessUnsigned => &[0x48, 0x39, 0xc8, 0x0f, 0x92, 0xc0, 0x0f, 0xb6, 0xc0],
    }
}
