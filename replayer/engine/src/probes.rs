//! Breakpoints and watchpoints, and what is said of a hit.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Position, Span, ThreadId};
use rkyv::{Archive, Deserialize, Serialize};

use crate::condition::Condition;

/// The caller's name for a probe. Several probes may share one.
#[derive(
    Archive,
    Serialize,
    Deserialize,
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
)]
pub struct ProbeId(pub u64);

/// Everything that can stop a run.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Probes {
    /// Places in the code. Several may share an address.
    pub breakpoints: Vec<Breakpoint>,
    /// Places in the data.
    pub watchpoints: Vec<Watchpoint>,
}

/// Hits when the instruction at an address is the next to be attempted.
///
/// It does not hit at a position where the thread is switched out or takes a signal instead.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Breakpoint {
    /// Reported in a [`Hit`].
    pub id: ProbeId,
    /// The first byte of an instruction. It need not be mapped yet.
    pub address: Address,
    /// The only thread that can hit it, if not all can.
    pub thread: Option<ThreadId>,
    /// It hits only if `rsp` is at least this.
    pub lowest_stack: Address,
    /// It hits only if `rsp` is at most this.
    pub highest_stack: Address,
    /// It hits only if this holds.
    pub condition: Condition,
}

impl Breakpoint {
    /// A breakpoint that every thread always hits.
    pub fn new(id: ProbeId, address: Address) -> Self {
        Self {
            id,
            address,
            thread: None,
            lowest_stack: Address(0),
            highest_stack: Address(u64::MAX),
            condition: Condition::default(),
        }
    }
}

/// Which accesses hit a watchpoint.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchKind {
    /// Loads by an instruction.
    Read,
    /// Stores by an instruction or the kernel, even of the value that was there.
    Write,
    /// Both.
    ReadWrite,
}

/// Hits when any byte of a span is accessed.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Watchpoint {
    /// Reported in a [`Hit`].
    pub id: ProbeId,
    /// Any size and alignment. It need not be mapped yet.
    pub span: Span,
    /// Which accesses count.
    pub kind: WatchKind,
    /// It hits only if this holds just after the access.
    pub condition: Condition,
}

impl Watchpoint {
    /// A watchpoint with no condition.
    pub fn new(id: ProbeId, span: Span, kind: WatchKind) -> Self {
        Self { id, span, kind, condition: Condition::default() }
    }
}

/// The most bytes that an [`Access`] shows.
pub const MAX_SHOWN_BYTES: u64 = 256;

/// One hit of a watchpoint.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Access {
    /// The watchpoint.
    pub id: ProbeId,
    /// The thread that was running.
    pub thread: ThreadId,
    /// The instruction that did it, or the position of the event.
    pub position: Position,
    /// Whether it was a store.
    pub wrote: bool,
    /// Whether the kernel or another process did it, and not an instruction.
    pub external: bool,
    /// What `before` and `after` show: the whole watched span if it is within
    /// [`MAX_SHOWN_BYTES`], else the start of the part that was accessed.
    pub shown: Span,
    /// The bytes before the access, as far as they were mapped.
    pub before: Vec<u8>,
    /// The bytes after it.
    pub after: Vec<u8>,
}

/// The probes that hit at one stop.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Hit {
    /// The breakpoints at the running thread's pc that hit.
    pub breakpoints: Vec<ProbeId>,
    /// The accesses that have just happened or, going backwards, are about to.
    pub accesses: Vec<Access>,
}

impl Hit {
    /// Whether no probe hit.
    pub fn is_empty(&self) -> bool {
        self.breakpoints.is_empty() && self.accesses.is_empty()
    }

    /// The breakpoints that hit, then the watchpoints.
    pub fn ids(&self) -> impl Iterator<Item = ProbeId> + '_ {
        self.breakpoints.iter().copied().chain(self.accesses.iter().map(|access| access.id))
    }
}
