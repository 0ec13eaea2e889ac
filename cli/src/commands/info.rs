//! `backspool info`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`info` is not built yet")
}
