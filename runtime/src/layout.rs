//! The address map. `docs/architecture.md` shows it as a table.
//!
//! Everything here lies where ASan, TSan, MSan and Go expect a program's own memory, so none of
//! their fixed ranges is in the way.

use backspool_trace_format::{Address, Span};
use backspool_translator::abi;

const fn between(start: u64, end: u64) -> Span {
    Span::between(Address(start), Address(end))
}

/// The slots and tables that translated code addresses absolutely.
pub const TABLES: Span = Span::new(Address(abi::BLOCK), abi::BLOCK_SIZE);
/// Where `MAP_32BIT` mappings go.
pub const LOW_MAPPINGS: Span = between(0x4000_0000, abi::BLOCK);
/// Where libraries go, within reach of the code cache.
pub const LIBRARIES: Span = between(0x5554_e000_0000, 0x5555_2000_0000);
/// Translated code.
pub const CODE_CACHE: Span = between(0x5555_2000_0000, 0x5555_5400_0000);
/// The part of that where translations from earlier processes go.
pub const BUNDLES: Span = between(0x5555_2000_0000, 0x5555_4000_0000);
/// The part for the code that weighs breakpoints.
pub const SIEVES: Span = between(0x5555_5200_0000, 0x5555_5300_0000);
/// The part where blocks of code leave their marks during a survey.
pub const COVERAGE: Span = between(0x5555_5300_0000, 0x5555_5400_0000);
/// Where a position-independent program goes, as it does natively without ASLR. Its heap follows.
pub const PROGRAM_BASE: Address = Address(0x5555_5555_4000);
/// The runtime's own zone. It starts with the host binary: see `host/host.ld`.
pub const RUNTIME: Span = between(0x5600_0000_0000, 0x5680_0000_0000);
/// Small mappings of an engine's own.
pub const ENGINE: Span = between(0x5600_4000_0000, 0x5601_0000_0000);
/// The stacks of host threads.
pub const STACKS: Span = between(0x5601_0000_0000, 0x5610_0000_0000);
/// The runtime's heap.
pub const HEAP: Span = between(0x5610_0000_0000, 0x5620_0000_0000);
/// Where the recorder keeps shared memory, and its copies of that. A replay keeps
/// [`abi::WRITE_SHADOW`] and [`abi::BYPASS`] there.
pub const SHARED_VIEWS: Span = between(0x5620_0000_0000, 0x5680_0000_0000);
/// From a live view of shared memory to its copy.
pub const LIVE_TO_SEEN: u64 = abi::LIVE_TO_SEEN;
const _: () = assert!(SHARED_VIEWS.length == 2 * LIVE_TO_SEEN);
/// Where other mappings go, from the top down.
pub const MAPPINGS: Span = between(0x5680_0000_0000, 0x7fd0_0000_0000);
/// Where shared mappings go, so that few private addresses look like theirs.
pub const SHARED_MAPPINGS: Span = between(0x7fd0_0000_0000, 0x7fe0_0000_0000);
/// Room for the main thread's stack, which starts at the top.
pub const MAIN_STACK: Span = between(0x7fe0_0000_0000, 0x7ff0_0000_0000);
/// The stack that the kernel gave the host, and all above it.
pub const HOST_STACK: Span = between(0x7ff0_0000_0000, u64::MAX);

/// What a guest may not map, in rising order.
pub const RESERVED: [Span; 4] = [TABLES, CODE_CACHE, RUNTIME, HOST_STACK];

/// Whether any of `span` is the runtime's.
pub fn is_reserved(span: Span) -> bool {
    RESERVED.iter().any(|reserved| reserved.intersection(span).is_some())
}

/// The parts of `span` that are not the runtime's.
pub fn guest_parts(span: Span) -> impl Iterator<Item = Span> {
    let mut start = Address(0);
    RESERVED.into_iter().filter_map(move |reserved| {
        let gap = Span::between(start, reserved.start);
        start = reserved.end();
        gap.intersection(span)
    })
}
