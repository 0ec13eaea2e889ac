//! The instructions that the runtime performs, because the CPU's own result would not replay.

use backspool_trace_format::{Address, Gpr};
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

use crate::abi::{self, Reason};
use crate::assembler::{Memory, SCRATCH};
use crate::rewrite::Location;
use crate::unit::{Emitter, leave};

/// An instruction that reads the machine. Its result is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// `cpuid`.
    Cpuid,
    /// `xgetbv`.
    ControlRegister,
    /// `rdtsc`.
    Timestamp,
    /// `rdtscp`.
    TimestampAndProcessor,
    /// `rdpid`, into this register.
    Processor(Gpr),
    /// `lahf`, which may store undefined flags.
    LoadFlags,
    /// `pushf` of this many bytes, which may too.
    PushFlags(u8),
    /// `rdrand` or `rdseed`, into this many bytes of a register.
    Random(Gpr, u8),
    /// `lsl`, into the first register for the selector in the second. It too gives the processor.
    SegmentLimit(Gpr, Gpr),
}

/// What the runtime has to do for an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assist {
    /// Log or replay its result.
    Input(Input),
    /// `fxsave`.
    SaveLegacyState,
    /// `xsave` and its variants.
    SaveState {
        /// Whether it is `xsavec`.
        compacted: bool,
    },
    /// `xrstor`.
    RestoreState,
    /// `popf` of this many bytes, which could make the host trap in the runtime.
    PopFlags(u8),
    /// An [`Estimate`](crate::Estimate), in a replay on another CPU.
    Estimate,
    /// `iretq`.
    InterruptReturn,
    /// `int3`: a trap after the instruction.
    Breakpoint,
    /// `int1`: a trap after the instruction.
    DebugTrap,
    /// A general protection fault: the 32-bit system calls, and `rdpmc`.
    Forbidden,
    /// A valid instruction that backspool cannot follow, such as a far jump. It is undefined here.
    Unsupported,
    /// Bytes that are no instruction.
    Undefined,
}

/// An assist as translated code describes it, so that the runtime need not decode the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AssistCall {
    /// What to do.
    pub assist: Assist,
    /// The instruction's length.
    pub length: u8,
    /// Whether the base of FS, and of GS, is to be added to the address at [`abi::OPERAND`].
    pub segments: [bool; 2],
}

impl AssistCall {
    /// Every assist, for an instruction with this register and operand size.
    fn choices(register: Gpr, size: u8) -> [Assist; 21] {
        [
            Assist::Input(Input::Cpuid),
            Assist::Input(Input::ControlRegister),
            Assist::Input(Input::Timestamp),
            Assist::Input(Input::TimestampAndProcessor),
            Assist::Input(Input::Processor(register)),
            Assist::Input(Input::Random(register, size)),
            Assist::Input(Input::SegmentLimit(register, Gpr::ALL[usize::from(size)])),
            Assist::SaveLegacyState,
            Assist::SaveState { compacted: false },
            Assist::SaveState { compacted: true },
            Assist::RestoreState,
            Assist::Input(Input::LoadFlags),
            Assist::Input(Input::PushFlags(size)),
            Assist::PopFlags(size),
            Assist::Estimate,
            Assist::InterruptReturn,
            Assist::Breakpoint,
            Assist::DebugTrap,
            Assist::Forbidden,
            Assist::Unsupported,
            Assist::Undefined,
        ]
    }

    fn pack(self) -> u32 {
        let (register, size) = match self.assist {
            Assist::Input(Input::Processor(register)) => (register, 0),
            Assist::Input(Input::Random(register, size)) => (register, size),
            Assist::Input(Input::SegmentLimit(register, selector)) => (register, selector as u8),
            Assist::Input(Input::PushFlags(size)) | Assist::PopFlags(size) => (Gpr::Rax, size),
            _ => (Gpr::Rax, 0),
        };
        let choice = Self::choices(register, size).iter().position(|&known| known == self.assist);
        let choice = choice.expect("every assist is listed") as u8;
        let segments = u8::from(self.segments[0]) | u8::from(self.segments[1]) << 1;
        u32::from_le_bytes([choice, register as u8 | size << 4, self.length, segments])
    }

    /// From what an exit for [`Reason::Assist`] leaves at [`abi::SITE`].
    pub fn unpack(word: u32) -> Self {
        let [choice, operand, length, segments] = word.to_le_bytes();
        let assist =
            Self::choices(Gpr::ALL[usize::from(operand & 15)], operand >> 4)[usize::from(choice)];
        Self { assist, length, segments: [segments & 1 != 0, segments & 2 != 0] }
    }
}

impl Emitter<'_> {
    pub fn leave_for_assist(&mut self, instruction: &Instruction, assist: Assist) {
        if instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
            self.address_into_scratch(Location::of(instruction));
            self.out.hot.store(Memory::slot(abi::OPERAND), SCRATCH);
        }
        let segments =
            [Register::FS, Register::GS].map(|segment| instruction.segment_prefix() == segment);
        let call = AssistCall { assist, length: instruction.len() as u8, segments };
        leave(
            &mut self.out.hot,
            Reason::Assist,
            Address(instruction.ip()),
            Some(call.pack().into()),
        );
    }
}

pub fn general(register: Register) -> Gpr {
    Gpr::ALL[register.full_register().number()]
}

impl Assist {
    pub(crate) fn of(instruction: &Instruction) -> Option<Self> {
        use Mnemonic as M;
        let destination = || general(instruction.op0_register());
        Some(match instruction.mnemonic() {
            M::INVALID => Self::Undefined,
            M::Cpuid => Self::Input(Input::Cpuid),
            M::Xgetbv => Self::Input(Input::ControlRegister),
            M::Rdtsc => Self::Input(Input::Timestamp),
            M::Rdtscp => Self::Input(Input::TimestampAndProcessor),
            M::Rdpid => Self::Input(Input::Processor(destination())),
            M::Rdrand | M::Rdseed => {
                Self::Input(Input::Random(destination(), instruction.op0_register().size() as u8))
            }
            M::Lsl
                if instruction.op1_register().is_gpr()
                    && !instruction.op0_register().is_gpr16() =>
            {
                Self::Input(Input::SegmentLimit(destination(), general(instruction.op1_register())))
            }
            M::Lsl => Self::Unsupported,
            M::Fxsave | M::Fxsave64 => Self::SaveLegacyState,
            M::Xsave | M::Xsave64 | M::Xsaveopt | M::Xsaveopt64 => {
                Self::SaveState { compacted: false }
            }
            M::Xsavec | M::Xsavec64 => Self::SaveState { compacted: true },
            M::Xrstor | M::Xrstor64 => Self::RestoreState,
            M::Pushf => Self::Input(Input::PushFlags(2)),
            M::Lahf => Self::Input(Input::LoadFlags),
            M::Pushfq => Self::Input(Input::PushFlags(8)),
            M::Popf => Self::PopFlags(2),
            M::Popfq => Self::PopFlags(8),
            M::Iretq => Self::InterruptReturn,
            M::Int3 => Self::Breakpoint,
            M::Int if instruction.immediate8() == 3 => Self::Breakpoint,
            M::Int1 => Self::DebugTrap,
            M::Int | M::Rdpmc => Self::Forbidden,
            M::Sysenter | M::Xbegin | M::Retf | M::Iret | M::Iretd | M::Rdpru => Self::Unsupported,
            M::Rdpkru | M::Wrpkru => Self::Undefined,
            M::Call if !matches!(instruction.code(), Code::Call_rel32_64 | Code::Call_rm64) => {
                Self::Unsupported
            }
            M::Jmp if instruction.is_jmp_far_indirect() => Self::Unsupported,
            _ => return None,
        })
    }
}
