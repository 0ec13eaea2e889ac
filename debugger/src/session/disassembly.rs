//! Machine code for people.
//!
//! x86 cannot be decoded backwards, so the instructions before an address are found by decoding
//! forwards from the start of its function. Bytes that are no instruction come one at a time as
//! invalid ones, so that any count at any offset has an answer.

use capstone::Capstone;
use capstone::arch::{self, BuildsCapstone};

use super::View;
use crate::stack::Frame;
use crate::symbols::{SourcePlace, demangle_without_parameters};
use crate::target::{Address, Architecture};

/// The longest instruction of any supported machine.
const MAX_LENGTH: usize = 15;
/// A function is decoded from its start only if that is no further away than this.
const MAX_LEAD_IN: u64 = 1 << 20;
/// Without a symbol, decoding starts this far back. x86 falls into step within a few instructions.
const BLIND_LEAD_IN: u64 = 256;

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its first byte.
    pub address: Address,
    /// Its bytes, or none if they cannot be read.
    pub bytes: Vec<u8>,
    /// Its text, unless the bytes are no instruction.
    pub text: Option<String>,
}

impl Instruction {
    /// The address after it.
    pub fn end(&self) -> Address {
        self.address + self.bytes.len().max(1) as u64
    }

    pub(super) fn is_call(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.split(' ').any(|word| word == "call"))
    }

    /// The address that it jumps to or calls, or that it reaches through `rip`.
    pub fn referent(&self) -> Option<Address> {
        let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let (mnemonic, operands) = self.text.as_ref()?.split_once(' ')?;
        if let Some((_, rest)) = operands.split_once("[rip ") {
            let (sign, distance) = rest.split_once(']')?.0.split_once(' ')?;
            let distance = number(distance).or_else(|| distance.parse().ok())?;
            return Some(if sign == "-" { self.end() - distance } else { self.end() + distance });
        }
        let branches = mnemonic.starts_with(['j', 'b']) || mnemonic == "call";
        number(operands.trim_start_matches('#')).filter(|_| branches).map(Address)
    }
}

/// A call that a line makes.
#[derive(Clone, Debug)]
pub struct Callee {
    /// The calling instruction.
    pub call: Address,
    /// The function, or the instruction if the function is not known until it runs.
    pub name: String,
    /// Where the call is in the source.
    pub place: SourcePlace,
}

impl View<'_> {
    /// Instructions from `start` on, without end.
    fn instructions(&self, start: Address) -> impl Iterator<Item = Instruction> {
        let (decoder, unit) = match self.target.architecture() {
            Architecture::X86_64 => {
                (Capstone::new().x86().mode(arch::x86::ArchMode::Mode64).build(), 1)
            }
            Architecture::Aarch64 => {
                (Capstone::new().arm64().mode(arch::arm64::ArchMode::Arm).build(), 4)
            }
        };
        let (target, mut address) = (self.target, start);
        std::iter::repeat_with(move || {
            let mut bytes = [0; MAX_LENGTH];
            let count = target.read(address, &mut bytes);
            let decoded = decoder.as_ref().ok().and_then(|decoder| {
                let all = decoder.disasm_count(&bytes[..count], address.0, 1).ok()?;
                let first = all.first()?;
                let text = format!("{} {}", first.mnemonic()?, first.op_str()?);
                Some((first.len(), text.trim_end().to_owned()))
            });
            let (length, text) =
                decoded.map_or((unit.min(count), None), |(length, text)| (length, Some(text)));
            let instruction = Instruction { address, bytes: bytes[..length].to_vec(), text };
            address = instruction.end();
            instruction
        })
    }

    pub(super) fn instruction_at(&self, address: Address) -> Instruction {
        self.instructions(address).next().unwrap_or(Instruction {
            address,
            bytes: Vec::new(),
            text: None,
        })
    }

    /// The start of the function that `address` is in, if it is known and near.
    fn function_start(&self, address: Address) -> Option<Address> {
        let (_, offset) = self.modules.symbol_at(address)?;
        (offset <= MAX_LEAD_IN).then(|| address - offset)
    }

    /// False if `address` is known to lie inside an instruction, or in no code at all.
    pub(super) fn may_start_instruction(&self, address: Address) -> bool {
        let is_data = self.modules.locate(address).is_some_and(|(module, address)| {
            !module.segments().iter().any(|it| it.is_executable() && it.range().contains(&address))
        });
        let start = self.function_start(address).unwrap_or(address);
        let mut instructions = self.instructions(start).skip_while(|it| it.address < address);
        !is_data && instructions.next().is_some_and(|it| it.address == address && it.text.is_some())
    }

    /// Exactly `count` instructions, from `offset` instructions before or after `address`.
    pub fn disassemble(&self, address: Address, offset: isize, count: usize) -> Vec<Instruction> {
        let wanted = if offset < 0 { offset.unsigned_abs() } else { 0 };
        let (mut earlier, mut end) = (Vec::new(), address);
        while earlier.len() < wanted {
            let start = self.function_start(end - 1).unwrap_or(end - BLIND_LEAD_IN);
            let length = end.0.wrapping_sub(start.0);
            let is_inside = |it: &Instruction| it.address.0.wrapping_sub(start.0) < length;
            let run: Vec<_> = self.instructions(start).take_while(is_inside).collect();
            earlier.extend(run.into_iter().rev());
            end = start;
        }
        earlier.truncate(wanted);
        let later = self.instructions(address).skip(offset.max(0).unsigned_abs());
        earlier.into_iter().rev().chain(later).take(count).collect()
    }

    /// The calls that the line of `frame` has yet to make, other than those into the runtime.
    pub fn callees(&self, frame: &Frame) -> Vec<Callee> {
        let (Some(function), Some(module), Some(line)) =
            (&frame.function, frame.module(), &frame.place)
        else {
            return Vec::new();
        };
        let instructions = function.ranges().iter().flat_map(|range| {
            let end = module.address(range.end);
            self.instructions(module.address(range.start)).take_while(move |it| it.address < end)
        });
        let calls = instructions.filter(|it| it.address >= frame.pc() && it.is_call());
        let callees = calls.filter_map(|call| {
            let place = self.modules.place_at(call.address)?;
            if place.file != line.file || place.line != line.line {
                return None;
            }
            let text = call.text.clone()?;
            let callee = match call.referent() {
                Some(slot) if text.contains('[') => self.target.read_u64(slot).ok().map(Address),
                direct => direct,
            };
            let is_runtime = callee.is_some_and(|callee| {
                self.modules.at(callee).is_some_and(|module| module.is_runtime())
                    || self.modules.place_at(callee).is_some_and(|place| place.file.is_toolchain())
            });
            let symbol = callee.and_then(|callee| self.modules.symbol_at(callee));
            let name = symbol.map_or(text, |(symbol, _)| demangle_without_parameters(&symbol.name));
            (!is_runtime).then_some(Callee { call: call.address, name, place })
        });
        callees.collect()
    }
}
