//! Decides where a unit tests its budget of ticks.
//!
//! A test that leaves the flags alone takes five instructions. Just before an instruction that
//! overwrites them and cannot fault it takes two, which fuse. An exact budget must be tested at each
//! tick. Otherwise it is enough that no loop goes without a test, so one can move up to such a place,
//! and serve every tick until the next label.

use backspool_trace_format::Address;
use iced_x86::{Mnemonic, OpKind};

use crate::rewrite::uses_stolen_register;
use crate::select::{self, Kind, Selected};
use crate::unit::{Entry, Program, Request};

/// How an instruction tests the budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    None,
    /// Before it, in the short way. If the budget is spent, the unit is left just after it.
    Before,
    /// As `Before`, counting the tick of the conditional branch that follows.
    WithNextTick,
    /// After its own tick, leaving the flags alone.
    AtTick,
}

/// Whether it cannot fault, and overwrites every flag that `inc` does.
fn hides_increment(selected: &Selected) -> bool {
    use Mnemonic::{Add, And, Cmp, Dec, Inc, Neg, Or, Sub, Test, Xor};
    let instruction = &selected.instruction;
    matches!(instruction.mnemonic(), Add | And | Cmp | Dec | Inc | Neg | Or | Sub | Test | Xor)
        && instruction.op_kinds().all(|kind| kind != OpKind::Memory)
        && !uses_stolen_register(instruction)
}

/// Whether it overwrites the carry too.
fn hides_test(selected: &Selected) -> bool {
    hides_increment(selected)
        && !matches!(selected.instruction.mnemonic(), Mnemonic::Dec | Mnemonic::Inc)
}

/// Sets each instruction's test. Returns whether an indirect entry needs one of its own.
pub fn plan(request: &Request<'_>, program: &dyn Program, unit: &mut [Selected]) -> bool {
    if !request.options.chain {
        return false;
    }
    let can_move = !request.options.exact_budget;
    let mut entry_tests = matches!(request.entry, Entry::Indirect(_));
    let mut is_covered = entry_tests && can_move;
    if is_covered {
        let mut straight = unit.iter_mut().take_while(|selected| selected.kind == Kind::Plain);
        if let Some(first) = straight.find(|selected| hides_test(selected)) {
            (first.test, entry_tests) = (Test::Before, false);
        }
    }
    let mut block_start = 0;
    for index in 0..unit.len() {
        let Selected { ref instruction, kind, is_label, .. } = unit[index];
        if is_label {
            (is_covered, block_start) = (false, index);
        }
        if !matches!(kind, Kind::Jump | Kind::Conditional | Kind::Call)
            || !select::ticks(instruction)
        {
            continue;
        }
        let follows_compare = index > block_start
            && instruction.is_jcc_short_or_near()
            && hides_increment(&unit[index - 1])
            && !program.has_breakpoint(Address(instruction.ip()));
        if follows_compare {
            unit[index - 1].test = Test::WithNextTick;
        } else if !is_covered {
            match unit[block_start..index].iter_mut().rfind(|selected| hides_test(selected)) {
                Some(earlier) if can_move => earlier.test = Test::Before,
                _ => unit[index].test = Test::AtTick,
            }
        }
        is_covered = can_move;
    }
    entry_tests
}
