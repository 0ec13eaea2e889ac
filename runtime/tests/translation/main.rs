//! Translated code against the CPU itself: registers, flags, memory, faults and ticks.

mod cases;
mod generator;
mod guest;
mod instructions;
mod native;
mod programs;
mod random;

use std::process::Command;
use std::{env, thread};

/// Runs the calling test in a process of its own, since a machine takes over fixed addresses and
/// signals. There the C library keeps to SSE, as the host binary does.
fn isolated(test: impl FnOnce()) {
    const MARKER: &str = "BACKSPOOL_ISOLATED_TEST";
    const SSE_ONLY: &str =
        "glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512VL,-AVX_Fast_Unaligned_Load";
    if env::var_os(MARKER).is_some() {
        return test();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .envs([(MARKER, "1"), ("GLIBC_TUNABLES", SSE_ONLY)])
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    print!("{stderr}");
    assert!(stdout.contains("1 passed"), "{}\n{stdout}", output.status);
}
