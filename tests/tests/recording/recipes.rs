//! The commands of `docs/ci.md`, as they are printed there.

use std::fs;
use std::process::Command;

use backspool_tests::{Scratch, manual, run};

use crate::{made_up_token, names_in};

const CRATE: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "[package]\nname = \"sample\"\nedition = \"2021\"\n[lib]\ndoctest = false\n[workspace]\n",
    ),
    ("src/lib.rs", "#[test] fn passes() {}\n#[test] fn fails() { assert_eq!(1 + 1, 3); }\n"),
];

fn recipe(name: &str) -> String {
    manual::script("docs/ci.md", &format!("recipe: {name}"))
}

/// Runs a recipe in a project with one test that passes and one that fails.
fn assert_keeps_the_failure(script: &str, files: &[(&str, &str)]) {
    let scratch = Scratch::new();
    let project = scratch.path("my project");
    for (name, text) in files {
        fs::create_dir_all(project.join(name).parent().unwrap()).unwrap();
        fs::write(project.join(name), text).unwrap();
    }
    let outcome = run(scratch.shell(script).current_dir(&project));
    let traces = names_in(&project.join("traces"));
    assert!(outcome.code() != 0 && traces.len() == 1, "{traces:?} after {outcome}");
    scratch.verify(&project.join("traces").join(&traces[0])).assert_code(0);
}

#[test]
fn cargo_test() {
    assert_keeps_the_failure(&recipe("cargo"), CRATE);
}

#[test]
#[ignore = "needs cargo-nextest; tests/check-nextest installs it and runs this"]
fn nextest() {
    assert_keeps_the_failure(&recipe("nextest"), CRATE);
}

#[test]
fn go_test() {
    let test =
        |body| format!("package p\nimport \"testing\"\nfunc TestIt(t *testing.T) {{ {body} }}\n");
    let files = [
        ("go.mod", "module sample\n"),
        ("a/a_test.go", &test("")),
        ("b/b_test.go", &test("t.Fail()")),
    ];
    let cache = backspool_tests::target_folder().join("go-cache");
    assert_keeps_the_failure(&format!("export GOCACHE={cache:?}\n{}", recipe("go")), &files);
}

#[test]
fn ctest() {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(sample C)\nenable_testing()\n\
        add_executable(check check.c)\nadd_test(NAME passes COMMAND check)\n\
        add_test(NAME fails COMMAND check badly)\n";
    let files =
        [("CMakeLists.txt", lists), ("check.c", "int main(int count) { return count - 1; }\n")];
    let variables = run(Command::new("cmake").arg("--help-variable-list")).stdout_text();
    let mut script = recipe("ctest");
    if !variables.contains("CMAKE_TEST_LAUNCHER") {
        script = script.replace("CMAKE_TEST_LAUNCHER", "CMAKE_CROSSCOMPILING_EMULATOR");
    }
    assert_keeps_the_failure(&script, &files);
}

#[test]
fn pytest() {
    let tests = "import pytest\n@pytest.mark.parametrize('text', ['a b', 'c'])\n\
        def test_it(text: str) -> None:\n    assert text == 'c'\n";
    // The set-up script installs pytest for the system's Python.
    let script = format!("PATH=${{PATH%%:*}}:/usr/bin:$PATH\n{}", recipe("pytest"));
    assert_keeps_the_failure(&script, &[("test_sample.py", tests)]);
}

#[test]
fn the_download_opens() {
    let scratch = Scratch::new();
    let make = "backspool record -o run.spool -- sh -c '/bin/true; /bin/false' || true
        python3 -m zipfile -c traces.zip run.spool";
    run(&mut scratch.shell(make)).assert_code(0);
    let printed = run(&mut scratch.shell(&recipe("download"))).assert_code(0).stdout_text();
    manual::assert_shows(&printed, "exited with 1");
    scratch.verify(&scratch.path("smaller.spool")).assert_code(0);
}

#[test]
fn uploads_hold_back_a_trace_with_a_credential_unless_told() {
    for file in ["recipes/upload-traces/action.yml", "recipes/gitlab-ci.yml"] {
        let text = manual::read(&format!("docs/{file}"));
        let script = &text[text.find("mkdir -p").unwrap()..text.find("done\n").unwrap() + 4];
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("traces")).unwrap();
        for (trace, argument) in
            [("traces/clean.spool", String::new()), ("traces/leaky.spool", made_up_token())]
        {
            run(scratch.backspool("record").args(["-o", trace, "false", &argument])).assert_code(1);
        }
        for (allowed, uploaded) in
            [("", &["clean.spool"][..]), ("true", &["clean.spool", "leaky.spool"])]
        {
            let mut step = scratch.shell(script);
            step.envs([
                ("TRACES", "traces"),
                ("RUNNER_TEMP", "."),
                ("GITHUB_STEP_SUMMARY", "summary"),
            ]);
            run(step.env("BACKSPOOL_ALLOW_CREDENTIALS", allowed)).assert_code(0);
            assert_eq!(names_in(&scratch.path("traces-to-upload")), uploaded);
        }
    }
}
