//! `backspool completions`.

use std::process::ExitCode;

use clap::CommandFactory;

/// Print a script that completes backspool's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(backspool completions bash)")]
pub struct Arguments {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    let mut command = crate::CommandLine::command();
    clap_complete::generate(arguments.shell, &mut command, "backspool", &mut script);
    super::wording::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
