//! The functions of Go's runtime on x86-64 that its unwind tables do not tell the truth about.
//!
//! Some run their callee on the thread's own stack and not the goroutine's. Others were never
//! called: a signal handler made it look so. The layouts are those of `runtime/runtime2.go`.

use super::PhysicalFrame;
use crate::symbols::{Die, FileAddress, FileRange, Module};
use crate::target::{Address, Architecture, Registers, Target};

/// In `g`: the top of its stack, its thread, and the stack pointer and pc that it was left at.
pub(crate) const STACK_TOP: u64 = 8;
const THREAD: u64 = 48;
const SAVED_STACK_POINTER: u64 = 56;
pub(crate) const SAVED_PC: u64 = 64;
/// So many words at the start of `m` include its current goroutine.
const EARLY_FIELDS: u64 = 32;

/// How a function is linked to its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// Its return address is the instruction that a signal interrupted.
    Injected,
    /// Its own frame is on the goroutine's stack.
    SystemStack,
    /// The same, and it has noted how deep in that stack.
    ForeignCall,
    /// Its caller's frame is on the goroutine's stack.
    MoreStack,
    /// It has let go of the goroutine, and never returns.
    Scheduler,
}

const FUNCTIONS: [(&str, Link); 6] = [
    ("runtime.sigpanic", Link::Injected),
    ("runtime.asyncPreempt", Link::Injected),
    ("runtime.systemstack", Link::SystemStack),
    ("runtime.asmcgocall", Link::ForeignCall),
    ("runtime.morestack", Link::MoreStack),
    ("runtime.mcall", Link::Scheduler),
];

/// Where those functions are in `module`.
pub(super) fn links(module: &Module) -> Vec<(FileRange, Link)> {
    let is_go = module.architecture() == Architecture::X86_64
        && module.elf().section(".go.buildinfo").is_some();
    let found = FUNCTIONS.iter().filter(|_| is_go).filter_map(|&(name, link)| {
        // Where assembly has a wrapper, the plain name is the wrapper's.
        let symbol =
            module.symbol_named(&format!("{name}.abi0")).or_else(|| module.symbol_named(name))?;
        let end = FileAddress(symbol.address.0.saturating_add(symbol.size));
        Some((symbol.address..end, link))
    });
    found.collect()
}

/// The registers of `frame` on the goroutine's stack; for [`Link::MoreStack`], those of its caller.
pub(super) fn on_goroutine(
    target: &dyn Target,
    frame: &PhysicalFrame,
    link: Link,
) -> Option<Registers> {
    let read = |address: Address| target.read_u64(address).ok().map(Address);
    let mut registers = frame.registers.clone();
    let stack_pointer = if link == Link::ForeignCall {
        let top = frame.registers.stack_pointer();
        read(read(top + 8)? + STACK_TOP)? - read(top)?.0
    } else {
        let goroutine = current_goroutine(target, frame.location()?.0, &frame.registers)?;
        if link == Link::MoreStack {
            registers
                .set(Architecture::X86_64.program_counter(), Some(read(goroutine + SAVED_PC)?.0));
        }
        read(goroutine + SAVED_STACK_POINTER)?
    };
    registers.set(Architecture::X86_64.stack_pointer(), Some(stack_pointer.0));
    Some(registers)
}

/// The goroutine that the thread with these innermost `registers` is running, or doing work for.
pub(crate) fn current_goroutine(
    target: &dyn Target,
    module: &Module,
    registers: &Registers,
) -> Option<Address> {
    let read = |address: Address| target.read_u64(address).ok().map(Address);
    let running = match registers.architecture() {
        Architecture::X86_64 => read(registers.thread_pointer()? - 8)?,
        Architecture::Aarch64 => Address(registers.get(28)?),
    };
    let thread = read(running + THREAD)?;
    if let Some(offset) = field_offset(module, "runtime.m", "curg") {
        return read(thread + offset);
    }
    // Without types: of the early fields that lead to a goroutine of this thread that has run, the last.
    let fields = (1..EARLY_FIELDS).rev().filter_map(|index| read(thread + index * 8));
    fields.into_iter().find(|&goroutine| {
        read(goroutine + THREAD) == Some(thread)
            && read(goroutine + SAVED_PC).is_some_and(|pc| pc.0 != 0)
    })
}

/// Where a field is in one of the runtime's types, most of which change from release to release.
pub(crate) fn field_offset(module: &Module, owner: &str, field: &str) -> Option<u64> {
    let is_named = |die: &Die, wanted: &str| die.name().is_some_and(|name| name == wanted);
    let mut types = module.entries_named(owner).into_iter();
    let owner =
        types.find(|die| die.tag() == gimli::DW_TAG_structure_type && is_named(die, owner))?;
    owner.children().find(|die| is_named(die, field))?.unsigned(gimli::DW_AT_data_member_location)
}
