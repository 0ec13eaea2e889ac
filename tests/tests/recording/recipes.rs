//! The commands of `docs/ci.md`, as they are printed there.

use std::process::Command;
use std::{env, fs};

use backspool_tests::{Scratch, backspool, run, tests_folder};

use crate::{made_up_token, names_in};

const CRATE: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "[package]\nname = \"sample\"\nedition = \"2021\"\n[lib]\ndoctest = false\n[workspace]\n",
    ),
    ("src/lib.rs", "#[test] fn passes() {}\n#[test] fn fails() { assert_eq!(1 + 1, 3); }\n"),
];

fn document(name: &str) -> String {
    fs::read_to_string(tests_folder().join("../docs").join(name)).unwrap()
}

fn recipe(name: &str) -> String {
    let page = document("ci.md");
    let (_, rest) = page.split_once(&format!("<!-- recipe: {name} -->\n```sh\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// A shell that finds the `backspool` under test.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let path = env::var_os("PATH").unwrap();
    let folders = backspool().parent().map(Into::into).into_iter().chain(env::split_paths(&path));
    let mut command = scratch.command("bash");
    command.envs(env::vars().filter(|(name, _)| name.starts_with("RUSTUP_")));
    command.env("PATH", env::join_paths(folders).unwrap()).args(["-e", "-c", script]);
    command
}

/// Runs a recipe in a project with one test that passes and one that fails.
fn assert_keeps_the_failure(script: &str, files: &[(&str, &str)]) {
    let scratch = Scratch::new();
    let project = scratch.path("my project");
    for (name, text) in files {
        fs::create_dir_all(project.join(name).parent().unwrap()).unwrap();
        fs::write(project.join(name), text).unwrap();
    }
    let outcome = run(shell(&scratch, script).current_dir(&project));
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
fn uploads_hold_back_a_trace_with_a_credential_unless_told() {
    for file in ["recipes/upload-traces/action.yml", "recipes/gitlab-ci.yml"] {
        let text = document(file);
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
            let mut step = shell(&scratch, script);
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
