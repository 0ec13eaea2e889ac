//! One client's connection.
//!
//! Tokio moves the bytes, and a thread of the connection's own answers requests one at a time, so a
//! long search never holds up I/O.

use std::io;
use std::sync::{Arc, mpsc};

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};

use super::Library;
use super::adapter::Adapter;
use super::client::{Client, Request};
use super::error::RequestError;
use super::interruptions::Interruptions;
use super::transport::{FrameReader, write_frame};

/// Deep enough for the nested types and expressions that the debugger allows.
const STACK_SIZE: usize = 64 << 20;

/// Serves one client until it disconnects or closes its end.
pub async fn serve(
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    library: Arc<dyn Library>,
) -> io::Result<()> {
    let (outgoing, mut to_write) = tokio::sync::mpsc::unbounded_channel();
    let (requests, to_answer) = mpsc::channel();
    let client = Client::new(outgoing);
    let interruptions = Arc::new(Interruptions::default());
    std::thread::Builder::new().name("adapter".into()).stack_size(STACK_SIZE).spawn({
        let (client, interruptions) = (client.clone(), interruptions.clone());
        move || {
            Adapter::new(client.clone(), interruptions, library).answer_all(to_answer);
            client.close();
        }
    })?;

    let reading = async {
        let outcome = read_requests(input, requests, client, &interruptions).await;
        interruptions.client_left();
        outcome
    };
    let writing = async {
        while let Some(Some(message)) = to_write.recv().await {
            write_frame(&mut output, &message).await?;
        }
        Ok(())
    };
    let (read, written) = tokio::join!(reading, writing);
    read.and(written)
}

async fn read_requests(
    input: impl AsyncRead + Unpin,
    requests: mpsc::Sender<Request>,
    client: Client,
    interruptions: &Interruptions,
) -> io::Result<()> {
    let mut frames = FrameReader::new(BufReader::new(input));
    while let Some(frame) = frames.next().await? {
        let message = frame.map_err(|error| error.to_string()).and_then(|content| {
            serde_json::from_slice::<Value>(&content).map_err(|error| error.to_string())
        });
        let Some(request) = parse_request(message, &client) else { continue };
        if let Some(threads) = interruptions.threads().filter(|_| request.command == "threads") {
            client.respond(&request, Ok(threads));
            continue;
        }
        let is_last = request.command == "disconnect";
        interruptions.arrived(&request);
        if requests.send(request).is_err() || is_last {
            break;
        }
    }
    Ok(())
}

/// The request in `message`. Anything else is answered with an error, except a response.
fn parse_request(message: Result<Value, String>, client: &Client) -> Option<Request> {
    let fields = message.as_ref().unwrap_or(&Value::Null);
    if fields["type"] == "response" {
        return None;
    }
    let salvaged = Request {
        seq: fields["seq"].as_u64().and_then(|seq| seq.try_into().ok()).unwrap_or(1),
        command: fields["command"].as_str().unwrap_or_default().to_owned(),
        arguments: Value::Null,
    };
    message
        .and_then(|message| serde_json::from_value(message).map_err(|error| error.to_string()))
        .map_err(|reason| client.respond(&salvaged, Err(RequestError::Malformed(reason))))
        .ok()
}
