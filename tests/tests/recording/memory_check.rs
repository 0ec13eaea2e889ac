//! `--memory-check` finds a write that the recorder did not see.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use backspool_tests::{Outcome, Scratch, compile_text};

const PROGRAM: &str = r#"
#include <stdio.h>
#include <unistd.h>
char never_read[100] = "text";
int main(void) {
    printf("%lu\n", (unsigned long)never_read);
    fflush(stdout);
    getchar();
    for (int i = 0; i < 100; i++) getppid();
}"#;

/// Changes a byte of the program from outside while it waits, and verifies the trace.
fn verify_after_stray_write(options: &[&str]) -> (Outcome, u64) {
    let scratch = Scratch::new();
    let (mut recorder, trace) = scratch.recorder(options);
    recorder.arg(compile_text("stray.c", PROGRAM, &[]));
    let mut child = recorder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let address = line.trim().parse().unwrap();
    let memory = File::options().write(true).open(format!("/proc/{}/mem", child.id())).unwrap();
    memory.write_all_at(b"T", address).unwrap();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());
    (scratch.verify(&trace), address)
}

#[test]
fn finds_a_write_that_no_register_shows() {
    verify_after_stray_write(&[]).0.assert_code(0);

    let (outcome, address) = verify_after_stray_write(&["--memory-check", "1"]);
    let said = outcome.assert_code(1).stderr_text();
    assert!(said.contains(&format!("bytes of memory at {:#x}", address & !0xfff)), "{said}");
    // The byte changed during the write, the read or the `fstat` between them.
    let event = said.lines().find(|line| line.trim_start().starts_with('>')).unwrap();
    assert!(["write", "stat", "read"].iter().any(|call| event.contains(call)), "{said}");
}
