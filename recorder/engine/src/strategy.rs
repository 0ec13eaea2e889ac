//! What a hunt tells the chaotic scheduler, and what it learns in return.

use alloc::vec::Vec;

use backspool_trace_format::{Address, FileOffset};
use rkyv::{Archive, Deserialize, Serialize};

/// No hold is stretched further to outlast a timeout, in nanoseconds.
pub(crate) const LONGEST_STRETCH: u64 = 1_100_000_000;

/// An instruction as one caller reaches it. It is the same from run to run.
#[repr(C)]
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
pub struct Site {
    /// The instruction. Zero stands for no site.
    pub pc: Address,
    /// A digest of the path of the program.
    pub program: u32,
    /// The low bits of the stack pointer, which tell the callers of a helper function apart.
    pub context: u32,
}

/// A place at which to hold a thread back while the others go on.
#[repr(C)]
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trap {
    /// Where.
    pub site: Site,
    /// A site that conflicts with it, where a thread waits until another is caught.
    pub partner: Site,
    /// How many arrivals are let through first.
    pub skip: u32,
    /// Whether the thread is held just after the instruction, and not before it.
    pub is_after: bool,
    /// Whether the conflict is with a signal handler or another process.
    pub is_external: bool,
}

/// How one run is scheduled. With no `patience`, each process makes one up from the seed.
#[repr(C)]
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strategy {
    /// How long a thread is held while others might still act, in nanoseconds.
    pub patience: u64,
    /// Whether a hold is stretched past the next timeout of another thread.
    pub outlasts_timeouts: bool,
    /// The running thread loses its priority at one point in so many. Zero is never.
    pub switch_odds: u32,
    /// A thread is held at one point in so many. Zero is never.
    pub hold_odds: u32,
    /// How many memory accesses are watched, to find those that threads share.
    pub survey_length: u64,
    /// How many ticks pass, once a process has threads or handlers, before that begins.
    pub survey_delay: u64,
    /// Whether to send [`Sighting`]s.
    pub reports: bool,
    /// Where to hold threads.
    pub traps: [Trap; 2],
}

impl Strategy {
    /// The most that it can add to the time of a process, in nanoseconds, on a machine that is busy.
    pub fn longest_delay(&self) -> u64 {
        /// Two traps with their partners, and the holds that are left to chance.
        const HOLDS: u64 = 8;
        const ACCESS_TIME: u64 = 10_000;
        let stretch = if self.outlasts_timeouts { LONGEST_STRETCH + self.patience } else { 0 };
        HOLDS * (self.patience + stretch) + self.survey_length * ACCESS_TIME
    }
}

/// What kind of instruction a site is.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    /// A load or store.
    #[default]
    Plain,
    /// A locked compare-and-swap, which is how a lock is taken.
    CompareAndSwap,
    /// Any other locked instruction.
    Atomic,
    /// A system call.
    Call,
}

/// A use of something that other processes can reach: a file, or shared memory.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    /// A digest of its name.
    pub name: u32,
    /// A number for the process and thread.
    pub actor: u32,
    /// Whether it is changed.
    pub writes: bool,
}

/// A site that a survey saw touch what others touch.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Sighting {
    /// The site.
    pub site: Site,
    /// What it does.
    pub operation: Operation,
    /// How often it ran.
    pub hits: u32,
    /// Whether it ran in a signal handler.
    pub is_in_handler: bool,
    /// The instruction, then what look like its callers.
    pub code: Vec<FileOffset>,
    /// Sites that used the same memory, one side writing, in no order fixed by a spawn or join.
    pub partners: Vec<Site>,
    /// Conflicts over these show only when all processes are put together.
    pub subjects: Vec<Subject>,
}
