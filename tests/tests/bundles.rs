//! Translated code that is kept between runs: it is used, and never changes what a program does.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use backspool_tests::{DEADLINE, Scratch, backspool, compile_text};

/// It faults, and then patches its own code if it is given an argument.
const GUEST: &str = r#"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
static sigjmp_buf back;
static void caught(int number) { siglongjmp(back, number); }
__attribute__((noipa)) int answer(void) { return ANSWER; }
int main(int count, char **arguments) {
    signal(SIGSEGV, caught);
    if (!sigsetjmp(back, 1)) *(volatile int *)8 = 0;
    for (int round = 0; round < 2; round++) {
        printf("%d ", answer());
        if (count == 1) continue;
        char *page = (char *)((long)answer & -4096);
        mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
        memcpy(answer, "\xb8\x09\0\0\0\xc3", 6);
        mprotect(page, 8192, PROT_READ | PROT_EXEC);
    }
}
"#;

fn install(scratch: &Scratch, answer: u32) {
    let flag = format!("-DANSWER={answer}");
    fs::copy(compile_text("patching.c", GUEST, &["-O1", &flag]), scratch.path("guest")).unwrap();
}

fn check(scratch: &Scratch, command: &[&str], expected: &str) {
    let recording = scratch.record(&[], command);
    assert_eq!(recording.outcome.assert_code(0).stdout_text(), expected);
    scratch.assert_replays(&recording);
}

fn entries(scratch: &Scratch) -> Vec<PathBuf> {
    let folder = fs::read_dir(scratch.folder().with_file_name("cache/backspool/code"));
    folder.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Records until the loader, the C library and the program have bundles that lack nothing.
fn warm(scratch: &Scratch) {
    // The first use builds the command, which must not count against the deadline.
    backspool();
    let start = Instant::now();
    let (mut quiet_runs, mut before) = (0, Vec::new());
    while quiet_runs < 2 {
        assert!(start.elapsed() < DEADLINE, "{:?}", entries(scratch));
        scratch.record(&[], ["./guest"]).outcome.assert_code(0);
        sleep(Duration::from_millis(200));
        // Code that one run alone happened to need stays in a list, which then does not grow.
        let sized = |path: PathBuf| (path.metadata().map(|status| status.len()).ok(), path);
        let now: Vec<_> = entries(scratch).into_iter().map(sized).collect();
        let is_quiet = bundles(scratch).len() == 3 && now == before;
        (quiet_runs, before) = (if is_quiet { quiet_runs + 1 } else { 0 }, now);
    }
}

fn bundles(scratch: &Scratch) -> Vec<PathBuf> {
    let is_bundle = |path: &PathBuf| path.extension().is_none() && !is_temporary(path);
    entries(scratch).into_iter().filter(is_bundle).collect()
}

fn is_temporary(path: &Path) -> bool {
    path.file_name().unwrap().as_encoded_bytes().starts_with(b".")
}

#[test]
fn kept_code_is_used_and_gives_way_to_any_change() {
    let scratch = Scratch::new();
    install(&scratch, 1);
    warm(&scratch);
    let bundles = bundles(&scratch);
    check(&scratch, &["./guest"], "1 1 ");
    check(&scratch, &["./guest", "patch"], "1 9 ");
    check(&scratch, &["./guest"], "1 1 ");

    install(&scratch, 2);
    check(&scratch, &["./guest"], "2 2 ");

    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[32..256].fill(0xcc), |bytes| bytes.truncate(bytes.len() / 2), Vec::clear];
    let whole: Vec<_> = bundles.iter().map(|path| fs::read(path).unwrap()).collect();
    for damage in damages {
        for (path, mut bytes) in bundles.iter().zip(whole.clone()) {
            damage(&mut bytes);
            fs::remove_file(path).unwrap();
            fs::write(path, bytes).unwrap();
        }
        check(&scratch, &["./guest"], "2 2 ");
    }
}

/// The mappings of the worker that replays `trace`, once it has printed more than a pipe holds.
fn mappings_of_replay(scratch: &Scratch, trace: &Path) -> String {
    let mut replay = scratch.backspool("replay").arg(trace).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = replay.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    let read = |pid: &str, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}"));
    let threads = fs::read_dir(format!("/proc/{}/task", replay.id())).unwrap();
    let children = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("children")));
    let children: String = children.collect();
    let mappings = children.split_whitespace().flat_map(|pid| read(pid, "maps")).collect();
    std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    assert!(replay.wait().unwrap().success());
    mappings
}

#[test]
fn a_replay_borrows_system_files_and_their_bundles_and_nothing_of_the_users() {
    let scratch = Scratch::new();
    fs::copy("/usr/bin/seq", scratch.path("guest")).unwrap();
    backspool();
    let start = Instant::now();
    while bundles(&scratch).len() < 3 {
        assert!(start.elapsed() < DEADLINE, "{:?}", entries(&scratch));
        scratch.record(&[], ["./guest", "9"]).outcome.assert_code(0);
        sleep(Duration::from_millis(200));
    }
    let recording = scratch.record(&[], ["./guest", "2000000"]);
    let mappings = mappings_of_replay(&scratch, &recording.trace);
    let is_mapped = |path: &Path| mappings.contains(path.to_str().unwrap());
    assert!(is_mapped("/libc.so.6".as_ref()) && !is_mapped(&scratch.path("guest")), "{mappings}");
    assert_eq!(bundles(&scratch).iter().filter(|path| is_mapped(path)).count(), 2, "{mappings}");
    scratch.assert_replays(&recording);
}
