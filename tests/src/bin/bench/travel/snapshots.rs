//! What snapshots add to the time of a recording.
//!
//! Freezing a copy, the page faults that follow and writing it are all time in which the program's
//! own code does not run. That share is steady, while the speed of the code itself is not.

use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use backspool_tests::Scratch;
use nix::sys::prctl::set_child_subreaper;

use super::programs::{Program, Shelf, printed};
use crate::{measure, table};

/// The wall time of a recording for each second of user time, and for each round of its work.
#[expect(clippy::zombie_processes, reason = "`reap` waits for it")]
fn slowness(mut command: Command) -> [f64; 2] {
    let mut output = tempfile::tempfile().expect("a temporary file");
    command.stdout(output.try_clone().expect("a spare descriptor")).stderr(Stdio::null());
    let start = Instant::now();
    let child = command.spawn().expect("the recorder starts");
    let (_, cost) = measure::reap(child.id().cast_signed()).expect("the child is ours");
    let wall = start.elapsed();
    let text = output.rewind().and_then(|()| io::read_to_string(output)).expect("it is text");
    [wall.div_duration_f64(cost.user), wall.as_secs_f64() / printed(&text, "rounds")]
}

/// Records each program with and without snapshots, side by side so that both see the same machine.
/// The recordings with snapshots replace those on the shelf.
pub fn measure(shelf: &Shelf, programs: &[Program]) {
    table::header(&["program", "snapshots, by time outside its code", "by the work it did"]);
    for &program in programs {
        let scratches = [Scratch::new(), Scratch::new()];
        let [(with, trace), (mut without, _)] =
            scratches.each_ref().map(|scratch| shelf.recorder(scratch, program));
        // The recorder freezes no copy of a subreaper.
        // SAFETY: it is one system call.
        unsafe { without.pre_exec(|| Ok(set_child_subreaper(true)?)) };
        let [with, without] = thread::scope(|scope| {
            let runs = [with, without].map(|command| scope.spawn(|| slowness(command)));
            runs.map(|run| run.join().expect("it was recorded"))
        });
        shelf.keep(program, &trace);
        let percent =
            |index: usize| format!("{:.1}%", (with[index] / without[index] - 1.0) * 100.0);
        table::row(&[program.name(), percent(0), percent(1)]);
    }
}
