//! The recorder's half inside the guest's process: loader, scheduler, signals and system calls.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod plan;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod protocol;
pub mod table;
