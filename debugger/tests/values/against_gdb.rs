//! Scalars agree with gdb's, at stops all through optimized and unoptimized code.

use std::path::Path;

use backspool_debugger::values::{Cache, Error, Format, Inspector};

use crate::conditions;
use crate::support::{Program, frames, gdb, open, run};

/// Compares at every `stride`th instruction, or as often as `STRIDE` says.
fn compare(fixture: &str, compiler: &str, stride: u32) {
    let program = Program::build(&format!("values/fixtures/{fixture}"), compiler);
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/values/fixtures/scalars.py");
    let stride = std::env::var("STRIDE").unwrap_or(stride.to_string());
    let mut command = gdb("gdb");
    command.args(["-iex", "set debug-file-directory", "-x"]).arg(script).arg(&program.path);
    let listing = run(command.env("STRIDE", stride).current_dir(program.folder()));

    let (mut agreed, mut declined, mut filtered, mut faults) = (0, 0, 0, Vec::new());
    for (seed, stop) in listing.split("\nstop ").skip(1).enumerate() {
        let core = stop.lines().next().unwrap();
        let (dump, cache) = (open(&program.folder().join(core)), Cache::default());
        let inspector = Inspector::new(&dump, dump.modules(), &cache);
        let frames = frames(&dump, dump.crash().thread);
        for line in stop.lines().filter_map(|line| line.strip_prefix("scalar ")) {
            let [function, path, expected] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let Some(frame) =
                frames.iter().find(|frame| frame.name().rsplit("::").next() == Some(function))
            else {
                continue;
            };
            let shown = inspector
                .evaluate(path, Some(frame))
                .map(|value| value.summary(&inspector, Format::default()));
            match shown {
                // gdb shows what is in the variable's place before it has a value.
                Err(Error::InPrologue | Error::NotYetDeclared { .. }) => {}
                Err(Error::OptimizedOut | Error::RegisterNotSaved(_))
                    if expected == "unavailable" => {}
                // It also shows zero for the fields after the last piece that has a location.
                Err(Error::OptimizedOut) if path.contains('.') && expected == "0" => {}
                // In a caller it takes scratch registers on trust, which no compiler may vouch for.
                Err(Error::RegisterNotSaved(_)) if frame.physical.is_in_call => declined += 1,
                Ok(shown) if is_same(&shown, expected) => agreed += 1,
                other => faults.push(format!("{core}: {line}, but {other:?}")),
            }
        }
        filtered += conditions::check_random(&dump, &inspector, &frames[0], seed as u64);
    }
    assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
    assert!(agreed >= 20 && filtered >= 20, "only {agreed} scalars and {filtered} conditions");
    assert!(declined * 20 < agreed, "{declined} scalars are missing");
    println!("{compiler}: {agreed} scalars agree, and {filtered} conditions");
}

fn is_same(shown: &str, expected: &str) -> bool {
    let shown = shown.replace("true", "1").replace("false", "0");
    let [single, double] = [shown.parse::<f32>().map(f64::from), shown.parse::<f64>()];
    let is_float = expected.contains(['.', 'e', 'n']);
    shown == expected
        || is_float
            && (single == expected.parse()
                || double == expected.parse()
                || shown == "NaN" && expected == "nan")
}

#[test]
fn gcc_unoptimized() {
    compare("moving.c", "gcc -g -O0", 37);
}

#[test]
fn gcc_optimized() {
    compare("moving.c", "gcc -g -O2", 9);
}

#[test]
fn gcc_optimized_with_dwarf_4() {
    compare("moving.c", "gcc -gdwarf-4 -O2", 13);
}

#[test]
fn clang_unoptimized() {
    compare("moving.c", "clang -gdwarf-4 -O0", 37);
}

#[test]
fn clang_optimized() {
    compare("moving.c", "clang -gdwarf-5 -O2", 9);
}

#[test]
fn rustc_unoptimized() {
    compare("moving.rs", "rustc -g --edition 2024", 37);
}

#[test]
fn rustc_optimized() {
    compare("moving.rs", "rustc -g --edition 2024 -O -C dwarf-version=5", 7);
}
