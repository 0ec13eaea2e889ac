//! Debug info, unwinding and dumps, on real programs from real compilers.

mod against_gdb;
mod breakpoints;
mod causes;
mod debug_files;
mod debuginfod;
mod dumps;
mod fuzz;
mod minidumps;
#[path = "../support/mod.rs"]
mod support;

use backspool_debugger::dump::Dump;
use support::{Program, user_frames};

fn build(fixture: &str, compiler: &str) -> Program {
    Program::build(&format!("symbols/fixtures/{fixture}"), compiler)
}

/// The user's frames in the thread that crashed, each as `name:line`.
fn user_stack(dump: &Dump) -> Vec<String> {
    let frames = user_frames(dump).into_iter().filter(|frame| !frame.is_runtime());
    frames
        .map(|frame| {
            format!("{}:{}", frame.name(), frame.place.as_ref().map_or(0, |place| place.line))
        })
        .collect()
}

/// What [`user_stack`] must be when `crash.c` stores through a null pointer.
fn null_stack(program: &Program) -> Vec<String> {
    [
        ("die", "the bad store"),
        ("inner", "inner calls"),
        ("outer", "outer calls"),
        ("main", "main calls"),
    ]
    .map(|(name, marker)| format!("{name}:{}", program.line_of(marker)))
    .into()
}
