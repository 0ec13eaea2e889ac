//! The `backspool` command.

#![forbid(unsafe_code)]

mod commands;

use std::process::ExitCode;

use clap::Parser;

/// The status of any command that cannot do its job, as for `timeout(1)`.
const FAILED: u8 = 125;

/// Record a program once, then debug it forwards and backwards.
#[derive(Parser)]
#[command(name = "backspool", version)]
#[command(after_help = "Example:\n  backspool record -o test.spool -- cargo test")]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let command_line = match CommandLine::try_parse() {
        Ok(command_line) => command_line,
        Err(error) => {
            // Nothing is left to do about a closed stdout or stderr.
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { FAILED } else { 0 });
        }
    };
    command_line.command.run().unwrap_or_else(|error| {
        eprintln!("backspool: {error:#}");
        ExitCode::from(FAILED)
    })
}
