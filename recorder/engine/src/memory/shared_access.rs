//! Running one instruction that uses shared memory.
//!
//! The instruction never touches the live view. First the image catches up: what differs between
//! the live view and what it has seen is logged. Then the instruction runs on the seen copy, just
//! as it will in a replay. Last, what it changed is published, by compare-and-swap if it is atomic.

use alloc::vec::Vec;
use core::{mem, ptr, slice};

use backspool_runtime::{Access, CODE_WINDOW, Exit, Machine, sys};
use backspool_trace_format::{Address, Protection, Span};

use super::shared_copy::{exchange, publish, seen};
use crate::image::{Image, Running};

pub(super) const LONGEST_INSTRUCTION: u64 = 15;
/// No memory operand is wider, the `xsave` family's aside.
const WIDEST_OPERAND: usize = 64;

pub(super) fn needed(writes: bool) -> Protection {
    if writes { Protection::WRITE } else { Protection::READ }
}

impl Image {
    /// The shared parts of `spans` that the guest may use as it wants to, with their live addresses.
    fn permitted_parts(&self, spans: &[(Span, bool)]) -> Vec<(Span, u64, bool)> {
        let mut parts = Vec::new();
        for &(span, writes) in spans.iter().filter(|(span, _)| self.memory.shared.touches(*span)) {
            for (region, _) in self.machine.memory.regions().within(span) {
                if self.machine.memory.accessible(region, needed(writes)) == region.length {
                    let shared = self.memory.shared.within(region);
                    parts.extend(shared.into_iter().map(|(part, live)| (part, live, writes)));
                }
            }
        }
        parts
    }

    /// Calls `action` with the shared parts of `spans` at the guest's own addresses. With each span
    /// comes whether it may be written.
    pub fn with_shared_memory_open<T>(
        &mut self,
        spans: &[(Span, bool)],
        action: impl FnOnce(&mut Machine) -> T,
    ) -> T {
        let mut parts = self.permitted_parts(spans);
        parts.retain(|&(part, live, _)| self.catch_up_view(part, live).is_ok());
        self.with_parts_open(&parts, action)
    }

    fn with_parts_open<T>(
        &mut self,
        parts: &[(Span, u64, bool)],
        action: impl FnOnce(&mut Machine) -> T,
    ) -> T {
        if parts.is_empty() {
            return action(&mut self.machine);
        }
        self.commit_effects();
        let placeholder = |part: Span| {
            // SAFETY: it is used only while the placeholder is open.
            unsafe {
                slice::from_raw_parts_mut(
                    ptr::with_exposed_provenance_mut(part.start.0 as usize),
                    part.length as usize,
                )
            }
        };
        for &(part, live, _) in parts {
            self.machine
                .memory
                .set_unprotected(part, true)
                .expect("too many mappings to reach shared memory");
            // SAFETY: the part is in a view.
            placeholder(part).copy_from_slice(unsafe { seen(live, part.length) });
        }
        let result = action(&mut self.machine);
        for &(part, live, _) in parts.iter().filter(|part| part.2) {
            // SAFETY: the part is in a view that the guest may write.
            unsafe {
                publish(live, seen(live, part.length), placeholder(part));
                seen(live, part.length).copy_from_slice(placeholder(part));
            }
            self.machine.shared_memory_changed(part);
        }
        for &(part, ..) in parts {
            let _ = self.machine.memory.set_unprotected(part, false);
        }
        result
    }

    /// Logs what catching up has found. False if the instruction is no longer the one decoded.
    pub(super) fn commit_catching_up(&mut self) -> bool {
        self.commit_effects();
        !mem::take(&mut self.memory.has_new_instruction)
    }

    /// Catches up with the code that a unit at the pc may hold. Returns the instruction's bytes if
    /// the machine cannot fetch them, since they run out of their view or their file.
    fn catch_up_with_code(&mut self, instruction: Span) -> Option<Vec<u8>> {
        if !self.memory.shared.touches(instruction) {
            return None;
        }
        let window = Span::new(instruction.start, CODE_WINDOW as u64);
        let is_fetched = self.memory.shared.live_span(instruction).is_some_and(|live| {
            let (window, _) = self.memory.shared.within(window)[0];
            self.catch_up_view(window, live).err().is_none_or(|hole| hole >= instruction.end())
        });
        (!is_fetched).then(|| self.read_as_replayed(instruction))
    }

    /// Runs an instruction whose one operand lies in the view at `live`. `step` runs it on the copy.
    fn step_on_copy(
        &mut self,
        access: Access,
        live: u64,
        is_atomic: bool,
        step: impl Fn(&mut Machine, &mut [u8]) -> Exit,
    ) -> Result<Exit, Address> {
        let length = access.span.length;
        loop {
            self.catch_up_view(access.span, live)?;
            if !self.commit_catching_up() {
                return Ok(Exit::Arrived);
            }
            // SAFETY: the operand is in a view.
            let copy = unsafe { seen(live, length) };
            if !access.writes {
                return Ok(step(&mut self.machine, copy));
            }
            let (mut before, registers) =
                ([0; WIDEST_OPERAND], is_atomic.then(|| self.machine.park()));
            before[..copy.len()].copy_from_slice(copy);
            let before = &before[..copy.len()];
            let exit = step(&mut self.machine, copy);
            // SAFETY: as above. The instruction has changed it behind the compiler's back.
            let copy = unsafe { seen(live, length) };
            let number = |bytes: &[u8]| {
                bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
            };
            // SAFETY: the guest may write the operand.
            unsafe {
                match registers.filter(|_| copy != before) {
                    None => publish(live, before, copy),
                    Some(_) if exchange(live, length, number(before), number(copy)) => {}
                    Some(registers) => {
                        copy.copy_from_slice(before);
                        self.machine.unpark(&registers);
                        continue;
                    }
                }
            }
            self.machine.shared_memory_changed(access.span);
            return Ok(exit);
        }
    }

    /// Runs the instruction at the pc. Fails with an access that must fault before it begins.
    fn step_shared(&mut self) -> Result<Exit, (Address, Protection)> {
        let window = Span::new(self.machine.pc, LONGEST_INSTRUCTION);
        let window =
            Span::new(window.start, self.machine.memory.accessible(window, Protection::EXECUTE));
        let shared_code = self.catch_up_with_code(window);
        self.commit_catching_up();
        let accesses = match &shared_code {
            Some(code) => self
                .machine
                .accesses_of(code)
                .ok_or((window.start + code.len() as u64, Protection::EXECUTE))?,
            None => self.machine.accesses().ok_or((window.end(), Protection::EXECUTE))?,
        };
        let (is_atomic, is_simple) =
            (accesses.atomic, accesses.redirectable && accesses.assist.is_none());
        let only = if let [access] = accesses.list[..] { Some(access) } else { None };
        let first_two = [0, 1].map(|index| accesses.list.get(index).copied());
        if accesses.repeats {
            if let Some(exit) = shared_code.is_none().then(|| self.step_string()).flatten() {
                return Ok(exit);
            }
        } else {
            first_two.iter().flatten().for_each(|access| self.locate_page(access.span.start));
        }
        if let Some(access) = only
            && (is_atomic
                || is_simple
                    && shared_code.is_none()
                    && access.span.length <= WIDEST_OPERAND as u64)
            && let Some(live) = self.memory.shared.live_span(access.span)
            && self.machine.memory.accessible(access.span, needed(access.writes))
                == access.span.length
        {
            let step = |machine: &mut Machine, copy: &mut [u8]| match &shared_code {
                // SAFETY: the copy is the operand's size.
                None if is_simple => unsafe { machine.step_redirected(sys::output(copy)) },
                code => step_beside(machine, code.as_deref(), access.span, copy),
            };
            return self
                .step_on_copy(access, live, is_atomic, step)
                .map_err(|hole| (hole, needed(access.writes)));
        }
        let accesses = match &shared_code {
            Some(code) => self.machine.accesses_of(code),
            None => self.machine.accesses(),
        };
        let spans: Vec<_> = accesses
            .iter()
            .flat_map(|all| &all.list)
            .map(|access| (access.span, access.writes))
            .collect();
        self.step_with_spans_open(shared_code.as_deref(), &spans)
    }

    fn step_with_spans_open(
        &mut self,
        code: Option<&[u8]>,
        spans: &[(Span, bool)],
    ) -> Result<Exit, (Address, Protection)> {
        let position = self.machine.position();
        let touches = spans.iter().any(|(span, _)| self.memory.shared.touches(*span));
        if !touches
            && code.is_none()
            && mem::replace(&mut self.memory.false_alarm, position) != position
        {
            return Ok(Exit::Arrived);
        }
        let parts = self.permitted_parts(spans);
        for &(part, live, writes) in &parts {
            self.catch_up_view(part, live).map_err(|hole| (hole, needed(writes)))?;
        }
        if !self.commit_catching_up() {
            return Ok(Exit::Arrived);
        }
        let exit = self.with_parts_open(&parts, |machine| step_code(machine, code));
        if exit != Exit::Shared {
            return Ok(exit);
        }
        // It reached a part that was left shut, where a replay faults by itself.
        let memory = &self.machine.memory;
        let refused = spans.iter().find_map(|&(span, writes)| {
            let length = memory.accessible(span, needed(writes));
            (length < span.length).then(|| memory.fault_at(span.start + length, needed(writes)))
        });
        Ok(Exit::Fault(refused.expect("the instruction's use of shared memory is known")))
    }
}

fn step_code(machine: &mut Machine, code: Option<&[u8]>) -> Exit {
    match code {
        Some(code) => machine.step_over(code),
        None => machine.step(),
    }
}

/// Runs an instruction that cannot be redirected, with `copy` put at its operand meanwhile.
fn step_beside(machine: &mut Machine, code: Option<&[u8]>, operand: Span, copy: &mut [u8]) -> Exit {
    machine
        .memory
        .set_unprotected(operand, true)
        .expect("too many mappings to reach shared memory");
    machine.memory.store(operand.start, copy);
    let exit = step_code(machine, code);
    machine.memory.read(operand.start, copy);
    let _ = machine.memory.set_unprotected(operand, false);
    exit
}

impl Running {
    pub fn step_through_shared_memory(&mut self) {
        match self.step_shared() {
            Ok(exit) => self.handle(exit),
            // A replay has no file to run out of, so the signal is logged with no attempt.
            Err((address, access)) => {
                self.commit_effects();
                let fault = self.machine.memory.fault_at(address, access);
                self.raise(fault.info(), fault.trap);
            }
        }
    }
}
