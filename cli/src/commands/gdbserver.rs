//! `backspool gdbserver`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use backspool_adapter::gdb::{Port, serve};
use backspool_debugger::session::{Motion, Options, Session, StopAt};
use backspool_recorder::printable;

use super::progress;

/// Serve a trace to gdb, starting at its failure
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gdb -ex 'target remote | backspool gdbserver test.spool'")]
pub struct Arguments {
    /// A trace, the zip around one, or `latest`
    trace: PathBuf,
    /// Wait for gdb on this port of 127.0.0.1, where only you can connect; 0 picks one
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The process, by id or name [default: the one that failed]
    #[arg(long, value_name = "ID")]
    process: Option<String>,
    /// Where to start: failure, entry, end or a position
    #[arg(long, value_name = "WHERE", default_value = "failure")]
    stop_at: StopAt,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { trace, port, process, stop_at } = arguments;
    let options = Options { process, stop_at, ..Options::default() };
    let mut session = Session::open_at_start(&trace, &options)?;
    if let Ok(timeline) = session.timeline_mut() {
        // Continuing stops at the failure, once it is known where that is.
        let jump = |moment| timeline.travel(&Motion::Jump(moment));
        progress::during("Replaying", || {
            [StopAt::Failure, stop_at].into_iter().try_for_each(jump)
        })?;
    }
    let failure = session.failure().map(|failure| failure.exception.to_string());
    for text in session.warnings().into_iter().chain(failure) {
        text.lines().for_each(|line| eprintln!("backspool: {}", printable(line)));
    }
    match port {
        None => serve(session, options.control, io::stdin(), io::stdout())?,
        Some(port) => {
            let port = Port::bind(port).with_context(|| format!("cannot listen on port {port}"))?;
            eprintln!("backspool: in gdb, type: target remote {}", port.address()?);
            let stream = port.accept(|user| match user {
                Some(user) => eprintln!("backspool: refused a connection from user {user}"),
                None => eprintln!("backspool: refused a connection from an unknown user"),
            });
            let stream = stream.context("cannot accept gdb's connection")?;
            serve(session, options.control, stream.try_clone()?, stream)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
