//! The way out to the client: responses, events and reverse requests, numbered in the order sent.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::error::RequestError;

/// A request from the client.
#[derive(Debug, Deserialize)]
pub struct Request {
    pub seq: u32,
    pub command: String,
    #[serde(default)]
    pub arguments: Value,
}

/// Sends messages to one client, from any thread.
#[derive(Clone)]
pub struct Client {
    last_seq: Arc<Mutex<u32>>,
    outgoing: UnboundedSender<Option<String>>,
}

impl Client {
    pub fn new(outgoing: UnboundedSender<Option<String>>) -> Self {
        Self { last_seq: Arc::default(), outgoing }
    }

    /// Answers `request`.
    pub fn respond(&self, request: &Request, outcome: Result<Value, RequestError>) {
        let (success, message, body) = match outcome {
            Ok(body) => (true, None, body),
            Err(error) => (false, Some(error.to_string()), error.body(&request.command)),
        };
        self.send(json!({
            "type": "response",
            // The schema wants a positive number, but Helix counts from zero.
            "request_seq": request.seq,
            "command": request.command,
            "success": success,
            "message": message,
            "body": body,
        }));
    }

    pub fn event(&self, event: &str, body: Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    /// Asks something of the client. Its answer is not waited for.
    pub fn request(&self, command: &str, arguments: Value) {
        self.send(json!({"type": "request", "command": command, "arguments": arguments}));
    }

    /// Prints a line in the debug console.
    pub fn print(&self, category: &str, line: &str) {
        self.event("output", json!({"category": category, "output": format!("{line}\n")}));
    }

    /// Ends the connection, once what was sent before has been written.
    pub fn close(&self) {
        let _ = self.outgoing.send(None);
    }

    fn send(&self, mut message: Value) {
        drop_absent_fields(&mut message);
        let mut seq = self.last_seq.lock().unwrap_or_else(PoisonError::into_inner);
        *seq += 1;
        message["seq"] = (*seq).into();
        // A client that has gone is noticed by the reader.
        let _ = self.outgoing.send(Some(message.to_string()));
    }
}

/// The protocol leaves optional fields out. Only `dataId` is ever null.
fn drop_absent_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_absent_fields),
        Value::Object(fields) => fields.retain(|name, field| {
            drop_absent_fields(field);
            !field.is_null() || name == "dataId"
        }),
        _ => {}
    }
}
