//! Notices a thread that only waits for another, which cannot run until this one's turn is over.
//!
//! A thread that is found in the same state twice in a turn is taken to spin. A wrong guess costs
//! one early switch.

use backspool_runtime::Machine;
use backspool_trace_format::{Address, Gpr};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kernel::Plain;

/// A loop can be stopped in several places, so this many looks are compared.
const LOOKS: usize = 16;
/// Unoptimised code keeps its counters this near the stack pointer, and not in registers.
const STACK_REACH: usize = 256;

/// Digests of the states in which the running thread was found lately.
#[derive(Default)]
pub struct Looks {
    states: [u64; LOOKS],
    count: usize,
}

impl Looks {
    /// Whether a thread that spins would have been noticed by now.
    pub fn are_enough(&self) -> bool {
        self.count >= 2 * LOOKS
    }

    /// Takes another look, and says whether it is the same as an earlier one.
    pub fn repeat_with(&mut self, machine: &Machine) -> bool {
        let mut stack = [0; 2 * STACK_REACH];
        machine.memory.read(Address(machine[Gpr::Rsp]) - STACK_REACH as u64, &mut stack);
        let registers = xxh3_64_with_seed(machine.general().bytes(), machine.pc.0);
        let state = xxh3_64_with_seed(&stack, registers);
        let repeats = self.states.contains(&state);
        self.states[self.count % LOOKS] = state;
        self.count += 1;
        repeats
    }
}
