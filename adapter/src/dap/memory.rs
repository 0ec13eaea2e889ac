//! Memory and machine code.

use backspool_debugger::symbols::demangle_without_parameters;
use backspool_debugger::target::Address;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::error::{RequestError, Result};

/// The most bytes in one answer. The protocol lets a client ask on for the rest.
const MOST_BYTES: u64 = 16 << 20;
const MOST_INSTRUCTIONS: u64 = 100_000;
const PAGE_SIZE: u64 = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadMemoryArguments {
    memory_reference: String,
    offset: Option<i64>,
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisassembleArguments {
    memory_reference: String,
    offset: Option<i64>,
    instruction_offset: Option<isize>,
    instruction_count: usize,
}

/// A reference is hexadecimal after `0x`, and otherwise decimal.
pub fn address(reference: &str, offset: Option<i64>) -> Result<Address> {
    let number = match reference.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => reference.trim().parse(),
    };
    let number = number.map_err(|_| RequestError::NotAnAddress(reference.to_owned()))?;
    Ok(Address(number.wrapping_add_signed(offset.unwrap_or(0))))
}

impl Adapter {
    pub fn read_memory(&self, arguments: ReadMemoryArguments) -> Result {
        let target = self.session.get()?.view().target;
        let start = address(&arguments.memory_reference, arguments.offset)?;
        let count = arguments.count.min(MOST_BYTES);
        let mut bytes = vec![0; count.min(u64::MAX - start.0) as usize];
        let read = target.read(start, &mut bytes) as u64;
        // The hole reaches to the next page that can be read.
        let mut hole_end = read;
        while hole_end < count && (hole_end == read || target.read(start + hole_end, &mut [0]) == 0)
        {
            hole_end += PAGE_SIZE - (start + hole_end).0 % PAGE_SIZE;
        }
        Ok(json!({
            "address": start.to_string(),
            "data": BASE64_STANDARD.encode(&bytes[..read as usize]),
            "unreadableBytes": (read < count).then(|| hole_end.min(count) - read),
        }))
    }

    pub fn disassemble(&mut self, arguments: DisassembleArguments) -> Result {
        let view = self.session.get()?.view();
        let origin = address(&arguments.memory_reference, arguments.offset)?;
        let (offset, count) =
            (arguments.instruction_offset.unwrap_or(0), arguments.instruction_count);
        if offset.unsigned_abs().max(count) as u64 > MOST_INSTRUCTIONS {
            return Err(RequestError::TooMany { limit: MOST_INSTRUCTIONS, unit: "instructions" });
        }
        let symbol_at = |address| {
            let (symbol, offset) = view.modules.symbol_at(address)?;
            Some((demangle_without_parameters(&symbol.name), offset))
        };
        let instructions = view.disassemble(origin, offset, count).into_iter().map(|instruction| {
            let at = instruction.address;
            let mut text = instruction.text.clone().unwrap_or_else(|| "??".to_owned());
            text.extend(instruction.referent().and_then(symbol_at).map(
                |referent| match referent {
                    (name, 0) => format!(" <{name}>"),
                    (name, offset) => format!(" <{name}+{offset}>"),
                },
            ));
            let bytes: Vec<_> =
                instruction.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let place =
                view.modules.place_at(at).zip(view.modules.at(at)).and_then(|(place, module)| {
                    Some((self.sources.describe(view.modules, module, &place.file)?, place.line))
                });
            json!({
                "address": at.to_string(),
                "instruction": text,
                "instructionBytes": bytes.join(" "),
                "symbol": symbol_at(at).map(|(name, _)| name),
                "line": place.as_ref().map(|(_, line)| self.dialect.line_out(*line)),
                "location": place.map(|(source, _)| source),
                "presentationHint": instruction.text.is_none().then_some("invalid"),
            })
        });
        Ok(json!({"instructions": instructions.collect::<Vec<Value>>()}))
    }
}
