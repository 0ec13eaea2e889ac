//! Stock gdb, with nothing but the trace.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use backspool_tests::{Scratch, backspool, run_within};

use crate::{record_tally, source};

/// gdb makes thousands of round trips, and on a busy machine each waits for a core.
pub const GDB_DEADLINE: Duration = Duration::from_secs(300);

/// Types each command, and panics unless gdb's answer holds the text beside it. In both, `@label`
/// at the end stands for that line of the source.
#[track_caller]
fn converse(scratch: &Scratch, target: &str, dialogue: &[(&str, &str)]) {
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch", "-ex", "set debug-file-directory /none", "-ex"])
        .arg(format!("target remote {target}"));
    for (command, _) in dialogue {
        let with_line = command
            .split_once('@')
            .map(|(start, label)| format!("{start}tally.c:{}", source().line(label)));
        gdb.args(["-ex", "echo >>>", "-ex", with_line.as_deref().unwrap_or(command)]);
    }
    let mut merged = scratch.command("sh");
    merged.args(["-c", "exec gdb \"$@\" 2>&1", "sh"]).args(gdb.get_args());
    let said = run_within(&mut merged, GDB_DEADLINE).stdout_text();
    let answers: Vec<_> = said.split(">>>").skip(1).collect();
    assert_eq!(answers.len(), dialogue.len(), "{said}");
    for ((command, expected), answer) in dialogue.iter().zip(answers) {
        assert!(
            answer.contains(expected),
            "`{command}` should give {expected:?}, not {answer:?}\n{said}"
        );
    }
}

fn piped(scratch: &Scratch, options: &str) -> String {
    format!("| exec {:?} gdbserver {options} {:?}", backspool(), record_tally(scratch, 4))
}

#[test]
fn it_starts_at_the_failure_and_goes_backwards() {
    let scratch = Scratch::new();
    converse(
        &scratch,
        &piped(&scratch, ""),
        &[
            ("backtrace", "in main (count=2"),
            ("reverse-finish", "@fail"),
            ("watch total", "Hardware watchpoint 1"),
            ("reverse-continue", "Old value = 30\nNew value = 14"),
            ("info threads", "* 2 "),
            ("print calls", "= 4"),
            ("print $ymm9.v8_int32", "{1, 2, 3, 4, 5, 6, 7, 8}"),
            ("delete", ""),
            ("break @call", "Breakpoint 2"),
            ("reverse-continue", "@call"),
            ("reverse-continue", "@call"),
            ("print round", "= 3"),
            ("next", "@add"),
            ("reverse-step", "square (number=3)"),
            ("reverse-next", "@square"),
            ("reverse-next", "@count"),
            ("reverse-finish", "@call"),
            ("thread 1", "Switching to thread 1"),
            ("backtrace", "in main (count=2"),
            ("print calls", "= 0"),
            ("set variable total = 0", "Cannot access memory"),
            ("print total", "= 5"),
            ("delete", ""),
            ("reverse-continue", "No more reverse-execution history"),
            ("print total", "= 0"),
        ],
    );
}

#[test]
fn it_goes_forwards_to_the_failure_and_jumps() {
    let scratch = Scratch::new();
    converse(
        &scratch,
        &piped(&scratch, "--stop-at entry"),
        &[
            ("break @begin", "Breakpoint 1"),
            ("continue", "@begin"),
            ("info symbol printf", "libc.so.6"),
            ("watch rounds", "Hardware watchpoint 2"),
            ("next", "Old value = 0\nNew value = 4"),
            ("break square if number == 2", "Breakpoint 3"),
            ("continue", "square (number=2)"),
            ("finish", "Value returned is $1 = 4"),
            ("monitor history total", "14 → 30"),
            ("rwatch rounds", "Hardware read watchpoint 4"),
            ("continue", "Value = 4"),
            ("delete", ""),
            ("continue", "the total is 30\nbackspool: assertion failed: total == 0"),
            ("continue", "No more reverse-execution history"),
            ("monitor goto entry", "stepi"),
            ("stepi", "ld-linux"),
            ("remote get /etc/passwd stolen", "No such file"),
        ],
    );
}

#[test]
fn it_listens_on_a_port() {
    let scratch = Scratch::new();
    let mut command = scratch.backspool("gdbserver");
    command.args(["--port", "0"]).arg(record_tally(&scratch, 2)).stderr(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find_map(|line| Some(line.split_once("target remote ")?.1.to_owned()));
    converse(&scratch, &address.unwrap(), &[("print total", "= 5")]);
    assert!(server.wait().unwrap().success());
}
