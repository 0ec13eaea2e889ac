//! The commands of `docs/crash-dumps.md`, as they are printed there.

use std::fs;

use backspool_tests::{Scratch, manual, run};

/// A `c` block is `shop.c`. An `sh` block must succeed, and print the `text` block after it, in
/// which `…` stands for anything.
#[test]
fn every_command_works_and_prints_what_is_shown() {
    let (scratch, mut printed, mut compared) = (Scratch::new(), String::new(), 0);
    for manual::Block { language, text, .. } in manual::blocks("docs/crash-dumps.md") {
        match language.as_str() {
            "c" => fs::write(scratch.path("shop.c"), text).unwrap(),
            "sh" => printed = run(&mut scratch.shell(&text)).assert_code(0).stdout_text(),
            "text" => {
                manual::assert_shows(&printed, &text);
                compared += 1;
            }
            _ => {}
        }
    }
    assert!(compared >= 3);
}
