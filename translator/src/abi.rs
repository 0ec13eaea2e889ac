//! What translated code and the runtime agree on.
//!
//! One guest thread runs at a time, so the slots are global. They and the tables lie under 2 GiB,
//! where an instruction can name them without a base register or a segment.

use backspool_trace_format::Address;

/// The start of the block that holds the slots and tables.
pub const BLOCK: u64 = 0x7e00_0000;

/// The guest's general registers. While translated code runs, only r10 and r11 are here.
pub const GENERAL: u64 = BLOCK;
/// The tick counter, while r11 holds the guest's value for one instruction.
pub const COUNTER: u64 = BLOCK + 0x80;
/// rcx, while it serves for a test that must not change the flags.
pub const SAVED_RCX: u64 = BLOCK + 0x88;
/// A register that one instruction borrowed to hold an address.
pub const BORROWED: u64 = BLOCK + 0x90;
/// The target of an indirect branch, or the address that a probe or redirected instruction uses.
pub const OPERAND: u64 = BLOCK + 0x98;
/// The low half of a host address that goes with an exit: a branch to link, or a place to resume.
pub const SITE: u64 = BLOCK + 0xa0;
/// The address of the runtime's routine that leaves translated code.
pub const LEAVE: u64 = BLOCK + 0xa8;
/// The runtime's own slots start here.
pub const RUNTIME_SLOTS: u64 = BLOCK + 0xb0;
/// The guest's rax while an atomic instruction is passed on to shared memory. Four words of that
/// code's own follow.
pub const ATOMIC_RAX: u64 = BLOCK + 0xe80;
/// A page that [sieves](crate::Program::sieve) may use as they like.
pub const SIEVE_SLOTS: u64 = BLOCK + 0x1000;
/// A byte for each [feature](backspool_trace_format::Feature), which a recording sets when it runs.
pub const FEATURES: u64 = BLOCK + 0xf00;

/// The number of entries in each table.
pub const TABLE_ENTRIES: usize = 1 << 16;
/// A byte for each value of an address's low 16 bits: not zero if an access there may be watched.
pub const WATCH_FILTER: u64 = BLOCK + 0x1_0000;
/// A byte for each 4 GiB of addresses: not zero if it holds shared memory.
pub const SHARED_FILTER: u64 = BLOCK + 0x2_0000;
/// A byte for each 64 KiB of [`WRITE_SHADOW`], by its number with the two bytes swapped: not zero
/// if a store began there.
pub const WRITTEN_CHUNKS: u64 = BLOCK + 0x3_0000;
/// A byte for each value of an address's low 16 bits, and the first 8 again: not zero if that very
/// byte may be watched.
pub const WATCHED_BYTES: u64 = BLOCK + 0x4_0000;
/// For each value of a target's low 16 bits, the first of a chain of [indirect
/// entries](crate::Entry::Indirect).
pub const BRANCH_TABLE: u64 = BLOCK + 0x8_0000;
/// For each value of rsp's low 16 bits, where the last call that left rsp so will land.
///
/// Real `call` and `ret` instructions go through it, which keeps the CPU's return predictor
/// working. A landing checks the guest's return address, so a stale entry costs only time.
pub const RETURN_TABLE: u64 = BLOCK + 0x10_0000;
/// For each value of a page number's low 16 bits, minus that number shifted left by 16, if code may
/// read the page by its entry in [`SHARED_DISTANCES`].
pub const SHARED_READ_TAGS: u64 = BLOCK + 0x20_0000;
/// The same for writing.
pub const SHARED_WRITE_TAGS: u64 = BLOCK + 0x28_0000;
/// From such a page to the live view of it, or zero if it is private.
pub const SHARED_DISTANCES: u64 = BLOCK + 0x30_0000;
/// The size of the block.
pub const BLOCK_SIZE: u64 = 0x38_0000;

/// From a live view of shared memory to the copy of what the image has seen there.
pub const LIVE_TO_SEEN: u64 = 192 << 30;
/// A byte for each value of an address's low 32 bits, which a store sets during a survey.
pub const WRITE_SHADOW: u64 = 0x5620_0000_0000;
/// Each of those bytes is so much further on. At the offset in its page of the byte that it stands
/// for, it would stall the next load of that byte: Zen 3 then takes 8 times as long for a tight loop.
pub const WRITE_SHADOW_SKEW: u64 = 0x840;
/// Where the [busy page](crate::Options::busy_page) can be written.
pub const BYPASS: u64 = 0x5630_0000_0000;
/// A sieve jumps this many bytes past the address in r10 to pass its breakpoint by.
pub const SIEVE_SKIP: u8 = 5;
/// [`WATCH_FILTER`] must also be set for this many bytes before a watched span.
pub const WATCH_REACH: u64 = 63;
/// A direct call enters a unit this many bytes before its body.
pub const CALL_PROLOGUE: u64 = 3;
/// An indirect call enters this many bytes before the address in [`BRANCH_TABLE`].
pub const INDIRECT_CALL_PROLOGUE: u64 = 11;
/// The jump to the next entry of a chain starts this many bytes before an indirect entry.
pub const CHAIN_JUMP: u64 = INDIRECT_CALL_PROLOGUE + 5;

/// Why translated code was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Go on at the pc, if there is budget.
    Continue,
    /// The budget is spent. While the pc and the flags stay the same, [`SITE`] resumes.
    Spent,
    /// As `Continue`, and the displacement at [`SITE`] may be pointed at the pc's unit.
    Link,
    /// As `Link`, for a call.
    LinkCall,
    /// An indirect branch found no entry for [`OPERAND`]. It has not ticked yet.
    Indirect,
    /// The pc is at a `syscall`. [`SITE`] resumes two bytes on.
    Syscall,
    /// The pc is at an instruction that the runtime performs. [`SITE`] describes it.
    Assist,
    /// The pc is just past an x87 instruction that CPUs round differently.
    Inexact,
    /// The pc has a breakpoint. [`SITE`] resumes after the probe.
    Breakpoint,
    /// The instruction at the pc may touch watched memory. [`SITE`] resumes after the probe.
    Watch,
    /// The instruction at the pc may touch shared memory. [`SITE`] resumes after the probe.
    Shared,
    /// The host raised a signal in translated code. Only the runtime's handler says this.
    Fault,
}

impl Reason {
    const ALL: [Self; 12] = [
        Self::Continue,
        Self::Spent,
        Self::Link,
        Self::LinkCall,
        Self::Indirect,
        Self::Syscall,
        Self::Assist,
        Self::Inexact,
        Self::Breakpoint,
        Self::Watch,
        Self::Shared,
        Self::Fault,
    ];

    /// The word that translated code leaves in r10.
    pub const fn pack(self, pc: Address) -> u64 {
        pc.0 << 8 | self as u64
    }

    /// The inverse of [`pack`](Self::pack).
    pub fn unpack(word: u64) -> (Self, Address) {
        (Self::ALL[word as u8 as usize], Address((word as i64 >> 8) as u64))
    }
}
