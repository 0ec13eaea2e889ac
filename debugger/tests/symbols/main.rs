//! Debug info, unwinding and dumps, on real programs from real compilers.

mod against_gdb;
#[path = "../support/mod.rs"]
mod support;

use support::Program;

fn build(fixture: &str, compiler: &str) -> Program {
    Program::build(&format!("symbols/fixtures/{fixture}"), compiler)
}
