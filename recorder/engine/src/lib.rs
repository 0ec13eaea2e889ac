//! The recorder's half inside the guest's process: loader, scheduler, signals and system calls.
//!
//! Each guest thread is a real thread, and runs only while it holds the image's run token. Holding
//! the token is the type [`Running`](image::Running), through which all else is reached.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod bundles;
mod calls;
mod chaos;
mod clock;
mod cpu;
mod descriptors;
mod image;
mod kernel;
mod launch;
mod marks;
mod memory;
pub mod plan;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod protocol;
mod run;
mod signals;
mod snapshot;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
pub mod strategy;
pub mod table;
mod threads;
mod trace;

pub use chaos::Random;
pub use launch::main;
