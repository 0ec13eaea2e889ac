//! Registers that a call may overwrite by the ABI, but that this one does not.
//!
//! gcc keeps values in them across a call to a function that it has seen never to touch them. It
//! ends every other location just before the return address. So where a location runs on past the
//! call, the register still is as the thread has it.

use gimli::Expression;

use super::{Locator, expression_at};
use crate::stack::PhysicalFrame;
use crate::symbols::{FileAddress, Reader};
use crate::values::entry::Entry;

/// Such calls do not recurse, and so are never nested deeply.
const MOST_CALLS: usize = 64;

pub(super) fn is_from_gcc(entry: &Entry) -> bool {
    entry.die.unit().producer().is_some_and(|producer| producer.starts_with("GNU "))
}

/// Whether `variable`, which is at `expression` inside a call, is still there after it.
pub(super) fn is_vouched_for(
    variable: &Entry,
    expression: &Expression<Reader>,
    inside: Option<FileAddress>,
) -> bool {
    let after = expression_at(
        variable,
        gimli::DW_AT_location,
        inside.map(|inside| FileAddress(inside.0.wrapping_add(1))),
    );
    after.is_ok_and(|(_, after)| after.0.bytes() == expression.0.bytes()) && is_from_gcc(variable)
}

impl Locator<'_> {
    pub(super) fn untouched(&self, number: u16) -> Option<Vec<u8>> {
        let wanted = self.frame.filter(|_| self.outlasts_call)?;
        let (target, modules) = (self.inspector.target, self.inspector.modules);
        let top = PhysicalFrame::top(target, modules, wanted.thread).ok();
        let mut latest = None;
        for frame in
            std::iter::successors(top, |frame| frame.caller(target, modules).ok()).take(MOST_CALLS)
        {
            if (frame.pc(), frame.cfa) == (wanted.pc(), wanted.cfa) {
                return latest;
            }
            // Beneath a signal handler, the registers are those that it interrupted.
            if !frame.is_in_call {
                latest = frame.registers.bytes(number);
            }
        }
        None
    }
}
