//! `dap --connect`: passes an editor's messages to the daemon.
//!
//! The daemon has another working folder and environment, so a configuration is given the editor's.

use std::io;
use std::path::Path;
use std::{env, path};

use serde_json::{Map, Value};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::listener::check_peer;
use crate::dap::transport::{FrameReader, write_frame};

fn add_surroundings(configuration: &mut Map<String, Value>) -> Option<()> {
    let folder = configuration.get("cwd").and_then(Value::as_str).filter(|it| !it.is_empty());
    let folder = path::absolute(folder.unwrap_or(".")).ok()?;
    configuration.insert("cwd".into(), folder.to_str()?.into());
    configuration.get("program")?;
    let variables = configuration.entry("env").or_insert(Map::new().into()).as_object_mut()?;
    for (name, value) in env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
            variables.entry(name).or_insert(value.into());
        }
    }
    Some(())
}

/// The message with its configuration completed, if it has one.
fn complete(content: &[u8]) -> Option<String> {
    let mut message: Value = serde_json::from_slice(content).ok()?;
    let pointer = match message["command"].as_str()? {
        "launch" | "attach" => "/arguments",
        "restart" => "/arguments/arguments",
        _ => return None,
    };
    add_surroundings(message.pointer_mut(pointer)?.as_object_mut()?);
    Some(message.to_string())
}

/// Relays between an editor and the daemon at `socket`, until the daemon ends the connection.
pub async fn relay(
    socket: &Path,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut stream = UnixStream::connect(socket).await?;
    check_peer(&stream)?;
    let (mut from_daemon, mut to_daemon) = stream.split();
    let requests = async {
        let mut frames = FrameReader::new(BufReader::new(input));
        while let Some(frame) = frames.next().await? {
            // The daemon refuses a frame with nothing in it, as it would have the bad one.
            let content = frame.unwrap_or_default();
            let text =
                complete(&content).unwrap_or_else(|| String::from_utf8_lossy(&content).into());
            write_frame(&mut to_daemon, &text).await?;
        }
        to_daemon.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        copied = tokio::io::copy(&mut from_daemon, &mut output) => copied.map(drop),
        failed = requests => failed,
    }
}
