//! `backspool doctor`.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};
use backspool_recorder::{folders, printable};

/// Check that this machine can record and replay. Exits with 1 if it cannot
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool doctor")]
pub struct Arguments {}

const OLDEST_KERNEL: [u32; 2] = [5, 10];

pub fn run(_: Arguments) -> anyhow::Result<ExitCode> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let trace = scratch.path().join("doctor.spool");
    let mut record = Command::new(env::current_exe()?);
    record.arg("record").arg("-o").arg(&trace).args(["--", "/bin/sh", "-c", "exit 0"]);
    let mut verify = Command::new(env::current_exe()?);
    verify.arg("verify").arg(&trace);
    // Each has a name, a result, and what its failure costs if that is less than everything.
    let checks = [
        ("kernel", kernel(), Some("backspool is made for Linux 5.10 and later")),
        ("CPU", cpu(), Some("traces from newer CPUs may not replay")),
        ("cache", folder(folders::file_cache()), Some("recordings will be slower to finish")),
        ("traces", folder(folders::traces()), Some("`record` will need -o")),
        ("record", attempt(record, "a shell was recorded"), None),
        ("replay", attempt(verify, "it replayed in the sandbox"), None),
    ];
    super::wording::print(|out| {
        checks.iter().try_for_each(|(name, result, cost)| {
            let (verdict, text) = match (result, cost) {
                (Ok(text), _) => ("ok", text.clone()),
                (Err(error), Some(cost)) => ("warning", format!("{error:#}; {cost}")),
                (Err(error), None) => ("FAILED", format!("{error:#}")),
            };
            writeln!(out, "{verdict:<8} {name:<7} {}", printable(text))
        })
    })?;
    let has_failed = checks.iter().any(|(_, result, cost)| result.is_err() && cost.is_none());
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn kernel() -> anyhow::Result<String> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").context("cannot read /proc")?;
    let numbers = release.split(['.', '-']).map_while(|number| number.trim().parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_KERNEL), "Linux {} is old", release.trim());
    Ok(format!("Linux {}", release.trim()))
}

fn cpu() -> anyhow::Result<String> {
    let features = [
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("BMI2", is_x86_feature_detected!("bmi2")),
        ("FMA", is_x86_feature_detected!("fma")),
        ("XSAVE", is_x86_feature_detected!("xsave")),
    ];
    let missing: Vec<&str> = features.iter().filter(|it| !it.1).map(|it| it.0).collect();
    ensure!(missing.is_empty(), "it lacks {}", missing.join(", "));
    Ok(format!("has {}", features.map(|(name, _)| name).join(", ")))
}

fn folder(path: Option<PathBuf>) -> anyhow::Result<String> {
    let path = path.context("HOME is not set")?;
    folders::create_private(&path)
        .and_then(|()| tempfile::tempfile_in(&path))
        .with_context(|| format!("cannot write in {}", path.display()))?;
    Ok(path.display().to_string())
}

fn attempt(mut command: Command, success: &str) -> anyhow::Result<String> {
    let output = command.stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} ({})", said.lines().last().unwrap_or(""), output.status);
    Ok(success.to_owned())
}
