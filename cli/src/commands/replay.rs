//! `backspool replay`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`replay` is not built yet")
}
