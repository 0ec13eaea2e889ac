//! The instructions that the runtime performs, because the CPU's own result would not replay.

use backspool_trace_format::Gpr;
use iced_x86::{Code, Instruction, Mnemonic, Register};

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
    /// `rdrand` or `rdseed`, into this many bytes of a register.
    Random(Gpr, u8),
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
            M::Fxsave | M::Fxsave64 => Self::SaveLegacyState,
            M::Xsave | M::Xsave64 | M::Xsaveopt | M::Xsaveopt64 => {
                Self::SaveState { compacted: false }
            }
            M::Xsavec | M::Xsavec64 => Self::SaveState { compacted: true },
            M::Xrstor | M::Xrstor64 => Self::RestoreState,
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
