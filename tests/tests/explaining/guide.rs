//! The commands of `docs/flaky-tests.md`, as they are written there.

use std::{env, fs};

use backspool_tests::{Scratch, backspool, run, tests_folder};

#[test]
fn the_walk_through() {
    let page = fs::read_to_string(tests_folder().join("../docs/flaky-tests.md")).unwrap();
    let blocks = page.split("<!-- tested -->\n```sh\n").skip(1);
    let script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(tests_folder(), scratch.path("tests")).unwrap();
    let path = env::var_os("PATH").unwrap();
    let folders = backspool().parent().map(Into::into).into_iter().chain(env::split_paths(&path));
    let mut shell = scratch.command("sh");
    shell.env("PATH", env::join_paths(folders).unwrap()).args(["-c", &script]);
    let output = run(&mut shell).assert_code(0).stdout_text();
    for said in
        ["Trace: flaky.spool", "1. Race", "ready_flag.cpp:31", "ready_flag.cpp:22", "No failure in"]
    {
        assert!(output.contains(said), "no {said:?} in {output}");
    }
}
