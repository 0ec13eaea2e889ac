//! Running one instruction that uses shared memory.
//!
//! The instruction never touches the live view. First the image catches up: what differs between
//! the live view and what it has seen is logged. Then the instruction runs on the seen copy, just
//! as it will in a replay. Last, what it changed is published, by compare-and-swap if it is atomic.

use alloc::vec;
use alloc::vec::Vec;
use core::arch::asm;
use core::{ptr, slice};

use backspool_runtime::sys;
use backspool_runtime::{Access, Exit, Machine, faults};
use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};

use super::shared::TO_SEEN;
use crate::image::{Image, Running};
use crate::kernel::Plain;

const LONGEST_INSTRUCTION: usize = 15;
/// No memory operand is wider, the `xsave` family's aside.
const WIDEST_OPERAND: usize = 64;

/// What the image has seen of the live view at `live`.
///
/// # Safety
/// The bytes must lie in one view, and the result must not outlive it or the run token.
unsafe fn seen<'a>(live: u64, length: u64) -> &'a mut [u8] {
    // SAFETY: every view has a private, writable copy there.
    unsafe {
        slice::from_raw_parts_mut(
            ptr::with_exposed_provenance_mut((live + TO_SEEN) as usize),
            length as usize,
        )
    }
}

/// A locked compare-and-swap of 1, 2, 4, 8 or 16 bytes.
///
/// # Safety
/// The bytes must be writable and no Rust object's.
pub unsafe fn exchange(address: u64, size: u64, old: u128, new: u128) -> bool {
    let swapped: u8;
    macro_rules! narrow {
        ($instruction:literal) => {
            asm!($instruction, "sete {swapped}", address = in(reg) address, new = in(reg) new as u64,
                swapped = lateout(reg_byte) swapped, inout("rax") old as u64 => _, options(nostack))
        };
    }
    // SAFETY: passed on to the caller. The compiler keeps rbx for itself, so that is put back.
    unsafe {
        match size {
            1 => narrow!("lock cmpxchg [{address}], {new:l}"),
            2 => narrow!("lock cmpxchg [{address}], {new:x}"),
            4 => narrow!("lock cmpxchg [{address}], {new:e}"),
            8 => narrow!("lock cmpxchg [{address}], {new:r}"),
            _ => asm!("xchg rsi, rbx", "lock cmpxchg16b [rdi]", "sete r8b", "mov rbx, rsi",
                in("rdi") address, inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") old as u64 => _, inout("rdx") (old >> 64) as u64 => _,
                lateout("r8b") swapped, options(nostack)),
        }
    }
    swapped != 0
}

/// Stores those words of `after` that differ from `before`, each in one piece.
///
/// # Safety
/// The live view must be writable there.
unsafe fn publish(live: u64, before: &[u8], after: &[u8]) {
    let mut done = 0;
    while done < after.len() {
        let address = live as usize + done;
        let size = 1 << (after.len() - done).min(8).ilog2().min(address.trailing_zeros());
        let part = &after[done..done + size];
        if part != &before[done..done + size] {
            let mut word = 0u64;
            word.bytes_mut()[..size].copy_from_slice(part);
            // SAFETY: passed on to the caller, and each store is aligned.
            unsafe {
                match size {
                    1 => ptr::with_exposed_provenance_mut::<u8>(address).write_volatile(word as u8),
                    2 => {
                        ptr::with_exposed_provenance_mut::<u16>(address).write_volatile(word as u16)
                    }
                    4 => {
                        ptr::with_exposed_provenance_mut::<u32>(address).write_volatile(word as u32)
                    }
                    _ => ptr::with_exposed_provenance_mut::<u64>(address).write_volatile(word),
                }
            }
        }
        done += size;
    }
}

fn needed(writes: bool) -> Protection {
    if writes { Protection::WRITE } else { Protection::READ }
}

impl Image {
    /// Logs how one page differs from what was seen. False if it lies past the end of its file.
    fn catch_up_page(&mut self, page: Address, live: u64) -> bool {
        /// Equal words that are cheaper to log than to skip.
        const BRIDGED: usize = 4;
        let mut now = [[0u8; 8]; PAGE_SIZE as usize / 8];
        // SAFETY: it writes only `now`, and the page is in a view.
        let seen = unsafe {
            if faults::copy_words(sys::output(&mut now), live, PAGE_SIZE) < PAGE_SIZE {
                return false;
            }
            seen(live, PAGE_SIZE).as_chunks_mut::<8>().0
        };
        let mut next = 0;
        while let Some(start) = (next..now.len()).find(|&word| now[word] != seen[word]) {
            next = start + 1;
            while let Some(word) =
                (next..now.len().min(next + BRIDGED)).rfind(|&word| now[word] != seen[word])
            {
                next = word + 1;
            }
            seen[start..next].copy_from_slice(&now[start..next]);
            self.journal.wrote(page + 8 * start as u64, now[start..next].as_flattened());
        }
        true
    }

    /// Catches up with `span`, which lies in the view at `live`. Fails with the address of a hole.
    fn catch_up_view(&mut self, span: Span, live: u64) -> Result<(), Address> {
        let mut now = [0; WIDEST_OPERAND];
        if let Some(now) = now.get_mut(..span.length as usize) {
            // SAFETY: it writes only `now`, and the span is in a view.
            let is_same = unsafe {
                faults::copy_words(sys::output(now), live, span.length) == span.length
                    && now == seen(live, span.length)
            };
            if is_same {
                return Ok(());
            }
        }
        let pages = span.pages();
        for page in (pages.start.0..pages.end().0).step_by(PAGE_SIZE as usize) {
            if !self
                .catch_up_page(Address(page), live.wrapping_add(page.wrapping_sub(span.start.0)))
            {
                return Err(span.start.max(Address(page)));
            }
        }
        Ok(())
    }

    /// Reads what a replay will hold at `span`, having caught up with its shared parts.
    pub fn read_as_replayed(&mut self, span: Span) -> Vec<u8> {
        let mut bytes = vec![0; span.length as usize];
        let mut done = 0;
        for (part, live) in self.memory.shared.divide(span) {
            let rest = &mut bytes[done..][..part.length as usize];
            let length = match live {
                None => self.machine.memory.read(part.start, rest),
                Some(live) => {
                    let end = self.catch_up_view(part, live).err().unwrap_or(part.end());
                    // SAFETY: the part is in a view.
                    rest.copy_from_slice(unsafe { seen(live, part.length) });
                    (end.0 - part.start.0) as usize
                }
            };
            done += length;
            if length < rest.len() {
                break;
            }
        }
        bytes.truncate(done);
        bytes
    }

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
        }
        for &(part, ..) in parts {
            let _ = self.machine.memory.set_unprotected(part, false);
        }
        result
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
            self.commit_effects();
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
            return Ok(exit);
        }
    }

    /// Runs the instruction at the pc. Fails with an access that must fault before it begins.
    fn step_shared(&mut self) -> Result<Exit, (Address, Protection)> {
        let window = Span::new(self.machine.pc, LONGEST_INSTRUCTION as u64);
        let window =
            Span::new(window.start, self.machine.memory.accessible(window, Protection::EXECUTE));
        let shared_code = self.memory.shared.touches(window).then(|| self.read_as_replayed(window));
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
        if let Some(access) = only.filter(|_| is_simple && !is_atomic) {
            self.locate_page(access.span.start);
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
            && core::mem::replace(&mut self.memory.false_alarm, position) != position
        {
            return Ok(Exit::Arrived);
        }
        let parts = self.permitted_parts(spans);
        for &(part, live, writes) in &parts {
            self.catch_up_view(part, live).map_err(|hole| (hole, needed(writes)))?;
        }
        self.commit_effects();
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
