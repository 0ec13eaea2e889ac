//! Code that runs from shared memory in a recording.
//!
//! It is translated from what the image has seen there, and so does what a replay will. Nothing
//! tells us when the live view changes, through another mapping or in another process. So each
//! stretch of a unit first compares a checksum of its live bytes, and leaves if they are not the
//! ones translated. `crc32` touches no flag and nothing waits for it. A collision would leave old
//! code running, in the replay too.

use backspool_trace_format::Address;

use crate::abi::Reason;
use crate::assembler::{Memory, RCX, SCRATCH};
use crate::select::Kind;
use crate::shared::{GUEST_RCX, jump_unless_rcx_is_zero, rcx_borrowed};
use crate::unit::{Emitter, leave};

/// What the `crc32` instruction makes of `bytes`.
fn checksum(start: u32, bytes: &[u8]) -> u32 {
    const CASTAGNOLI: u32 = 0x82f6_3b78;
    let shift = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * CASTAGNOLI);
    bytes.iter().fold(start, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), shift))
}

impl Emitter<'_> {
    /// Whether control can come to this instruction by a branch or a return.
    fn starts_stretch(&self, index: usize) -> bool {
        index == 0
            || self.unit[index].is_join
            || self.unit[index].is_loop_head
            || !matches!(self.unit[index - 1].kind, Kind::Plain | Kind::Conditional)
    }

    /// Emits the check for the stretch that starts at this instruction, if one does.
    pub fn check_shared_code(&mut self, index: usize) {
        let pc = Address(self.unit[index].instruction.ip());
        let live = self.starts_stretch(index).then(|| self.program.live_address(pc));
        let Some(live) = live.flatten() else { return };
        let end = (index + 1..self.unit.len()).find(|&next| self.starts_stretch(next));
        let last = &self.unit[end.unwrap_or(self.unit.len()) - 1].instruction;
        let offset_of = |address: u64| (address - self.request.pc.0) as usize;
        let bytes = &self.request.code[offset_of(pc.0)..offset_of(last.next_ip().max(pc.0 + 1))];

        self.out.scratch_holds = None;
        self.out.hot.store(GUEST_RCX, RCX);
        self.spot(pc.0, rcx_borrowed());
        let (code, mut sum) = (&mut self.out.hot, 0);
        code.constant(SCRATCH, live);
        code.constant(RCX, 0);
        let width = [8, 4, 1].into_iter().find(|&width| width <= bytes.len()).unwrap_or(1);
        for offset in (0..bytes.len()).step_by(width) {
            // The last word overlaps the one before it.
            let offset = offset.min(bytes.len() - width);
            let opcode = [0x0f, 0x38, if width == 1 { 0xf0 } else { 0xf1 }];
            code.bytes(&[0xf2]);
            code.with_memory(width == 8, &opcode, RCX, Memory::at(SCRATCH, offset as i32));
            sum = checksum(sum, &bytes[offset..offset + width]);
        }
        code.with_memory(false, &[0x8d], RCX, Memory::at(RCX, sum.wrapping_neg() as i32)); // lea
        jump_unless_rcx_is_zero(code, self.out.cold.here());
        code.load(RCX, GUEST_RCX);
        self.out.cold.load(RCX, GUEST_RCX);
        leave(&mut self.out.cold, Reason::Shared, pc, Some(code.here()));
    }
}
