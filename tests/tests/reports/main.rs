//! `backspool report`, of dumps and of traces, and the guide to crash dumps.

mod dumps;
mod guide;
mod traces;

use std::path::{Path, PathBuf};

use backspool_tests::dap::Source;
use backspool_tests::{Scratch, compile, run, tests_folder};
use serde_json::Value;

fn source() -> Source {
    Source::read(&tests_folder().join("tests/reports/programs/till.rs"))
}

fn till(flags: &[&str]) -> PathBuf {
    compile(&source().path, &[&["-g"], flags].concat())
}

fn report(scratch: &Scratch, file: &Path, format: &str) -> String {
    run(scratch.backspool("report").arg(file).args(["--format", format]))
        .assert_code(0)
        .stdout_text()
}

fn json(scratch: &Scratch, file: &Path) -> Value {
    serde_json::from_str(&report(scratch, file, "json")).unwrap()
}

/// Asserts what a dump and a trace must both say of `till.rs` panicking with this label.
fn assert_tells_the_panic(report: &Value, label: &str) {
    let failure = &report["failure"];
    assert_eq!(failure["message"], format!("no change for {label}"), "{report:#}");
    assert_eq!((&failure["name"], &failure["function"]), (&"panic".into(), &"till::pay".into()));
    assert_eq!(failure["line"], source().line("panic"));
    assert!(failure["source"][3]["text"].as_str().unwrap().ends_with("@panic"));
    let thread = &report["threads"][0];
    assert_eq!(thread["id"], failure["thread"]);
    let frame = thread["frames"]
        .as_array()
        .unwrap()
        .iter()
        .find(|frame| frame["runtime"] == false)
        .unwrap();
    let values = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|it| {
                format!("{} = {}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap())
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(values(&frame["arguments"])[0], "tendered = 50");
    assert_eq!(values(&frame["locals"]), ["owed = 8"]);
}
