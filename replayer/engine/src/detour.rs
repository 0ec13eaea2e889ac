//! Leaving the trace, to see what would have happened.
//!
//! On a detour the controller plays the kernel: it says which thread runs, and invents the events.
//! Nothing is checked against the trace any more, so the worker can never go back to replaying.

use alloc::vec::Vec;

use backspool_runtime::{Exit, Machine, Watch};
use backspool_trace_format::{Address, Effect, Event, EventKind, Span, Ticks};
use rkyv::{Archive, Deserialize, Serialize};

use crate::events::Entry;
use crate::image::{Checked, Image};

/// Something that the controller makes happen to the running thread.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Invented {
    /// Changes other than writes. They come first.
    pub effects: Vec<Effect>,
    /// Bytes, and where they go.
    pub writes: Vec<(Address, Vec<u8>)>,
    /// What then happens to the thread.
    pub kind: EventKind,
}

/// What ends a leg early.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Traps {
    /// Instructions to stop before.
    pub code: Vec<Address>,
    /// Memory whose reading and writing to stop before.
    pub used: Vec<Span>,
    /// Memory whose writing to stop before.
    pub written: Vec<Span>,
}

/// How far a leg goes at most.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// So many ticks, at full speed.
    Ticks(u32),
    /// So many instructions, past any trap, with a log of the memory that they touch.
    Steps(u16),
}

/// One stretch of a detour, in which one thread runs.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Leg {
    /// What happens first.
    pub events: Vec<Invented>,
    /// Replaces the traps.
    pub traps: Option<Traps>,
    /// How far to go.
    pub reach: Reach,
}

/// Why a leg ended. The instruction at the pc has not begun.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It went as far as it was asked to.
    Arrived,
    /// It is a system call.
    Syscall,
    /// It reads the machine.
    Input,
    /// It is one of [`Traps::code`].
    Code,
    /// It touches trapped memory.
    Memory,
    /// It faults.
    Fault,
    /// The events could not be applied.
    Refused,
}

/// One use of memory by one instruction.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// How many instructions of the leg came before.
    pub step: u16,
    /// The bytes.
    pub span: Span,
    /// Whether it reads them.
    pub reads: bool,
    /// Whether it may write them.
    pub writes: bool,
    /// Whether it is a locked read and write.
    pub atomic: bool,
    /// Up to the first eight of them, before.
    pub before: u64,
    /// The same, after.
    pub after: u64,
}

/// Where a leg ended.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct LegEnd {
    /// Why there.
    pub pause: Pause,
    /// The ticks or the steps that it took, whichever its reach was in.
    pub length: u32,
    /// The running thread's next instruction.
    pub pc: Address,
    /// Its general registers.
    pub general: [u64; 16],
    /// Its flags.
    pub flags: u64,
    /// The log of a leg of [`Reach::Steps`].
    pub touches: Vec<Touch>,
}

fn leading_bytes(machine: &Machine, span: Span) -> u64 {
    let mut bytes = [0; 8];
    machine.memory.read(span.start, &mut bytes[..span.length.min(8) as usize]);
    u64::from_le_bytes(bytes)
}

/// Runs one instruction. What it touches is logged even if it faults.
fn step(machine: &mut Machine, step: u16, log: &mut Vec<Touch>) -> Exit {
    let first = log.len();
    if let Some(accesses) = machine.accesses() {
        log.extend(accesses.list.iter().map(|access| Touch {
            step,
            span: access.span,
            reads: access.reads,
            writes: access.writes,
            atomic: accesses.atomic,
            before: 0,
            after: 0,
        }));
    }
    log[first..].iter_mut().for_each(|touch| touch.before = leading_bytes(machine, touch.span));
    let exit = machine.step();
    log[first..].iter_mut().for_each(|touch| touch.after = leading_bytes(machine, touch.span));
    exit
}

impl Image {
    pub(crate) fn take_leg(&mut self, leg: Leg) -> LegEnd {
        if let Some(traps) = &leg.traps {
            self.set_traps(traps);
        }
        let mut touches = Vec::new();
        let (pause, length) = match leg.events.into_iter().try_for_each(|it| self.invent(it)) {
            Ok(()) => self.go(leg.reach, &mut touches),
            Err(_) => (Pause::Refused, 0),
        };
        let machine = &self.machine;
        let (pc, general, flags) = (machine.pc, *machine.general(), machine.flags);
        LegEnd { pause, length, pc, general, flags, touches }
    }

    fn set_traps(&mut self, traps: &Traps) {
        self.prober.arm(&mut self.machine, false);
        let watch = |reads| move |&span| Watch { span, reads, writes: true };
        let watches = traps.used.iter().map(watch(true));
        let watches: Vec<_> = watches.chain(traps.written.iter().map(watch(false))).collect();
        self.machine.set_breakpoints(&traps.code);
        self.machine.set_watches(&watches);
    }

    fn invent(&mut self, Invented { effects, writes, kind }: Invented) -> Checked {
        self.apply_effects(&Entry::unplaced(Event { effects, ..Event::default() }))?;
        for (address, bytes) in writes {
            self.machine.memory.store(address, &bytes);
        }
        self.apply_kind(kind)
    }

    fn go(&mut self, reach: Reach, touches: &mut Vec<Touch>) -> (Pause, u32) {
        let machine = &mut self.machine;
        let (exit, length) = match reach {
            Reach::Ticks(most) => {
                let start = machine.ticks.0;
                let exit = machine.run_until(Ticks(start.saturating_add(most.into())));
                (exit, machine.ticks.0.wrapping_sub(start) as u32)
            }
            Reach::Steps(most) => (0..most)
                .map(|number| (step(machine, number, touches), number.into()))
                .find(|(exit, _)| *exit != Exit::Arrived)
                .unwrap_or((Exit::Arrived, most.into())),
        };
        let pause = match exit {
            Exit::Arrived | Exit::Shared | Exit::Inexact => Pause::Arrived,
            Exit::Syscall => Pause::Syscall,
            Exit::Input(_) => Pause::Input,
            Exit::Breakpoint => Pause::Code,
            Exit::Watch => Pause::Memory,
            Exit::Fault(_) | Exit::Unsupported(_) => Pause::Fault,
        };
        (pause, length)
    }
}
