//! What the end-to-end suites share: building guests, and running them under `backspool`.
//!
//! These are test helpers, so they panic with the cause when the test's own set-up fails.
//!
//! ```no_run
//! use backspool_tests::{Scratch, compile, tests_folder};
//!
//! let guest = compile(&tests_folder().join("guests/start/hello.c"), &["-O2"]);
//! let scratch = Scratch::new();
//! let recording = scratch.record(&[], [&guest]);
//! scratch.assert_replays(&recording);
//! ```

#![forbid(unsafe_code)]

mod build;
mod daemon;
pub mod dap;
pub mod flaky;
pub mod manual;
mod run;
mod scratch;

pub use build::{backspool, compile, compile_text, compile_with, target_folder, tests_folder};
pub use daemon::Daemon;
pub use run::{DEADLINE, Outcome, run, run_within};
pub use scratch::{Recording, Scratch};
