//! `serve` and `dap --connect`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use backspool_tests::{DEADLINE, Daemon, Scratch, run};
use serde_json::{Value, json};

use crate::{record_tally, source};

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn clients_share_a_trace_and_move_by_themselves() {
    let scratch = Scratch::new();
    fs::rename(record_tally(&scratch, 4), scratch.path("run.spool")).unwrap();
    let mut daemon = Daemon::start(&scratch, &[]);
    assert_eq!(fs::metadata(&daemon.place).unwrap().permissions().mode() & 0o777, 0o600);
    let [mut first, mut second] = [(); 2].map(|()| Daemon::editor(&scratch));
    first.launch(json!({"trace": "run.spool"}));
    second.launch(json!({"trace": "run.spool"}));
    let workers = daemon.workers();
    let sandboxes = workers.iter().filter(|&&pid| nix::unistd::getpgid(Some(pid)) == Ok(pid));
    assert_eq!(sandboxes.count(), 1);
    first.break_at(&source(), &["add"]);
    first.go("reverseContinue");
    assert_eq!([first.evaluate("total"), second.evaluate("total")], ["14", "30"]);
    assert_eq!(second.go("reverseContinue"), "entry");

    fs::rename(record_tally(&scratch, 2), scratch.path("run.spool")).unwrap();
    let mut third = Daemon::editor(&scratch);
    third.launch(json!({"trace": "run.spool"}));
    assert_eq!([first.evaluate("total"), third.evaluate("total")], ["14", "5"]);

    let workers = daemon.workers();
    assert!(daemon.terminate().success());
    assert!(workers.iter().all(|pid| !Path::new(&format!("/proc/{pid}")).exists()));
    assert!(!Path::new(&daemon.place).exists());
}

#[test]
fn a_client_that_dies_leaves_nothing_that_the_budget_has_no_room_for() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["--memory", "0"]);
    let mut editor = Daemon::editor(&scratch);
    editor.launch(json!({"trace": record_tally(&scratch, 4)}));
    let mut recorder = Daemon::editor(&scratch);
    recorder
        .ask("launch", json!({"program": "sh", "args": ["-c", "echo running; exec sleep 600"]}));
    recorder.ask("configurationDone", json!({}));
    recorder.take(|message| message["body"]["output"] == "running\n");
    drop((editor, recorder));
    wait_until(|| daemon.workers().is_empty());
}

#[test]
fn a_budget_that_is_too_small_is_told_of_and_clients_take_turns() {
    let scratch = Scratch::new();
    let _daemon = Daemon::start(&scratch, &["--memory", "8"]);
    let [trace, other] = [4, 2].map(|rounds| json!({"trace": record_tally(&scratch, rounds)}));
    let [mut first, mut second, mut third] = [(); 3].map(|()| Daemon::editor(&scratch));
    first.launch(trace.clone());
    second.launch(trace);
    first.break_at(&source(), &["add"]);
    first.go("reverseContinue");
    assert_eq!([second.evaluate("total"), first.evaluate("total")], ["30", "14"]);
    assert!(first.take_output("console").contains("the daemon's budget is 8 MiB"));
    assert!(third.refusal("launch", other.clone()).contains("fills the daemon's budget of 8 MiB"));
    assert!(first.disconnect().success() && second.disconnect().success());
    third.launch(other);
    assert_eq!(third.evaluate("total"), "5");
}

#[test]
fn a_program_is_recorded_in_the_editors_surroundings() {
    let scratch = Scratch::new();
    let _daemon = Daemon::start(&scratch, &[]);
    let mut relay = scratch.backspool("dap");
    relay.arg("--connect").env("GREETING", "hello");
    let mut editor =
        backspool_tests::dap::Editor::initialize(backspool_tests::dap::Wire::start(relay));
    editor.launch(json!({"program": "sh", "args": ["-c", "echo $GREETING > said"]}));
    assert_eq!(fs::read_to_string(scratch.path("said")).unwrap(), "hello\n");
}

#[test]
fn a_socket_is_taken_over_only_from_a_dead_daemon() {
    let scratch = Scratch::new();
    let refusal = |command: &str, options: &[&str]| {
        run(scratch.backspool(command).args(options)).assert_code(125).stderr_text()
    };
    assert!(refusal("dap", &["--connect"]).contains("no connection to `backspool serve`"));
    let daemon = Daemon::start(&scratch, &[]);
    assert!(refusal("serve", &[]).contains("listening there already"));
    drop(daemon);
    let _daemon = Daemon::start(&scratch, &[]);
    assert!(Daemon::editor(&scratch).disconnect().success());
    fs::write(scratch.path("notes"), "kept").unwrap();
    refusal("serve", &["--socket", "notes"]);
    assert_eq!(fs::read(scratch.path("notes")).unwrap(), b"kept");
}

#[test]
fn a_port_wants_the_token_and_drops_http() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["--port", "0"]);
    let (address, token) = daemon.place.split_once(" for the token ").unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let send = |start: &str, token: Option<&str>| {
        let arguments = json!({"program": "true", "token": token});
        let launch =
            json!({"seq": 1, "type": "request", "command": "launch", "arguments": arguments})
                .to_string();
        let mut stream = TcpStream::connect(address).unwrap();
        stream
            .write_all(
                format!("{start}Content-Length: {}\r\n\r\n{launch}", launch.len()).as_bytes(),
            )
            .unwrap();
        BufReader::new(stream)
    };
    for (given, is_admitted) in
        [(None, false), (Some(""), false), (Some(&token[1..]), false), (Some(token), true)]
    {
        let mut stream = send("", given);
        stream.skip_until(b'\n').unwrap();
        let response: Value =
            serde_json::Deserializer::from_reader(stream).into_iter().next().unwrap().unwrap();
        assert_eq!(response["success"], is_admitted, "{response}");
    }
    let answer = send("POST / HTTP/1.1\r\nHost: localhost\r\n", Some(token)).read(&mut [0]);
    assert_eq!(answer.unwrap_or(0), 0);
}
