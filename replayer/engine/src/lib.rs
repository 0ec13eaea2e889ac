//! The sandboxed worker that replays one image. `docs/time-travel.md` describes it.

#![no_std]

extern crate alloc;

#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod condition;
mod descriptor;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod detour;
mod effects;
mod events;
mod hurry;
mod image;
mod link;
mod packing;
mod prober;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod probes;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod protocol;
mod sandbox;
mod sieve;
mod slice;
mod survey;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod walk;
mod worker;

pub use worker::main;
