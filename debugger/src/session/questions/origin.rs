//! Where a value came from.
//!
//! The trail follows the value's first byte back through copies. In memory, a watchpoint finds the
//! last write. Registers cannot be watched, so the thread's last stretch is stepped through again.
//! The trail ends at whatever did not merely copy: arithmetic, a constant, or the kernel.

use backspool_replayer::Direction::{Backward, Forward};
use backspool_replayer::Stop as ReplayStop;
use backspool_trace_format::{Position, Ticks};
use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use super::Moment;
use super::copies::{self, Source};
use super::writes::writes_to;
use crate::session::lifetime::Return;
use crate::session::search::{Audience, Found};
use crate::session::{Error, Result, Timeline};
use crate::stack::Frame;
use crate::target::{Address, Span, Target, ThreadId};

/// A trail is given up after so many copies.
const MOST_COPIES: usize = 200;
/// A register's trail is given up after so many instructions that leave it alone.
const MOST_STEPS: usize = 20_000;

/// Where the byte is.
#[derive(Clone, Copy)]
enum Holder {
    Memory(Address),
    /// At this offset in a whole register.
    Register(Register, u64),
}

/// The whole register that has this DWARF number.
fn register_numbered(number: u16) -> Option<Register> {
    use Register::*;
    let general = [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];
    match number {
        17..=32 => Some(ZMM0 + u32::from(number - 17)),
        _ => general.get(usize::from(number)).copied(),
    }
}

/// Whether an instruction that writes the byte's register leaves the byte itself alone.
fn leaves_alone(instruction: &Instruction, register: Register, offset: u64) -> bool {
    let first = instruction.op0_register();
    let part = start_of(first)..start_of(first) + first.size() as u64;
    // Only a write of 8 or 16 bits keeps the rest of a general register.
    let is_beside = first.is_gpr() && first.size() < 4 && !part.contains(&offset);
    let is_kept = is_beside || copies::source(instruction, offset) == Some(Source::Unchanged);
    first.full_register() == register && is_kept || copies::widens_in_place(instruction, offset)
}

/// Bytes into its whole register at which `register` starts.
fn start_of(register: Register) -> u64 {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH).into()
}

impl Timeline {
    /// Where the value's first byte is. For a caller's register, it goes back to the call.
    fn holder_of(&mut self, expression: &str, frame: &Frame) -> Result<Holder> {
        let value = self.view().inspector().evaluate(expression, Some(frame))?;
        if let Some(span) = value.storage() {
            return Ok(Holder::Memory(span.start));
        }
        let nowhere = || Error::NotInMemory(expression.to_owned());
        let (number, offset) = value.register().ok_or_else(nowhere)?;
        if frame.physical.is_in_call {
            let calls = Return::to(&frame.physical).sites(Backward);
            let Found::Sites(_) = self.search(Backward, &calls, None, Audience::Quiet)? else {
                return Err(nowhere());
            };
        }
        Ok(Holder::Register(register_numbered(number).ok_or_else(nowhere)?, offset))
    }

    pub(super) fn origin(&mut self, expression: &str, frame: &Frame) -> Result<Vec<Moment>> {
        let (mut moments, mut thread) = (Vec::new(), frame.physical.thread);
        let mut holder = self.holder_of(expression, frame)?;
        for _ in 0..MOST_COPIES {
            let is_external = match holder {
                Holder::Memory(address) => {
                    let probes = writes_to(Span::new(address, 1));
                    let stop =
                        self.drive(|replay, control| replay.run(Backward, &probes, None, control))?;
                    let access = if let ReplayStop::Hit(hit) = stop {
                        hit.accesses.into_iter().next()
                    } else {
                        None
                    };
                    let Some(access) = access else {
                        let text = format!("{address} has held it since it was mapped");
                        moments.push(self.bare_moment(self.position(), thread, text));
                        break;
                    };
                    thread = access.thread;
                    access.external
                }
                Holder::Register(register, offset)
                    if self.back_to_write_of(register, offset, thread)? =>
                {
                    false
                }
                Holder::Register(..) => {
                    let text = "the trail is lost in a register".to_owned();
                    moments.push(self.bare_moment(self.position(), thread, text));
                    break;
                }
            };
            let instruction = self.next_instruction(thread)?;
            let source = self.source_of(&instruction, holder, thread).filter(|_| !is_external);
            let code =
                self.view().instruction_at(Address(instruction.ip())).text.unwrap_or_default();
            let text = match source {
                _ if is_external || instruction.mnemonic() == Mnemonic::Syscall => {
                    "given by the kernel or another process".to_owned()
                }
                Some(_) => format!("copied by `{code}`"),
                None if copies::source(&instruction, 0).is_some() => format!("set by `{code}`"),
                None => format!("computed by `{code}`"),
            };
            // A callee that saves and restores a register is no part of the story.
            if source.is_none() || !instruction.is_stack_instruction() {
                moments.push(self.moment(self.position(), thread, text));
            }
            let Some(source) = source else { break };
            holder = source;
        }
        moments.reverse();
        Ok(moments)
    }

    fn next_instruction(&self, thread: ThreadId) -> Result<Instruction> {
        let (pc, mut bytes) = (self.target.registers(thread)?.pc(), [0; 15]);
        let count = self.target.read(pc, &mut bytes);
        Ok(Decoder::with_ip(64, &bytes[..count], pc.0, DecoderOptions::NONE).decode())
    }

    fn register_value(&self, register: Register, thread: ThreadId) -> Option<u64> {
        let registers = self.replay().threads().get(&thread)?;
        match register {
            Register::FS => Some(registers.fs_base),
            Register::GS => Some(registers.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ => registers.general.get(register.number()).copied().filter(|_| register.is_gpr64()),
        }
    }

    /// Where the instruction that the thread is about to run takes the byte from, if it copies it.
    fn source_of(
        &self,
        instruction: &Instruction,
        holder: Holder,
        thread: ThreadId,
    ) -> Option<Holder> {
        let value = |register| self.register_value(register, thread);
        let address =
            |operand| instruction.virtual_address(operand, 0, |register, _, _| value(register));
        let offset_in = |operand| match (instruction.op_kind(operand), holder) {
            (OpKind::Register, Holder::Register(whole, offset)) => {
                let register = instruction.op_register(operand);
                offset.checked_sub(start_of(register)).filter(|_| register.full_register() == whole)
            }
            (_, Holder::Memory(byte)) => Some(byte.0.wrapping_sub(address(operand)?)),
            _ => None,
        };
        let inside = |operand, offset: u64| {
            if instruction.op_kind(operand) == OpKind::Register {
                let register = instruction.op_register(operand);
                let holder =
                    Holder::Register(register.full_register(), start_of(register) + offset);
                return (offset < register.size() as u64).then_some(holder);
            }
            let is_inside =
                instruction.has_rep_prefix() || offset < instruction.memory_size().size() as u64;
            is_inside.then_some(Holder::Memory(Address(address(operand)?.wrapping_add(offset))))
        };
        let stack = Address(value(Register::RSP)?);
        match (instruction.mnemonic(), holder) {
            (Mnemonic::Push, Holder::Memory(byte)) => inside(0, byte.0.wrapping_sub((stack - 8).0)),
            (Mnemonic::Pop, _) => Some(Holder::Memory(stack + offset_in(0)?)),
            (Mnemonic::Xchg, _) => {
                [0, 1].into_iter().find_map(|operand| inside(1 - operand, offset_in(operand)?))
            }
            _ => match copies::source(instruction, offset_in(0)?)? {
                Source::Operand(operand, offset) => inside(operand, offset),
                Source::Unchanged => None,
            },
        }
    }

    /// Goes back to just before the last instruction of `thread` that wrote this byte of `register`,
    /// if that is near.
    fn back_to_write_of(
        &mut self,
        register: Register,
        offset: u64,
        thread: ThreadId,
    ) -> Result<bool> {
        let birth = self.history().thread(thread).map_or(Position::default(), |life| life.start);
        let birth = birth.max(self.replay().start());
        let (mut end, mut window, mut steps) = (self.position(), 1, 0);
        let mut factory = InstructionInfoFactory::new();
        while end > birth && steps < MOST_STEPS {
            let ticks = Ticks(end.ticks.0.saturating_sub(window));
            self.seek(Position { ticks, pc: Address(0) }.max(birth))?;
            let (start, mut after_write) = (self.position(), None);
            while self.position() < end && steps < MOST_STEPS {
                let instruction = self.next_instruction(thread).unwrap_or_default();
                let before = self.register_value(register, thread);
                let stop = self
                    .drive(|replay, control| replay.step_instruction(Forward, thread, control))?;
                if stop != ReplayStop::Arrived {
                    break;
                }
                let is_changed = before != self.register_value(register, thread);
                let is_written = factory.info(&instruction).used_registers().iter().any(|used| {
                    used.register().full_register() == register
                        && matches!(used.access(), OpAccess::Write | OpAccess::ReadWrite)
                });
                let is_written = is_written && instruction.mnemonic() != Mnemonic::Vzeroupper;
                if (is_changed || is_written) && !leaves_alone(&instruction, register, offset) {
                    after_write = Some(self.position());
                }
                steps += 1;
            }
            if let Some(position) = after_write.filter(|_| steps < MOST_STEPS) {
                self.seek(position)?;
                self.drive(|replay, control| replay.step_instruction(Backward, thread, control))?;
                return Ok(true);
            }
            (end, window) = (start, window.saturating_mul(2));
        }
        Ok(false)
    }
}
