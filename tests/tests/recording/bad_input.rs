//! Each mistake gets one clear line and the status that `timeout(1)` would give.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use backspool_tests::{Scratch, run};

use crate::{assert_refusal, info, names_in};

#[test]
fn a_command_that_cannot_start_leaves_an_earlier_trace_alone() {
    let scratch = Scratch::new();
    let files: [(&str, &[u8], u32); 4] = [
        ("kept.spool", b"earlier", 0o600),
        ("plain", b"#!/bin/sh\n", 0o644),
        ("orphan", b"#!/no/such/interpreter\n", 0o755),
        ("stump", b"\x7fELF\x02\x01\x01", 0o755),
    ];
    for (name, bytes, mode) in files {
        fs::write(scratch.path(name), bytes).unwrap();
        fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let before = names_in(&scratch.folder());
    for (program, status, words) in [
        ("no-such-program", 127, "command not found"),
        ("./no-such-program", 127, "No such file"),
        ("./orphan", 127, "No such file"),
        ("./plain", 126, "Permission denied"),
        ("/", 126, "Permission denied"),
        ("./stump", 126, "Exec format error"),
    ] {
        for trace in ["kept.spool", "new.spool"] {
            let outcome = run(scratch.backspool("record").args(["-o", trace, "--", program]));
            assert_refusal(&outcome, status, words);
            assert!(outcome.stderr_text().contains(program));
        }
    }
    assert_eq!(names_in(&scratch.folder()), before);
    assert_eq!(fs::read(scratch.path("kept.spool")).unwrap(), b"earlier");
}

#[test]
fn a_trace_that_cannot_be_created_stops_the_command_from_running() {
    let scratch = Scratch::new();
    let outcome = run(scratch.backspool("record").args(["-o", "no/such.spool", "touch", "ran"]));
    assert_refusal(&outcome, 125, "no/such.spool");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn other_files_and_newer_traces_are_refused() {
    let scratch = Scratch::new();
    let mut newer = fs::read(scratch.record(&[], ["true"]).trace).unwrap();
    newer[8..16].copy_from_slice([9, !9].map(u32::to_le_bytes).as_flattened());
    fs::write(scratch.path("newer.spool"), newer).unwrap();
    fs::write(scratch.path("text.spool"), "some words\n").unwrap();
    for command in [&["info"][..], &["replay"], &["verify"], &["pack", "-o", "out.spool"]] {
        for (file, words) in [
            ("newer.spool", "newer format version (9)"),
            ("text.spool", "not a backspool trace"),
            ("missing.spool", "No such file"),
        ] {
            let outcome = run(scratch.backspool(command[0]).args(&command[1..]).arg(file));
            assert_refusal(&outcome, 125, words);
        }
    }
    assert_eq!(names_in(&scratch.folder()), ["newer.spool", "text.spool"]);
}

#[test]
fn a_full_disk_never_turns_a_failure_green() {
    let scratch = Scratch::new();
    for (script, status) in [("echo ran", 125), ("echo ran; exit 3", 3)] {
        let outcome =
            run(scratch.backspool("record").args(["-o", "/dev/full", "sh", "-c", script]));
        assert_refusal(&outcome, status, "No space left");
        assert_eq!(outcome.stdout, b"ran\n");
    }
}

#[test]
fn a_trace_that_runs_out_of_room_still_opens() {
    let scratch = Scratch::new();
    let script = "ulimit -f 24000; exec \"$0\" record -o t.spool -- sh -c \
        'head -c 30000000 /dev/urandom > /dev/null'";
    let outcome =
        run(scratch.command("bash").args(["-c", script]).arg(backspool_tests::backspool()));
    assert_refusal(&outcome, 125, "File too large");
    let summary = info(&scratch, &scratch.path("t.spool"));
    assert!(summary["condition"].as_str().unwrap().starts_with("cut short"));
    assert_eq!(summary["processes"][0]["arguments"][0], "sh");
    scratch.verify(&scratch.path("t.spool")).assert_code(1);
}
