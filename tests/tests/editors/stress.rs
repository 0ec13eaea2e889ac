//! Many clients on several traces, while clients and workers are killed at random.
//!
//! `BACKSPOOL_TRIALS` sets the number of requests. With 10,000 or more, there are 32 clients on 8 traces.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use backspool_tests::dap::Editor;
use backspool_tests::{Daemon, Scratch};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::daemon::wait_until;
use crate::{record_tally, source};

/// One for I/O, and one for housekeeping.
const OWN_THREADS: usize = 2;

#[derive(Debug, Default)]
struct Counts {
    requests: AtomicU64,
    right_answers: AtomicU64,
    refusals: AtomicU64,
    clients_killed: AtomicU64,
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % bound
    }
}

/// A client for which a refusal, or a motion that says it failed, is the end of its visit.
struct Client<'a> {
    editor: Editor,
    counts: &'a Counts,
}

impl Client<'_> {
    fn ask(&mut self, command: &str, arguments: Value) -> Result<Value, Value> {
        self.counts.requests.fetch_add(1, Relaxed);
        let seq = self.editor.send(command, arguments);
        let mut response = self.editor.response(seq);
        if response["success"] == true { Ok(response["body"].take()) } else { Err(response) }
    }

    /// Makes a request that ends in a stop, and gives the reason.
    fn go(&mut self, command: &str) -> Result<Value, Value> {
        self.ask(command, json!({"threadId": 1}))?;
        let mut message = self
            .editor
            .take(|it| it["event"] == "stopped" || it["body"]["category"] == "important");
        if message["event"] == "stopped" {
            Ok(message["body"]["reason"].take())
        } else {
            Err(message)
        }
    }

    fn expect(&mut self, expression: &str, expected: u64) -> Result<(), Value> {
        let frames = self.ask("stackTrace", json!({"threadId": 2, "levels": 1}))?;
        let frame = &frames["stackFrames"][0];
        assert_eq!(frame["line"], source().line("add"), "{frames}");
        let arguments =
            json!({"expression": expression, "frameId": frame["id"], "context": "watch"});
        assert_eq!(
            self.ask("evaluate", arguments)?["result"],
            expected.to_string(),
            "{expression}"
        );
        self.counts.right_answers.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Wanders between the rounds of a trace, and is killed in the middle of a motion.
    fn visit(
        &mut self,
        (trace, rounds): &(PathBuf, u64),
        random: &mut Random,
    ) -> Result<(), Value> {
        self.ask("launch", json!({"trace": trace}))?;
        assert_eq!(self.go("configurationDone")?, "exception");
        let breakpoints = json!([{"line": source().line("add")}]);
        self.ask(
            "setBreakpoints",
            json!({"source": {"path": source().path}, "breakpoints": breakpoints}),
        )?;
        let mut round = rounds + 1;
        for _ in 0..=random.below(16) {
            let is_forward = round < *rounds && random.below(3) == 0;
            round = if is_forward { round + 1 } else { round - 1 };
            assert_eq!(
                self.go(if is_forward { "continue" } else { "reverseContinue" })?,
                "breakpoint"
            );
            self.expect("total", (1..round).map(|number| number * number).sum())?;
            self.expect("term", round * round)?;
        }
        self.editor.send("reverseContinue", json!({"threadId": 1}));
        self.counts.clients_killed.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// A running process and when it started, since pids come round again.
fn identity(pid: Pid) -> Option<(Pid, u64)> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = status.rsplit_once(") ")?.1.split(' ').collect();
    (fields[0] != "Z").then(|| (pid, fields[19].parse().unwrap()))
}

#[test]
fn kills_cause_no_wrong_answer_and_no_leak() {
    let requests = std::env::var("BACKSPOOL_TRIALS").map_or(400, |count| count.parse().unwrap());
    let (clients, traces) = if requests < 10_000 { (4, 2) } else { (32, 8) };
    let budget = 64 * traces;
    let scratch = &Scratch::new();
    let traces = (0..traces).map(|index| 100 + 10 * index);
    let traces: &Vec<_> = &traces.map(|rounds| (record_tally(scratch, rounds), rounds)).collect();
    let mut daemon = Daemon::start(scratch, &["--memory", &budget.to_string()]);
    let (counts, [_, descriptors]) = (&Counts::default(), daemon.handles());
    let (mut peak, mut samples, mut workers_killed) = (0, 0, 0);
    thread::scope(|scope| {
        let client = |seed| {
            scope.spawn(move || {
                let mut random = Random(seed);
                while counts.requests.load(Relaxed) < requests {
                    let trace = &traces[random.below(traces.len() as u64) as usize];
                    if let Err(refusal) = (Client { editor: Daemon::editor(scratch), counts })
                        .visit(trace, &mut random)
                    {
                        println!("{refusal}");
                        counts.refusals.fetch_add(1, Relaxed);
                    }
                }
            })
        };
        let (clients, mut random): (Vec<_>, _) = ((1..=clients).map(client).collect(), Random(0));
        while !clients.iter().all(|client| client.is_finished()) {
            let began = Instant::now();
            peak = daemon.memory().max(peak);
            samples += 1;
            // The daemon stands still while it is measured.
            thread::sleep((4 * began.elapsed()).max(Duration::from_millis(20)));
            if counts.requests.load(Relaxed) < 20 * workers_killed {
                continue;
            }
            let workers = daemon.workers();
            if let Some(&victim) = workers.get(random.below(workers.len().max(1) as u64) as usize) {
                workers_killed += u64::from(kill(victim, Signal::SIGKILL).is_ok());
            }
        }
    });
    println!(
        "{counts:?}, {workers_killed} workers killed, at most {} MiB of {budget} in {samples} samples",
        peak >> 20
    );
    assert!(workers_killed > 0 && counts.right_answers.load(Relaxed) > requests / 8);
    assert_eq!(counts.refusals.load(Relaxed), 0);
    assert!(peak <= budget << 20);
    let open = |(trace, rounds): &(PathBuf, u64)| {
        let mut editor = Daemon::editor(scratch);
        editor.launch(json!({"trace": trace}));
        assert_eq!(editor.evaluate("rounds"), rounds.to_string());
        editor
    };
    traces.iter().for_each(|trace| drop(open(trace)));

    // A trace that is gone is closed, so then all that is left was leaked, be it only a zombie.
    traces.iter().for_each(|(trace, _)| std::fs::remove_file(trace).unwrap());
    wait_until(|| {
        let [threads, open] = daemon.handles();
        daemon.workers().is_empty() && threads <= OWN_THREADS && open <= descriptors
    });

    let _editor = open(&(record_tally(scratch, 4), 4));
    let workers: Vec<_> = daemon.workers().into_iter().filter_map(identity).collect();
    assert!(!workers.is_empty() && daemon.terminate().success());
    assert!(workers.iter().all(|&worker| identity(worker.0) != Some(worker)));
}
