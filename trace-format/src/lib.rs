//! What a trace holds, and the file that holds it. `docs/trace-format.md` is the specification.
//!
//! Each image has two streams of records. *Events* are what a replay applies. *Notes* are for
//! people and analyses, and can be listed without decompressing a single event.

#![cfg_attr(not(feature = "file"), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod event;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod features;
mod file_id;
pub mod frame;
mod memory;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod note;
mod position;
mod registers;
#[allow(missing_docs, reason = "rkyv derives undocumented resolver fields")]
mod state;

pub use event::*;
pub use features::{Feature, Features};
pub use file_id::is_installed_path;
pub use memory::*;
pub use note::*;
pub use position::*;
pub use registers::*;
pub use state::ImageState;

#[cfg(feature = "file")]
pub mod file;
