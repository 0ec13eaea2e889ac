//! The first screen of `README.md`, as it is printed there. `packaging/check` tests installing.

use backspool_tests::{Scratch, manual, run_within, tests_folder};

use crate::gdb::GDB_DEADLINE;

#[test]
fn a_newcomer_gets_to_a_step_backwards() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(tests_folder().join("../examples"), scratch.path("examples"))
        .unwrap();
    // `hunt` exits with 1, which does not stop someone at a terminal.
    let script = format!("set +e\n{}", manual::script("README.md", "tested"));
    let printed =
        run_within(&mut scratch.shell(&script), GDB_DEADLINE).assert_code(0).stdout_text();
    manual::assert_shows(&printed, "Trace: ledger.spool\nWhere …ledger.rs:18");
    manual::assert_shows(&printed, &manual::script("README.md", "printed"));
}
