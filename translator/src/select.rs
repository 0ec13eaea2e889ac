//! Chooses the instructions of a unit.

use alloc::vec::Vec;

use backspool_trace_format::Address;
use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic};

use crate::assist::Assist;
use crate::budget::Test;
use crate::estimate::Estimate;
use crate::inexact::is_inexact;
use crate::unit::{Program, Request};

/// A forward jump no longer than this is followed, and costs nothing.
const FOLLOWED_JUMP: u64 = 256;

/// One guest instruction of a unit.
pub struct Selected {
    pub instruction: Instruction,
    /// Where its displacement starts, if it is relative to rip.
    pub displacement_offset: usize,
    pub kind: Kind,
    /// Whether a branch of the same unit comes here.
    pub is_label: bool,
    /// Whether one comes from above.
    pub is_join: bool,
    /// Whether one comes from below.
    pub is_loop_head: bool,
    pub test: Test,
    /// Where its translation starts, once that is emitted.
    pub host: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Jump,
    Conditional,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    Syscall,
    Assist(Assist),
    /// An x87 instruction whose result a recording logs.
    Inexact,
}

impl Kind {
    fn of(instruction: &Instruction, emulates_estimates: bool) -> Self {
        if emulates_estimates && Estimate::of(instruction).is_some() {
            return Self::Assist(Assist::Estimate);
        }
        if let Some(assist) = Assist::of(instruction) {
            return Self::Assist(assist);
        }
        match (instruction.flow_control(), instruction.mnemonic()) {
            _ if is_inexact(instruction) => Self::Inexact,
            (_, Mnemonic::Syscall) => Self::Syscall,
            (FlowControl::ConditionalBranch, _) => Self::Conditional,
            (FlowControl::UnconditionalBranch, _) => Self::Jump,
            (FlowControl::IndirectBranch, _) => Self::IndirectJump,
            (FlowControl::IndirectCall, _) => Self::IndirectCall,
            (_, Mnemonic::Call) => Self::Call,
            (_, Mnemonic::Ret) => Self::Return,
            // What is left either goes on to the next instruction or faults.
            _ => Self::Plain,
        }
    }
}

/// Whether a direct branch or call ticks. This is the definition that the trace format depends on.
pub fn ticks(branch: &Instruction) -> bool {
    branch.near_branch_target() <= branch.ip()
}

/// Fills `unit` with instructions at rising addresses. It stays empty if the first is cut short.
pub fn select(
    request: &Request<'_>,
    program: &dyn Program,
    emulates_estimates: bool,
    unit: &mut Vec<Selected>,
) {
    unit.clear();
    let start = request.pc.0;
    let mut decoder = Decoder::with_ip(64, request.code, start, DecoderOptions::NONE);
    let chained = request.options.chain;
    while unit.len() < request.max_instructions {
        let instruction = decoder.decode();
        if decoder.last_error() == DecoderError::NoMoreBytes {
            break;
        }
        let kind = Kind::of(&instruction, emulates_estimates);
        let displacement_offset = if instruction.is_ip_rel_memory_operand() {
            decoder.get_constant_offsets(&instruction).displacement_offset()
        } else {
            0
        };
        unit.push(Selected {
            instruction,
            displacement_offset,
            kind,
            is_label: false,
            is_join: false,
            is_loop_head: false,
            test: Test::None,
            host: 0,
        });
        let (mut next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match kind {
            Kind::Plain if instruction.flow_control() == FlowControl::Exception => break,
            Kind::Plain => {}
            Kind::Conditional if chained || !ticks(&instruction) => {}
            Kind::Call | Kind::IndirectCall if chained => {}
            Kind::Jump if chained && target.wrapping_sub(next) <= FOLLOWED_JUMP => next = target,
            _ => break,
        }
        // Code that has a unit already is shared rather than translated again.
        let is_known = kind != Kind::Plain && chained && program.body(Address(next)).is_some();
        if is_known
            || request.stop_before.is_some_and(|stop| next >= stop.0)
            || decoder.set_position(next.wrapping_sub(start) as usize).is_err()
        {
            break;
        }
        decoder.set_ip(next);
    }
    if chained {
        mark_labels(unit);
    }
}

/// The index of the instruction at `address`.
pub fn find(unit: &[Selected], address: u64) -> Option<usize> {
    unit.binary_search_by_key(&address, |selected| selected.instruction.ip()).ok()
}

fn mark_labels(unit: &mut [Selected]) {
    for source in 0..unit.len() {
        if matches!(unit[source].kind, Kind::Jump | Kind::Conditional)
            && let Some(target) = find(unit, unit[source].instruction.near_branch_target())
        {
            unit[target].is_label = true;
            unit[target].is_join |= target > source;
            unit[target].is_loop_head |= target <= source;
        }
    }
}
