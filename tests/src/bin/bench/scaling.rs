//! How the cost of recording and verifying grows with threads, processes and address space.

use backspool_tests::{Scratch, compile, tests_folder};

use crate::measure::{cost_of, interleaved};
use crate::table;

/// What `scaling.c` can make many of, and the most that is measured.
const KINDS: [(&str, u64); 4] =
    [("threads", 1000), ("forks", 10_000), ("programs", 10_000), ("mebibytes", 8192)];

#[derive(clap::Args)]
pub struct Options {
    /// Only these of threads, forks, programs and mebibytes.
    #[arg(value_parser = KINDS.map(|(kind, _)| kind))]
    kinds: Vec<String>,
}

#[derive(Clone, Copy)]
enum Step {
    Native,
    Record,
    Verify,
}

/// Times are CPU time, so four times the count should take about four times as long.
pub fn run(options: &Options, runs: u32) {
    let source = tests_folder().join("src/bin/bench/workloads/scaling.c");
    let (program, scratch) = (compile(&source, &["-O2", "-pthread"]), Scratch::new());
    table::header(&["Count", "Native", "Record", "Verify", "Added memory", "Supervisor", "Trace"]);
    let is_chosen =
        |kind| options.kinds.is_empty() || options.kinds.iter().any(|name| name == kind);
    for (kind, most) in KINDS.into_iter().filter(|&(kind, _)| is_chosen(kind)) {
        for count in [most / 4, most] {
            let arguments = [kind, &count.to_string()];
            let costs =
                interleaved(runs, &[Step::Native, Step::Record, Step::Verify], |step| match step {
                    Step::Native => cost_of(scratch.command(&program).args(arguments), 0),
                    Step::Record => {
                        let mut command = scratch.backspool("record");
                        cost_of(
                            command.args(["-o", "trace", "--"]).arg(&program).args(arguments),
                            0,
                        )
                    }
                    Step::Verify => cost_of(scratch.backspool("verify").arg("trace"), 0),
                });
            let trace = scratch.path("trace").metadata().expect("there is a trace").len();
            let added = costs[1].memory.saturating_sub(costs[0].memory);
            let mut cells = vec![format!("{count} {kind}")];
            cells.extend(costs.iter().map(|cost| table::milliseconds(cost.cpu)));
            cells.extend([added, costs[1].detached_memory, trace].map(table::mebibytes));
            table::row(&cells);
        }
    }
}
