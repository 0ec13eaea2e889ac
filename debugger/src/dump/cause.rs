//! Why a process died, from its signal, its stack and its memory.

use std::fmt;
use std::sync::Arc;

use super::signal::{ABRT, SEGV};
use super::{Signal, last_words};
use crate::stack::{Frame, FrameKind, Stack};
use crate::symbols::Modules;
use crate::target::{Address, Architecture, Registers, Target, ThreadId};

/// The machinery of a failure is never deeper than this.
const SEARCH_DEPTH: usize = 64;
/// Linux maps nothing below this by default, so a fault there is a field of a null pointer.
const NULL_PAGES: u64 = 64 << 10;

/// What kind of death it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CrashKind {
    /// None: the dump is of a live process, or does not say.
    None,
    /// A read or write through a null pointer.
    NullDereference,
    /// A call through a pointer that is null or leads to no code.
    WildCall,
    /// The stack ran out.
    StackOverflow,
    /// A failed `assert` of C or C++.
    Assertion,
    /// A panic of Rust or Go.
    Panic,
    /// A C++ exception that nothing caught.
    UncaughtException,
    /// Any other call of `abort`, such as the C library's on finding its heap corrupt.
    Abort,
    /// Any other signal.
    Signal,
}

impl CrashKind {
    /// A few words for it.
    pub fn label(self) -> &'static str {
        match self {
            Self::None => "no crash",
            Self::NullDereference => "null pointer dereference",
            Self::WildCall => "call through a bad pointer",
            Self::StackOverflow => "stack overflow",
            Self::Assertion => "assertion failed",
            Self::Panic => "panic",
            Self::UncaughtException => "uncaught exception",
            Self::Abort => "abort",
            Self::Signal => "signal",
        }
    }
}

/// Why a process died. `Display` gives it all in a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    /// The thread that it happened in.
    pub thread: ThreadId,
    /// What kind of death it was.
    pub kind: CrashKind,
    /// The signal that ended the process.
    pub signal: Option<Signal>,
    /// The fault whose handler was still running then, as when Rust turns a stack overflow into an abort.
    pub handled_fault: Option<Signal>,
    /// The text of the assertion, panic, exception or abort, where memory still holds it.
    pub message: Option<String>,
}

impl Crash {
    /// Explains a `thread` that stands where `signal` ended its process. It suits any target.
    pub fn diagnose(
        target: &dyn Target,
        modules: &Modules,
        thread: ThreadId,
        signal: Option<Signal>,
    ) -> Self {
        let mut stack = Stack::new(target, modules, thread).ok();
        let frames =
            stack.as_mut().map(|stack| stack.frames(target, SEARCH_DEPTH)).unwrap_or_default();
        let handled = handled_fault(target, frames)
            .filter(|_| signal.as_ref().is_none_or(|last| !last.is_fault()));
        let fault = handled
            .as_ref()
            .map(|(signal, frame)| (signal, *frame))
            .or(signal.as_ref().zip(frames.first()));
        let by_fault =
            fault.and_then(|(signal, frame)| classify_fault(target, signal, frame.registers()));
        let is_plain_fault =
            signal.as_ref().is_some_and(|signal| signal.number == SEGV && signal.is_fault());
        let words = (!is_plain_fault && by_fault.is_none())
            .then(|| last_words::find(target, modules, frames));
        let (kind, message) = words.flatten().unwrap_or_else(|| match (by_fault, &signal) {
            (Some(kind), _) => (kind, None),
            (None, Some(signal))
                if signal.number == ABRT && handled.is_none() && signal.code != Some(0) =>
            {
                (CrashKind::Abort, None)
            }
            (None, Some(_)) => (CrashKind::Signal, None),
            (None, None) => (CrashKind::None, None),
        });
        Self { thread, kind, signal, handled_fault: handled.map(|(signal, _)| signal), message }
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signals = match (&self.handled_fault, &self.signal) {
            (Some(fault), Some(signal)) => {
                format!("{fault}, then {} from its handler", signal.name())
            }
            (Some(signal), None) | (None, Some(signal)) => signal.to_string(),
            (None, None) => "the dump records no signal".to_owned(),
        };
        match (self.kind, &self.message) {
            (CrashKind::None | CrashKind::Signal, _) => out.write_str(&signals),
            (kind, Some(message)) => write!(out, "{}: {message}", kind.label()),
            (kind, None) => write!(out, "{}: {signals}", kind.label()),
        }
    }
}

/// The fault that a handler on this stack was called for, and the frame that it interrupted.
fn handled_fault<'stack>(
    target: &dyn Target,
    frames: &'stack [Arc<Frame>],
) -> Option<(Signal, &'stack Arc<Frame>)> {
    // The kernel's signal frame has `siginfo` after `ucontext` on x86-64, and before it on AArch64.
    let offset = if target.architecture() == Architecture::X86_64 { 304 } else { 0 };
    frames.windows(2).rev().filter(|pair| pair[0].physical.kind == FrameKind::Signal).find_map(
        |pair| {
            let (signal_frame, mut info) = (pair[0].registers().stack_pointer(), [0; 24]);
            target.read_exact(signal_frame + offset, &mut info).ok()?;
            // It is filled in only for a handler that asked. Otherwise it is hardly a known fault.
            let signal = Signal::from_siginfo(&info).filter(|signal| {
                signal.is_fault() && signal.code_name().is_some() && info[4..8] == [0; 4]
            });
            Some((
                signal.or_else(|| access_fault(target, signal_frame, pair[1].registers()))?,
                &pair[1],
            ))
        },
    )
}

/// The bad access that an x86-64 signal frame tells of without `siginfo`. Its trap number and
/// address are those of the thread's last fault, however old; the resume flag shows that the
/// interrupted instruction is one that faulted.
fn access_fault(target: &dyn Target, frame: Address, interrupted: &Registers) -> Option<Signal> {
    /// `trapno` and `cr2` in `struct ucontext`.
    const FIELDS: [u64; 2] = [40 + 20 * 8, 40 + 22 * 8];
    const PAGE_FAULT: u64 = 14;
    const RESUME_FLAG: u64 = 1 << 16;
    const NOT_MAPPED: i32 = 1;
    (target.architecture() == Architecture::X86_64).then_some(())?;
    let [trap, address] = FIELDS.map(|offset| target.read_u64(frame + offset).ok());
    let has_faulted =
        trap? == PAGE_FAULT && interrupted.get(Registers::X86_FLAGS)? & RESUME_FLAG != 0;
    // Elsewhere it could as well have been SIGBUS.
    let is_segv = address? < NULL_PAGES;
    Signal::from_parts(SEGV, NOT_MAPPED, address?).filter(|_| has_faulted && is_segv)
}

fn classify_fault(
    target: &dyn Target,
    signal: &Signal,
    registers: &Registers,
) -> Option<CrashKind> {
    /// How far below the stack pointer a push, the red zone or a stack probe reaches.
    const BELOW_STACK: u64 = 64 << 10;
    /// The largest frame that is taken to have jumped past the end of the stack.
    const FRAME_LIMIT: u64 = 1 << 30;
    let address = signal.address.filter(|_| signal.number == SEGV)?;
    let top = registers.stack_pointer();
    let page = |address: Address| address.0 >> 12;
    let has_left_stack = || page(address) == page(top) || target.read_u64(top).is_err();
    if address == registers.pc() {
        Some(CrashKind::WildCall)
    } else if address.0 < NULL_PAGES {
        Some(CrashKind::NullDereference)
    } else {
        let is_overflow = match address.0.checked_sub(top.0) {
            Some(above) => above < FRAME_LIMIT && has_left_stack(),
            None => top.0 - address.0 <= BELOW_STACK,
        };
        is_overflow.then_some(CrashKind::StackOverflow)
    }
}
