//! Every frame of every thread must be the one that gdb shows.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use backspool_debugger::dump::{CrashKind, Dump};
use backspool_debugger::stack::{Frame, FrameKind};
use backspool_debugger::symbols::Locator;
use backspool_debugger::target::{Architecture, Target};

use crate::build;
use crate::support::{frames, gdb, open, run};

fn describe(tid: u32, frame: &Frame) -> String {
    let kind = match frame.physical.kind {
        _ if frame.is_inlined() => "inlined",
        FrameKind::Call => "call",
        FrameKind::Signal => "signal",
        FrameKind::TailCall => "tail",
    };
    let place = frame.place.as_ref().map_or("-".to_owned(), |place| {
        format!("{}:{}", place.file.path.file_name().unwrap().display(), place.line)
    });
    format!("frame {tid} {} {kind} {place}", frame.pc())
}

/// gdb drops some rows where a line table changes file, and then shows a line of a file that the
/// function is not in.
fn is_slip_of_gdb(frame: &Frame, ours: &str, theirs: &str) -> bool {
    let without_line = |text: &str| text.rsplit_once(':').map(|(front, _)| front.to_owned());
    let declared = frame.function.as_ref().and_then(|function| function.declaration());
    declared.zip(frame.place.as_ref()).is_some_and(|(declared, place)| declared.file == place.file)
        && ours.rsplit_once(' ').unwrap().0 == theirs.rsplit_once(' ').unwrap().0
        && without_line(ours) != without_line(theirs)
}

/// `command` is a gdb with any settings that it needs to find the files.
pub fn assert_agrees_with(
    mut command: std::process::Command,
    dump: &Dump,
    program: &Path,
    core: &Path,
) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/symbols/fixtures/stacks.py");
    let printed = run(command.arg("-x").args([&script, program, core]));
    for thread in dump.threads() {
        let prefix = format!("frame {} ", thread.tid);
        // gdb shows a return address of zero, which marks the end of a stack, as one more frame.
        let mut theirs: Vec<&str> =
            printed.lines().filter(|line| line.starts_with(&prefix)).collect();
        theirs.pop_if(|line| line.contains(" 0x0 call"));
        let frames = frames(dump, thread.id);
        let ours: Vec<_> =
            frames.iter().take(200).map(|frame| describe(thread.tid, frame)).collect();
        let both =
            || format!("{program:?}\nours:\n{}\ngdb's:\n{}", ours.join("\n"), theirs.join("\n"));
        // gdb does not know Go's signal trampoline or its changes of stack, and finds only nonsense
        // beyond them.
        let is_lost = |frame: &Arc<Frame>| {
            dump.modules().symbol_at(frame.pc()).is_some_and(|(symbol, _)| {
                ["runtime.sigreturn", "runtime.mcall", "runtime.systemstack", "runtime.morestack"]
                    .iter()
                    .any(|name| symbol.name.starts_with(name))
            })
        };
        let comparable = frames.iter().position(is_lost).unwrap_or(ours.len().max(theirs.len()));
        // A thread that has only just been made has one frame.
        let least = if thread.id == dump.crash().thread { 4 } else { 1 };
        assert!(comparable >= least && comparable <= ours.len().min(theirs.len()), "{}", both());
        for index in 0..comparable {
            assert!(
                ours[index] == theirs[index]
                    || is_slip_of_gdb(&frames[index], &ours[index], theirs[index]),
                "{}",
                both()
            );
        }
    }
}

fn assert_agrees(fixture: &str, compiler: &str, deaths: &[&str]) {
    let program = build(fixture, compiler);
    for death in deaths {
        let core = program.kernel_core(&[death]);
        assert_agrees_with(gdb("gdb"), &open(&core), &program.path, &core);
    }
}

#[test]
fn c_from_gcc() {
    assert_agrees("crash.c", "gcc -g -O0", &["handler"]);
    assert_agrees("crash.c", "gcc -g -O2", &["assert", "call", "overflow"]);
}

#[test]
fn c_from_clang() {
    assert_agrees("crash.c", "clang -g -O0 -gdwarf-4", &["null"]);
    assert_agrees("crash.c", "clang -g -O2", &["free"]);
}

#[test]
fn c_linked_statically() {
    assert_agrees("crash.c", "gcc -g -O1 -static", &["handler"]);
}

#[test]
fn cpp() {
    assert_agrees("crash.cpp", "g++ -g -O2", &[""]);
    assert_agrees("crash.cpp", "clang++ -g -O1", &[""]);
}

#[test]
fn rust() {
    assert_agrees("crash.rs", "rustc -g -Cpanic=abort", &["format"]);
    assert_agrees("crash.rs", "rustc -g -O -Cpanic=abort", &["literal", "overflow"]);
}

#[test]
fn go() {
    assert_agrees("crash.go", "go build", &[""]);
}

#[test]
fn python_with_its_debug_build() {
    let scratch = build("crash.c", "gcc");
    let script = "import os, threading\n\
                  def fail() -> None: sorted([1], key=lambda _: os.abort())\n\
                  thread = threading.Thread(target=fail); thread.start(); thread.join()";
    let python =
        Path::new("/usr/bin/python3-dbg").canonicalize().expect("this test needs python3-dbg");
    let program = scratch.with_executable(python);
    let core = program.kernel_core(&["-c", script]);
    assert_agrees_with(gdb("gdb"), &open(&core), &program.path, &core);
}

/// qemu's cores list no files, so this also covers finding libraries through the loader.
#[test]
fn aarch64() {
    const SYSROOT: &str = "/usr/aarch64-linux-gnu";
    let program =
        build("crash.c", "aarch64-linux-gnu-gcc -g -O2 -no-pie -mbranch-protection=standard");
    for (death, kind) in [
        ("null", CrashKind::Signal),
        ("assert", CrashKind::Assertion),
        ("handler", CrashKind::Abort),
    ] {
        let emulator =
            ["qemu-aarch64", "-cpu", "cortex-a72", "-s", "262144", "-L", SYSROOT].map(OsStr::new);
        let core =
            program.core_of(emulator.into_iter().chain([program.path.as_os_str()]), &[death]);
        let core = core.expect("this test needs qemu-aarch64, and a hard limit that allows cores");
        let locator = Locator { sysroot: Some(SYSROOT.into()), ..Locator::default() };
        let dump = Dump::open(&core, None, locator.clone()).unwrap();
        assert_eq!((dump.architecture(), dump.crash().kind), (Architecture::Aarch64, kind));
        let mut command = gdb("gdb-multiarch");
        command.args(["-iex", &format!("set sysroot {SYSROOT}")]);
        assert_agrees_with(command, &dump, &program.path, &core);
        if death != "handler" {
            crate::minidumps::assert_same_stacks(&dump, locator);
        }
    }
}
