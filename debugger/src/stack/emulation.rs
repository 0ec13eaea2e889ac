//! Unwinding x86-64 code that has no tables, as musl has none, by following what it does to the stack.
//!
//! Where a symbol gives the function's entry, the way from there to the pc shows what was pushed.
//! Otherwise the way from the pc to a `ret` shows what will be popped.

use std::collections::{HashSet, VecDeque};

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, Register,
};

use super::PhysicalFrame;
use super::heuristics::{follows_call, is_signal_return_at};
use crate::symbols::{FileAddress, Module};
use crate::target::{Address, Architecture, Registers, Target};

/// How many instructions one walk looks at.
const STEP_LIMIT: usize = 4096;
const ARCHITECTURE: Architecture = Architecture::X86_64;
/// In the order of [`Architecture::callee_saved_registers`].
const SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

#[derive(Clone, Copy, Default)]
struct State {
    stack_pointer: Option<u64>,
    frame_pointer: Option<u64>,
    /// For each of [`SAVED`], the slot that it was pushed to and not yet popped from.
    pushed: [Option<u64>; 6],
    /// The slot that it was popped from, if that was filled before the walk began.
    popped: [Option<u64>; 6],
}

pub(super) fn caller(target: &dyn Target, frame: &PhysicalFrame) -> Option<Registers> {
    let (module, inside) = frame.location().filter(|_| target.architecture() == ARCHITECTURE)?;
    let pc = frame.module.as_ref()?.file_address(frame.pc());
    let (stack_pointer, frame_pointer) =
        (frame.registers.stack_pointer().0, frame.registers.get(ARCHITECTURE.frame_pointer()));
    let returning = |slot: u64, saved: [Option<u64>; 6]| {
        let read = |slot| target.read_u64(Address(slot)).ok();
        let address = Address(read(slot).filter(|_| slot >= stack_pointer)?);
        (follows_call(target, address) || is_signal_return_at(target, address)).then_some(())?;
        let mut caller = frame.registers.preserved_by_call();
        for (&number, slot) in ARCHITECTURE.callee_saved_registers().iter().zip(saved) {
            slot.into_iter().for_each(|slot| caller.set(number, read(slot)));
        }
        caller.set(ARCHITECTURE.program_counter(), Some(address.0));
        caller.set(ARCHITECTURE.stack_pointer(), Some(slot.wrapping_add(8)));
        Some(caller)
    };
    let from_entry = || {
        let entry = module.symbol_at(inside).filter(|symbol| symbol.size > 0)?.address;
        // Addresses count from the slot of the return address.
        walk(
            module,
            entry,
            State { stack_pointer: Some(0), ..State::default() },
            |instruction, state| {
                (instruction.ip() == pc.0).then_some(())?;
                let by_frame_pointer = || Some(frame_pointer?.wrapping_sub(state.frame_pointer?));
                let slot = state
                    .stack_pointer
                    .map(|offset| stack_pointer.wrapping_sub(offset))
                    .or_else(by_frame_pointer)?;
                returning(slot, state.pushed.map(|offset| Some(slot.wrapping_add(offset?))))
            },
        )
    };
    from_entry().or_else(|| {
        let state = State { stack_pointer: Some(stack_pointer), frame_pointer, ..State::default() };
        walk(module, pc, state, |instruction, state| {
            (instruction.flow_control() == FlowControl::Return).then_some(())?;
            returning(state.stack_pointer?, state.popped)
        })
    })
}

/// Shows `visit` the instructions that direct jumps lead to from `start`, nearest first, each with
/// the state before it, until it has an answer.
fn walk<T>(
    module: &Module,
    start: FileAddress,
    state: State,
    visit: impl Fn(&Instruction, &State) -> Option<T>,
) -> Option<T> {
    let (mut queue, mut seen) = (VecDeque::from([(start.0, state)]), HashSet::new());
    let mut factory = InstructionInfoFactory::new();
    while let Some((address, mut state)) = queue.pop_front().filter(|_| seen.len() < STEP_LIMIT) {
        let Some(code) = module.bytes_at(FileAddress(address)).filter(|_| seen.insert(address))
        else {
            continue;
        };
        let instruction = Decoder::with_ip(64, &code, address, DecoderOptions::NONE).decode();
        if let Some(answer) = visit(&instruction, &state) {
            return Some(answer);
        }
        state.apply(&instruction, &mut factory);
        let (next, branch) = (instruction.next_ip(), instruction.near_branch_target());
        match instruction.flow_control() {
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                queue.push_back((next, state))
            }
            FlowControl::ConditionalBranch => queue.extend([(next, state), (branch, state)]),
            FlowControl::UnconditionalBranch => queue.push_back((branch, state)),
            _ => {}
        }
    }
    None
}

impl State {
    fn apply(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let (first, before) = (instruction.op0_register(), *self);
        let plus = |register, offset: u64| match register {
            Register::RSP => Some(before.stack_pointer?.wrapping_add(offset)),
            Register::RBP => Some(before.frame_pointer?.wrapping_add(offset)),
            _ => None,
        };
        let result = match instruction.code() {
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => plus(first, instruction.immediate(1)),
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => {
                plus(first, instruction.immediate(1).wrapping_neg())
            }
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => plus(instruction.op1_register(), 0),
            Code::Lea_r64_m if instruction.memory_index() == Register::None => {
                plus(instruction.memory_base(), instruction.memory_displacement64())
            }
            _ => None,
        };
        let writes =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
        match first.full_register() {
            Register::RSP if writes(factory.info(instruction).op0_access()) => {
                self.stack_pointer = result
            }
            Register::RBP if writes(factory.info(instruction).op0_access()) => {
                self.frame_pointer = result
            }
            _ => {}
        }
        let saved = |register| SAVED.iter().position(|&each| each == register);
        match instruction.mnemonic() {
            Mnemonic::Call => {}
            Mnemonic::Leave => {
                self.stack_pointer = self.frame_pointer.take();
                self.pop(saved(Register::RBP));
            }
            Mnemonic::Pop => self.pop(saved(first)),
            mnemonic => {
                let change = i64::from(instruction.stack_pointer_increment());
                self.stack_pointer =
                    self.stack_pointer.map(|value| value.wrapping_add_signed(change));
                if let Some(index) = saved(first).filter(|_| mnemonic == Mnemonic::Push) {
                    self.pushed[index] = self.pushed[index].or(self.stack_pointer);
                }
            }
        }
    }

    fn pop(&mut self, saved: Option<usize>) {
        match saved {
            Some(index) if self.pushed[index].is_none() => self.popped[index] = self.stack_pointer,
            Some(index) if self.pushed[index] == self.stack_pointer => self.pushed[index] = None,
            _ => {}
        }
        self.stack_pointer = self.stack_pointer.map(|value| value.wrapping_add(8));
    }
}
