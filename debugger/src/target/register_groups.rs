//! Registers by name, for people.

use std::fmt;

use super::{Architecture, Registers};

/// Registers that are shown together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterGroup {
    /// `general`, `flags`, `segment`, `x87` or `vector`.
    pub name: &'static str,
    /// Those of the group that are known.
    pub registers: Vec<NamedRegister>,
}

/// One register and its value. `Display` writes the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRegister {
    /// As assemblers spell it.
    pub name: String,
    /// Little-endian.
    pub bytes: Vec<u8>,
    /// What the bytes mean.
    pub format: RegisterFormat,
}

/// What the bytes of a register mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterFormat {
    /// A number or an address.
    Integer,
    /// Bits, of which these have names.
    Flags(&'static [(u8, &'static str)]),
    /// An 80-bit x87 number.
    Float80,
    /// Lanes of any width.
    Vector,
}

const X86_GENERAL: [(&str, u16); 8] = [
    ("rax", 0),
    ("rbx", 3),
    ("rcx", 2),
    ("rdx", 1),
    ("rsi", 4),
    ("rdi", 5),
    ("rbp", 6),
    ("rsp", 7),
];
const X86_FLAG_NAMES: &[(u8, &str)] =
    &[(0, "CF"), (2, "PF"), (4, "AF"), (6, "ZF"), (7, "SF"), (9, "IF"), (10, "DF"), (11, "OF")];
const AARCH64_FLAG_NAMES: &[(u8, &str)] = &[(31, "N"), (30, "Z"), (29, "C"), (28, "V")];

impl Registers {
    /// The known registers, in groups. A group with none is left out.
    pub fn groups(&self) -> Vec<RegisterGroup> {
        let groups = match self.architecture() {
            Architecture::X86_64 => self.x86_groups(),
            Architecture::Aarch64 => self.aarch64_groups(),
        };
        groups
            .into_iter()
            .map(|(name, all)| RegisterGroup {
                name,
                registers: all.into_iter().flatten().collect(),
            })
            .filter(|group| !group.registers.is_empty())
            .collect()
    }

    /// The register of this name. `pc`, `sp`, `fp` and parts such as `eax`, `xmm0` or `w0` count.
    pub fn named(&self, name: &str) -> Option<NamedRegister> {
        let all: Vec<_> = self.groups().into_iter().flat_map(|group| group.registers).collect();
        let find = |wanted: &str| all.iter().find(|register| register.name == wanted);
        let (whole, width) = find(name).map(|whole| (whole, whole.bytes.len())).or_else(|| {
            let (names, width) = containing_registers(self.architecture(), name)?;
            Some((names.iter().find_map(|name| find(name))?, width))
        })?;
        let bytes = whole.bytes.get(..width)?.to_vec();
        Some(NamedRegister { name: name.to_owned(), bytes, format: whole.format })
    }

    fn entry(&self, name: &str, number: u16, format: RegisterFormat) -> Option<NamedRegister> {
        Some(NamedRegister { name: name.to_owned(), bytes: self.bytes(number)?, format })
    }

    fn x86_groups(&self) -> Vec<(&'static str, Vec<Option<NamedRegister>>)> {
        use RegisterFormat::{Flags, Float80, Integer, Vector};
        let integer = |(name, number): (&str, u16)| self.entry(name, number, Integer);
        let numbered = (8..16).map(|number| integer((&format!("r{number}"), number)));
        let general = X86_GENERAL.map(integer).into_iter().chain(numbered);
        let selectors = ["es", "cs", "ss", "ds", "fs", "gs"].into_iter().zip(Self::X86_SEGMENTS..);
        let bases = [("fs_base", Self::X86_FS_BASE), ("gs_base", Self::X86_GS_BASE)];
        let stack = (0..8).map(|index| self.entry(&format!("st{index}"), 33 + index, Float80));
        let vectors = (17..33).chain(67..83).enumerate().map(|(index, number)| {
            let bytes = self.bytes(number)?;
            let letter = ['x', 'y', 'z'][bytes.len() / 32];
            Some(NamedRegister { name: format!("{letter}mm{index}"), bytes, format: Vector })
        });
        let masks = (0..8).map(|index| integer((&format!("k{index}"), 118 + index)));
        vec![
            ("general", general.chain([integer(("rip", 16))]).collect()),
            ("flags", vec![self.entry("rflags", Self::X86_FLAGS, Flags(X86_FLAG_NAMES))]),
            ("segment", selectors.chain(bases).map(integer).collect()),
            ("x87", stack.chain([("fcw", 65), ("fsw", 66)].map(integer)).collect()),
            ("vector", vectors.chain(masks).chain([integer(("mxcsr", 64))]).collect()),
        ]
    }

    fn aarch64_groups(&self) -> Vec<(&'static str, Vec<Option<NamedRegister>>)> {
        use RegisterFormat::{Flags, Integer, Vector};
        let integer = |(name, number): (&str, u16)| self.entry(name, number, Integer);
        let numbered = (0..31).map(|number| integer((&format!("x{number}"), number)));
        let special = [("sp", 31), ("pc", 32), ("tpidr", Self::AARCH64_THREAD_POINTER)];
        let vectors = (0..32).map(|index| self.entry(&format!("v{index}"), 64 + index, Vector));
        let controls = [("fpsr", 512), ("fpcr", 516)].map(|(name, offset)| {
            let bytes = self.extended(offset, 4)?.to_vec();
            Some(NamedRegister { name: name.to_owned(), bytes, format: Integer })
        });
        vec![
            ("general", numbered.chain(special.map(integer)).collect()),
            ("flags", vec![self.entry("pstate", Self::AARCH64_FLAGS, Flags(AARCH64_FLAG_NAMES))]),
            ("vector", vectors.chain(controls).collect()),
        ]
    }
}

/// The registers that `name` may be another name for, or the low part of, and its width.
fn containing_registers(architecture: Architecture, name: &str) -> Option<(Vec<String>, usize)> {
    let one = |whole: &str, width: usize| Some((vec![whole.to_owned()], width));
    let (first, rest) = name.split_at_checked(1)?;
    match architecture {
        Architecture::X86_64 => match (name, name.split_at_checked(name.len() - 1)?) {
            ("pc", _) => one("rip", 8),
            ("sp", _) => one("rsp", 8),
            ("fp", _) => one("rbp", 8),
            _ if rest.starts_with("mm") => {
                let width = [("x", 16), ("y", 32)].iter().find(|entry| entry.0 == first)?.1;
                Some((vec![format!("y{rest}"), format!("z{rest}")], width))
            }
            _ if first == "e" => one(&format!("r{rest}"), 4),
            (_, (whole, "d")) if first == "r" => one(whole, 4),
            (_, (whole, "w")) if first == "r" => one(whole, 2),
            (_, (whole, "b")) if first == "r" => one(whole, 1),
            (_, (letter, "l")) if letter.len() == 1 => one(&format!("r{letter}x"), 1),
            (_, (letters, "l")) => one(&format!("r{letters}"), 1),
            _ if name.len() == 2 && !rest.starts_with(char::is_numeric) => {
                one(&format!("r{name}"), 2)
            }
            _ => None,
        },
        Architecture::Aarch64 => match (name, first) {
            ("fp", _) => one("x29", 8),
            ("lr", _) => one("x30", 8),
            (_, "w") => one(&format!("x{rest}"), 4),
            (_, "q") => one(&format!("v{rest}"), 16),
            _ => None,
        },
    }
}

impl NamedRegister {
    /// The low 8 bytes, as a number.
    pub fn low_bits(&self) -> u64 {
        self.bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }
}

impl fmt::Display for NamedRegister {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("0x")?;
        self.bytes.iter().rev().try_for_each(|byte| write!(out, "{byte:02x}"))?;
        if let RegisterFormat::Flags(names) = self.format {
            let set = names.iter().filter(|(bit, _)| self.low_bits() >> bit & 1 == 1);
            write!(out, " [{}]", set.map(|(_, name)| *name).collect::<Vec<_>>().join(" "))?;
        }
        Ok(())
    }
}
