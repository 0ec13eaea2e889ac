//! `record` and the commands around it, as a user meets them.

mod bad_input;
mod catalogue;
mod credentials;
mod hunt;
mod interruptions;
mod memory_check;
mod portability;
mod recipes;
mod scheduling;
mod size;
mod stored_files;
mod transparency;

use std::path::Path;

use backspool_tests::{Outcome, Scratch, run};
use serde_json::Value;

/// What `info --json` says.
#[track_caller]
fn info(scratch: &Scratch, trace: &Path) -> Value {
    let outcome = run(scratch.backspool("info").arg("--json").arg(trace));
    serde_json::from_slice(&outcome.assert_code(0).stdout).unwrap()
}

/// One field of each object in an array.
fn column<'a>(array: &'a Value, field: &str) -> Vec<&'a str> {
    array.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}

/// Panics unless the command said one line of backspool's, with these words, and had this status.
#[track_caller]
fn assert_refusal(outcome: &Outcome, status: i32, words: &str) {
    let said = outcome.assert_code(status).stderr_text();
    let is_clear = said.lines().count() == 1 && said.starts_with("backspool: ");
    assert!(is_clear && said.contains(words), "expected one line with {words:?}, got {outcome}");
}

/// The names in a folder, sorted, or none if it is not there.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Made up, and put together here so that no scanner takes the tests for a leak.
fn made_up_token() -> String {
    format!("ghp_{}", "a1B2c3D4e5F6".repeat(3))
}

/// Seeded numbers below `bound`.
fn random_numbers(bound: usize) -> impl Iterator<Item = usize> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(7), step).skip(1).map(move |state| (state >> 33) as usize % bound)
}

/// How many random trials a test makes: `$BACKSPOOL_TRIALS`, or else `usual`.
fn trials(usual: usize) -> usize {
    std::env::var("BACKSPOOL_TRIALS").map_or(usual, |count| count.parse().unwrap())
}
