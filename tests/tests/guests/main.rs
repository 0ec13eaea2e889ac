//! Runs each program in `tests/guests` natively, then recorded and replayed in each mode.
//!
//! `GUEST_MODES` picks modes by name, separated by commas; `native` alone needs no recorder.
//! `GUEST_SEED` picks the hostile schedule.

mod guest;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use backspool_tests::{Outcome, Scratch, run_within};
use libtest_mimic::{Arguments, Trial};
use nix::sys::signal::{SigHandler, Signal, signal};

use guest::Guest;

const DEADLINE: Duration = Duration::from_secs(30);

/// Judges a trace, given how its recording ended.
type Check = fn(&Scratch, &Path, &Outcome) -> Result<(), String>;

fn main() -> ExitCode {
    // A shell that starts this in the background has these ignored, and guests would inherit that.
    for number in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
        // SAFETY: no handler is involved.
        unsafe { signal(number, SigHandler::SigDfl) }.expect("the signal exists");
    }
    // One for all, so that the system's libraries are compressed once.
    let scratch = Arc::new(Scratch::new());
    let trials = guest::all().into_iter().map(|guest| {
        let scratch = Arc::clone(&scratch);
        Trial::test(guest.name.clone(), move || Ok(check(&guest, &scratch)?))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn check(guest: &Guest, scratch: &Scratch) -> Result<(), String> {
    let program = guest.build();
    let native = launch(guest, scratch, &mut scratch.command(&program));
    ends_with(&native, guest.status).map_err(|error| format!("native: {error}"))?;

    let seed = env::var("GUEST_SEED").unwrap_or_else(|_| "1".into());
    // A replay makes all the checks that `verify` does, so each trace needs only one of them.
    let modes: [(&str, &[&str], Check); 3] = [
        ("default", &[], replays),
        ("plain", &["--plain-translation", "--memory-check", "1"], verifies),
        ("chaos", &["--chaos", "--seed", &seed], replays),
    ];
    let chosen = env::var("GUEST_MODES").ok();
    for (mode, options, check_trace) in modes {
        if chosen.as_ref().is_some_and(|chosen| !chosen.split(',').any(|name| name == mode)) {
            continue;
        }
        let (mut recorder, trace) = scratch.recorder(options);
        recorder.env("GUEST_IS_RECORDED", "1").arg(&program);
        let recorded = launch(guest, scratch, &mut recorder);
        check_recording(guest, &native, &recorded)
            .map_err(|error| format!("record: {error}"))
            .and_then(|()| check_trace(scratch, &trace, &recorded))
            .map_err(|error| format!("{mode} mode, {}\n{error}", program.display()))?;
        fs::remove_file(trace).expect("the trace was just replayed");
    }
    Ok(())
}

/// Runs a command that ends in the guest's path, in an empty folder.
fn launch(guest: &Guest, scratch: &Scratch, command: &mut Command) -> Outcome {
    let folder = tempfile::tempdir_in(scratch.folder()).expect("the scratch folder is writable");
    command.current_dir(&folder).args(guest.in_second_thread.then_some("thread"));
    run_within(command, DEADLINE)
}

fn check_recording(guest: &Guest, native: &Outcome, recorded: &Outcome) -> Result<(), String> {
    ends_with(recorded, guest.status)?;
    if recorded.status.code() != native.status.code() {
        return Err(format!("natively {}, but {recorded}", native.status));
    }
    let (recorders_words, _) = split_stderr(recorded);
    if let Some(feature) = guest.refused.iter().find(|&name| !recorders_words.contains(name)) {
        return Err(format!("not a word of refusing {feature}: {recorded}"));
    }
    if guest.varies { Ok(()) } else { same_output(native, recorded) }
}

fn verifies(scratch: &Scratch, trace: &Path, _: &Outcome) -> Result<(), String> {
    let verified = run_within(scratch.backspool("verify").arg(trace), DEADLINE);
    ends_with(&verified, 0).map_err(|error| format!("verify: {error}"))
}

fn replays(scratch: &Scratch, trace: &Path, recorded: &Outcome) -> Result<(), String> {
    let replayed = run_within(scratch.backspool("replay").arg(trace), DEADLINE);
    ends_with(&replayed, recorded.code())
        .and_then(|()| same_output(recorded, &replayed))
        .map_err(|error| format!("replay: {error}"))
}

fn ends_with(outcome: &Outcome, status: i32) -> Result<(), String> {
    if outcome.timed_out || outcome.code() != status {
        return Err(format!("expected status {status}, got {outcome}"));
    }
    Ok(())
}

fn same_output(expected: &Outcome, actual: &Outcome) -> Result<(), String> {
    if expected.stdout != actual.stdout || split_stderr(expected).1 != split_stderr(actual).1 {
        return Err(format!("the output differs. Expected {expected}\nGot {actual}"));
    }
    Ok(())
}

/// What backspool said, and what the guest said.
fn split_stderr(outcome: &Outcome) -> (String, String) {
    outcome.stderr_text().split_inclusive('\n').partition(|line| line.starts_with("backspool:"))
}
