//! `backspool serve`.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use backspool_adapter::daemon::{Listener, serve, termination};
use backspool_recorder::folders;

use super::dap::Catalogue;

/// Serve many editors at once, and keep their traces warm
///
/// Editors reach it with `backspool dap --connect`. It runs until it gets SIGTERM or SIGINT.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool serve --memory 2048 &")]
pub struct Arguments {
    /// Listen on this Unix socket [default, without --port: one under XDG_RUNTIME_DIR]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Listen on this port of 127.0.0.1; 0 picks one. A client's configuration needs a `token`:
    /// $BACKSPOOL_TOKEN, or else a random one that is printed
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The memory for the daemon and all its replay workers
    #[arg(long, value_name = "MIB", default_value_t = 4096)]
    memory: u32,
}

pub fn usual_socket() -> anyhow::Result<PathBuf> {
    folders::daemon_socket().context("name a socket, since neither XDG_RUNTIME_DIR nor HOME is set")
}

async fn listen(socket: Option<PathBuf>, port: Option<u16>) -> anyhow::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    if let Some(port) = port {
        let given = env::var("BACKSPOOL_TOKEN").ok().filter(|token| !token.is_empty());
        let bound = Listener::on_port(port, given.clone()).await;
        let (listener, address) = bound.with_context(|| format!("cannot listen on port {port}"))?;
        let token = listener.token().filter(|_| given.is_none()).unwrap_or("$BACKSPOOL_TOKEN");
        eprintln!("backspool: listening on {address} for the token {token}");
        listeners.push(listener);
    }
    let path = match (socket, port) {
        (Some(path), _) => path,
        (None, Some(_)) => return Ok(listeners),
        (None, None) => {
            let path = usual_socket()?;
            path.parent().map_or(Ok(()), folders::create_private)?;
            path
        }
    };
    let listener = Listener::on_socket(&path).await;
    listeners.push(listener.with_context(|| format!("cannot listen on {}", path.display()))?);
    eprintln!("backspool: listening on {}", path.display());
    Ok(listeners)
}

pub fn run(Arguments { socket, port, memory }: Arguments) -> anyhow::Result<ExitCode> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // Only housekeeping blocks, and it would keep any further threads alive by turns.
    runtime.enable_all().max_blocking_threads(1).build()?.block_on(async {
        let termination = termination()?;
        let listeners = listen(socket, port).await?;
        serve(listeners, Arc::new(Catalogue), u64::from(memory) << 20, termination).await?;
        Ok(ExitCode::SUCCESS)
    })
}
