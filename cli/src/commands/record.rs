//! `backspool record`.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use backspool_debugger::symbols::{Locator, Module};
use backspool_debugger::target::Bytes;
use backspool_recorder::{Companions, Exchange, Options, Settings};

/// Anything shorter would have the command spend its time on snapshots.
const SHORTEST_LAST: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Keep {
    /// Keep the trace of every run
    Always,
    /// Leave nothing behind if the command exits with 0
    Failed,
}

/// Run a command and all its descendants, and write a trace
///
/// It ends the way the command ended, or with 124 if it timed out, 125 if backspool failed, 126 if
/// the command cannot be executed and 127 if it was not found.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool record -o test.spool -- ./failing-test")]
pub struct Arguments {
    /// The trace to write, or a folder to write it in [default: a new file under XDG_DATA_HOME]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Which runs leave a trace
    #[arg(long, value_enum, default_value = "always", value_name = "WHEN")]
    keep: Keep,
    /// End the command after this long, such as 30s, 5m or 500ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Keep only the end of the run: at least this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    last: Option<Duration>,
    /// Schedule threads adversarially, to bring out races
    #[arg(long)]
    chaos: bool,
    /// Seed the scheduler's choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Let this variable through although it looks like a credential; '*' lets all through
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<OsString>,
    /// Turn the translator's fast paths off
    #[arg(long, hide = true)]
    plain_translation: bool,
    /// Log a digest of all memory once in N system calls, for `verify` to compare
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    memory_check: u32,
    /// Take a strategy from this file, and leave findings in its place, for `hunt`
    #[arg(long, hide = true, value_name = "FILE")]
    exchange: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// A number and a unit. As for `timeout(1)`, a bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const UNITS: [(&str, f64); 6] =
        [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    let seconds = UNITS
        .iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number and a unit (ms, s, m, h or d), such as 30s".to_owned())
}

/// A seed that is short enough to type, and exact as a number in any JSON reader.
pub fn random_seed() -> u64 {
    RandomState::new().hash_one(()) >> 32
}

/// The debug files and sources of a mapped file. The C library's are public, and would be most of
/// a small trace.
fn collect(file: &File, path: &Path) -> Companions {
    let open = |bytes| Module::open(path, bytes, Arc::new(Locator::default())).ok();
    let module = Bytes::map(file).ok().and_then(open).filter(|module| !module.is_runtime());
    let Some(module) = module else { return Companions::default() };
    let debug_files = module.debug_files().into_iter().map(|found| [found.name, found.path]);
    Companions { debug_files: debug_files.collect(), sources: module.source_paths() }
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let strategy =
        arguments.exchange.as_deref().map(|path| Exchange(path).take_strategy()).transpose()?;
    let options = Options {
        exchange: arguments.exchange,
        command: arguments.command,
        output: arguments.output,
        keep: match arguments.keep {
            Keep::Always => backspool_recorder::Keep::Always,
            Keep::Failed => backspool_recorder::Keep::Failed,
        },
        // As for `timeout(1)`, zero means none.
        timeout: arguments.timeout.filter(|timeout| !timeout.is_zero()),
        last: arguments.last.map(|last| last.max(SHORTEST_LAST)),
        settings: Settings {
            seed: arguments.seed.unwrap_or_else(random_seed),
            chaos: arguments.chaos.into(),
            strategy: strategy.unwrap_or_default(),
            plain_translation: arguments.plain_translation.into(),
            memory_check_interval: arguments.memory_check,
            ..Settings::default()
        },
        pass_env: arguments.pass_env,
        collector: Some(collect),
    };
    let Err(error) = backspool_recorder::record(&options);
    eprintln!("backspool: {error}");
    Ok(ExitCode::from(error.exit_status()))
}
