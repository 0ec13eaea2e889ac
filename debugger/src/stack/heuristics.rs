//! Unwinding where there are no tables: signal frames, frame pointers and calls that went astray.

use super::{PhysicalFrame, emulation, scan};
use crate::symbols::{FileAddress, Modules};
use crate::target::{Address, Architecture, Registers, Target};

/// The two instructions that return from a signal handler.
fn signal_return(architecture: Architecture) -> &'static [u8] {
    match architecture {
        // mov rax, 15; syscall
        Architecture::X86_64 => &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
        // mov x8, #139; svc #0
        Architecture::Aarch64 => &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
    }
}

/// Whether the frame stands at those.
pub(super) fn is_signal_return(target: &dyn Target, frame: &PhysicalFrame) -> bool {
    let from_file = frame
        .module
        .as_ref()
        .and_then(|loaded| loaded.module()?.bytes_at(loaded.file_address(frame.pc())));
    match from_file {
        Some(code) => code.starts_with(signal_return(target.architecture())),
        None => is_signal_return_at(target, frame.pc()),
    }
}

pub(super) fn is_signal_return_at(target: &dyn Target, address: Address) -> bool {
    let (expected, mut code) = (signal_return(target.architecture()), [0; 9]);
    target.read_exact(address, &mut code[..expected.len()]).is_ok() && code.starts_with(expected)
}

/// The registers that the kernel saved in the signal frame at the stack pointer of `trampoline`.
pub(super) fn interrupted_registers(
    target: &dyn Target,
    trampoline: &Registers,
) -> Option<Registers> {
    let frame = trampoline.stack_pointer();
    let mut registers = trampoline.preserved_by_call();
    match trampoline.architecture() {
        Architecture::X86_64 => {
            /// `uc_mcontext` in `struct ucontext`, and the DWARF numbers of what it starts with.
            const CONTEXT: u64 = 40;
            const SAVED: [u16; 18] =
                [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16, Registers::X86_FLAGS];
            const FPSTATE: u64 = CONTEXT + 23 * 8;
            for (slot, number) in (0..).zip(SAVED) {
                registers.set(number, Some(target.read_u64(frame + CONTEXT + slot * 8).ok()?));
            }
            let mut state = [0; 512];
            if target
                .read_u64(frame + FPSTATE)
                .and_then(|at| target.read_exact(Address(at), &mut state))
                .is_ok()
            {
                registers.set_extended(&state);
            }
        }
        Architecture::Aarch64 => {
            /// Past `siginfo`, the head of `struct ucontext` and `fault_address`: x0 to x30, sp, pc, pstate.
            const SAVED: u64 = 128 + 176 + 8;
            for (slot, number) in (0..).zip((0..=32).chain([Registers::AARCH64_FLAGS])) {
                registers.set(number, Some(target.read_u64(frame + SAVED + slot * 8).ok()?));
            }
        }
    }
    Some(registers)
}

/// An AArch64 return address without its pointer authentication code.
pub(super) fn without_signature(address: u64) -> u64 {
    address & ((1 << 48) - 1)
}

/// The caller of a frame that has no unwind tables.
pub(super) fn guess_caller(
    target: &dyn Target,
    modules: &Modules,
    frame: &PhysicalFrame,
) -> Option<Registers> {
    if let Some(caller) = emulation::caller(target, frame) {
        return Some(caller);
    }
    let registers = &frame.registers;
    let architecture = registers.architecture();
    let stack_pointer = registers.stack_pointer();
    let caller = |mut caller: Registers, pc: u64, stack_pointer: Address| {
        caller.set(architecture.program_counter(), Some(pc));
        caller.set(architecture.stack_pointer(), Some(stack_pointer.0));
        caller
    };
    if let Some(pushed) = words_pushed(target, modules, frame) {
        return Some(match architecture {
            Architecture::X86_64 => {
                let slot = stack_pointer + pushed * 8;
                caller(registers.preserved_by_call(), target.read_u64(slot).ok()?, slot + 8)
            }
            Architecture::Aarch64 => caller(
                registers.preserved_by_call(),
                registers.get(Registers::AARCH64_LINK)?,
                stack_pointer,
            ),
        });
    }
    // What such a function did with the other registers is not known.
    let mut unknown = registers.preserved_by_call();
    architecture.callee_saved_registers().iter().for_each(|&number| unknown.set(number, None));

    let record = registers.get(architecture.frame_pointer()).map(Address);
    let by_frame_pointer =
        record.filter(|record| *record >= stack_pointer && record.0 % 8 == 0).and_then(|record| {
            let pc = target.read_u64(record + 8).ok()?;
            let code =
                if architecture == Architecture::Aarch64 { without_signature(pc) } else { pc };
            let is_plausible =
                modules.at(Address(code)).is_some() || follows_call(target, Address(code));
            is_plausible.then_some((record, pc))
        });
    // A library without frame pointers leaves its caller's in place, which would hide the caller.
    if architecture == Architecture::X86_64 && is_missing(frame) {
        let end = by_frame_pointer.map_or(stack_pointer + scan::REACH, |(record, _)| record);
        if let Some(found) = scan::caller(target, modules, frame, &unknown, stack_pointer..end) {
            return Some(found);
        }
    }
    let (record, pc) = by_frame_pointer?;
    unknown.set(architecture.frame_pointer(), target.read_u64(record).ok());
    Some(caller(unknown, pc, record + 16))
}

/// Whether it is a new thread that has not left the `clone` wrapper. glibc has no tables there,
/// since the two sides of the call need different ones.
pub(super) fn is_newborn(frame: &PhysicalFrame) -> bool {
    const SYSCALL: &[u8] = &[0x0f, 0x05];
    let Some((module, address)) = frame.location() else { return false };
    let code = module.bytes_at(FileAddress(address.0.wrapping_sub(2)));
    !frame.is_in_call
        && frame.registers.get(0) == Some(0)
        && code.is_some_and(|code| code.starts_with(SYSCALL))
        && module.symbol_at(address).is_some_and(|symbol| symbol.name.contains("clone"))
}

fn is_missing(frame: &PhysicalFrame) -> bool {
    frame.module.as_ref().is_some_and(|loaded| loaded.module().is_none())
}

/// How many words lie above the return address, if the frame is plainly not set up: at the very
/// start or end of a function, in a linker's stub, or after a call to an address with no code.
fn words_pushed(target: &dyn Target, modules: &Modules, frame: &PhysicalFrame) -> Option<u64> {
    if frame.is_in_call {
        return None;
    }
    let is_x86 = frame.registers.architecture() == Architecture::X86_64;
    let mut next = [0; 3];
    if target.read(frame.pc(), &mut next) == 0 {
        return modules.at(frame.pc()).is_none().then_some(0);
    }
    let stack_pointer = frame.registers.stack_pointer();
    let returns_from = |words: &u64| {
        target.read_u64(stack_pointer + words * 8).is_ok_and(|pc| follows_call(target, Address(pc)))
    };
    if frame.location().is_some_and(|(module, address)| module.is_trampoline(address)) {
        // A stub that binds lazily pushes up to two words.
        return if is_x86 { (0..3).find(returns_from) } else { Some(0) };
    }
    let is_entry = modules.symbol_at(frame.pc()).is_some_and(|(_, offset)| offset == 0);
    match next {
        _ if is_entry => Some(0),
        // mov rbp, rsp
        [0x48, 0x89, 0xe5] if is_x86 => Some(1),
        // Nothing is pushed at a `ret`, in a leaf without a frame, or after a call into data.
        _ if is_x86 => Some(0).filter(returns_from),
        _ => None,
    }
}

/// Whether the instruction before `address` looks like a call.
pub(super) fn follows_call(target: &dyn Target, address: Address) -> bool {
    let mut before = [0; 8];
    if target.read_exact(address - 8, &mut before).is_err() {
        return false;
    }
    match target.architecture() {
        Architecture::X86_64 => {
            // `call` with a 32-bit offset, or through an operand of one to six bytes.
            let is_indirect =
                |length: usize| before[8 - length] == 0xff && before[9 - length] & 0x38 == 0x10;
            before[3] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
        }
        Architecture::Aarch64 => {
            // `bl`, or `blr` and its authenticating forms.
            let instruction = (u64::from_le_bytes(before) >> 32) as u32;
            instruction >> 26 == 0b10_0101 || instruction & 0xfeff_0000 == 0xd63f_0000
        }
    }
}
