//! The state of the image that is being replayed, and what each kind of event does to it.
//!
//! Between commands the image is *settled*: it has had the `Effects` events at its position, and
//! no event of another kind there. That makes a position's state the same however it was reached.

mod anchor;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use backspool_runtime::{Exit, Machine};
use backspool_trace_format::{
    Address, Effect, Ending, EventKind, FileId, Gpr, ImageId, Position, Registers, Span, ThreadId,
    register_check,
};
use linux_raw_sys::general::SIGTRAP;

use self::anchor::Anchor;
use crate::descriptor::Descriptor;
use crate::effects::Outbox;
use crate::events::{Entry, Events, Place};
use crate::hurry::Hurry;
use crate::link::Link;
use crate::prober::Prober;
use crate::protocol::{Behaviour, Failure, Invalid, Mismatch, Restoration, State};
use crate::survey::Surveyor;

/// The result of anything that can find the replay at odds with its trace.
pub type Checked<T = ()> = Result<T, Mismatch>;

impl From<Invalid> for Mismatch {
    fn from(cause: Invalid) -> Self {
        Self::Invalid(cause)
    }
}

pub struct Image {
    pub link: Link,
    pub machine: Machine,
    pub prober: Prober,
    pub hurry: Hurry,
    pub outbox: Outbox,
    pub surveyor: Surveyor,
    pub events: Events,
    /// The thread whose registers are in the machine. While a snapshot loads there is none.
    pub running: Option<ThreadId>,
    /// All the other threads.
    pub waiting: BTreeMap<ThreadId, Registers>,
    /// The event that is due, unless they are over.
    pub next: Option<Entry>,
    /// The file that was mapped last, since a library is mapped in several parts.
    pub open_file: Option<(FileId, Descriptor)>,
    /// Whether its `End` event has been applied.
    pub has_ended: bool,
    /// The frame and position of the event that is due or being applied, for a report.
    due: Option<(u64, Position)>,
    last_agreed: Position,
    /// How the machine last stopped by itself, and where.
    last_exit: Option<(Position, Behaviour)>,
    anchors: Vec<Anchor>,
    /// The ticks of the last effect that cannot be undone.
    pub last_irreversible: u64,
}

impl Image {
    /// An image with no memory and no threads.
    pub fn new(link: Link, machine: Machine) -> Self {
        Self {
            link,
            machine,
            prober: Prober::default(),
            outbox: Outbox::default(),
            surveyor: Surveyor::default(),
            events: Events::new(Place::start_of(ImageId::ROOT)),
            running: None,
            waiting: BTreeMap::new(),
            next: None,
            open_file: None,
            hurry: Hurry::default(),
            has_ended: false,
            due: None,
            last_agreed: Position::default(),
            last_exit: None,
            anchors: Vec::new(),
            last_irreversible: 0,
        }
    }

    pub fn position(&self) -> Position {
        self.machine.position()
    }

    pub fn thread(&self) -> ThreadId {
        self.running.unwrap_or_default()
    }

    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.running == Some(thread) || self.waiting.contains_key(&thread)
    }

    pub fn state(&self) -> State {
        let mut threads = Vec::from([(self.thread(), self.machine.registers())]);
        threads.extend(self.waiting.iter().map(|(&id, registers)| (id, registers.clone())));
        State {
            running: self.thread(),
            threads,
            mappings: self.machine.memory.mappings().collect(),
        }
    }

    pub fn failure(&self, mismatch: Mismatch) -> Failure {
        Failure {
            image: self.events.place.batch.image,
            frame: self.due.map_or(self.events.place.frame, |(frame, _)| frame),
            expected: self.due.map(|(_, position)| position),
            actual: self.position(),
            thread: self.thread(),
            last_agreed: self.last_agreed,
            mismatch,
        }
    }

    /// Starts from the snapshot that opens an image's events.
    pub fn begin(&mut self, image: ImageId) -> Checked {
        self.load_snapshot(Place::start_of(image))?;
        self.machine.ticks = self.events.place.ticks;
        self.go_on()
    }

    /// Starts from a later snapshot.
    pub fn restore(&mut self, restoration: Restoration) -> Checked {
        self.load_snapshot(Place::new(restoration.snapshot, 0))?;
        self.machine.ticks = restoration.ticks;
        self.events.place = Place::new(restoration.batch, restoration.first_frame);
        while self.events.place.frame < restoration.next_frame {
            self.events.next(&self.link)?.ok_or(Invalid::Snapshot)?;
        }
        self.events.place.ticks = restoration.last_event_ticks;
        self.go_on()
    }

    /// Turns into the child that the next event forks.
    pub fn enter_child(&mut self) -> Checked {
        self.events.place = Place::start_of(self.next_fork().ok_or(Invalid::Misplaced)?);
        self.waiting.clear();
        self.go_on()
    }

    fn load_snapshot(&mut self, place: Place) -> Checked {
        self.events.place = place;
        loop {
            let entry = self.events.next(&self.link)?.ok_or(Invalid::Snapshot)?;
            self.apply_effects(&entry)?;
            match entry.event.kind {
                EventKind::Prelude | EventKind::Effects => {}
                EventKind::Resume(thread) => return self.resume(thread),
                _ => return Err(Invalid::Misplaced.into()),
            }
        }
    }

    fn go_on(&mut self) -> Checked {
        self.last_agreed = self.position();
        self.read_next()?;
        self.settle()
    }

    fn read_next(&mut self) -> Checked {
        self.due = None;
        self.next = self.events.next_with_preludes(&self.link)?;
        self.due = self.next.as_ref().map(|entry| (entry.frame, entry.position));
        Ok(())
    }

    fn resume(&mut self, thread: ThreadId) -> Checked {
        self.machine.load_registers(&self.waiting.remove(&thread).ok_or(Invalid::Thread(thread))?);
        self.running = Some(thread);
        Ok(())
    }

    /// The kind of the event that is due, if it is at this very position.
    pub fn event_here(&self) -> Option<&EventKind> {
        let entry = self.next.as_ref().filter(|entry| entry.position == self.position())?;
        Some(&entry.event.kind)
    }

    /// The child that the event that is due forks.
    pub fn next_fork(&self) -> Option<ImageId> {
        self.next.as_ref()?.event.effects.iter().find_map(|effect| match effect {
            Effect::Fork(child) => Some(*child),
            _ => None,
        })
    }

    fn exit_here(&self) -> Option<Behaviour> {
        self.last_exit.filter(|exit| exit.0 == self.position()).map(|exit| exit.1)
    }

    /// Whether the instruction at the pc is the next to be attempted.
    pub fn is_attempt_next(&self) -> bool {
        match self.event_here() {
            Some(EventKind::Switch { exited, .. }) => *exited,
            Some(EventKind::Signal(_) | EventKind::End(Ending::Signalled(_))) => false,
            // A trap has already left the pc past the instruction that raised it.
            _ => !matches!(self.exit_here(), Some(Behaviour::Fault { .. })),
        }
    }

    /// Applies the `Effects` events at this position, and fails if the next event has been missed.
    pub fn settle(&mut self) -> Checked {
        while self.event_here() == Some(&EventKind::Effects) {
            self.apply_event()?;
        }
        match &self.next {
            Some(entry) if entry.position < self.position() => Err(Mismatch::Passed),
            _ => Ok(()),
        }
    }

    fn behaviour(&self, exit: Exit) -> Behaviour {
        match exit {
            Exit::Arrived | Exit::Breakpoint | Exit::Watch | Exit::Shared | Exit::Inexact => {
                Behaviour::Retired
            }
            Exit::Syscall => Behaviour::Syscall(self.machine[Gpr::Rax]),
            Exit::Input(_) => Behaviour::Input,
            Exit::Fault(fault) | Exit::Unsupported(fault) => {
                Behaviour::Fault { signal: fault.signal.number, address: fault.signal.address }
            }
        }
    }

    /// Takes note of how the machine stopped. If it did so by itself, an event must be due there.
    pub fn stopped(&mut self, exit: Exit) -> Checked {
        let behaviour = self.behaviour(exit);
        let is_due = match behaviour {
            Behaviour::Retired => return Ok(()),
            // Every other fault is reached by an exact stop, and then attempted for its event.
            Behaviour::Fault { signal, .. } if u32::from(signal) != SIGTRAP => false,
            _ => self.event_here().is_some(),
        };
        self.last_exit = Some((self.position(), behaviour));
        if is_due { Ok(()) } else { Err(Mismatch::Instruction(behaviour)) }
    }

    /// Runs one instruction, and lets the watchpoints see it.
    pub fn step(&mut self) -> Exit {
        let thread = self.thread();
        self.surveyor.attempts(&self.machine);
        self.machine.mark_next_writes();
        self.prober.step(&mut self.machine, thread)
    }

    /// What the instruction at the pc does, attempting it unless that has been done.
    fn attempt(&mut self) -> Behaviour {
        self.exit_here().unwrap_or_else(|| {
            let exit = self.step();
            self.behaviour(exit)
        })
    }

    /// Checks the event at this position against the instruction and registers here.
    pub fn check_event(&mut self) -> Checked {
        let Some(entry) = &self.next else { return Ok(()) };
        let contrary = match entry.event.kind {
            EventKind::Fault => {
                Some(self.attempt()).filter(|did| !matches!(did, Behaviour::Fault { .. }))
            }
            EventKind::Input(_) => Some(self.attempt()).filter(|&did| did != Behaviour::Input),
            EventKind::Syscall { .. } | EventKind::SignalReturn => {
                self.exit_here().filter(|did| !matches!(did, Behaviour::Syscall(_)))
            }
            _ => None,
        };
        contrary.map_or_else(|| self.check_registers(), |did| Err(Mismatch::Instruction(did)))
    }

    /// Checks what can be checked of an event at this position without changing anything.
    pub fn check_before_showing(&self) -> Checked {
        match self.event_here() {
            None | Some(EventKind::Fault) => Ok(()),
            Some(_) => self.check_registers(),
        }
    }

    fn check_registers(&self) -> Checked {
        let Some(entry) = &self.next else { return Ok(()) };
        let (expected, general) = (entry.event.check, self.machine.general());
        match register_check(general) {
            actual if actual == expected => Ok(()),
            actual => Err(Mismatch::Registers { expected, actual, general: Box::new(*general) }),
        }
    }

    /// Checks and applies the event at this position, and reads the next.
    pub fn apply_event(&mut self) -> Checked {
        self.surveyor.attempts(&self.machine);
        self.check_event()?;
        let Some(mut entry) = self.next.take() else { return Ok(()) };
        if let Some(first) = entry.preludes {
            self.events.place = first;
            loop {
                entry = self.events.next(&self.link)?.ok_or(Invalid::Record)?;
                if entry.event.kind != EventKind::Prelude {
                    break;
                }
                self.apply_effects(&entry)?;
            }
        }
        self.apply_effects(&entry)?;
        self.last_agreed = entry.position;
        self.apply_kind(entry.event.kind)?;
        self.read_next()
    }

    pub fn apply_kind(&mut self, kind: EventKind) -> Checked {
        match kind {
            EventKind::Effects | EventKind::End(_) => {}
            EventKind::Fault => self.last_exit = None,
            EventKind::Syscall { flags, result, .. } => {
                self.machine.set_arithmetic_flags(flags);
                self.machine.finish_syscall(result);
            }
            EventKind::SignalReturn => {
                self.machine.leave_handler().ok_or(Invalid::SignalFrame)?;
            }
            EventKind::Input(values) => self.machine.finish_input(values),
            EventKind::Signal(delivery) => {
                self.will_write(Machine::largest_signal_frame(delivery.stack_top));
                if !self.machine.enter_handler(&delivery) {
                    return Err(Invalid::SignalFrame.into());
                }
                let frame_start = Address(self.machine[Gpr::Rsp]);
                self.prober.narrow(&[Span::between(frame_start, delivery.stack_top)]);
            }
            EventKind::Switch { to, exited } => {
                if !exited {
                    self.waiting.insert(self.thread(), self.machine.registers());
                }
                self.resume(to)?;
                self.machine.tick();
            }
            EventKind::Prelude | EventKind::Resume(_) => {
                return Err(Invalid::Misplaced.into());
            }
        }
        Ok(())
    }

    /// Lets the watchpoints see that something other than an instruction writes `span`.
    pub fn will_write(&mut self, span: Span) {
        self.machine.mark_written(span);
        self.prober.will_write(&self.machine, self.running.unwrap_or_default(), span);
    }

    /// Checks the `End` event at this position, and applies its effects. Nothing can follow.
    pub fn finish(&mut self) -> Checked {
        self.apply_event()?;
        self.has_ended = true;
        if self.next.is_some() { Err(Invalid::Misplaced.into()) } else { Ok(()) }
    }
}
