//! `backspool pack`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`pack` is not built yet")
}
