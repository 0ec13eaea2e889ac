//! Credentials stay out of a trace, or are pointed out in it.

use std::fs;

use backspool_tests::{Scratch, run};

use crate::{column, info, made_up_token};

#[test]
fn variables_are_masked_unless_passed() {
    let scratch = Scratch::new();
    let record = |options| {
        let (mut command, trace) = scratch.recorder(options);
        command.env("MY_TOKEN", made_up_token()).env("DB", "postgres://me:hunter22@localhost/db");
        (run(command.args(["sh", "-c", "echo $MY_TOKEN $DB"])), trace)
    };
    let (outcome, trace) = record(&[]);
    assert_eq!(
        outcome.stdout_text(),
        "backspool-masked postgres://me:backspool-masked@localhost/db\n"
    );
    assert!(outcome.stderr_text().starts_with("backspool: masked DB, MY_TOKEN;"), "{outcome}");
    run(scratch.backspool("info").arg("--check-credentials").arg(trace)).assert_code(0);

    let (outcome, trace) = record(&["--pass-env", "MY_TOKEN"]);
    assert!(
        outcome.stdout_text().starts_with(&made_up_token())
            && !outcome.stdout_text().contains("hunter")
    );
    let listing = run(scratch.backspool("info").arg("--check-credentials").arg(trace));
    assert!(listing.assert_code(1).stdout_text().contains("the variable MY_TOKEN"));
}

#[test]
fn those_in_files_and_arguments_are_listed_by_source_and_never_by_value() {
    let scratch = Scratch::new();
    fs::write(scratch.path("settings"), format!("{}\ncorrect-horse-9\n", made_up_token())).unwrap();
    let (mut command, trace) = scratch.recorder(&[]);
    command.env("MY_PASSWORD", "correct-horse-9");
    run(command.args([
        "sh",
        "-c",
        "{ read a; read b; } < settings; wc settings",
        "ftp://me:hunter22@localhost",
    ]));
    let summary = info(&scratch, &trace);
    let (kinds, sources) =
        (column(&summary["credentials"], "kind"), column(&summary["credentials"], "source"));
    let found = |kind: &str, source: &str| {
        kinds.iter().zip(&sources).any(|(k, s)| k.contains(kind) && s.starts_with(source))
    };
    assert!(found("GitHub token", "data read by process"), "{summary}");
    assert!(
        found("password in a URL", "the command line") && found("MY_PASSWORD", "process"),
        "{summary}"
    );
    let shown = format!("{summary}{}", run(scratch.backspool("info").arg(&trace)).stdout_text());
    assert!(
        ["ghp_", "hunter22", "correct-horse"].iter().all(|value| !shown.contains(value)),
        "{shown}"
    );
}

#[test]
fn an_ordinary_program_raises_no_alarm() {
    let scratch = Scratch::new();
    let recording = scratch.record(&[], ["python3", "-c", "import ssl, sqlite3, urllib.request"]);
    recording.outcome.assert_code(0);
    assert_eq!(info(&scratch, &recording.trace)["credentials"], serde_json::json!([]));
}
