//! The dispatch loop: find or make a unit, enter it, and deal with why it left.

use backspool_trace_format::{Address, Gpr, Protection, Span, Ticks};
use backspool_translator::AssistCall;
use backspool_translator::abi::{self, Reason};
use linux_raw_sys::general::{SIGFPE, SIGILL, SIGSEGV, SIGTRAP, TRAP_TRACE};

use super::{Exit, LONGEST_INSTRUCTION, Machine, Mode, PassedProbe, Pause, TRAP_FLAG};
use crate::code_cache::{self, CODE_WINDOW, Offset, Reach, Way};
use crate::faults::{self, Fault};
use crate::switch::{self, LIVE_FLAGS};

const LARGEST_BUDGET: u64 = 1 << 62;

/// What to do after translated code has left.
enum Next {
    /// Go on at the pc.
    Continue,
    /// Go on at the pc, and point the branch at this site there, less so many bytes.
    Link(u64, u64),
    /// Go on at the pc, which an indirect branch chose.
    Indirect,
    /// Go on at this host address.
    Resume(u64),
    /// The instruction at the pc stores into a page whose guard is now lifted. Run it by itself.
    Retry,
    Stop(Exit),
}

impl Machine {
    /// Runs until `limit` ticks have been counted, and stops at the first pc after that tick.
    ///
    /// It is inlined because a `ret` of its own would use up the predictions of the guest's.
    #[inline(always)]
    pub fn run_until(&mut self, limit: Ticks) -> Exit {
        self.drop_stale_code();
        let resume = self.passed.filter(|passed| passed.position == self.position());
        let mut next = match resume.and_then(|passed| passed.resume) {
            Some((host, generation)) if generation == self.cache.generation => Next::Resume(host),
            _ => self
                .pause
                .take()
                .filter(|pause| *pause == self.pause_at(pause.host))
                .map_or(Next::Continue, |pause| Next::Resume(pause.host)),
        };
        loop {
            let host = match next {
                Next::Stop(exit) => return exit,
                _ if self.ticks >= limit => return Exit::Arrived,
                Next::Resume(host) => Ok(host),
                Next::Retry => Err(self.retry()),
                _ if self.flags & TRAP_FLAG != 0 => Err(self.walk_to(self.pc + 1)),
                Next::Indirect if self.cache.options().chain => self.unit(Way::Indirect),
                Next::Continue | Next::Indirect => self.unit(Way::Direct),
                Next::Link(site, prologue) => {
                    let generation = self.cache.generation;
                    let body = self.unit(Way::Direct);
                    if let (Ok(body), true) = (body, generation == self.cache.generation) {
                        code_cache::link(site, body - prologue);
                    }
                    body
                }
            };
            next = match host {
                Ok(host) => match self.execute(host, limit) {
                    // Copying a whole `Exit` just after setting its tag would stall.
                    Next::Stop(Exit::Syscall) => return Exit::Syscall,
                    next => next,
                },
                Err(Exit::Arrived) => Next::Continue,
                Err(exit) => Next::Stop(exit),
            };
        }
    }

    /// Runs until the pc is at least `stop`, or just past the next tick if that comes first.
    #[inline(never)]
    pub fn walk_to(&mut self, stop: Address) -> Exit {
        let ticks = self.ticks;
        while self.ticks == ticks && self.pc < stop {
            self.drop_stale_code();
            let traced = self.flags & TRAP_FLAG != 0;
            let reach = Reach::Before(if traced { self.pc + 1 } else { stop });
            let exit = match self
                .translate(|cache, pc, code| cache.translate_temporary(pc, reach, code))
            {
                Err(exit) => exit,
                Ok(host) => match self.execute_unchained(host) {
                    Next::Stop(exit) => exit,
                    Next::Retry => self.retry(),
                    _ => self.after_instruction(traced),
                },
            };
            if exit != Exit::Arrived {
                return exit;
            }
        }
        Exit::Arrived
    }

    /// Runs one instruction, whatever breakpoints and watches it has.
    #[inline(never)]
    pub fn step(&mut self) -> Exit {
        let mut code = [0; LONGEST_INSTRUCTION];
        let length = self.fetch(&mut code);
        self.step_over(&code[..length])
    }

    /// As [`Self::step`], with `code` as the bytes at the pc.
    pub fn step_over(&mut self, code: &[u8]) -> Exit {
        let traced = self.flags & TRAP_FLAG != 0;
        let Some((host, _)) = self.cache.translate_temporary(self.pc, Reach::OneInstruction, code)
        else {
            return self.cannot_fetch(code.len());
        };
        loop {
            match self.execute(host, Ticks(u64::MAX)) {
                Next::Stop(exit) => return exit,
                Next::Retry => {}
                _ => return self.after_instruction(traced),
            }
        }
    }

    /// Runs one [redirectable](backspool_translator::Accesses::redirectable) instruction with its
    /// memory operand at `address` instead.
    ///
    /// # Safety
    /// The instruction must be free to use the memory there.
    pub unsafe fn step_redirected(&mut self, address: u64) -> Exit {
        self.drop_stale_code();
        let traced = self.flags & TRAP_FLAG != 0;
        let host = match self.unit(Way::Redirected) {
            Ok(host) => host,
            Err(exit) => return exit,
        };
        *self.fixed(abi::OPERAND) = address;
        match self.execute_unchained(host) {
            Next::Stop(exit) => exit,
            _ => self.after_instruction(traced),
        }
    }

    fn pause_at(&self, host: u64) -> Pause {
        Pause { pc: self.pc, flags: self.flags, generation: self.cache.generation, host }
    }

    fn after_instruction(&self, traced: bool) -> Exit {
        if traced {
            Exit::Fault(Fault::new(SIGTRAP, TRAP_TRACE, self.pc, [0, 1, 0]))
        } else {
            Exit::Arrived
        }
    }

    #[inline(always)]
    pub(super) fn drop_stale_code(&mut self) {
        while let Some(span) = self.memory.stale_code.pop() {
            self.cache.invalidate(span);
        }
        if !self.watches.list.is_empty() {
            self.guard_watches();
        }
    }

    /// Runs a store that faulted on a guard, unless that was the way to catch it.
    #[cold]
    fn retry(&mut self) -> Exit {
        self.count_guard_fault(faults::last_fault().0.signal.address);
        if !self.watches.list.is_empty() && !self.has_passed(Reason::Watch) && self.is_caught() {
            let (position, reason) = (self.position(), Reason::Watch);
            self.passed = Some(PassedProbe { position, reason, resume: None });
            return Exit::Watch;
        }
        self.step()
    }

    /// Probes come in the order of their reasons, so a later one implies the earlier.
    fn has_passed(&self, reason: Reason) -> bool {
        self.passed.is_some_and(|passed| {
            passed.position == self.position() && passed.reason as u8 >= reason as u8
        })
    }

    #[inline(always)]
    fn unit(&mut self, way: Way) -> Result<u64, Exit> {
        self.drop_stale_code();
        self.cache.find(self.pc, way).map_or_else(|| self.new_unit(way), Ok)
    }

    #[inline(never)]
    fn new_unit(&mut self, way: Way) -> Result<u64, Exit> {
        let source = self.source_at(self.pc);
        let bundled = source.and_then(|source| self.cache.find_bundled(self.pc, way, source));
        bundled.map_or_else(|| self.translate(|cache, pc, code| cache.translate(pc, way, code)), Ok)
    }

    #[inline(never)]
    fn translate(
        &mut self,
        how: impl FnOnce(&mut code_cache::CodeCache, Address, &[u8]) -> Option<(u64, Span)>,
    ) -> Result<u64, Exit> {
        let mut code = [0; CODE_WINDOW];
        let length = self.fetch(&mut code);
        let (body, source) = how(&mut self.cache, self.pc, &code[..length])
            .ok_or_else(|| self.cannot_fetch(length))?;
        self.memory.guard(source);
        self.guard_shared_code(source);
        Ok(body)
    }

    /// The exit for an instruction of which only `fetched` bytes could be read.
    fn cannot_fetch(&self, fetched: usize) -> Exit {
        let address = self.pc + fetched as u64;
        let is_shared_code = |address| {
            self.memory.regions().at(address).is_some_and(|(_, region)| {
                self.memory.is_hidden(region) && region.protection.allows(Protection::EXECUTE)
            })
        };
        if is_shared_code(self.pc) || is_shared_code(address) {
            return Exit::Shared;
        }
        Exit::Fault(self.memory.fault_at(address, Protection::EXECUTE))
    }

    fn execute_unchained(&mut self, mut host: u64) -> Next {
        loop {
            match self.execute(host, Ticks(u64::MAX)) {
                Next::Resume(after_probe) => host = after_probe,
                next => return next,
            }
        }
    }

    #[inline(always)]
    fn execute(&mut self, host: u64, limit: Ticks) -> Next {
        let budget = limit.0.saturating_sub(self.ticks.0).min(LARGEST_BUDGET);
        let (end, flags) = (self.ticks.0.wrapping_add(budget), self.flags);
        let slots = self.slots();
        (slots.target, slots.counter, slots.flags) = (host, budget.wrapping_neg(), flags);
        // SAFETY: `host` is in a live unit.
        let (reason, pc) = Reason::unpack(unsafe { switch::enter() });
        self.flags = self.slots().flags & LIVE_FLAGS | flags & !LIVE_FLAGS;
        self.ticks.0 = end.wrapping_add(self.slots().counter);
        self.pc = pc;
        let site = Offset::of(*self.fixed(abi::SITE)).host();
        match reason {
            Reason::Continue => Next::Continue,
            Reason::Spent => {
                self.pause = Some(self.pause_at(site));
                Next::Continue
            }
            Reason::Link => Next::Link(site, 0),
            Reason::LinkCall => Next::Link(site, abi::CALL_PROLOGUE),
            Reason::Indirect => {
                self.pc = Address(*self.fixed(abi::OPERAND));
                self.tick();
                Next::Indirect
            }
            Reason::Inexact if self.mode == Mode::Replay || flags & TRAP_FLAG != 0 => {
                Next::Continue
            }
            Reason::Inexact => Next::Stop(Exit::Inexact),
            Reason::Syscall => {
                let is_kept = !code_cache::is_temporary(site) && flags & TRAP_FLAG == 0;
                self.pause = is_kept.then(|| Pause { pc: pc + 2, ..self.pause_at(site) });
                Next::Stop(Exit::Syscall)
            }
            Reason::Assist => match self.perform(AssistCall::unpack(site as u32)) {
                Exit::Arrived => Next::Continue,
                exit => Next::Stop(exit),
            },
            Reason::Breakpoint | Reason::Watch | Reason::Shared => self.probe(reason, site),
            Reason::Fault => self.fault(end),
        }
    }

    #[inline(never)]
    fn probe(&mut self, reason: Reason, site: u64) -> Next {
        if self.has_passed(reason) {
            return Next::Resume(site);
        }
        let exit = match reason {
            Reason::Breakpoint => Exit::Breakpoint,
            Reason::Watch if self.mark_next_writes() => return Next::Resume(site),
            Reason::Watch if self.is_caught() => Exit::Watch,
            Reason::Watch => return Next::Resume(site),
            _ => Exit::Shared,
        };
        let resume = (!code_cache::is_temporary(site)).then_some((site, self.cache.generation));
        self.passed = Some(PassedProbe { position: self.position(), reason, resume });
        Next::Stop(exit)
    }

    /// Recovers the guest's state at a host fault. The counter is zero at `end` ticks.
    #[cold]
    fn fault(&mut self, end: u64) -> Next {
        const WRITE: u64 = 2;
        let (mut fault, host) = faults::last_fault();
        let (pc, state) = self.cache.explain(host).expect("only guest instructions fault");
        self.pc = pc;
        if state.counter_parked {
            self[Gpr::R11] = self.slots().counter;
            self.ticks.0 = end.wrapping_add(*self.fixed(abi::COUNTER));
        }
        if let Some(register) = state.borrowed {
            self[register] = *self.fixed(abi::BORROWED);
        }
        if state.rax_parked {
            self[Gpr::Rax] = *self.fixed(abi::ATOMIC_RAX);
        }
        let address = fault.signal.address;
        match u32::from(fault.signal.number) {
            SIGILL | SIGFPE | SIGTRAP => fault.signal.address = pc,
            _ if self.memory.is_live_view(address) => return Next::Stop(Exit::Shared),
            SIGSEGV
                if fault.trap[0] & WRITE != 0
                    && self.memory.expect_writes(Span::new(address, 1)) =>
            {
                return Next::Retry;
            }
            SIGSEGV
                if self
                    .memory
                    .regions()
                    .at(address)
                    .is_some_and(|part| self.memory.is_hidden(part.1)) =>
            {
                if self.cache.directory.touch_shared_memory.insert(pc) {
                    self.cache.invalidate(Span::new(pc, 1));
                }
                return Next::Stop(Exit::Shared);
            }
            _ => {}
        }
        Next::Stop(Exit::Fault(fault))
    }
}
