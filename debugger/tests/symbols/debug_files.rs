//! Every way of storing debug info gives the same stack, and the wrong file gives none.

use std::fs;

use backspool_debugger::dump::Dump;
use backspool_debugger::symbols::{Locator, SourceFreshness, SourceOrigin};

use crate::support::{Program, open, run, user_frames};
use crate::{build, null_stack, user_stack};

const SPLIT_OFF: &str = "objcopy --only-keep-debug program program.dbg; objcopy -S --add-gnu-debuglink=program.dbg program";

fn prepare(compiler: &str, steps: &str) -> Program {
    let program = build("crash.c", compiler);
    for step in steps.split(';').filter(|step| !step.trim().is_empty()) {
        run(&mut program.command(step));
    }
    program
}

/// The stack is right, and is still right from a pack once the whole folder is gone.
fn assert_complete(compiler: &str, steps: &str) {
    let program = prepare(compiler, steps);
    let dump = open(&program.kernel_core(&["null"]));
    let (expected, source) = (null_stack(&program), fs::read(&program.source).unwrap());
    assert_eq!(user_stack(&dump), expected, "{compiler}; {steps}");

    let elsewhere = tempfile::tempdir().unwrap();
    let pack = elsewhere.path().join("crash.spool");
    dump.pack(&pack, program.folder()).unwrap();
    drop(program);
    let dump = open(&pack);
    assert_eq!(user_stack(&dump), expected, "packed: {compiler}; {steps}");
    let frame = &user_frames(&dump)[0];
    let stored = frame
        .module()
        .unwrap()
        .module()
        .unwrap()
        .source(&frame.place.as_ref().unwrap().file)
        .unwrap();
    assert_eq!((&*stored.text, stored.origin), (&*source, SourceOrigin::Stored));
    assert!(
        dump.warnings().iter().all(|warning| warning.contains("no build id")),
        "{:?}",
        dump.warnings()
    );
}

#[test]
fn compressed_sections() {
    assert_complete("gcc -g -O2 -gz", "");
    assert_complete("clang -g -O2 -gz", "");
    assert_complete("gcc -g -O2", "objcopy --compress-debug-sections=zlib-gnu program");
    assert_complete("gcc -g -O2", "objcopy --compress-debug-sections=zstd program");
}

#[test]
fn split_dwarf() {
    assert_complete("gcc -g -O2 -gsplit-dwarf -fdebug-types-section", "");
    assert_complete("clang -g -O2 -gdwarf-4 -gsplit-dwarf", "");
    assert_complete("gcc -g -O2 -gdwarf-4 -gsplit-dwarf", "dwp -e program; rm program-crash.dwo");
    assert_complete(
        "clang",
        "clang -g -O2 -gsplit-dwarf -c crash.c; clang -o program crash.o; llvm-dwp -e program -o program.dwp; rm crash.dwo",
    );
}

#[test]
fn separate_files() {
    assert_complete("gcc -g -O2", SPLIT_OFF);
    assert_complete("gcc -g -O2 -Wl,--build-id=none", SPLIT_OFF);
    assert_complete(
        "gcc -g -O2",
        "cp program twin; dwz -m shared.debug -M shared.debug program twin",
    );
    assert_complete(
        "gcc -g -O2",
        &format!(
            "cp program twin; dwz -5 -m shared.debug -M shared.debug program twin; {SPLIT_OFF}"
        ),
    );
}

#[test]
fn other_options_of_compilers_and_linkers() {
    assert_complete("gcc -g -O2 -flto -gdwarf64", "");
    assert_complete("clang -g -O2 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections -no-pie", "");
}

#[test]
fn rust_split_debug_info() {
    for option in ["packed", "unpacked"] {
        let program =
            build("crash.rs", &format!("rustc -g -Cpanic=abort -Csplit-debuginfo={option}"));
        let stack = user_stack(&open(&program.kernel_core(&["literal"])));
        assert_eq!(stack[1], format!("crash::visit:{}", program.line_of("visit calls")));
    }
}

#[test]
fn a_build_id_folder_is_searched() {
    let program = prepare("gcc -g", "objcopy --only-keep-debug program moved; strip -g program");
    let core = program.kernel_core(&["null"]);
    let id = open(&core).modules().program().unwrap().build_id().unwrap().to_string();
    assert_eq!(user_stack(&open(&core)), ["die:0", "main:0"]);
    let folder = program.folder().join("debug/.build-id").join(&id[..2]);
    fs::create_dir_all(&folder).unwrap();
    fs::rename(program.folder().join("moved"), folder.join(format!("{}.debug", &id[2..]))).unwrap();
    let locator =
        Locator { debug_directories: vec![program.folder().join("debug")], ..Locator::default() };
    assert_eq!(user_stack(&Dump::open(&core, None, locator).unwrap()), null_stack(&program));
}

#[test]
fn debug_files_of_another_build_are_refused_by_name() {
    let other = "gcc -g -O1 -o other crash.c; objcopy --only-keep-debug other program.dbg";
    for (compiler, steps, name) in [
        ("gcc -g", format!("{SPLIT_OFF}; {other}"), "program.dbg"),
        ("gcc -g -Wl,--build-id=none", format!("{SPLIT_OFF}; {other}"), "program.dbg"),
        (
            "gcc -g -gsplit-dwarf",
            "gcc -g -O1 -gsplit-dwarf -o other crash.c; cp other-crash.dwo program-crash.dwo"
                .into(),
            "program-crash.dwo",
        ),
    ] {
        let program = prepare(compiler, &steps);
        let dump = open(&program.kernel_core(&["null"]));
        assert!(crate::support::frames(&dump, dump.crash().thread)[0].function.is_none());
        assert!(
            dump.warnings()
                .iter()
                .any(|warning| warning.contains(name) && warning.contains("another build")),
            "{:?}",
            dump.warnings()
        );
    }
}

#[test]
fn a_changed_source_is_told() {
    for (compiler, expected) in
        [("clang -g", SourceFreshness::Different), ("gcc -g", SourceFreshness::Newer)]
    {
        let program = build("crash.c", compiler);
        let dump = open(&program.kernel_core(&["null"]));
        let frame = &user_frames(&dump)[0];
        let freshness = || {
            frame
                .module()
                .unwrap()
                .module()
                .unwrap()
                .source(&frame.place.as_ref().unwrap().file)
                .unwrap()
                .freshness
        };
        assert_eq!(freshness(), SourceFreshness::Current);
        fs::write(&program.source, "int changed;\n").unwrap();
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
        fs::File::open(&program.source).unwrap().set_modified(later).unwrap();
        assert_eq!(freshness(), expected);
    }
}

#[test]
fn a_damaged_line_table_loses_only_lines() {
    let program = prepare("gcc -g -O2", "objcopy --update-section .debug_line=crash.c program");
    assert_eq!(
        user_stack(&open(&program.kernel_core(&["null"]))),
        ["die:0", "inner:0", "outer:0", "main:0"]
    );
}
