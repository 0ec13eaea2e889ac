//! What a panic or a C++ exception says, read where it is raised.

use super::object::Object;
use super::{Inspector, cpp};
use crate::target::{Address, Registers};

/// Longer messages are cut here.
const LONGEST_MESSAGE: usize = 16 << 10;
const MOST_BASES: usize = 256;
/// The `what` of `std::runtime_error` and of `std::logic_error`.
const STORED_WHATS: [&str; 2] = ["_ZNKSt13runtime_error4whatEv", "_ZNKSt11logic_error4whatEv"];

/// A C++ exception.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    /// The type that was thrown.
    pub type_name: String,
    /// What `what()` would say, or else a summary of the value.
    pub what: Option<String>,
}

impl Inspector<'_> {
    fn first_arguments(&self, registers: &Registers) -> Option<[Address; 2]> {
        let numbers = registers.architecture().argument_registers();
        Some([Address(registers.get(numbers[0])?), Address(registers.get(numbers[1])?)])
    }

    /// The message of a panic, given the registers at the first instruction of `rust_panic`.
    pub fn panic_message(&self, registers: &Registers) -> Option<String> {
        let [payload, table] = self.first_arguments(registers)?;
        self.text_in_payload(payload, table).or_else(|| {
            // `resume_unwind` passes the box that it was given.
            let boxed = [payload, payload + 8].map(|word| self.read_address(word).ok());
            self.text_in_payload(boxed[0]?, boxed[1]?)
        })
    }

    /// The standard library has no debug info for its payloads. Those with a message are a `&str`
    /// or hold a `String`: either way, a pointer and then the length of the text that it leads to.
    fn text_in_payload(&self, payload: Address, table: Address) -> Option<String> {
        let words =
            Some(self.read_word(table + 8).ok()? / 8).filter(|words| (2..=4).contains(words))?;
        (0..words - 1).find_map(|word| {
            let start = self.read_address(payload + word * 8).ok()?;
            let length = self.read_word(payload + word * 8 + 8).ok()?;
            self.read(start + length.checked_sub(1).filter(|&last| last < 1 << 30)?, &mut [0])
                .ok()?;
            let mut text = vec![0; LONGEST_MESSAGE.min(length as usize)];
            self.read(start, &mut text).ok()?;
            let valid = text.utf8_chunks().next()?.valid();
            let is_cut = text.len() < length as usize && text.len() - valid.len() < 4;
            (valid.len() == text.len() || is_cut).then(|| valid.to_owned())
        })
    }

    /// The exception, given the registers at the first instruction of `__cxa_throw`. At
    /// `__cxa_rethrow` there is none to be had: it is that of an earlier throw.
    pub fn thrown_exception(&self, registers: &Registers) -> Option<Exception> {
        if self
            .modules
            .symbol_at(registers.pc())
            .is_some_and(|(symbol, _)| symbol.name.contains("rethrow"))
        {
            return None;
        }
        let [object, info] = self.first_arguments(registers)?;
        self.exception_at(object, info)
    }

    /// The exception at `object`, whose `std::type_info` is at `info`.
    pub(crate) fn exception_at(&self, object: Address, info: Address) -> Option<Exception> {
        let mangled = self.mangled_name(info)?;
        let type_name = cpp::type_name(&mangled)?;
        let what = match mangled.as_str() {
            "PKc" | "Pc" => self.c_string_at(object),
            _ => self.what(object, info).or_else(|| {
                let of = self.type_spelled(&type_name, self.modules.at(info));
                Some(Object::at(&of?, object).line(self))
            }),
        };
        Some(Exception { type_name, what })
    }

    /// The text that the pointer at `address` leads to.
    fn c_string_at(&self, address: Address) -> Option<String> {
        self.c_string(self.read_address(address).ok()?)
    }

    fn c_string(&self, start: Address) -> Option<String> {
        self.read(start, &mut [0]).ok()?;
        Some(
            String::from_utf8_lossy(&self.target.read_c_string(start, LONGEST_MESSAGE))
                .into_owned(),
        )
    }

    fn mangled_name(&self, info: Address) -> Option<String> {
        self.c_string_at(info + 8)
    }

    fn what(&self, object: Address, info: Address) -> Option<String> {
        let classes = self.classes_of(object, info);
        let find = |names: &[&str]| {
            classes.iter().find(|(name, _)| names.contains(&name.as_str())).map(|found| found.1)
        };
        let base = find(&["St9exception"])?;
        // It follows the two destructors.
        let function = self.read_address(self.read_address(base).ok()? + 16).ok()?;
        // In both libraries these hold a pointer to their text.
        let stored = || self.c_string_at(find(&["St13runtime_error", "St11logic_error"])? + 8);
        let symbol = self.modules.symbol_at(function);
        let is_inherited = symbol.is_some_and(|(it, _)| STORED_WHATS.contains(&it.name.as_str()));
        let called = || {
            let text = self.target.text_from(function, base, LONGEST_MESSAGE)?;
            Some(String::from_utf8_lossy_owned(text))
        };
        let constant = self.returned_constant(function).and_then(|text| self.c_string(text));
        constant.or_else(|| if is_inherited { stored() } else { called().or_else(stored) })
    }

    /// The mangled name and the address of an object's class and of each base, by the Itanium ABI.
    fn classes_of(&self, object: Address, info: Address) -> Vec<(String, Address)> {
        let (mut pending, mut found) = (vec![(object, info)], Vec::new());
        while let Some((object, info)) = pending.pop().filter(|_| found.len() < MOST_BASES) {
            found.push((self.mangled_name(info).unwrap_or_default(), object));
            pending.extend(self.bases_of(object, info).unwrap_or_default());
        }
        found
    }

    fn bases_of(&self, object: Address, info: Address) -> Option<Vec<(Address, Address)>> {
        let word = |address| self.read_address(address).ok();
        let base = |index: u64| {
            let entry = info + 24 + index * 16;
            let flags = word(entry + 8)?.0 as i64;
            let offset = (flags >> 8) as u64;
            let offset = if flags & 1 == 1 { word(word(object)? + offset)?.0 } else { offset };
            Some((object + offset, word(entry)?))
        };
        match self.mangled_name(word(word(info)? - 8)?)?.as_str() {
            "N10__cxxabiv120__si_class_type_infoE" => Some(vec![(object, word(info + 16)?)]),
            "N10__cxxabiv121__vmi_class_type_infoE" => {
                (0..(word(info + 16)?.0 >> 32).min(MOST_BASES as u64)).map(base).collect()
            }
            _ => None,
        }
    }

    /// The address that an x86-64 function returns, if it does nothing else.
    fn returned_constant(&self, function: Address) -> Option<Address> {
        const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
        /// `push rbp; mov rbp, rsp; mov [rbp - 8], rdi`
        const PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0x7d, 0xf8];
        const LEA_RAX: &[u8] = &[0x48, 0x8d, 0x05];
        let code: [u8; 24] = self.read_array(function).ok()?;
        let body =
            [END_BRANCH, PROLOGUE].iter().fold(&code[..], |rest, known| rest.trim_prefix(*known));
        let (distance, after) = body.strip_prefix(LEA_RAX)?.split_first_chunk()?;
        let next = function + (code.len() - after.len()) as u64;
        // `ret`, or `pop rbp; ret`
        matches!(after, [0xc3, ..] | [0x5d, 0xc3, ..])
            .then(|| next + i32::from_le_bytes(*distance) as u64)
    }
}
