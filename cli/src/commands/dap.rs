//! `backspool dap`.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use backspool_adapter::daemon::relay;
use backspool_adapter::dap::{Library, serve};
use backspool_debugger::session::Control;
use backspool_trace_format::file::{Status, Trace};

use super::catalogue;
use super::serve::usual_socket;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Speak the Debug Adapter Protocol on stdin and stdout, for an editor
#[derive(clap::Args)]
#[command(
    after_help = "Example, as an editor's command for the adapter:\n  backspool dap --connect"
)]
pub struct Arguments {
    /// Relay to the daemon at this socket, or at the one that `serve` uses by default
    #[arg(long, value_name = "SOCKET")]
    connect: Option<Option<PathBuf>>,
}

/// The traces on this machine.
pub struct Catalogue;

impl Library for Catalogue {
    fn find(&self, name: &Path) -> io::Result<PathBuf> {
        catalogue::resolve(name.to_owned())
    }

    fn next_failure(&self, control: &Control) -> io::Result<Option<PathBuf>> {
        let mut seen: HashSet<PathBuf> = catalogue::traces()?.into_iter().collect();
        while !control.is_cancelled() {
            for path in catalogue::traces()? {
                // A trace has no outcome until it is finished.
                let outcome = || Trace::open(&path).ok()?.outcome();
                match (!seen.contains(&path)).then(outcome).flatten().map(|it| it.status) {
                    Some(Status::Exited(0)) => drop(seen.insert(path)),
                    Some(_) => return Ok(Some(path)),
                    None => {}
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(None)
    }
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let socket = arguments.connect.map(|given| given.map_or_else(usual_socket, Ok)).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
    let served = match socket {
        None => runtime.block_on(serve(input, output, Arc::new(Catalogue))).map_err(Into::into),
        Some(socket) => runtime
            .block_on(relay(&socket, input, output))
            .with_context(|| format!("no connection to `backspool serve` at {}", socket.display())),
    };
    // A read of stdin cannot be interrupted, and the client need not close it.
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}
