//! The commands of `docs/crash-dumps.md`, as they are printed there.

use std::{env, fs};

use backspool_tests::{Scratch, backspool, run, tests_folder};

/// A `c` block is `shop.c`. An `sh` block must succeed, and print the `text` block after it, in
/// which `…` stands for anything.
#[test]
fn every_command_works_and_prints_what_is_shown() {
    let page = fs::read_to_string(tests_folder().join("../docs/crash-dumps.md")).unwrap();
    let path = env::var_os("PATH").unwrap();
    let folders = backspool().parent().map(Into::into).into_iter().chain(env::split_paths(&path));
    let (scratch, path) = (Scratch::new(), env::join_paths(folders).unwrap());
    let (mut printed, mut compared) = (String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("c", text) => fs::write(scratch.path("shop.c"), text).unwrap(),
            ("sh", script) => {
                let outcome =
                    run(scratch.command("bash").env("PATH", &path).args(["-e", "-c", script]));
                printed = outcome.assert_code(0).stdout_text();
            }
            ("text", shown) => {
                shown.lines().flat_map(|line| line.split('…')).fold(&*printed, |rest, piece| {
                    rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in\n{printed}")).1
                });
                compared += 1;
            }
            _ => {}
        }
    }
    assert!(compared >= 3);
}
