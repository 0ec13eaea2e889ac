//! Timeouts, kills at random moments, and files that were cut or corrupted.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, compile_text};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

use crate::{column, info, random_numbers, trials};

/// Two processes with two threads each, which count aloud for ever.
const BUSY: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static void *spin(void *unused) { for (volatile long count = 0;; count++) {} }
int main(void) {
    int is_parent = fork() != 0;
    pthread_t thread;
    pthread_create(&thread, 0, spin, 0);
    for (long count = 0;; count++) {
        if (is_parent) dprintf(1, "%ld\n", count);
        usleep(500);
    }
}
"#;

const DEADLOCK: &str = r#"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *stuck_worker(void *unused) {
    pthread_mutex_lock(&lock); // @lock
    return 0;
}
int main(int count, char **arguments) {
    if (count > 1) signal(SIGTERM, SIG_IGN);
    fork();
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, 0, stuck_worker, 0);
    pthread_join(thread, 0); // @join
}
"#;

fn assert_shows_the_deadlock(scratch: &Scratch, trace: &Path) {
    let mut editor = Editor::open(scratch, json!({"trace": trace}));
    let threads = editor.ask("threads", json!({}))["threads"].take();
    let labels = threads.as_array().unwrap().iter().map(|thread| {
        editor.stop["threadId"] = thread["id"].clone();
        editor.label()
    });
    assert_eq!(labels.collect::<Vec<_>>(), ["join", "lock"]);
}

#[test]
fn a_kill_shows_where_every_thread_was_waiting() {
    let (scratch, guest) = (Scratch::new(), compile_text("deadlock.c", DEADLOCK, &["-g"]));
    let (mut command, trace) = scratch.recorder(&[]);
    let mut child = command.arg(&guest).process_group(0).spawn().unwrap();
    let is_waiting = |task: fs::DirEntry| {
        fs::read_to_string(task.path().join("wchan")).unwrap().contains("futex")
    };
    let tasks = || fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
    // A thread also waits for its turn to run, but not for long.
    let mut calm_looks = 0;
    while calm_looks < 20 {
        calm_looks =
            if tasks().count() > 1 && tasks().all(is_waiting) { calm_looks + 1 } else { 0 };
        std::thread::sleep(Duration::from_millis(10));
    }
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).unwrap();
    child.wait().unwrap();
    assert_shows_the_deadlock(&scratch, &trace);
}

#[test]
fn a_timeout_shows_where_every_thread_was_stuck() {
    let (scratch, guest) = (Scratch::new(), compile_text("deadlock.c", DEADLOCK, &["-g"]));
    let guest = guest.to_str().unwrap();
    for command in [&[guest][..], &[guest, "ignoring SIGTERM"]] {
        let recording = scratch.record(&["--timeout", "2s", "--keep", "failed"], command);
        assert!(recording.outcome.assert_code(124).stderr_text().contains("timed out after 2s"));
        let summary = info(&scratch, &recording.trace);
        assert_eq!(column(&summary["processes"], "outcome"), ["timed out"; 2]);
        assert_eq!(summary["condition"], "whole");
        assert_shows_the_deadlock(&scratch, &recording.trace);
    }
}

/// The one process that has the trace open, which this test started by way of `record`.
fn supervisor_of(trace: &Path) -> Pid {
    let holds_trace = |process: &fs::DirEntry| {
        let mut descriptors =
            fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten();
        descriptors.any(|it| fs::read_link(it.path()).is_ok_and(|target| target == trace))
    };
    let process = fs::read_dir("/proc").unwrap().flatten().find(holds_trace).unwrap();
    Pid::from_raw(process.file_name().to_str().unwrap().parse().unwrap())
}

#[test]
fn a_kill_at_any_moment_leaves_a_trace_that_tells_no_lie() {
    let (scratch, guest) = (Scratch::new(), compile_text("busy.c", BUSY, &[]));
    for (trial, delay) in random_numbers(250_000).take(trials(12)).enumerate() {
        let (mut command, trace) = scratch.recorder(&[]);
        let mut child =
            command.arg(&guest).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "0");
        std::thread::sleep(Duration::from_micros(delay as u64));
        let signal = if trial % 3 == 0 { Signal::SIGTERM } else { Signal::SIGKILL };
        let kills_supervisor = trial % 3 == 2;
        if kills_supervisor {
            kill(supervisor_of(&trace), Signal::SIGKILL).unwrap();
        }
        killpg(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        child.wait().unwrap();
        let printed = 1 + lines.count();

        let summary = info(&scratch, &trace);
        let how = if kills_supervisor { "condition" } else { "outcome" };
        assert!(summary[how].as_str().unwrap().starts_with("cut short"), "{trial}: {summary}");
        let verdict = scratch.verify(&trace);
        assert!(!format!("{verdict}").contains("diverge"), "{trial}: {verdict}");
        if signal == Signal::SIGKILL {
            verdict.assert_code(1);
        }
        let replayed = scratch.replay(&trace).stdout_text();
        assert!(replayed.lines().eq((0..replayed.lines().count()).map(|it| it.to_string())));
        // A write may have happened and not yet have been logged.
        let least = if kills_supervisor { 0 } else { printed - 1 };
        assert!((least..=printed).contains(&replayed.lines().count()), "{trial}: of {printed}");
        fs::remove_file(trace).unwrap();
    }
}

#[test]
fn a_command_runs_on_when_its_supervisor_dies() {
    let scratch = Scratch::new();
    let (mut command, trace) = scratch.recorder(&[]);
    command.args(["sh", "-c", "echo ready; read go; head -c 20000000 /dev/zero | wc -c; exit 3"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    kill(supervisor_of(&trace), Signal::SIGKILL).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));
    assert_eq!(lines.next().unwrap(), "20000000");
    assert_eq!(info(&scratch, &trace)["complete"], false);
}

#[test]
fn verify_names_every_cut_and_flip() {
    let scratch = Scratch::new();
    let recording = scratch.record(&[], ["sh", "-c", "echo one; seq 3; echo two"]);
    let (bytes, spoiled) = (fs::read(&recording.trace).unwrap(), scratch.path("spoiled.spool"));
    for (trial, number) in random_numbers(1 << 30).take(trials(24)).enumerate() {
        // Most of the file is stored programs. The events are at its end.
        let reach = if trial % 4 < 2 { bytes.len() - 1000 } else { 20_000 };
        let (at, mut copy) = (bytes.len() - 1 - number % reach, bytes.clone());
        let words = if trial % 2 == 0 {
            copy.truncate(at);
            "cut short"
        } else {
            copy[at] ^= 1 << (number % 8);
            "damaged"
        };
        fs::write(&spoiled, copy).unwrap();
        let verdict = scratch.verify(&spoiled);
        assert!(format!("{}", verdict.assert_code(1)).contains(words), "{at}: {verdict}");
        assert!(info(&scratch, &spoiled)["condition"].as_str().unwrap().starts_with(words));
        let replay = scratch.replay(&spoiled);
        let mut truth = ["one", "1", "2", "3", "two"].into_iter();
        assert!(
            replay.stdout_text().lines().all(|line| truth.any(|it| it == line)),
            "{at}: {replay}"
        );
        assert!(matches!(replay.code(), 0 | 125), "{at}: {replay}");
    }
}
