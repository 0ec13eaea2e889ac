//! Runs real programs natively and recorded, verifies the traces, and prints a table.
//!
//! Run it with `cargo run --release -p backspool-tests --bin programs`. It fails if a trace does
//! not verify, or if a case differs that `docs/compatibility.md` does not name.

mod cases;
mod suites;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use backspool_tests::{Outcome, Scratch, backspool, run_within, target_folder, tests_folder};
use clap::Parser;

use cases::Cases;
use suites::{Run, Suite};

/// Runs real programs natively and recorded, verifies the traces, and prints a table.
#[derive(Parser)]
struct Arguments {
    /// Only these, each as SUITE or SUITE:COMMAND.
    names: Vec<String>,
    /// Only the suites that take seconds.
    #[arg(long)]
    quick: bool,
    /// Records each command at most this often.
    #[arg(long, default_value_t = u32::MAX, hide_default_value = true)]
    recordings: u32,
    /// Installs nothing.
    #[arg(long)]
    offline: bool,
    /// Seconds after which a command is taken to hang.
    #[arg(long, default_value_t = 1800)]
    timeout: u64,
    /// More options for `backspool record`.
    #[arg(last = true)]
    record_options: Vec<String>,
}

#[derive(Default)]
struct Tally {
    cases: usize,
    agreeing: usize,
    traces: usize,
    verified: usize,
    unexplained: usize,
    /// Of the native runs, and of one recording and one verification of each.
    times: [Duration; 3],
    bytes: u64,
}

fn installed_folder() -> PathBuf {
    target_folder().join("programs")
}

fn install(words: &[String]) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("INSTALLED", installed_folder()).current_dir(&folder);
    let status = command.stdout(std::io::stderr()).status();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
}

struct Runner {
    arguments: Arguments,
    scratch: Scratch,
    manual: String,
}

impl Runner {
    fn selects(&self, suite: &Suite, run: Option<&Run>) -> bool {
        let names = &self.arguments.names;
        let matches = |name: &String| match name.split_once(':') {
            Some((name, command)) => {
                name == suite.name && run.is_none_or(|run| run.name == command)
            }
            None => name == suite.name,
        };
        (suite.is_quick || !self.arguments.quick) && (names.is_empty() || names.iter().any(matches))
    }

    /// Runs a command in an empty folder, and keeps what it wrote in `log`.
    fn execute(&self, suite: &Suite, words: &[String], log: PathBuf) -> Outcome {
        let confinement = (!suite.is_quick).then(|| suites::script("loopback"));
        let mut words = confinement.iter().chain(words);
        let mut command = self.scratch.command(words.next().expect("a command has a program"));
        let folder = tempfile::tempdir().expect("a temporary folder");
        command.args(words).current_dir(&folder).env("INSTALLED", installed_folder());
        command
            .envs(env::vars_os().filter(|(name, _)| name == "CARGO_HOME" || name == "RUSTUP_HOME"));
        let outcome = run_within(&mut command, Duration::from_secs(self.arguments.timeout));
        fs::write(log, [&outcome.stdout[..], &outcome.stderr].concat()).expect("a log can be kept");
        outcome
    }

    fn compare(&self, label: &str, native: &Cases, recorded: &Cases, tally: &mut Tally) {
        let names: BTreeSet<_> = native.keys().chain(recorded.keys()).collect();
        let mut differing: Vec<_> =
            names.iter().filter(|&&name| native.get(name) != recorded.get(name)).collect();
        tally.cases += names.len();
        // A case that fails takes the exit status with it, and is counted once.
        if differing.len() > 1 {
            differing.retain(|&&name| name != cases::ENDING);
        }
        tally.agreeing += names.len() - differing.len();
        for &name in differing {
            let own_name = if name == cases::ENDING { label } else { name };
            let own_name = own_name.rsplit(['.', ' ']).next().unwrap_or_default();
            let is_explained = self.manual.contains(&format!("`{own_name}`"));
            tally.unexplained += usize::from(!is_explained);
            let [native, recorded] =
                [native, recorded].map(|cases| cases.get(name).map_or("missing", String::as_str));
            let remark = if is_explained { " (explained)" } else { "" };
            eprintln!("{label} {name}: natively {native}, recorded {recorded}{remark}");
        }
    }

    fn check(&self, suite: &Suite, run: &Run, tally: &mut Tally) {
        let label = format!("{}:{}", suite.name, run.name);
        let folder = installed_folder().join("results").join(label.replace(['/', ':'], "-"));
        fs::create_dir_all(&folder).expect("the target folder is writable");
        let native = self.execute(suite, &run.words, folder.join("native.log"));
        if !native.status.success() {
            eprintln!("{label}: natively {}", native.status);
            // A test suite that fails before its first case would agree with anything.
            tally.unexplained +=
                usize::from(run.install.is_some() && cases::read(&native).len() == 1);
        }
        tally.times[0] += native.duration;
        let trace = folder.join("trace.spool").display().to_string();
        let command = backspool().display().to_string();
        let record = [command.clone(), "record".into(), "-o".into(), trace.clone()];
        let record =
            [&record[..], &self.arguments.record_options, &["--".into()], &run.words].concat();
        let verify = [command, "verify".into(), trace.clone()];
        let recordings = suite.recordings.min(self.arguments.recordings);
        for _ in 0..recordings {
            let recorded = self.execute(suite, &record, folder.join("recorded.log"));
            self.compare(&label, &cases::read(&native), &cases::read(&recorded), tally);
            let verified = self.execute(suite, &verify, folder.join("verify.log"));
            tally.times[1] += recorded.duration / recordings;
            tally.times[2] += verified.duration / recordings;
            tally.bytes +=
                fs::metadata(&trace).map_or(0, |file| file.len()) / u64::from(recordings);
            tally.traces += 1;
            if !verified.status.success() {
                return eprintln!("{label}: verifying {trace} gave {verified}");
            }
            tally.verified += 1;
            fs::remove_file(&trace).expect("the trace was just verified");
        }
    }

    fn run(&self, suite: &Suite) -> Tally {
        let mut tally = Tally::default();
        for run in (suite.commands)().iter().filter(|run| self.selects(suite, Some(run))) {
            if let Some(words) = run.install.as_ref().filter(|_| !self.arguments.offline) {
                install(words);
            }
            self.check(suite, run, &mut tally);
        }
        assert!(tally.traces > 0, "{} has no such command", suite.name);
        tally
    }
}

fn main() -> ExitCode {
    let manual = fs::read_to_string(tests_folder().join("../docs/compatibility.md"));
    let manual = manual.expect("the manual is readable");
    let runner = Runner { arguments: Arguments::parse(), scratch: Scratch::new(), manual };
    let chosen: Vec<_> = suites::ALL.iter().filter(|suite| runner.selects(suite, None)).collect();
    assert!(!chosen.is_empty(), "no suite has such a name");
    fs::create_dir_all(installed_folder()).expect("the target folder is writable");
    if !runner.arguments.offline {
        let mut setup = vec![tests_folder().join("setup").display().to_string()];
        setup.extend(chosen.iter().flat_map(|suite| suite.packages).map(|&name| name.into()));
        setup.extend(chosen.iter().any(|suite| !suite.is_quick).then(|| "iproute2".into()));
        install(&setup);
    }
    println!(
        "| Program | Cases that agree | Traces that verify | Native | Recorded | Verified | Size |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut verdict = ExitCode::SUCCESS;
    for suite in chosen {
        let Tally { cases, agreeing, traces, verified, unexplained, times, bytes } =
            runner.run(suite);
        let times = times.map(|time| format!("{:.1} s", time.as_secs_f64())).join(" | ");
        let (name, size) = (suite.name, bytes.div_ceil(1 << 20));
        println!(
            "| {name} | {agreeing} of {cases} | {verified} of {traces} | {times} | {size} MiB |"
        );
        if unexplained > 0 || verified < traces {
            verdict = ExitCode::FAILURE;
        }
    }
    verdict
}
