//! `backspool gdbserver`.

use std::fs::{self, File};
use std::io;
use std::net::TcpStream;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use backspool_adapter::gdb::{Port, Wire, check, serve};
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

/// While the socket that gdb gives as stderr is open, gdb polls it for every byte that it receives.
/// That is most of the time that fetching a program takes.
fn close_gdbs_stderr() -> anyhow::Result<()> {
    if fs::metadata("/dev/stderr").is_ok_and(|file| file.file_type().is_socket()) {
        nix::unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
    }
    Ok(())
}

fn accept(port: u16) -> anyhow::Result<TcpStream> {
    let port = Port::bind(port).with_context(|| format!("cannot listen on port {port}"))?;
    eprintln!("backspool: in gdb, type: target remote {}", port.address()?);
    let stream = port.accept(|user| match user {
        Some(user) => eprintln!("backspool: refused a connection from user {user}"),
        None => eprintln!("backspool: refused a connection from an unknown user"),
    });
    stream.context("cannot accept gdb's connection")
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { trace, port, process, stop_at } = arguments;
    let stdout = port.is_none().then(|| Wire::new(io::stdout())).transpose()?;
    let options = Options { process, stop_at, ..Options::default() };
    let mut session = Session::open_at_start(&trace, &options)?;
    check(&session)?;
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
    if let Some(stdout) = stdout {
        close_gdbs_stderr()?;
        serve(session, options.control, io::stdin(), stdout)?;
    } else if let Some(port) = port {
        let stream = accept(port)?;
        serve(session, options.control, stream.try_clone()?, Wire::new(stream)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
