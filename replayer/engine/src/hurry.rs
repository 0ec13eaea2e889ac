//! Running as quickly as a recording, whose budget of ticks may be overrun.
//!
//! Such code cannot stop at a tick, so an event between two system calls is reached by a breakpoint.
//! Once those have cost about as much as translating again, the budget becomes exact for good.

use backspool_runtime::Machine;
use backspool_trace_format::Address;

/// What may be spent on breakpoints, counted in hits.
const ALLOWANCE: u32 = 200_000;
/// What it costs to move the breakpoint.
const MOVE: u32 = 200;
const SYSCALL: [u8; 2] = [0x0f, 0x05];

#[derive(Default)]
pub struct Hurry {
    /// Zero unless it hurries.
    allowance: u32,
    breakpoint: Option<Address>,
}

impl Hurry {
    /// From now on the machine must get no other probes.
    pub fn begin(machine: &mut Machine) -> Self {
        machine.set_exact_budget(false);
        Self { allowance: ALLOWANCE, breakpoint: None }
    }

    /// Readies a run to the event at `pc`, or to a limit. Returns whether the machine will stop there
    /// by itself, as it does in any case if `exits`. If it will not, its budget is exact.
    pub fn aim(&mut self, machine: &mut Machine, pc: Option<Address>, exits: bool) -> bool {
        if self.allowance == 0 {
            return exits;
        }
        let code = pc.filter(|_| !exits).and_then(|pc| machine.fixed_instruction(pc));
        if exits || code.is_some_and(|code| code.starts_with(&SYSCALL)) {
            if self.breakpoint.take().is_some() {
                machine.remove_breakpoints(|_| true);
            }
            return true;
        }
        // Code that cannot be fetched would fault before its breakpoint.
        let pc = code.and(pc);
        let cost = if pc == self.breakpoint { 1 } else { MOVE };
        self.allowance = pc.map_or(0, |_| self.allowance.saturating_sub(cost));
        self.breakpoint = pc.filter(|_| self.allowance > 0);
        machine.remove_breakpoints(|address| Some(address) != self.breakpoint);
        match self.breakpoint {
            Some(pc) => machine.add_breakpoint(pc),
            None => machine.set_exact_budget(true),
        }
        self.breakpoint.is_some()
    }
}
