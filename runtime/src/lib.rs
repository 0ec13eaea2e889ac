//! What both engines share inside the guest's process: the address space, the code cache, running
//! translated code, and signal frames.
//!
//! This code runs with the guest's thread pointer and with its vector state live, all but xmm0-15.
//! So it uses no libc, no thread-local storage and no floating point.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod address_space;
mod assists;
mod bypass;
mod code_cache;
mod estimates;
mod extended;
pub mod faults;
pub mod heap;
pub mod layout;
mod machine;
mod range_map;
mod signal_frame;
pub mod stacks;
pub mod startup;
mod survey;
mod switch;
pub mod sys;
mod undo;
mod watches;

pub use address_space::{AddressSpace, Region};
pub use backspool_translator::{Access, Accesses, Input, abi};
pub use code_cache::{CODE_WINDOW, Source, Start, is_trusted_bundle};
pub use estimates::Estimates;
pub use faults::Fault;
pub use machine::{Exit, Live, Machine, Mode, Parked, Resting};
pub use range_map::{Piece, RangeMap};
pub use signal_frame::{RED_ZONE, SavedSignalState};
pub use survey::SURVEY_PERIOD;
pub use watches::Watch;
