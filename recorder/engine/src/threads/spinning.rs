//! Notices a thread that only waits for another, which cannot run until this one's turn is over.
//!
//! A thread is taken to spin if it keeps being found in one state, with no system call between. A
//! wrong guess costs an early switch.

use backspool_runtime::{Machine, RED_ZONE};
use backspool_trace_format::{Address, Gpr};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::kernel::Plain;

/// A loop can be stopped in several places, so this many looks are compared.
const LOOKS: usize = 16;
/// A caller that repeats the same work keeps its count within this much of the stack.
const STACK_REACH: usize = 8 << 10;

/// The states in which the running thread has been found in this turn.
#[derive(Default)]
pub struct Looks {
    /// Digests of its registers.
    registers: [u64; LOOKS],
    count: usize,
    /// One of those that has come again, and a digest of the stack then.
    repeated: Option<(u64, u64)>,
}

fn digest_of_stack(machine: &Machine) -> u64 {
    let mut stack = [0; STACK_REACH];
    let length = machine.memory.read(Address(machine[Gpr::Rsp]) - RED_ZONE, &mut stack);
    xxh3_64(&stack[..length])
}

impl Looks {
    /// Whether a thread that spins would have been noticed by now.
    pub fn are_enough(&self) -> bool {
        self.count >= 4 * LOOKS
    }

    /// Takes another look, after so many system calls, and says whether the thread spins.
    pub fn show_spin(&mut self, machine: &Machine, calls: u64) -> bool {
        let state = xxh3_64_with_seed(machine.general().bytes(), machine.pc.0 ^ calls << 48);
        let is_known = self.registers.contains(&state);
        self.registers[self.count % LOOKS] = state;
        self.count += 1;
        let is_following_another = self
            .repeated
            .is_some_and(|(followed, _)| followed != state && self.registers.contains(&followed));
        if !is_known || is_following_another {
            return false;
        }
        let now = (state, digest_of_stack(machine));
        self.repeated.replace(now) == Some(now)
    }
}
