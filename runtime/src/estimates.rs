//! Gives `rcpps` and its kin the results of the CPU that recorded them.
//!
//! They are too common in numeric loops to log. But on Intel's and AMD's CPUs the result depends only
//! on the top 12 bits of the mantissa, and for a root on the exponent's parity. So a trace holds a
//! table of all results, and a replay on a CPU with another table looks them up.

use alloc::vec::Vec;
use core::arch::x86_64::{_mm_cvtss_f32, _mm_rcp_ss, _mm_rsqrt_ss, _mm_set_ss};

use backspool_trace_format::Address;
use backspool_translator::Estimate;

use crate::faults::Fault;
use crate::machine::{Exit, LONGEST_INSTRUCTION, Machine};

/// The bits of a mantissa that matter neither in an operand nor in a result.
const DROPPED: u32 = 11;
const MANTISSAS: u32 = 1 << (23 - DROPPED);
const ONE: u32 = 0x3f80_0000;
const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 1 << 22;

/// The reciprocals from 1 up to 2, then the reciprocal roots from 1 up to 4.
#[derive(Default)]
pub struct Estimates(Vec<u32>);

impl Estimates {
    /// This CPU's table, as how far each result is below the one before.
    pub fn sample() -> Vec<u16> {
        let mut last = ONE >> DROPPED;
        let step = |index: u32| {
            let operand = ONE + (index.checked_sub(MANTISSAS).unwrap_or(index) << DROPPED);
            // SAFETY: every x86-64 CPU has SSE.
            let result = unsafe {
                let operand = _mm_set_ss(f32::from_bits(operand));
                _mm_cvtss_f32(if index < MANTISSAS {
                    _mm_rcp_ss(operand)
                } else {
                    _mm_rsqrt_ss(operand)
                })
            };
            let result = result.to_bits() >> DROPPED;
            core::mem::replace(&mut last, result).wrapping_sub(result) as u16
        };
        (0..3 * MANTISSAS).map(step).collect()
    }

    /// From a [sample](Self::sample). One that is too short gives wrong results, and no more.
    pub fn new(sample: &[u16]) -> Self {
        let steps = sample.iter().chain(core::iter::repeat(&0)).take(3 * MANTISSAS as usize);
        let results = steps.scan(ONE >> DROPPED, |last, &step| {
            *last = last.wrapping_sub_signed(step.cast_signed().into());
            Some(*last << DROPPED)
        });
        Self(results.collect())
    }

    fn of(&self, operand: u32, is_root: bool) -> u32 {
        let (sign, magnitude) = (operand & SIGN, operand & !SIGN);
        let (exponent, mantissa) =
            ((magnitude >> 23) as i32 - 127, (magnitude >> DROPPED) % MANTISSAS);
        let (index, scale) = match exponent {
            _ if magnitude > INFINITY => return operand | QUIET,
            -127 => return sign | INFINITY,
            _ if is_root && sign != 0 => return SIGN | INFINITY | QUIET,
            128 => return sign,
            _ if is_root => (mantissa + MANTISSAS * (1 + (exponent & 1) as u32), exponent >> 1),
            _ => (mantissa, exponent),
        };
        let result = i64::from(self.0[index as usize]) - (i64::from(scale) << 23);
        sign | if result < 1 << 23 { 0 } else { result as u32 }
    }
}

impl Machine {
    /// Gives estimates the results in another CPU's [sample](Estimates::sample).
    pub fn emulate_estimates(&mut self, sample: &[u16]) {
        self.estimates = Estimates::new(sample);
        self.cache.emulate_estimates();
    }

    /// Performs the estimate at the pc, whose memory operand is at `operand` if it has one.
    pub(crate) fn estimate(&mut self, operand: Address) -> Result<(), Exit> {
        let mut code = [0; LONGEST_INSTRUCTION];
        self.memory.read(self.pc, &mut code);
        let Estimate { is_root, lanes, source, destination, filler } =
            Estimate::decode(&code).expect("the instruction was translated");
        let mut state = self.extended();
        let mut operands = source.map_or([0; 64], |number| state.vector(number));
        if source.is_none() {
            if lanes == 4 && filler.is_none() && !operand.0.is_multiple_of(16) {
                return Err(Exit::Fault(Fault::PROTECTION));
            }
            self.load(operand, &mut operands[..4 * lanes])?;
        }
        let mut results = state.vector(filler.unwrap_or(destination));
        if filler.is_some() {
            results[16..].fill(0);
        }
        for (result, &operand) in
            results.as_chunks_mut().0.iter_mut().zip(operands.as_chunks().0).take(lanes)
        {
            *result = self.estimates.of(u32::from_le_bytes(operand), is_root).to_le_bytes();
        }
        state.set_vector(destination, &results);
        self.set_extended(state);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_gives_what_this_cpu_does() {
        let table = Estimates::new(&Estimates::sample());
        let edges = (0..512).flat_map(|top: u32| [0, 1, 0x7f_ffff].map(|low| top << 23 | low));
        for operand in (0..=u32::MAX).step_by(4099).chain(edges) {
            // SAFETY: every x86-64 CPU has SSE.
            let expected = unsafe {
                let vector = _mm_set_ss(f32::from_bits(operand));
                [_mm_rcp_ss(vector), _mm_rsqrt_ss(vector)]
                    .map(|result| _mm_cvtss_f32(result).to_bits())
            };
            assert_eq!(
                [false, true].map(|is_root| table.of(operand, is_root)),
                expected,
                "{operand:#x}"
            );
        }
    }
}
