//! The sandboxed worker that replays one image. `docs/replay.md` describes it.

#![no_std]

extern crate alloc;

#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod condition;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod probes;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod protocol;
