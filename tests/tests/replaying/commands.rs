//! `backspool replay` and `backspool verify`.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use backspool_tests::{Recording, Scratch, run};

fn record_shell(scratch: &Scratch, script: &str) -> Recording {
    scratch.record(&[], ["sh", "-c", script])
}

#[test]
fn output_of_a_whole_tree_comes_in_its_recorded_order() {
    let scratch = Scratch::new();
    let script = "for n in 1 2 3 4 5 6 7 8; do echo shell $n; (echo fork $n; /bin/echo exec $n); \
                  printf 'error %s' $n >&2; head -c 6 /dev/urandom | od -An -tx1; done; exit 7";
    let recording = record_shell(&scratch, script);
    recording.outcome.assert_code(7);
    scratch.assert_replays(&recording);

    let mut both = scratch.command("sh");
    both.args(["-c", "\"$0\" replay \"$1\" 2>&1"])
        .arg(backspool_tests::backspool())
        .arg(&recording.trace);
    assert!(run(&mut both).stdout_text().contains("shell 8\nfork 8\nexec 8\nerror 8 "));
}

#[test]
fn much_output_from_several_processes_comes_whole_and_in_order() {
    let scratch = Scratch::new();
    let script = "seq 1 400000; dd if=/dev/zero bs=12M count=1 status=none; seq 400001 800000";
    let recording = record_shell(&scratch, script);
    assert!(recording.outcome.assert_code(0).stdout.len() > 16 << 20);
    scratch.assert_replays(&recording);

    let mut command = scratch.backspool("replay");
    let mut replay = command.arg(&recording.trace).stdout(Stdio::piped()).spawn().unwrap();
    replay.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(replay.wait().unwrap().code(), Some(141));
}

#[test]
fn death_by_a_signal_is_128_plus_its_number() {
    let scratch = Scratch::new();
    let recording = record_shell(&scratch, "echo before; kill -TERM $$");
    scratch.verify(&recording.trace).assert_code(0);
    let replay = scratch.replay(&recording.trace);
    assert_eq!((replay.status.code(), replay.stdout_text().as_str()), (Some(143), "before\n"));
}

#[test]
fn a_cut_or_damaged_trace_fails_verification_and_names_the_place() {
    let scratch = Scratch::new();
    let recording = record_shell(&scratch, "echo hello");
    let mut bytes = fs::read(&recording.trace).unwrap();
    let (path, middle) = (scratch.path("broken.spool"), bytes.len() / 2);

    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert!(scratch.verify(&path).assert_code(1).stderr_text().contains("cut short at byte"));
    assert_eq!(scratch.replay(&path).assert_code(125).stdout_text(), "hello\n");

    bytes[middle] ^= 1;
    fs::write(&path, &bytes).unwrap();
    assert!(scratch.verify(&path).assert_code(1).stderr_text().contains("damaged at byte"));
    scratch.replay(&path).assert_code(125);
}

#[test]
fn what_is_no_trace_gets_one_line_and_125() {
    let scratch = Scratch::new();
    fs::write(scratch.path("text"), "this is no trace of anything").unwrap();
    for name in ["text", "absent"] {
        for outcome in [scratch.verify(&scratch.path(name)), scratch.replay(&scratch.path(name))] {
            let message = outcome.assert_code(125).stderr_text();
            assert!(message.lines().count() == 1 && message.contains(name), "{message}");
        }
    }
}
