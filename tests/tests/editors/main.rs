//! The ways in to the debugger other than `backspool dap`: gdb, the daemon and the help.

mod daemon;
mod gdb;
mod helix;
mod help;
mod readme;
mod stress;

use std::path::PathBuf;

use backspool_tests::dap::Source;
use backspool_tests::{Scratch, compile, tests_folder};

fn source() -> Source {
    Source::read(&tests_folder().join("tests/editors/tally.c"))
}

/// Records a copy of the guest, which adds up so many `rounds`, and then deletes the copy.
fn record_tally(scratch: &Scratch, rounds: u64) -> PathBuf {
    let copy = scratch.path("my tally");
    std::fs::copy(compile(&source().path, &["-g"]), &copy).unwrap();
    let recording = scratch.record(&[], [copy.to_str().unwrap(), &rounds.to_string()]);
    recording.outcome.assert_code(134);
    std::fs::remove_file(copy).unwrap();
    recording.trace
}
