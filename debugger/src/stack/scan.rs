//! Getting past a library whose file is missing, on x86-64.
//!
//! Its unwind tables and its code are both gone, so the stack is searched for the return address
//! that leads out of it. A stack is full of stale ones. A candidate counts only if it follows a call
//! that can leave its module, and the frames that tables then give each called the one before.

use std::ops::Range;

use super::PhysicalFrame;
use super::heuristics::follows_call;
use crate::symbols::Modules;
use crate::target::{Address, Architecture, Registers, Target};

/// How many bytes of stack one library's frames are taken to fill at most.
pub(super) const REACH: u64 = 128 << 10;
/// How many callers must bear a candidate out.
const WITNESSES: usize = 4;
/// How many candidates are examined.
const CANDIDATE_LIMIT: usize = 64;
/// How many of the words that were passed over are tried as a saved frame pointer.
const FRAME_POINTER_LIMIT: usize = 64;

/// The first frame outside the missing library that `frame` is in, whose return address lies in
/// `slots`. `unknown` has the registers that it starts from.
pub(super) fn caller(
    target: &dyn Target,
    modules: &Modules,
    frame: &PhysicalFrame,
    unknown: &Registers,
    slots: Range<Address>,
) -> Option<Registers> {
    let architecture = Architecture::X86_64;
    let mut bytes = vec![0; (slots.end.0.saturating_sub(slots.start.0)).min(REACH) as usize];
    let length = target.read(slots.start, &mut bytes);
    let words: Vec<_> = bytes[..length]
        .as_chunks()
        .0
        .iter()
        .map(|word| Address(u64::from_le_bytes(*word)))
        .collect();
    let candidates =
        words.iter().enumerate().filter(|(_, pc)| leaves_module(target, modules, **pc));
    candidates.take(CANDIDATE_LIMIT).find_map(|(index, &pc)| {
        let top = slots.start + (index as u64 + 1) * 8;
        let (module, address) = modules.locate(pc - 1)?;
        let mut frame_pointers = vec![None];
        if module.cfa_rule(address)?.0 == architecture.frame_pointer() {
            // The library has saved the caller's frame pointer, or else left it alone.
            let kept = frame.registers.get(architecture.frame_pointer()).map(Address);
            let saved = words[..index].iter().rev().copied().chain(kept);
            let is_above =
                |value: &Address| value.0.checked_sub(top.0).is_some_and(|by| by < REACH);
            frame_pointers = saved.filter(is_above).take(FRAME_POINTER_LIMIT).map(Some).collect();
            frame_pointers.sort_unstable();
        }
        frame_pointers.into_iter().find_map(|frame_pointer| {
            let mut registers = unknown.clone();
            registers.set(architecture.program_counter(), Some(pc.0));
            registers.set(architecture.stack_pointer(), Some(top.0));
            registers.set(architecture.frame_pointer(), frame_pointer.map(|value| value.0));
            is_borne_out(target, modules, registers.clone()).then_some(registers)
        })
    })
}

/// Where the direct call before `pc` went.
fn direct_callee(target: &dyn Target, pc: Address) -> Option<Address> {
    let mut call = [0; 5];
    target.read_exact(pc - 5, &mut call).ok()?;
    let [0xe8, offset @ ..] = call else { return None };
    Some(pc + i64::from(i32::from_le_bytes(offset)) as u64)
}

fn is_stub(modules: &Modules, address: Address) -> bool {
    modules.locate(address).is_some_and(|(module, address)| module.is_trampoline(address))
}

fn leaves_module(target: &dyn Target, modules: &Modules, pc: Address) -> bool {
    modules.locate(pc).is_some()
        && follows_call(target, pc)
        && direct_callee(target, pc).is_none_or(|callee| is_stub(modules, callee))
}

fn is_borne_out(target: &dyn Target, modules: &Modules, mut registers: Registers) -> bool {
    for _ in 0..WITNESSES {
        // Another missing library can say nothing for or against.
        let Some((module, address)) = modules.locate(registers.pc() - 1) else {
            return modules.at(registers.pc()).is_some();
        };
        let Some(row) = module.unwind_tables().row(module, address) else { return false };
        if row.is_signal_frame {
            return true;
        }
        let Some(cfa) = row.cfa(target, &registers) else { return false };
        let recovered = row.recover(target, &registers, cfa);
        if recovered.is_outermost {
            return true;
        }
        let pc = recovered.registers.pc();
        if modules.locate(pc).is_some() && !may_have_called(target, modules, pc, registers.pc() - 1)
        {
            return false;
        }
        registers = recovered.registers;
    }
    true
}

/// Whether the call before `pc` can have led to the function that `inside` is in.
fn may_have_called(target: &dyn Target, modules: &Modules, pc: Address, inside: Address) -> bool {
    let Some(callee) = direct_callee(target, pc) else { return follows_call(target, pc) };
    let code_of = |address| {
        let (module, address) = modules.locate(address)?;
        Some(module.unwind_tables().eh_frame_description(address)?.initial_address())
    };
    // A cold part has tables of its own, and a callee may have ended in a jump.
    let function = modules.function_at(callee).map(|function| function.physical());
    is_stub(modules, callee)
        || code_of(callee) == code_of(inside)
        || function.is_some_and(|function| {
            !function.tail_calls().is_empty()
                || modules.locate(inside).is_some_and(|(_, address)| function.contains(address))
        })
}
