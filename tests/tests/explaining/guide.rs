//! The commands of `docs/flaky-tests.md`, as they are written there.

use backspool_tests::{Scratch, manual, run, tests_folder};

#[test]
fn the_walk_through() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(tests_folder(), scratch.path("tests")).unwrap();
    // `hunt` exits with 1, which does not stop someone at a terminal.
    let script = format!("set +e\n{}", manual::script("docs/flaky-tests.md", "tested"));
    let output = run(&mut scratch.shell(&script)).assert_code(0).stdout_text();
    for said in
        ["Trace: flaky.spool", "1. Race", "ready_flag.cpp:31", "ready_flag.cpp:22", "No failure in"]
    {
        assert!(output.contains(said), "no {said:?} in {output}");
    }
}
