//! What a recording notes of its CPU, so that another can replay it.

use core::ops::Range;
use core::ptr;

use backspool_trace_format::Features;
use backspool_translator::abi;

use super::Machine;
use crate::assists::ARITHMETIC_FLAGS;

/// The status word, st0 and st1, in an `xsave` area.
const X87_RESULT: [Range<usize>; 3] = [2..4, 32..42, 48..58];

impl Machine {
    /// The instruction set extensions that have run, or been tried. Only in a recording.
    pub fn features(&self) -> Features {
        // SAFETY: as for `fixed`.
        let noted: &[u8; 64] = unsafe { &*ptr::with_exposed_provenance(abi::FEATURES as usize) };
        Features(noted.iter().rev().fold(0, |all, &byte| all << 1 | u64::from(byte & 1)))
    }

    /// Takes the flags that another CPU left, since some may be undefined.
    pub fn set_arithmetic_flags(&mut self, flags: u16) {
        self.flags = self.flags & !ARITHMETIC_FLAGS | u64::from(flags) & ARITHMETIC_FLAGS;
    }

    /// All that an [inexact](super::Exit::Inexact) instruction can have got differently.
    pub fn x87_result(&self) -> [u8; 22] {
        let (state, mut places) = (self.extended(), X87_RESULT.into_iter().flatten());
        core::array::from_fn(|_| places.next().map_or(0, |place| state.0[place]))
    }

    /// Takes the [result](Self::x87_result) that another CPU got.
    pub fn set_x87_result(&mut self, result: &[u8; 22]) {
        let mut state = self.extended();
        X87_RESULT
            .into_iter()
            .flatten()
            .zip(result)
            .for_each(|(place, &byte)| state.0[place] = byte);
        self.set_extended(state);
    }
}
