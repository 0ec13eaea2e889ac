//! Whether an optimized function really leaves its result in a register.
//!
//! Where LLVM sees every call of a function, it may give the callers the result in another way, as
//! when that is a constant, and leave the register as it happens to be. The debug info does not say
//! so. The code does: a call overwrites the register, so a caller reads it only for the result.

use std::collections::HashSet;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use crate::symbols::{FileAddress, FunctionInstance, Module};
use crate::target::{Address, Registers};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const CALL_LENGTH: usize = 5;
/// The registers that a call leaves as they were, with their DWARF numbers.
const PRESERVED: [(Register, u16); 7] = [
    (Register::RBX, 3),
    (Register::RBP, 6),
    (Register::RSP, 7),
    (Register::R12, 12),
    (Register::R13, 13),
    (Register::R14, 14),
    (Register::R15, 15),
];
/// How many instructions after a call are looked at.
const MOST_FOLLOWED: usize = 512;
/// How many calls are looked at.
const MOST_CALLS: usize = 64;

/// Whether `function`, which has returned to `back` if that is in its module, fills `register`.
pub(super) fn fills(
    module: &Module,
    function: &FunctionInstance,
    back: Option<FileAddress>,
    register: Register,
) -> bool {
    let is_read = |address| is_read_from(module, address, register);
    back.is_some_and(is_read)
        || register != Register::RAX && is_left_unread(module, function, register)
        || branches_to(module, CALL, function.entry()).into_iter().any(is_read)
}

/// The code of the function that `back` is in, and the index of the call that returns there.
fn caller(module: &Module, back: FileAddress) -> Option<(Vec<Instruction>, usize)> {
    let symbol = module.symbol_at(FileAddress(back.0.wrapping_sub(1)))?;
    let end = FileAddress(symbol.address.0.saturating_add(symbol.size));
    let code = instructions(module, symbol.address..end);
    let call = code.iter().position(|it| it.next_ip() == back.0)?;
    Some((code, call))
}

/// Whether `function` was called through a pointer, which the optimizer has not seen.
pub(super) fn is_indirect(module: &Module, function: &FunctionInstance, back: FileAddress) -> bool {
    caller(module, back).is_some_and(|(code, call)| code[call].is_call_near_indirect())
        && branches_to(module, JUMP, function.entry()).is_empty()
}

/// Where the caller told `function` to put a large result, from the registers after its return.
pub(super) fn destination(
    module: &Module,
    function: &FunctionInstance,
    back: FileAddress,
    registers: &Registers,
) -> Option<Address> {
    let (code, call) = caller(module, back)?;
    let is_joined =
        |it: &Instruction| code.iter().any(|other| other.near_branch_target() == it.ip());
    let set = code[..call].iter().rposition(|it| use_of(it, Register::RDI).1)?;
    let (base, offset) = match code[set] {
        it if it.op0_register() != Register::RDI => return None,
        it if it.mnemonic() == Mnemonic::Lea && it.memory_index() == Register::None => {
            (it.memory_base(), it.memory_displacement64())
        }
        it if it.mnemonic() == Mnemonic::Mov => (it.op1_register(), 0),
        _ => return None,
    };
    let (_, number) = PRESERVED.into_iter().find(|(preserved, _)| *preserved == base)?;
    let is_kept = |it: &Instruction| it.flow_control() == FlowControl::Next && !use_of(it, base).1;
    let is_straight =
        code[set..call].iter().all(is_kept) && !code[set + 1..=call].iter().any(is_joined);
    (is_straight && code[call].near_branch_target() == function.entry().0)
        .then(|| Some(Address(registers.get(number)?) + offset))?
}

fn instructions(module: &Module, range: std::ops::Range<FileAddress>) -> Vec<Instruction> {
    let code = module.bytes_at(range.start).unwrap_or_default();
    let code = code.slice_up_to(0, range.end.0.saturating_sub(range.start.0));
    Decoder::with_ip(64, &code, range.start.0, DecoderOptions::NONE).into_iter().collect()
}

/// The ends of the direct calls or jumps to `entry`.
fn branches_to(module: &Module, opcode: u8, entry: FileAddress) -> Vec<FileAddress> {
    let mut found = Vec::new();
    for segment in module.elf().loadable().filter(|segment| segment.is_executable()) {
        let code = module.bytes_at(segment.address).unwrap_or_default();
        let calls = memchr::memchr_iter(opcode, &code).filter_map(|offset| {
            let distance = i32::from_le_bytes(*code[offset + 1..].first_chunk()?);
            let back = segment.address.0.wrapping_add((offset + CALL_LENGTH) as u64);
            (back.wrapping_add_signed(distance.into()) == entry.0).then_some(FileAddress(back))
        });
        found.extend(calls.take(MOST_CALLS));
    }
    found
}

/// Whether `instruction` needs what `register` holds, and whether it changes that.
fn use_of(instruction: &Instruction, register: Register) -> (bool, bool) {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    let own = used.filter(|it| it.register().full_register() == register.full_register());
    let (mut reads, mut writes) = (false, false);
    for access in own.map(|it| it.access()) {
        reads |= !matches!(access, OpAccess::Write | OpAccess::CondWrite);
        writes |= !matches!(access, OpAccess::Read | OpAccess::CondRead);
    }
    let is_on = |operand| {
        instruction.op_kind(operand) == OpKind::Register
            && instruction.op_register(operand).full_register() == register.full_register()
    };
    let mnemonic = format!("{:?}", instruction.mnemonic());
    // These name a register without a care for its value: to align the stack, to make 0 or -1, or
    // to keep the lanes that a scalar leaves alone.
    let is_careless = match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Nop => true,
        Mnemonic::Sbb | Mnemonic::Pcmpeqd | Mnemonic::Vpcmpeqd => is_on(0) && is_on(1),
        Mnemonic::Or => instruction.try_immediate(1).is_ok_and(|it| it as i32 == -1),
        Mnemonic::And => instruction.try_immediate(1).is_ok_and(|it| it == 0),
        _ if ["Cvt", "Sqrt", "Round", "Pinsr"].iter().any(|it| mnemonic.starts_with(it)) => {
            !is_on(1)
        }
        _ if mnemonic.starts_with("Vcvt") && instruction.op_count() > 2 => !is_on(2),
        _ => false,
    };
    (reads && !is_careless, writes)
}

/// Whether some way on from `start` reads `register` before anything changes it.
fn is_read_from(module: &Module, start: FileAddress, register: Register) -> bool {
    let Some(function) = module.symbol_at(FileAddress(start.0.wrapping_sub(1))) else {
        return false;
    };
    let (mut pending, mut seen) = (vec![start.0], HashSet::new());
    while let Some(address) = pending.pop().filter(|_| seen.len() < MOST_FOLLOWED) {
        // A jump out of the function is a call, whose callee may save any register.
        if address.wrapping_sub(function.address.0) >= function.size || !seen.insert(address) {
            continue;
        }
        let code = module.bytes_at(FileAddress(address)).unwrap_or_default();
        let instruction = Decoder::with_ip(64, &code, address, DecoderOptions::NONE).decode();
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match (use_of(&instruction, register), instruction.flow_control()) {
            ((true, _), _) => return true,
            ((_, false), FlowControl::Next) => pending.push(next),
            (_, FlowControl::ConditionalBranch) => pending.extend([target, next]),
            (_, FlowControl::UnconditionalBranch) => pending.push(target),
            _ => {}
        }
    }
    false
}

/// Whether `function` makes a value in `register` on its way to a return, and has no use for it.
///
/// A caller may pass it straight on as an argument, and so never read it. For `rax` this would prove
/// nothing, since `black_box` and its like take that without an instruction.
fn is_left_unread(module: &Module, function: &FunctionInstance, register: Register) -> bool {
    let is_passed = |it: &&Instruction| {
        it.flow_control() == FlowControl::Next
            && it.rflags_read() == 0
            && use_of(it, register) == (false, false)
    };
    let makes = |it: &Instruction| {
        it.op0_register().full_register() == register.full_register()
            && use_of(it, register).1
            && ![Mnemonic::Pop, Mnemonic::Xchg, Mnemonic::Xadd].contains(&it.mnemonic())
            && (it.mnemonic(), it.memory_base()) != (Mnemonic::Lea, Register::RSP)
    };
    function.ranges().iter().any(|range| {
        let code = instructions(module, range.clone());
        let mut returns =
            (0..code.len()).filter(|&at| code[at].flow_control() == FlowControl::Return);
        returns.any(|at| code[..at].iter().rfind(|it| !is_passed(it)).is_some_and(makes))
    })
}
