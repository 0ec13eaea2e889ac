//! Guesses an instruction's callers from words of its stack, with no unwinding tables.
//!
//! A stack is full of return addresses left by calls that are over. A true one follows a call to
//! the function below it, and no other function starts between that one's start and its pc.

use alloc::vec::Vec;

use backspool_runtime::layout;
use backspool_trace_format::{Address, Backing, FileOffset, Protection};

use crate::image::Image;

const MOST_FRAMES: usize = 16;
const LARGEST_FUNCTION: u64 = 8 << 10;
/// No frame holds more stale return addresses than this.
const MOST_SKIPPED: usize = 24;

/// Whether a word lies where programs and libraries do.
pub fn may_be_code(word: u64) -> bool {
    (0x40_0000..layout::TABLES.start.0).contains(&word)
        || (layout::LIBRARIES.start.0..layout::RUNTIME.start.0).contains(&word)
}

impl Image {
    fn place_in_file(&self, address: Address) -> Option<FileOffset> {
        let (_, region) = self.machine.memory.regions().at(address)?;
        let Backing::File(place) = region.backing else { return None };
        region.protection.allows(Protection::EXECUTE).then_some(place)
    }

    /// What the 32-bit displacement that ends at `end` points to.
    fn relative(&self, end: Address) -> Option<Address> {
        Some(end + i64::from(self.read_value::<i32>(end - 4).ok()?) as u64)
    }

    fn through_slot(&self, end: Address) -> Option<Address> {
        self.read_value(self.relative(end)?).ok().map(Address)
    }

    /// If a call returns to `address`: the function that it calls, where that can be told.
    fn call_before(&self, address: Address) -> Option<Option<Address>> {
        self.place_in_file(address)?;
        let code: [u8; 7] = self.read_value(address - 7).ok()?;
        let target = match code {
            [_, _, 0xe8, ..] => self.relative(address)?,
            [_, 0xff, 0x15, ..] => self.through_slot(address)?,
            _ => {
                return [0, 1, 4, 5]
                    .into_iter()
                    .any(|at| code[at] == 0xff && code[at + 1] & 0x38 == 0x10)
                    .then_some(None);
            }
        };
        // A stub of the procedure linkage table is a jump, perhaps after `endbr64` and a prefix.
        let stub: [u8; 7] = self.read_value(target).ok()?;
        let jump = [0, 4, 5]
            .into_iter()
            .find(|&at| stub[at..at + 2] == [0xff, 0x25] && (at == 0 || stub[0] == 0xf3));
        Some(jump.map_or(Some(target), |at| self.through_slot(target + at as u64 + 6)))
    }

    /// Where `pc` and then its callers lie, given those words of its stack that may be code.
    pub(super) fn guess_callers(&self, mut pc: Address, words: &[Address]) -> Vec<FileOffset> {
        let calls: Vec<_> = words
            .iter()
            .filter_map(|&address| Some((address, self.call_before(address)?)))
            .collect();
        let (mut code, mut rest) = (Vec::from_iter(self.place_in_file(pc)), &calls[..]);
        while code.len() < MOST_FRAMES {
            let near = || rest.iter().take(MOST_SKIPPED).enumerate();
            let distances = near()
                .filter_map(|(index, &(_, target))| Some((pc.0.checked_sub(target?.0)?, index)));
            let direct = distances
                .min()
                .filter(|&(distance, _)| distance < LARGEST_FUNCTION)
                .map(|(_, index)| index);
            let Some(index) =
                direct.or_else(|| near().position(|(_, (_, target))| target.is_none()))
            else {
                break;
            };
            (pc, rest) = (rest[index].0 - 1, &rest[index + 1..]);
            code.extend(self.place_in_file(pc));
        }
        code
    }
}
