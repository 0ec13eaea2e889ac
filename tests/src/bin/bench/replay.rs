//! Whether replaying skips idle time, and grows in proportion to a tree of processes.

use backspool_tests::Scratch;

use crate::measure::{cost_of, interleaved};
use crate::table::{self, mebibytes, milliseconds, ratio};

fn repeated(count: u32, body: &str) -> String {
    format!("i=0; while [ $i -lt {count} ]; do {body}; i=$((i+1)); done")
}

pub fn run(runs: u32) {
    table::header(&["program", "record", "verify", "verify over record", "memory of verify"]);
    for (title, script) in [
        ("`sleep 2`", "sleep 2".to_owned()),
        ("1,000 forks", repeated(1000, "(:)")),
        ("10,000 forks", repeated(10_000, "(:)")),
        ("`/bin/true` 1,000 times", repeated(1000, "/bin/true")),
        ("`/bin/true` 10,000 times", repeated(10_000, "/bin/true")),
    ] {
        let scratch = Scratch::new();
        let (mut record, trace) = scratch.recorder(&[]);
        record.args(["/bin/sh", "-c", &script]);
        let costs = interleaved(runs, &[false, true], |&verifies| match verifies {
            false => cost_of(&mut record, 0),
            true => cost_of(scratch.backspool("verify").arg(&trace), 0),
        });
        let [recording, verifying] = [costs[0].wall, costs[1].wall];
        table::row(&[
            title.to_owned(),
            milliseconds(recording),
            milliseconds(verifying),
            ratio(verifying.div_duration_f64(recording)),
            mebibytes(costs[1].memory),
        ]);
    }
}
