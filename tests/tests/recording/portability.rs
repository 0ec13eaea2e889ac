//! A trace is recorded with no privileges, and opens where nothing else of the run is.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use backspool_tests::dap::{Editor, Source, Wire};
use backspool_tests::{Scratch, backspool, compile, run, tests_folder};
use serde_json::json;

const FAILING: &str = r#"#include <assert.h>
#include <pthread.h>
static int total;
static void *add(void *unused) {
    for (int step = 1; step <= 3; step++)
        total += step; // @add
    return 0;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, add, 0);
    pthread_join(thread, 0);
    assert(total == 7); // @fail
}
"#;

/// Fills `root` with `backspool` and its libraries, at paths that no recorded program had.
fn furnish(root: &Path) {
    fs::create_dir_all(root.join("tools")).unwrap();
    fs::copy(backspool(), root.join("tools/backspool")).unwrap();
    let listing = run(Command::new("ldd").arg(backspool())).stdout_text();
    for library in listing.split_whitespace().filter(|word| word.starts_with('/')).map(Path::new) {
        fs::copy(library, root.join("tools").join(library.file_name().unwrap())).unwrap();
    }
}

fn open_to_all(path: PathBuf) -> PathBuf {
    fs::create_dir_all(&path).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
    path
}

#[test]
fn a_confined_recording_is_debugged_in_a_bare_root() {
    let confine = compile(&tests_folder().join("tests/recording/confine.c"), &[]);
    let scratch = Scratch::new();
    open_to_all(scratch.folder().parent().unwrap().to_owned());
    let (build, root) = (open_to_all(scratch.path("build")), open_to_all(scratch.path("root")));
    furnish(&root);
    fs::write(build.join("failing.c"), FAILING).unwrap();
    run(scratch.command("gcc").args(["-g", "failing.c"]).current_dir(&build)).assert_code(0);
    let mut record = scratch.command(&confine);
    record.arg("/").arg(root.join("tools/backspool")).current_dir(&build);
    run(record.args(["record", "-o", "../root/run.spool", "./a.out"])).assert_code(134);
    fs::remove_dir_all(&build).unwrap();

    let checkout = open_to_all(root.join("elsewhere"));
    fs::write(checkout.join("failing.c"), FAILING).unwrap();
    let mut source = Source::read(&checkout.join("failing.c"));
    source.path = "/elsewhere/failing.c".into();
    let mut adapter = scratch.command(&confine);
    adapter.env_clear().current_dir(&root).arg(".").arg("/tools/ld-linux-x86-64.so.2");
    adapter.args(["--library-path", "/tools", "/tools/backspool", "dap"]);
    let mut editor = Editor::initialize(Wire::start(adapter));
    editor.launch(json!({"trace": "/run.spool"}));
    let frame = editor.frame();
    assert_eq!(frame["line"], source.line("fail"));
    assert_eq!(editor.ask("source", json!({"source": frame["source"]}))["content"], FAILING);
    editor.break_at(&source, &["add"]);
    for (step, total) in [("3", "3"), ("2", "1"), ("1", "0")] {
        assert_eq!(editor.go("reverseContinue"), "breakpoint");
        assert_eq!([editor.variable("step"), editor.evaluate("total")], [step, total]);
    }
    assert_eq!(editor.frame()["source"]["path"], "/elsewhere/failing.c");
}

/// `tests/samples/make` recorded them, on another day and perhaps another maker's CPU.
#[test]
fn the_sample_traces_replay() {
    let scratch = Scratch::new();
    for name in ["cpu", "family", "race"] {
        let trace = tests_folder().join("samples").join(name).with_extension("spool");
        scratch.verify(&trace).assert_code(0);
        let replay = scratch.replay(&trace);
        let expected = fs::read_to_string(trace.with_extension("txt")).unwrap();
        assert_eq!(format!("{}status {}\n", replay.stdout_text(), replay.code()), expected);
    }
}
