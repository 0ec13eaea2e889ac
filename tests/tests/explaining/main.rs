//! `explain`, on hunted races, on failures with other causes, and on failures with none.

mod causes;
mod corpus;
mod guide;
mod restraint;

use std::path::{Path, PathBuf};

use backspool_tests::{Scratch, compile, run, tests_folder};
use serde_json::Value;

fn source(name: &str) -> PathBuf {
    tests_folder().join("tests/explaining/fixtures").join(name)
}

/// Records a fixture that takes the name of one of its scenes.
fn record(scratch: &Scratch, options: &[&str], name: &str, scene: &str, code: i32) -> PathBuf {
    let flags: &[&str] = if name.ends_with(".rs") { &["-g"] } else { &["-g", "-pthread"] };
    let recording = scratch.record(options, [compile(&source(name), flags), scene.into()]);
    recording.outcome.assert_code(code);
    recording.trace
}

fn explain(scratch: &Scratch, trace: &Path, options: &[&str]) -> Value {
    let outcome = run(scratch.backspool("explain").arg("--json").args(options).arg(trace));
    serde_json::from_slice(&outcome.assert_code(0).stdout).unwrap()
}

/// The comment that ends the line of each site.
fn labels(sites: &Value) -> Vec<&str> {
    let sources =
        sites.as_array().unwrap().iter().map(|site| site["source"].as_str().unwrap_or(""));
    sources.map(|source| source.rsplit("// ").next().unwrap()).collect()
}

#[track_caller]
fn assert_first(explanation: &Value, kind: &str, places: &[&str]) {
    let first = &explanation["findings"][0];
    assert_eq!(first["kind"], kind, "{explanation:#}");
    assert_eq!(labels(&first["places"]), places, "{explanation:#}");
}
