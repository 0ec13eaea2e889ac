//! The signal that a dump was written for. Numbers are the same on x86-64 and AArch64.

use std::fmt;

use super::process::Fields;
use crate::target::Address;

/// A signal, with what is known of where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// Its number.
    pub number: u32,
    /// `si_code`.
    pub code: Option<i32>,
    /// The address of a fault.
    pub address: Option<Address>,
    /// The pid of the process that sent it.
    pub sender: Option<u32>,
}

const ILL: u32 = 4;
const TRAP: u32 = 5;
pub(super) const ABRT: u32 = 6;
const BUS: u32 = 7;
const FPE: u32 = 8;
pub(super) const SEGV: u32 = 11;
const STOP: u32 = 19;
/// `SI_KERNEL`: a fault with no address, such as a general protection fault.
const FROM_KERNEL: i32 = 0x80;

/// The signal that each code belongs to, or 0 for any; its value, its name, and what it means.
const CODES: &[(u32, i32, &str, &str)] = &[
    (0, 0, "SI_USER", "sent with kill"),
    (0, -1, "SI_QUEUE", "sent with sigqueue"),
    (0, -2, "SI_TIMER", "a timer expired"),
    (0, -6, "SI_TKILL", "sent with tgkill or raise"),
    (
        SEGV,
        FROM_KERNEL,
        "SI_KERNEL",
        "general protection fault, as from a wild or misaligned pointer",
    ),
    (0, FROM_KERNEL, "SI_KERNEL", "sent by the kernel"),
    (SEGV, 1, "SEGV_MAPERR", "address not mapped"),
    (SEGV, 2, "SEGV_ACCERR", "access not permitted"),
    (SEGV, 4, "SEGV_PKUERR", "access denied by a protection key"),
    (SEGV, 8, "SEGV_MTEAERR", "memory tag mismatch"),
    (SEGV, 9, "SEGV_MTESERR", "memory tag mismatch"),
    (SEGV, 10, "SEGV_CPERR", "control protection fault"),
    (BUS, 1, "BUS_ADRALN", "misaligned address"),
    (BUS, 2, "BUS_ADRERR", "no memory behind the address, as past the end of a mapped file"),
    (BUS, 3, "BUS_OBJERR", "hardware error"),
    (BUS, 4, "BUS_MCEERR_AR", "memory hardware error"),
    (FPE, 1, "FPE_INTDIV", "integer division by zero, or its overflow"),
    (FPE, 2, "FPE_INTOVF", "integer overflow"),
    (FPE, 3, "FPE_FLTDIV", "floating-point division by zero"),
    (FPE, 4, "FPE_FLTOVF", "floating-point overflow"),
    (FPE, 5, "FPE_FLTUND", "floating-point underflow"),
    (FPE, 6, "FPE_FLTRES", "inexact floating-point result"),
    (FPE, 7, "FPE_FLTINV", "invalid floating-point operation"),
    (ILL, 1, "ILL_ILLOPC", "illegal instruction"),
    (ILL, 2, "ILL_ILLOPN", "illegal instruction"),
    (ILL, 5, "ILL_PRVOPC", "privileged instruction"),
    (TRAP, 1, "TRAP_BRKPT", "breakpoint"),
    (TRAP, 2, "TRAP_TRACE", "single step"),
    (31, 1, "SYS_SECCOMP", "system call forbidden by seccomp"),
];

impl Signal {
    /// A signal of which only the number is known. A dump of a live process has none: the number
    /// is then 0, out of range, or that of the `SIGSTOP` with which the dumper held it still.
    pub fn new(number: u32) -> Option<Self> {
        ((1..=64).contains(&number) && number != STOP).then_some(Self {
            number,
            code: None,
            address: None,
            sender: None,
        })
    }

    /// `detail` is the first word of the union in `siginfo_t`.
    pub fn from_parts(number: u32, code: i32, detail: u64) -> Option<Self> {
        let mut signal = Self { code: Some(code), ..Self::new(number)? };
        signal.address = (signal.is_fault() && code != FROM_KERNEL).then_some(Address(detail));
        signal.sender = matches!(code, 0 | -1 | -6).then_some(detail as u32);
        Some(signal)
    }

    pub(super) fn from_siginfo(bytes: &[u8]) -> Option<Self> {
        Self::from_parts(bytes.u32_at(0)?, bytes.u32_at(8)? as i32, bytes.u64_at(16)?)
    }

    /// Whether an instruction caused it, as opposed to someone sending it.
    pub fn is_fault(&self) -> bool {
        [ILL, TRAP, BUS, FPE, SEGV].contains(&self.number)
            && self.code.is_some_and(|code| (1..=FROM_KERNEL).contains(&code))
    }

    /// Such as `SIGSEGV`.
    pub fn name(&self) -> String {
        let known = nix::sys::signal::Signal::try_from(self.number as i32);
        known.map_or_else(|_| format!("SIG{}", self.number), |signal| signal.as_str().to_owned())
    }

    /// The name of its code, such as `SEGV_MAPERR`, and what that means.
    pub fn code_name(&self) -> Option<(&'static str, &'static str)> {
        let entry = CODES
            .iter()
            .find(|entry| [0, self.number].contains(&entry.0) && Some(entry.1) == self.code)?;
        Some((entry.2, entry.3))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name())?;
        if let Some(address) = self.address {
            write!(out, " at {address}")?;
        }
        match (self.code_name(), self.sender) {
            (Some((name, meaning)), Some(sender)) => {
                write!(out, " ({name}: {meaning} by process {sender})")
            }
            (Some((name, meaning)), None) => write!(out, " ({name}: {meaning})"),
            (None, _) => Ok(()),
        }
    }
}
