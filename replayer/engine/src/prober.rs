//! Deciding which probes hit.
//!
//! The machine stops at a breakpoint that its [sieve] lets through, and before every watched access.
//! Threads, stack bounds and conditions are weighed here, so a hit that does not count costs no message.

use alloc::vec::Vec;
use core::mem;

use backspool_runtime::{self as runtime, Exit, Machine, Watch};
use backspool_trace_format::{Address, Gpr, Span, ThreadId};

use crate::condition::Observed;
use crate::effects::read;
use crate::probes::{Access, MAX_SHOWN_BYTES, ProbeId, Probes, WatchKind, Watchpoint};
use crate::sieve;

impl Observed for Machine {
    fn general(&self) -> &[u64; 16] {
        self.general()
    }

    fn fs_base(&self) -> u64 {
        self.segment_bases()[0]
    }

    fn load(&self, address: Address, bytes: &mut [u8]) -> bool {
        self.memory.read(address, bytes) == bytes.len()
    }
}

fn watch_of(watchpoint: &Watchpoint) -> Watch {
    let Watchpoint { span, kind, .. } = *watchpoint;
    Watch { span, reads: kind != WatchKind::Write, writes: kind != WatchKind::Read }
}

/// An access whose result is not known yet.
struct Begun {
    /// The index of its watchpoint.
    watchpoint: usize,
    /// The watched bytes that it may touch.
    touched: Span,
    access: Access,
}

#[derive(Default)]
pub struct Prober {
    /// The breakpoints are in order of address.
    probes: Probes,
    is_armed: bool,
    /// Whether the machine has other probes than it should.
    is_stale: bool,
    has_sieves: bool,
    /// One for each watchpoint, while they are armed.
    watches: Vec<Watch>,
    begun: Vec<Begun>,
}

impl Prober {
    pub fn replace(&mut self, mut probes: Probes) {
        probes.breakpoints.sort_by_key(|breakpoint| breakpoint.address);
        (self.probes, self.is_stale) = (probes, true);
    }

    /// Has the machine report even a probe that it has reported at this position before.
    pub fn forget_what_was_passed(&mut self) {
        self.is_stale = true;
    }

    /// Must precede letting the machine run.
    pub fn prepare(&self, machine: &Machine, thread: ThreadId) {
        if self.has_sieves {
            sieve::prepare(machine, thread);
        }
    }

    /// Puts the probes into the machine, or takes them out. Either drops translated code.
    pub fn arm(&mut self, machine: &mut Machine, is_armed: bool) {
        if is_armed == self.is_armed && !mem::take(&mut self.is_stale) {
            return;
        }
        let none = Probes::default();
        let probes = if is_armed { &self.probes } else { &none };
        let addresses: Vec<_> = probes.breakpoints.iter().map(|probe| probe.address).collect();
        self.watches = probes.watchpoints.iter().map(watch_of).collect();
        machine.set_breakpoints(&addresses);
        self.has_sieves = sieve::install(machine, &probes.breakpoints);
        machine.set_watches(&self.watches);
        (self.is_armed, self.is_stale) = (is_armed, false);
    }

    /// The breakpoints that the running thread hits if it attempts its next instruction.
    pub fn breakpoints(
        &self,
        machine: &Machine,
        thread: ThreadId,
    ) -> impl Iterator<Item = ProbeId> {
        let all = &self.probes.breakpoints;
        let stack = Address(machine[Gpr::Rsp]);
        all[all.partition_point(|probe| probe.address < machine.pc)..]
            .iter()
            .take_while(|probe| probe.address == machine.pc)
            .filter(move |probe| probe.thread.is_none_or(|only| only == thread))
            .filter(move |probe| (probe.lowest_stack..=probe.highest_stack).contains(&stack))
            .filter(|probe| probe.condition.holds(machine))
            .map(|probe| probe.id)
    }

    /// Whether the next instruction may touch watched memory, and so needs [`Self::step`].
    pub fn is_watched(&self, machine: &mut Machine) -> bool {
        let is_caught = |access| self.watches.iter().any(|watch| watch.catches(access));
        !self.watches.is_empty()
            && machine.accesses().is_some_and(|all| all.list.iter().any(is_caught))
    }

    /// Runs one instruction, and notes what it does to watched memory.
    pub fn step(&mut self, machine: &mut Machine, thread: ThreadId) -> Exit {
        if self.watches.is_empty() {
            return machine.step();
        }
        let (accesses, repeats) =
            machine.accesses().map(|all| (all.list.clone(), all.repeats)).unwrap_or_default();
        for access in &accesses {
            self.begin(machine, thread, access, false);
        }
        let pointers = [Gpr::Rsi, Gpr::Rdi].map(|register| (register, machine[register]));
        let exit = machine.step();
        if repeats && machine[Gpr::Rcx] != 0 {
            // It stopped early, so its pointers tell how far it got.
            self.narrow(&pointers.map(|(register, before)| swept(before, machine[register])));
        } else if matches!(exit, Exit::Fault(_) | Exit::Unsupported(_)) {
            self.begun
                .retain(|begun| read(&machine.memory, begun.access.shown) != begun.access.before);
        }
        exit
    }

    /// Notes that something other than an instruction is about to write `span`.
    pub fn will_write(&mut self, machine: &Machine, thread: ThreadId, span: Span) {
        self.begin(machine, thread, &runtime::Access { span, reads: false, writes: true }, true);
    }

    /// Forgets the accesses that turned out to touch nothing in `spans`.
    pub fn narrow(&mut self, spans: &[Span]) {
        self.begun
            .retain(|begun| spans.iter().any(|span| span.intersection(begun.touched).is_some()));
    }

    fn begin(
        &mut self,
        machine: &Machine,
        thread: ThreadId,
        access: &runtime::Access,
        external: bool,
    ) {
        for (index, watch) in self.watches.iter().enumerate() {
            let touched = watch.span.intersection(access.span).filter(|_| watch.catches(access));
            let Some(touched) = touched else { continue };
            let wrote = access.writes && watch.writes;
            if let Some(begun) = self.begun.iter_mut().find(|begun| begun.watchpoint == index) {
                begun.access.wrote |= wrote;
                continue;
            }
            let shown = match watch.span.length {
                ..=MAX_SHOWN_BYTES => watch.span,
                _ => Span::new(touched.start, touched.length.min(MAX_SHOWN_BYTES)),
            };
            let access = Access {
                id: self.probes.watchpoints[index].id,
                thread,
                position: machine.position(),
                wrote,
                external,
                shown,
                before: read(&machine.memory, shown),
                after: Vec::new(),
            };
            self.begun.push(Begun { watchpoint: index, touched, access });
        }
    }

    /// The accesses since the last call whose conditions hold now that they are done.
    #[inline]
    pub fn take_accesses(&mut self, machine: &Machine) -> Vec<Access> {
        if self.begun.is_empty() {
            return Vec::new();
        }
        let watchpoints = &self.probes.watchpoints;
        let hits = self.begun.drain(..);
        hits.filter(|begun| watchpoints[begun.watchpoint].condition.holds(machine))
            .map(|Begun { access, .. }| Access {
                after: read(&machine.memory, access.shown),
                ..access
            })
            .collect()
    }
}

/// The bytes that a string instruction touched as its pointer went from `before` to `after`.
fn swept(before: u64, after: u64) -> Span {
    const WIDEST_ELEMENT: u64 = 8;
    if after >= before {
        Span::between(Address(before), Address(after))
    } else {
        Span::between(Address(after + 1), Address(before.saturating_add(WIDEST_ELEMENT)))
    }
}
