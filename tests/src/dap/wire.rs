//! Messages to and from one `backspool dap`.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::{DEADLINE, run, tests_folder};

/// A running adapter.
///
/// If `BACKSPOOL_DAP_SCHEMA` names the protocol's JSON schema, dropping it checks every message
/// that the adapter sent against that schema.
pub struct Wire {
    adapter: Child,
    input: ChildStdin,
    output: mpsc::Receiver<Value>,
    last_seq: u64,
    /// Whether it is another project's adapter, which may leave its messages unnumbered.
    pub is_foreign: bool,
    /// How long the adapter may be silent while something is awaited.
    pub patience: Duration,
    /// Every message from the adapter so far.
    pub received: Vec<Value>,
    /// Events and reverse requests that nobody has taken yet.
    pub pending: VecDeque<Value>,
}

impl Wire {
    /// Starts `command`, which speaks the protocol on stdio.
    pub fn start(mut command: Command) -> Self {
        let mut adapter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let input = adapter.stdin.take().unwrap();
        let mut stdout = BufReader::new(adapter.stdout.take().unwrap());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut header = String::new();
            while stdout.read_line(&mut header).is_ok_and(|count| count > 0) {
                let length = header.trim().strip_prefix("Content-Length: ");
                let length: usize = length.expect("only frames on stdout").parse().unwrap();
                let mut rest = vec![0; length + 2];
                // An adapter that is killed may stop in the middle of a frame.
                let Ok(()) = stdout.read_exact(&mut rest) else { break };
                let _ = sender.send(serde_json::from_slice(&rest).unwrap());
                header.clear();
            }
        });
        Self {
            adapter,
            input,
            output,
            last_seq: 0,
            is_foreign: false,
            patience: DEADLINE,
            received: Vec::new(),
            pending: VecDeque::new(),
        }
    }

    /// The id of the adapter's process.
    pub fn pid(&self) -> u32 {
        self.adapter.id()
    }

    /// Sends bytes as they are.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.input.write_all(bytes).expect("the adapter is reading");
    }

    /// Sends one frame.
    pub fn send_frame(&mut self, content: &str) {
        self.send_bytes(format!("Content-Length: {}\r\n\r\n{content}", content.len()).as_bytes());
    }

    /// Sends a request without waiting, and returns its number.
    pub fn send(&mut self, command: &str, arguments: Value) -> u64 {
        self.last_seq += 1;
        let seq = self.last_seq;
        let request =
            json!({"seq": seq, "type": "request", "command": command, "arguments": arguments});
        self.send_frame(&request.to_string());
        seq
    }

    /// The first message not yet taken that is `wanted`, waiting for it if need be.
    #[track_caller]
    pub fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.pending.iter().position(&wanted) {
            return self.pending.remove(index).unwrap();
        }
        loop {
            let Ok(message) = self.output.recv_timeout(self.patience) else {
                let last = &self.received[self.received.len().saturating_sub(5)..];
                panic!("the adapter fell silent after {last:#?}");
            };
            assert!(self.is_foreign || message["seq"] == self.received.len() + 1, "{message}");
            self.received.push(message.clone());
            if wanted(&message) {
                return message;
            }
            self.pending.push_back(message);
        }
    }

    /// The response to request number `seq`.
    #[track_caller]
    pub fn response(&mut self, seq: u64) -> Value {
        self.take(|message| message["type"] == "response" && message["request_seq"] == seq)
    }

    /// The body of the next event of this name.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        self.take(|message| message["event"] == name)["body"].take()
    }

    /// Makes a request that must succeed, and returns the body of its response.
    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let seq = self.send(command, arguments.clone());
        let mut response = self.response(seq);
        assert_eq!(response["success"], true, "{arguments}: {response}");
        response["body"].take()
    }

    /// Makes a request that must be refused, and returns the reason.
    #[track_caller]
    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        let seq = self.send(command, arguments);
        let response = self.response(seq);
        assert_eq!(response["success"], false, "{response}");
        response["message"].as_str().expect("a refusal has a reason").to_owned()
    }

    /// Takes the text of the `output` events of one category that have arrived.
    pub fn take_output(&mut self, category: &str) -> String {
        let mut text = String::new();
        self.pending.retain(|message| {
            let matches = message["event"] == "output" && message["body"]["category"] == category;
            text.extend(message["body"]["output"].as_str().filter(|_| matches));
            !matches
        });
        text
    }

    /// Ends the debugging, and waits for the adapter to exit.
    pub fn disconnect(&mut self) -> ExitStatus {
        self.ask("disconnect", json!({}));
        self.adapter.wait().unwrap()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _ = self.adapter.kill();
        let _ = self.adapter.wait();
        if let Some(schema) = env::var_os("BACKSPOOL_DAP_SCHEMA").filter(|_| !thread::panicking()) {
            let messages = tempfile::NamedTempFile::new().unwrap();
            fs::write(&messages, json!(self.received).to_string()).unwrap();
            let script = tests_folder().join("editors/validate.py");
            run(Command::new("python3").arg(script).arg(schema).arg(messages.path()))
                .assert_code(0);
        }
    }
}
