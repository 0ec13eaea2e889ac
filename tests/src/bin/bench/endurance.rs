//! The memory of a long recording, as it goes on.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use backspool_tests::Scratch;
use nix::unistd::Pid;

use crate::{family, table, workloads};

const SAMPLES: u32 = 10;

#[derive(clap::Args)]
pub struct Options {
    /// How long it runs.
    #[arg(long, default_value_t = 600)]
    seconds: u64,
}

pub fn run(options: &Options) {
    nix::sys::prctl::set_child_subreaper(true).expect("Linux has subreapers");
    let scratch = Scratch::new();
    let (mut record, trace) = scratch.recorder(&[]);
    let seconds = (options.seconds + 1).to_string();
    record.args(["/usr/bin/python3", &workloads::source("serving.py"), &seconds]);
    let mut child = record.stdout(Stdio::null()).spawn().expect("backspool runs");
    table::header(&["After", "The program", "All, with the supervisor and snapshots", "Trace"]);
    let period = Duration::from_secs(options.seconds) / SAMPLES;
    for sample in 1..=SAMPLES {
        sleep(period);
        let written = trace.metadata().expect("the trace is being written").len();
        let sizes = [
            family::resident_size(child.id()),
            family::memory_of(family::below(Pid::this())),
            written,
        ];
        let time = format!("{:.0?}", period * sample);
        table::row(&[&[time], &sizes.map(table::mebibytes)[..]].concat());
    }
    assert!(child.wait().is_ok_and(|status| status.success()), "the program failed");
}
