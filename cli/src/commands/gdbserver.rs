//! `backspool gdbserver`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`gdbserver` is not built yet")
}
