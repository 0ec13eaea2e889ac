//! The frame that a guest's signal handler runs on, laid out as Linux does it.
//!
//! A recording and its replay build and read it with this same code, so no byte of it is logged.

use alloc::vec;
use core::mem::size_of;

use backspool_trace_format::{AVX512_STATE_SIZE, Address, Gpr, SignalDelivery, Span, XSAVE_SIZE};

use crate::extended::{self, COMPONENTS, Extended};
use crate::faults::{Context, SignalInfo};
use crate::machine::{Machine, TRAP_FLAG};

/// The bytes below rsp that a signal must leave alone.
pub const RED_ZONE: u64 = 128;

/// The registers in the order of [`Context::general`].
const ORDER: [Gpr; 16] = {
    use Gpr::*;
    [R8, R9, R10, R11, R12, R13, R14, R15, Rdi, Rsi, Rbp, Rbx, Rdx, Rax, Rcx, Rsp]
};
const DIRECTION_FLAG: u64 = 1 << 10;
/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: u64 = 7;
const CONTEXT_SIZE: usize = size_of::<Context>();
const FRAME_SIZE: usize = 8 + CONTEXT_SIZE + size_of::<SignalInfo>();
/// Where `struct _fpx_sw_bytes` lies in the saved state.
const DESCRIPTION: usize = 464;
const FIRST_MAGIC: u32 = 0x4650_5853;
const SECOND_MAGIC: u32 = 0x4650_5845;
/// The saved state ends with the second magic. AVX-512 state, if there is any, follows that.
const STATE_SIZE: usize = XSAVE_SIZE + 4;

/// What returning from a handler restores besides registers.
#[derive(Clone, Copy, Debug)]
pub struct SavedSignalState {
    /// The signal mask.
    pub mask: u64,
    /// The base, flags and size of the alternate stack.
    pub alternate_stack: [u64; 3],
}

impl Machine {
    /// The most that a frame below `stack_top` can cover.
    pub fn largest_signal_frame(stack_top: Address) -> Span {
        let size = (FRAME_SIZE + STATE_SIZE + AVX512_STATE_SIZE + 128) as u64;
        Span::between(Address(stack_top.0.saturating_sub(size)), stack_top)
    }

    /// Builds a frame no lower than `stack_bottom`, enters the handler and ticks.
    ///
    /// Returns false, and changes nothing, if the frame cannot be written.
    pub fn enter_handler_above(
        &mut self,
        delivery: &SignalDelivery,
        stack_bottom: Address,
    ) -> bool {
        let state = self.extended();
        let (standard, avx512) = state.bytes().split_at(XSAVE_SIZE);
        let state_size = STATE_SIZE + avx512.len();
        let state_address = Address((delivery.stack_top - state_size as u64).0 & !63);
        let frame = Address((state_address - FRAME_SIZE as u64).0 & !15) - 8;
        let [error, trap, cr2] = delivery.trap;
        let context = Context {
            context_flags: CONTEXT_FLAGS,
            stack: delivery.alternate_stack,
            general: ORDER.map(|register| self[register]),
            pc: self.pc.0,
            flags: delivery.flags,
            segments: [0x33, 0, 0, 0x2b],
            error,
            trap,
            old_mask: delivery.saved_mask,
            cr2,
            extended: state_address.0,
            mask: delivery.saved_mask,
            ..Context::default()
        };
        let state_offset = state_address.0.wrapping_sub(frame.0) as usize;
        let mut bytes = vec![0; state_offset + state_size];
        bytes[..8].copy_from_slice(&delivery.restorer.0.to_le_bytes());
        // SAFETY: a `Context` is integers with no padding.
        let context: [u8; CONTEXT_SIZE] = unsafe { core::mem::transmute(context) };
        bytes[8..][..CONTEXT_SIZE].copy_from_slice(&context);
        bytes[8 + CONTEXT_SIZE..FRAME_SIZE].copy_from_slice(&delivery.info);
        let saved = &mut bytes[state_offset..];
        saved[..XSAVE_SIZE].copy_from_slice(standard);
        let description = [FIRST_MAGIC, state_size as u32, COMPONENTS as u32, 0, XSAVE_SIZE as u32];
        saved[DESCRIPTION..][..20]
            .copy_from_slice(description.map(u32::to_le_bytes).as_flattened());
        saved[XSAVE_SIZE..STATE_SIZE].copy_from_slice(&SECOND_MAGIC.to_le_bytes());
        saved[STATE_SIZE..].copy_from_slice(avx512);
        if frame < stack_bottom || self.store(frame, &bytes).is_err() {
            return false;
        }
        self[Gpr::Rsp] = frame.0;
        self[Gpr::Rdi] = delivery.info[0].into();
        self[Gpr::Rsi] = frame.0 + 8 + CONTEXT_SIZE as u64;
        self[Gpr::Rdx] = frame.0 + 8;
        self[Gpr::Rax] = 0;
        self.pc = delivery.handler;
        self.set_flags(delivery.flags & !(DIRECTION_FLAG | TRAP_FLAG));
        self.set_extended(Extended::initial());
        self.tick();
        true
    }

    /// As [`Self::enter_handler_above`], wherever the frame falls.
    pub fn enter_handler(&mut self, delivery: &SignalDelivery) -> bool {
        self.enter_handler_above(delivery, Address(0))
    }

    /// Performs the `rt_sigreturn` at the pc, and ticks.
    ///
    /// Returns `None`, and changes nothing, if the frame cannot be read.
    pub fn leave_handler(&mut self) -> Option<SavedSignalState> {
        let mut context = [0; CONTEXT_SIZE];
        self.load(Address(self[Gpr::Rsp]), &mut context).ok()?;
        // SAFETY: any bytes are a `Context`.
        let context: Context = unsafe { core::mem::transmute(context) };
        let state = self.saved_state(Address(context.extended))?;
        for (register, value) in ORDER.into_iter().zip(context.general) {
            self[register] = value;
        }
        self.pc = Address(context.pc);
        self.set_flags(context.flags);
        self.set_extended(state);
        self.tick();
        Some(SavedSignalState { mask: context.mask, alternate_stack: context.stack })
    }

    fn saved_state(&self, address: Address) -> Option<Extended> {
        let mut state = Extended::initial();
        if address.0 == 0 {
            return Some(state);
        }
        let mut saved = [0; XSAVE_SIZE];
        self.load(address, &mut saved[..extended::PRESENT.start]).ok()?;
        let field =
            |offset: usize| u32::from_le_bytes(core::array::from_fn(|index| saved[offset + index]));
        let (magic, size) = (field(DESCRIPTION), field(DESCRIPTION + 4) as usize);
        if magic != FIRST_MAGIC {
            state.take(&saved, 0b011, 0b011);
            return Some(state);
        }
        self.load(address, &mut saved).ok()?;
        state.take(&saved, COMPONENTS, saved[extended::PRESENT.start].into());
        if size == STATE_SIZE + AVX512_STATE_SIZE {
            self.load(address + STATE_SIZE as u64, &mut state.0[XSAVE_SIZE..]).ok()?;
        }
        Some(state)
    }
}
