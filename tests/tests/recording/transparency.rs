//! The command gets what it would natively, and its caller sees what it would.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use backspool_tests::{Scratch, backspool, compile_text, run};

use crate::{column, info, names_in};

/// Arranges an odd inheritance for its arguments, or with none, reports the one that it has.
const HEIR: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments) {
    sigset_t set;
    sigemptyset(&set);
    if (count > 1) {
        if (arguments[1][0] == 'o') {
            sigaddset(&set, SIGCHLD);
            sigaddset(&set, SIGUSR1);
            sigprocmask(SIG_BLOCK, &set, 0);
            signal(SIGPIPE, SIG_IGN);
            signal(SIGINT, SIG_IGN);
            close(0);
            dup2(1, 7);
            dup2(1, 198);
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 300});
        }
        if (arguments[1][0] == 's') prctl(PR_SET_CHILD_SUBREAPER, 1);
        char *environment[] = {"B=1", "no equals sign", "A=2", "B=3", 0};
        return execve(arguments[2], arguments + 2, environment);
    }
    for (char **entry = environ; *entry; entry++) puts(*entry);
    sigset_t pending;
    sigpending(&pending);
    sigprocmask(SIG_BLOCK, 0, &set);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, 0, &action);
        printf("%d%d%d ", action.sa_handler == SIG_IGN, sigismember(&set, number), sigismember(&pending, number));
    }
    for (int descriptor = 0; descriptor < 1100; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("open %d\n", descriptor);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("limit %lu %lu\n", limit.rlim_cur, limit.rlim_max);
    printf("childless %d\n", waitpid(-1, 0, WNOHANG) < 0 && errno == ECHILD);
}
"#;

#[test]
fn the_command_inherits_what_it_would_natively() {
    let (scratch, heir) = (Scratch::new(), compile_text("heir.c", HEIR, &[]));
    for manner in ["plain", "odd", "subreaper"] {
        let native = run(scratch.command(&heir).arg(manner).arg(&heir));
        let mut recorder = scratch.command(&heir);
        recorder.arg(manner).arg(backspool()).args(["record", "-o", "t.spool"]).arg(&heir);
        assert_eq!(
            run(&mut recorder).assert_code(0).stdout_text(),
            native.assert_code(0).stdout_text()
        );
        scratch.verify(&scratch.path("t.spool")).assert_code(0);
    }
}

#[test]
fn it_ends_the_way_the_command_did_and_says_nothing() {
    let scratch = Scratch::new();
    let exited = scratch.record(&[], ["sh", "-c", "exit 42"]);
    assert_eq!(exited.outcome.assert_code(42).stderr, b"");
    assert_eq!(exited.trace.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let signalled = scratch.record(&["--seed", "5"], ["sh", "-c", "kill -USR1 $$"]);
    assert_eq!(signalled.outcome.status.signal(), Some(10));
    let summary = info(&scratch, &signalled.trace);
    assert_eq!((&summary["outcome"], &summary["seed"]), (&"died of SIGUSR1".into(), &5.into()));
}

#[test]
fn a_pipe_ends_with_the_command_and_a_daemon_runs_on() {
    let scratch = Scratch::new();
    let script = r#"
        mkfifo go done
        said=$("$0" record -o t.spool -- sh -c '(read x < go; echo "$x" > done) > /dev/null 2>&1 & echo hi' 2>&1)
        echo "$said alive" > go
        cat done"#;
    let outcome = run(scratch.command("sh").args(["-c", script]).arg(backspool()));
    assert_eq!(outcome.assert_code(0).stdout, b"hi alive\n");
    assert_eq!(info(&scratch, &scratch.path("t.spool"))["complete"], true);
}

#[test]
fn the_search_skips_what_cannot_run_and_a_bare_script_gets_a_shell() {
    let scratch = Scratch::new();
    for (folder, mode) in [("first", 0o644), ("é second", 0o755)] {
        let path = scratch.path(folder).join("tool");
        fs::create_dir(scratch.path(folder)).unwrap();
        fs::write(&path, "echo \"$0 $1\"\n").unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let (mut command, _) = scratch.recorder(&[]);
    command.env("PATH", "missing:first:é second").arg("tool").arg(OsStr::from_bytes(b"--\xff"));
    assert_eq!(
        run(&mut command).assert_code(0).stdout,
        ["é second/tool --".as_bytes(), b"\xff\n"].concat()
    );
}

#[test]
fn only_failures_are_kept_on_request() {
    let scratch = Scratch::new();
    let record = |program| {
        run(scratch.backspool("record").args(["--keep", "failed", "-o", "out/", program]))
    };
    assert_eq!(record("true").assert_code(0).stderr, b"");
    assert!(names_in(&scratch.path("out")).is_empty());
    let said =
        [record("false"), record("false")].map(|it| it.assert_code(1).stderr_text()).concat();
    let names = names_in(&scratch.path("out"));
    assert!(names.len() == 2 && names.iter().all(|name| said.contains(name)), "{said}");
    scratch.verify(&scratch.path("out").join(&names[0])).assert_code(0);
}

#[test]
fn info_shows_the_tree_and_pack_cuts_one_process_out() {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), "text\n").unwrap();
    let recording = scratch.record(&[], ["sh", "-c", "cat input; (echo inner; exit 7); echo last"]);
    let summary = info(&scratch, &recording.trace);
    let outcomes = column(&summary["processes"], "outcome");
    assert_eq!((outcomes[0], outcomes[outcomes.len() - 1]), ("exited with 0", "exited with 7"));
    assert!(
        summary["files_read"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it.as_str().unwrap().ends_with("input"))
    );
    let text = run(scratch.backspool("info").arg(&recording.trace)).stdout_text();
    assert!(
        text.contains("cat input  [exited with 0") && text.contains("fork of sh  [exited with 7"),
        "{text}"
    );

    let processes = summary["processes"].as_array().unwrap();
    let cat = processes.iter().find(|process| process["arguments"][0] == "cat").unwrap();
    for (process, status, said) in [(cat, 0, "text\n"), (processes.last().unwrap(), 7, "inner\n")] {
        let (id, packed) = (process["id"].to_string(), scratch.path("packed.spool"));
        let mut pack = scratch.backspool("pack");
        run(pack.arg(&recording.trace).args(["--process", &id, "-o"]).arg(&packed)).assert_code(0);
        assert!(packed.metadata().unwrap().len() < recording.trace.metadata().unwrap().len());
        scratch.verify(&packed).assert_code(0);
        assert_eq!(scratch.replay(&packed).assert_code(status).stdout_text(), said);
    }
}

/// The host's vDSO lies within so large a stack once in 64 times.
#[test]
fn a_program_starts_wherever_the_kernel_has_put_the_vdso() {
    let script = "ulimit -s 16777216 && for round in $(seq 400); do /bin/true || exit; done";
    let scratch = Scratch::new();
    let recording = scratch.record(&[], ["sh", "-c", script]);
    recording.outcome.assert_code(0);
    scratch.assert_replays(&recording);
}
