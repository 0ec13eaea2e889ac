//! What snapshots add to the time of a recording.

use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Instant;

use backspool_tests::Scratch;
use nix::sys::prctl::set_child_subreaper;

use super::programs::{Program, Shelf, rounds_of};
use crate::table;

/// Records each program with and without snapshots, side by side so that both see the same machine.
/// The recordings with snapshots replace those on the shelf.
pub fn measure(shelf: &Shelf, programs: &[Program]) {
    table::header(&["program", "snapshots while it runs", "writing them at the failure", "both"]);
    for &program in programs {
        let scratches = [Scratch::new(), Scratch::new()];
        let [(with, trace), (mut without, _)] =
            scratches.each_ref().map(|scratch| shelf.recorder(scratch, program));
        // The recorder freezes no copy of a subreaper.
        // SAFETY: it is one system call.
        unsafe { without.pre_exec(|| Ok(set_child_subreaper(true)?)) };
        let [(rounds, time), (plain_rounds, plain_time)] = thread::scope(|scope| {
            let runs = [with, without].map(|mut command| {
                let start = Instant::now();
                scope.spawn(move || (rounds_of(&mut command), start.elapsed()))
            });
            runs.map(|run| run.join().expect("it was recorded"))
        });
        shelf.keep(program, &trace);
        // Both compute for the same CPU time, so what a copy costs meanwhile shows as less work.
        let (running, writing) = (plain_rounds / rounds, time.div_duration_f64(plain_time));
        let percent = |ratio: f64| format!("{:.1}%", (ratio - 1.0) * 100.0);
        table::row(&[
            program.name(),
            percent(running),
            percent(writing),
            percent(running * writing),
        ]);
    }
}
