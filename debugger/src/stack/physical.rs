//! Real activations, and the step from one to its caller.

use std::sync::Arc;

use super::go::{self, Link};
use super::heuristics;
use crate::symbols::{FileAddress, LoadedModule, Module, Modules};
use crate::target::{Address, Architecture, Registers, Target, TargetError, ThreadId};

/// What put a frame on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A call.
    Call,
    /// The kernel, to run a signal handler. Its caller is the code that was interrupted.
    Signal,
    /// A function that ended by jumping to another. It has left the stack, and is known only
    /// from debug info. Only a [`super::Stack`] has these; [`PhysicalFrame::caller`] gives none.
    TailCall,
}

/// Why a stack has no more frames.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StackEnd {
    /// The last frame is the first function of its thread.
    #[error("the thread began here")]
    Complete,
    /// Neither unwind tables nor a frame pointer lead on from the code at this address.
    #[error("there is no unwind information for {0}")]
    NoUnwindInformation(Address),
    /// The return address is in memory that was not kept, or not mapped.
    #[error("the stack near {0} cannot be read")]
    Unreadable(Address),
    /// The next frame would not lie above this one.
    #[error("the stack near {0} is corrupt")]
    Corrupt(Address),
    /// There are more than [`super::Stack::FRAME_LIMIT`] frames.
    #[error("the stack has too many frames")]
    TooDeep,
}

/// How often a stack may go on at a lower address, as it does from a signal stack. Each time
/// escapes the check that keeps a damaged stack from going round in circles.
const SWITCH_LIMIT: u8 = 64;

/// One activation of compiled code.
#[derive(Clone, Debug)]
pub struct PhysicalFrame {
    /// The thread that it belongs to.
    pub thread: ThreadId,
    /// All registers in the innermost frame; in a caller, those that could be recovered.
    pub registers: Registers,
    /// The canonical frame address: the caller's stack pointer before the call.
    pub cfa: Option<Address>,
    /// The module of its code.
    pub module: Option<Arc<LoadedModule>>,
    /// What put it on the stack.
    pub kind: FrameKind,
    /// Whether the pc is a return address. It is not in the innermost frame, or under a signal.
    pub is_in_call: bool,
    /// Whether it was found without unwind tables, so that frames may be missing before it.
    pub is_guessed: bool,
    switches: u8,
}

impl PhysicalFrame {
    /// The innermost frame of `thread`.
    pub fn top(
        target: &dyn Target,
        modules: &Modules,
        thread: ThreadId,
    ) -> Result<Self, TargetError> {
        Ok(Self::from_registers(target, modules, thread, target.registers(thread)?))
    }

    /// The innermost frame of a thread that has these registers.
    pub fn from_registers(
        target: &dyn Target,
        modules: &Modules,
        thread: ThreadId,
        registers: Registers,
    ) -> Self {
        Self::new(target, modules, thread, registers, false)
    }

    fn new(
        target: &dyn Target,
        modules: &Modules,
        thread: ThreadId,
        registers: Registers,
        is_in_call: bool,
    ) -> Self {
        let (kind, is_guessed) = (FrameKind::Call, false);
        let mut frame = Self {
            thread,
            registers,
            cfa: None,
            module: None,
            kind,
            is_in_call,
            is_guessed,
            switches: 0,
        };
        frame.module = modules.at(frame.lookup_address()).cloned();
        if let Some(link @ (Link::SystemStack | Link::ForeignCall)) = frame.go_link()
            && let Some(registers) = go::on_goroutine(target, &frame, link)
        {
            frame.registers = registers;
        }
        let row = frame.row();
        let is_signal_frame = match &row {
            Some(row) if row.is_signal_frame => true,
            // Some trampolines have no tables, and others have tables that do not say what they are.
            _ => heuristics::is_signal_return(target, &frame),
        };
        if is_signal_frame {
            frame.kind = FrameKind::Signal;
        }
        frame.cfa = match row {
            Some(row) => row.cfa(target, &frame.registers),
            None => heuristics::guess_caller(target, modules, &frame)
                .map(|caller| caller.stack_pointer()),
        };
        frame
    }

    /// The next instruction; in a caller, the return address.
    pub fn pc(&self) -> Address {
        self.registers.pc()
    }

    /// An address inside the instruction that it stands at. A return address is not: it may be in
    /// the next line, or even the next function.
    pub fn lookup_address(&self) -> Address {
        self.pc() - u64::from(self.is_in_call)
    }

    /// Its module, if the file was found, and [`Self::lookup_address`] in that file.
    pub fn location(&self) -> Option<(&Arc<Module>, FileAddress)> {
        let loaded = self.module.as_ref()?;
        Some((loaded.module()?, loaded.file_address(self.lookup_address())))
    }

    fn row(&self) -> Option<Arc<super::tables::Row>> {
        let (module, address) = self.location()?;
        module.unwind_tables().row(module, address)
    }

    /// Until such a function makes its call, it is like any other.
    fn go_link(&self) -> Option<Link> {
        let (module, address) = self.location()?;
        let link = module.unwind_tables().go_link(module, address)?;
        (self.is_in_call || link == Link::Injected).then_some(link)
    }

    /// The frame of a function that this one called, at the jump with which that ended.
    pub(super) fn tail_callee(
        &self,
        target: &dyn Target,
        modules: &Modules,
        after_jump: Address,
    ) -> Self {
        let architecture = self.registers.architecture();
        let mut registers = self.registers.clone();
        registers.set(architecture.program_counter(), Some(after_jump.0));
        let (number, value) = match architecture {
            Architecture::X86_64 => {
                (architecture.stack_pointer(), self.registers.stack_pointer() - 8)
            }
            Architecture::Aarch64 => (Registers::AARCH64_LINK, self.pc()),
        };
        registers.set(number, Some(value.0));
        Self {
            kind: FrameKind::TailCall,
            ..Self::new(target, modules, self.thread, registers, true)
        }
    }

    /// The frame that this one returns to.
    pub fn caller(&self, target: &dyn Target, modules: &Modules) -> Result<Self, StackEnd> {
        let architecture = self.registers.architecture();
        let stack_pointer = self.registers.stack_pointer();
        let go_link = self.go_link();
        let (mut registers, is_guessed) = match self.row() {
            _ if go_link == Some(Link::Scheduler) => return Err(StackEnd::Complete),
            _ if go_link == Some(Link::MoreStack) => {
                let registers = go::on_goroutine(target, self, Link::MoreStack);
                (registers.ok_or(StackEnd::Unreadable(stack_pointer))?, false)
            }
            _ if self.kind == FrameKind::Signal => {
                let registers = heuristics::interrupted_registers(target, &self.registers);
                (registers.ok_or(StackEnd::Unreadable(stack_pointer))?, false)
            }
            Some(row) => {
                let cfa = self.cfa.ok_or(StackEnd::Unreadable(stack_pointer))?;
                let recovered = row.recover(target, &self.registers, cfa);
                if recovered.is_outermost {
                    return Err(StackEnd::Complete);
                }
                (recovered.registers, false)
            }
            None if heuristics::is_newborn(self) => return Err(StackEnd::Complete),
            None => {
                let guess = heuristics::guess_caller(target, modules, self);
                (guess.ok_or(StackEnd::NoUnwindInformation(self.pc()))?, true)
            }
        };
        let pc = registers
            .get(architecture.program_counter())
            .ok_or(StackEnd::Unreadable(stack_pointer))?;
        let is_in_call = self.kind != FrameKind::Signal && go_link != Some(Link::Injected);
        if pc == 0 && is_in_call {
            return Err(StackEnd::Complete);
        }
        if architecture == Architecture::Aarch64 {
            registers.set(architecture.program_counter(), Some(heuristics::without_signature(pc)));
        }
        // A call takes stack, unless the return address is still in a register.
        let may_take_none = !self.is_in_call || self.kind == FrameKind::TailCall;
        let has_risen = registers.stack_pointer() > stack_pointer
            || registers.stack_pointer() == stack_pointer && may_take_none && is_in_call;
        let switches = self.switches + u8::from(!has_risen);
        if switches > SWITCH_LIMIT || registers == self.registers {
            return Err(StackEnd::Corrupt(stack_pointer));
        }
        let risen_to = registers.stack_pointer();
        let caller = Self::new(target, modules, self.thread, registers, is_in_call);
        let switches = switches + u8::from(caller.registers.stack_pointer() < risen_to);
        Ok(Self { is_guessed, switches, ..caller })
    }
}
