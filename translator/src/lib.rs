//! Guest bytes to host bytes, with ticks and probes.
//!
//! Code is translated in *units*: runs of instructions that go on through conditional branches and
//! calls. Most instructions are copied as they are. Two registers are taken from the guest, whose
//! own values live in [`abi`] slots: r11 counts ticks and r10 is scratch.
//!
//! Translated code never changes a flag that the guest did not, and never leaves a host address in
//! guest memory. So the state at an instruction boundary is exactly the native one, however the
//! code was cut into units, and a stop needs no liveness analysis.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod abi;
mod access;
mod assembler;
mod assist;
mod budget;
mod bypass;
mod control;
mod estimate;
mod features;
mod inexact;
mod probes;
mod rewrite;
mod select;
mod shared;
mod shared_atomic;
mod shared_code;
mod unit;

pub use access::{Access, Accesses, Analyser};
pub use assist::{Assist, AssistCall, Input};
pub use estimate::Estimate;
pub use unit::{Entry, Fault, Options, Program, Request, Routines, Spot, Translation, Translator};
