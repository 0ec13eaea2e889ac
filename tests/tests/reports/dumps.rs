//! Reports of cores, in every format.

use std::fs;
use std::path::PathBuf;

use backspool_tests::{Scratch, run};

use crate::{assert_tells_the_panic, json, report, till};

/// gdb writes it, since where the kernel's cores go is up to the machine.
fn core(scratch: &Scratch, arguments: &[&str]) -> PathBuf {
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch", "-readnever", "-ex", "run", "-ex", "gcore core", "--args"]);
    run(gdb.env("MALLOC_ARENA_MAX", "1").arg(till(&["-Cpanic=abort"])).args(arguments))
        .assert_code(0);
    scratch.path("core")
}

#[test]
fn a_panic_is_told_with_its_place_and_variables() {
    let scratch = Scratch::new();
    let report = json(&scratch, &core(&scratch, &["pay", "pears"]));
    assert_tells_the_panic(&report, "pears");
    assert_eq!(
        (&report["kind"], &report["failure"]["signal"]),
        (&"dump".into(), &"SIGABRT".into())
    );
}

#[test]
fn the_programs_text_stays_text_in_every_format() {
    let label = "<script>&amp;\x1b[2J\n```\n# [a](b) </details>";
    let scratch = Scratch::new();
    let core = core(&scratch, &["pay", label]);
    assert_tells_the_panic(&json(&scratch, &core), label);
    let [text, markdown, html] =
        ["text", "markdown", "html"].map(|format| report(&scratch, &core, format));
    for page in [&text, &markdown, &html] {
        assert!(
            page.contains("owed = 8") && page.contains(r"\u{1b}[2J") && !page.contains('\x1b'),
            "{page}"
        );
    }
    assert!(html.contains("&lt;script&gt;&amp;amp;") && !html.contains("<script"), "{html}");
    assert_eq!(html.matches("<details").count(), html.matches("</details>").count());

    let (mut fence, mut outside) = (None, Vec::new());
    for line in markdown.lines() {
        match fence {
            None if line.starts_with("```") => fence = line.strip_suffix("text"),
            None => outside.push(line),
            Some(opening) => fence = fence.filter(|_| !line.trim_start().starts_with(opening)),
        }
    }
    let is_in_span = |line: &&str| line.ends_with('`');
    outside.retain(|line| !is_in_span(line));
    assert!(
        fence.is_none()
            && outside.iter().all(|line| !line.contains("script") && !line.contains("[a]")),
        "{markdown}"
    );
}

#[test]
fn a_credential_in_memory_is_not_published() {
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let scratch = Scratch::new();
    // A value's line ends in the middle of it.
    let label = format!("{} {token} end", "-".repeat(140));
    let text = report(&scratch, &core(&scratch, &["pay", &label]), "json");
    assert!(text.contains("no change for") && !text.contains("ghp_"), "{text}");
    assert!(json(&scratch, &scratch.path("core"))["command"].as_str().unwrap().ends_with(" end"));
}

#[test]
fn a_recursion_is_folded_and_its_start_is_shown() {
    let scratch = Scratch::new();
    let text = report(&scratch, &core(&scratch, &["overflow"]), "text");
    assert!(text.starts_with("till: stack overflow") && text.lines().count() < 100, "{text}");
    let (_, beyond) = text.split_once("frames left out").expect(&text);
    assert!(beyond.contains("till::main::{closure#0}"), "{text}");
}

#[test]
fn threads_with_the_same_calls_are_counted() {
    let scratch = Scratch::new();
    let core = core(&scratch, &["queue", "figs"]);
    assert_eq!(json(&scratch, &core)["threads"].as_array().unwrap().len(), 13);
    assert!(report(&scratch, &core, "text").contains("more with the same calls"));
}

#[test]
fn what_cannot_be_reported_on_is_refused_with_the_cause() {
    let scratch = Scratch::new();
    fs::write(scratch.path("notes"), "a few words, which are neither").unwrap();
    let program = till(&["-Cpanic=abort"]);
    for (file, words) in [
        ("notes".as_ref(), "not a crash dump"),
        (&*program, "a program or library"),
        ("absent".as_ref(), "No such file"),
    ] {
        let outcome = run(scratch.backspool("report").arg(file));
        assert!(outcome.assert_code(125).stderr_text().contains(words), "{outcome}");
    }
}
