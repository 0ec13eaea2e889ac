//! The instructions that the runtime performs itself.

use alloc::vec::Vec;
use core::ops::Range;

use backspool_trace_format::{Address, Gpr, Protection, Span, XSAVE_SIZE};
use backspool_translator::{Assist, AssistCall, Input, abi};
use linux_raw_sys::general::{ILL_ILLOPN, SI_KERNEL, SIGILL, SIGTRAP, TRAP_BRKPT};

use crate::extended::{self, COMPACTED, COMPONENTS, Extended};
use crate::faults::Fault;
use crate::machine::{Exit, Machine, TRAP_FLAG};

const CARRY_FLAG: u64 = 1;
pub const ARITHMETIC_FLAGS: u64 = 0x8d5;
const FORBIDDEN: Exit = Exit::Fault(Fault::PROTECTION);

/// The parts of an `xsave` area that belong to the components in `mask`.
fn parts(mask: u64) -> impl Iterator<Item = Range<usize>> {
    let all = [
        (0b001, extended::X87_CONTROL),
        (0b110, extended::MXCSR),
        (0b001, extended::X87_REGISTERS),
        (0b010, extended::XMM),
        (0b100, extended::YMM_UPPER),
    ];
    all.into_iter().filter(move |(owners, _)| mask & owners != 0).map(|(_, range)| range)
}

fn word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(core::array::from_fn(|index| bytes[index]))
}

impl Machine {
    /// Performs the instruction at the pc.
    #[inline(never)]
    pub(crate) fn perform(&mut self, AssistCall { assist, length, segments }: AssistCall) -> Exit {
        let (length, mut operand) = (u64::from(length), Address(*self.fixed(abi::OPERAND)));
        if let Some(segment) = segments.iter().position(|&is_added| is_added) {
            operand = operand + self.segment_bases()[segment];
        }
        let undefined = Fault::new(SIGILL, ILL_ILLOPN, self.pc, [0, 6, 0]);
        let next = self.pc + length;
        let mask = self[Gpr::Rax] & COMPONENTS;
        let done = match assist {
            Assist::Input(Input::PushFlags(size)) if !self.can_log_push(size) => {
                self.push_flags(size.into())
            }
            Assist::Input(input) => {
                self.input = Some((input, length));
                return match input {
                    Input::ControlRegister if self[Gpr::Rcx] as u32 != 0 => FORBIDDEN,
                    _ => Exit::Input(input),
                };
            }
            Assist::SaveLegacyState => self.save_state(operand, 16, 0b011, None),
            Assist::SaveState { compacted } => self.save_state(operand, 64, mask, Some(compacted)),
            Assist::RestoreState => self.restore_state(operand, mask),
            Assist::PopFlags(size) => self.pop_flags(size.into()),
            Assist::Estimate => self.estimate(operand),
            Assist::InterruptReturn => {
                return self.interrupt_return().err().unwrap_or(Exit::Arrived);
            }
            Assist::Breakpoint => {
                self.pc = next;
                return Exit::Fault(Fault::new(SIGTRAP, SI_KERNEL, Address(0), [0, 3, 0]));
            }
            Assist::DebugTrap => {
                self.pc = next;
                return Exit::Fault(Fault::new(SIGTRAP, TRAP_BRKPT, next, [0, 1, 0]));
            }
            Assist::Forbidden => Err(FORBIDDEN),
            Assist::Undefined => Err(Exit::Fault(undefined)),
            Assist::Unsupported => Err(Exit::Unsupported(undefined)),
        };
        done.map(|()| self.pc = next).err().unwrap_or(Exit::Arrived)
    }

    /// Retires the instruction of the last [`Exit::Input`].
    ///
    /// `values` are eax, ebx, ecx and edx for `cpuid`. For the others they are the low and high half
    /// of the result, then the processor's number or whether there is a result.
    pub fn finish_input(&mut self, values: [u32; 4]) {
        let Some((input, length)) = self.input.take() else { return };
        let [low, high, third, fourth] = values.map(u64::from);
        let results: &[(Gpr, u64)] = match input {
            Input::Cpuid => {
                &[(Gpr::Rax, low), (Gpr::Rbx, high), (Gpr::Rcx, third), (Gpr::Rdx, fourth)]
            }
            Input::ControlRegister | Input::Timestamp => &[(Gpr::Rax, low), (Gpr::Rdx, high)],
            Input::TimestampAndProcessor => &[(Gpr::Rax, low), (Gpr::Rdx, high), (Gpr::Rcx, third)],
            Input::LoadFlags => {
                self.set_arithmetic_flags(low as u16);
                &[(Gpr::Rax, self[Gpr::Rax] & !0xff00 | (self.flags & 0xff) << 8)]
            }
            Input::PushFlags(size) => {
                self.set_arithmetic_flags(low as u16);
                // The stack was seen to be writable.
                let _ = self.push_flags(size.into());
                &[]
            }
            Input::Processor(register) => &[(register, third)],
            Input::SegmentLimit(register, _) => {
                const ZERO_FLAG: u64 = 1 << 6;
                self.flags = self.flags & !ZERO_FLAG | if third == 0 { 0 } else { ZERO_FLAG };
                &[(register, if third == 0 { self[register] } else { low })]
            }
            Input::Random(register, size) => {
                self.flags = self.flags & !ARITHMETIC_FLAGS | third & CARRY_FLAG;
                let value = match size {
                    2 => self[register] & !0xffff | low & 0xffff,
                    4 => low,
                    _ => high << 32 | low,
                };
                &[(register, value)]
            }
        };
        for &(register, value) in results {
            self[register] = value;
        }
        self.pc = self.pc + length;
    }

    fn refusal(&self, address: Address, access: Protection) -> Exit {
        match self.memory.regions().at(address) {
            Some((_, region)) if self.memory.is_hidden(region) => Exit::Shared,
            _ => Exit::Fault(self.memory.fault_at(address, access)),
        }
    }

    /// Reads for a guest instruction.
    pub(crate) fn load(&self, address: Address, bytes: &mut [u8]) -> Result<(), Exit> {
        let read = self.memory.read(address, bytes);
        if read == bytes.len() {
            Ok(())
        } else {
            Err(self.refusal(address + read as u64, Protection::READ))
        }
    }

    /// Writes for a guest instruction: all of `bytes`, or none if their protection forbids some.
    pub(crate) fn store(&mut self, address: Address, bytes: &[u8]) -> Result<(), Exit> {
        let mut done =
            self.memory.accessible(Span::new(address, bytes.len() as u64), Protection::WRITE);
        if done == bytes.len() as u64 {
            done = self.memory.store(address, bytes) as u64;
        }
        if done == bytes.len() as u64 {
            Ok(())
        } else {
            Err(self.refusal(address + done, Protection::WRITE))
        }
    }

    fn save_state(
        &mut self,
        area: Address,
        alignment: u64,
        mask: u64,
        compacted: Option<bool>,
    ) -> Result<(), Exit> {
        if !area.0.is_multiple_of(alignment) {
            return Err(FORBIDDEN);
        }
        let state = self.extended();
        let mut spans: Vec<Range<usize>> = Vec::new();
        for part in parts(mask) {
            match spans.last_mut() {
                Some(last) if last.end == part.start => last.end = part.end,
                _ => spans.push(part),
            }
        }
        for part in spans {
            self.store(area + part.start as u64, &state.0[part])?;
        }
        let header = area + extended::PRESENT.start as u64;
        match compacted {
            None => Ok(()),
            Some(true) => self.store(
                header,
                [mask.to_le_bytes(), (COMPACTED | mask).to_le_bytes()].as_flattened(),
            ),
            Some(false) => {
                let mut present = [0; 8];
                self.load(header, &mut present)?;
                self.store(header, &(word(&present) | mask).to_le_bytes())
            }
        }
    }

    fn restore_state(&mut self, area: Address, mask: u64) -> Result<(), Exit> {
        if !area.0.is_multiple_of(64) {
            return Err(FORBIDDEN);
        }
        let mut saved = [0; XSAVE_SIZE];
        let size = if mask & 0b100 == 0 { extended::YMM_UPPER.start } else { XSAVE_SIZE };
        self.load(area, &mut saved[..size])?;
        let present = word(&saved[extended::PRESENT]);
        let has_reserved_bits = mask & 0b110 != 0 && saved[extended::MXCSR][2..4] != [0, 0];
        if present & !COMPONENTS != 0 || has_reserved_bits {
            return Err(FORBIDDEN);
        }
        let mut state = self.extended();
        state.take(&saved, mask, present);
        self.set_extended(state);
        Ok(())
    }

    /// Whether a push is sure to retire with nothing else to report.
    fn can_log_push(&mut self, size: u8) -> bool {
        let slot = Span::new(Address(self[Gpr::Rsp]) - size.into(), size.into());
        self.flags & TRAP_FLAG == 0 && self.memory.is_plain_data(slot)
    }

    fn push_flags(&mut self, size: usize) -> Result<(), Exit> {
        let top = self[Gpr::Rsp].wrapping_sub(size as u64);
        self.store(Address(top), &self.flags.to_le_bytes()[..size])?;
        self[Gpr::Rsp] = top;
        Ok(())
    }

    fn pop_flags(&mut self, size: usize) -> Result<(), Exit> {
        let mut flags = self.flags.to_le_bytes();
        self.load(Address(self[Gpr::Rsp]), &mut flags[..size])?;
        self.set_flags(word(&flags));
        self[Gpr::Rsp] = self[Gpr::Rsp].wrapping_add(size as u64);
        Ok(())
    }

    fn interrupt_return(&mut self) -> Result<(), Exit> {
        let mut frame = [0; 40];
        self.load(Address(self[Gpr::Rsp]), &mut frame)?;
        self.pc = Address(word(&frame));
        self.set_flags(word(&frame[16..]));
        self[Gpr::Rsp] = word(&frame[24..]);
        self.tick();
        Ok(())
    }
}

impl Extended {
    /// Takes the components in `mask` from an `xsave` area, or resets those not `present` in it.
    pub(crate) fn take(&mut self, saved: &[u8], mask: u64, present: u64) {
        let initial = Self::initial();
        for part in parts(mask & !present) {
            self.0[part.clone()].copy_from_slice(&initial.0[part]);
        }
        let control = parts(mask).filter(|part| *part == extended::MXCSR);
        for part in parts(mask & present).chain(control) {
            self.0[part.clone()].copy_from_slice(&saved[part]);
        }
    }
}
