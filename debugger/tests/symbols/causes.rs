//! Why a process died, and which frame the user lands on.

use backspool_debugger::dump::CrashKind;
use backspool_debugger::target::{Address, Target};

use crate::support::{Program, frames, open};
use crate::{build, null_stack, user_stack};

/// Asserts the kind, a part of the description, and the innermost frame of the user's.
/// Returns all of the user's frames.
fn assert_dies(
    program: &Program,
    death: &str,
    kind: CrashKind,
    words: &str,
    (function, marker): (&str, &str),
) -> Vec<String> {
    let dump = open(&program.kernel_core(&[death]));
    assert_eq!(dump.crash().kind, kind, "{death}: {}", dump.crash());
    assert!(dump.crash().to_string().contains(words), "{death}: {}", dump.crash());
    let stack = user_stack(&dump);
    let innermost = &stack[0];
    let expected = if marker.is_empty() {
        format!("{function}:")
    } else {
        format!("{function}:{}", program.line_of(marker))
    };
    assert!(innermost.starts_with(&expected), "{death}: {innermost} is not {expected}");
    stack
}

#[test]
fn c_deaths() {
    for compiler in ["gcc -g", "gcc -g -static"] {
        let program = build("crash.c", compiler);
        assert_dies(
            &program,
            "null",
            CrashKind::NullDereference,
            "SIGSEGV at 0x8 (SEGV_MAPERR",
            ("die", "the bad store"),
        );
        assert_dies(
            &program,
            "assert",
            CrashKind::Assertion,
            "`counter == 41' failed",
            ("die", "the assertion"),
        );
        assert_dies(&program, "abort", CrashKind::Abort, "SIGABRT", ("die", ""));
        assert_dies(&program, "free", CrashKind::Abort, "double free detected", ("die", ""));
        assert_dies(&program, "divide", CrashKind::Signal, "SIGFPE", ("die", "counter / zero"));
        assert_dies(&program, "overflow", CrashKind::StackOverflow, "SIGSEGV", ("recurse", ""));
        assert_dies(&program, "call", CrashKind::WildCall, "at 0x0", ("die", "the wild call"));
        assert_dies(
            &program,
            "handler",
            CrashKind::NullDereference,
            "then SIGABRT",
            ("on_signal", "in the handler"),
        );
    }
}

/// gdb's stack ends two frames into musl, which has no unwind tables.
#[test]
fn deaths_under_musl() {
    for compiler in ["musl-gcc -g -O2 -static", "musl-gcc -g"] {
        let program = build("crash.c", compiler);
        let stack = assert_dies(
            &program,
            "assert",
            CrashKind::Assertion,
            "SIGABRT",
            ("die", "the assertion"),
        );
        assert_eq!(stack[1..4], null_stack(&program)[1..], "{compiler}");
        let stack = assert_dies(
            &program,
            "handler",
            CrashKind::NullDereference,
            "0x8",
            ("on_signal", "in the handler"),
        );
        assert_eq!(stack[1..5], null_stack(&program), "{compiler}");
    }
}

#[test]
fn symbols_alone_tell_the_users_rust_from_the_runtimes() {
    let dump = open(&build("crash.rs", "rustc -Cpanic=abort").kernel_core(&["literal"]));
    let stacks = dump.threads().into_iter().flat_map(|thread| frames(&dump, thread.id));
    let mut own: Vec<_> = stacks.filter(|it| !it.is_runtime()).map(|it| it.name()).collect();
    own.sort();
    assert_eq!(own, ["crash::Cart::check", "crash::main", "crash::main::{closure#0}"]);
}

#[test]
fn rust_deaths() {
    for compiler in ["rustc -g -Cpanic=abort", "rustc -g -O -Cpanic=abort"] {
        let program = build("crash.rs", compiler);
        let check = "crash::Cart::check";
        assert_dies(
            &program,
            "literal",
            CrashKind::Panic,
            "panic: the till is <b>closed</b>",
            (check, "the till is"),
        );
        assert_dies(
            &program,
            "format",
            CrashKind::Panic,
            "failed: for \"pears\"\n  left: 6\n right: 7",
            (check, "the assertion"),
        );
        assert_dies(
            &program,
            "overflow",
            CrashKind::StackOverflow,
            "SIGSEGV",
            ("crash::recurse", ""),
        );
    }
}

#[test]
fn cpp_exceptions() {
    for compiler in ["g++ -g -O2", "g++ -g -static", "clang++ -g -stdlib=libc++"] {
        let program = build("crash.cpp", compiler);
        let (uncaught, charge) = (CrashKind::UncaughtException, "shop::Till<int>::charge");
        for (death, kind, words, place) in [
            ("", uncaught, "std::out_of_range: too dear: 60", (charge, "the throw")),
            ("rethrow", uncaught, "std::runtime_error: kept for later", ("rethrow", "the rethrow")),
            ("nest", uncaught, "int: 7", ("nest", "the second throw")),
            (
                "terminate",
                CrashKind::Abort,
                "terminate was called",
                ("main", "the call of terminate"),
            ),
        ] {
            assert_dies(&program, death, kind, words, place);
        }
    }
}

#[test]
fn go_deaths() {
    let program = build("crash.go", "go build");
    let charge = "main.(*till).charge";
    for (death, kind, words, place) in [
        ("literal", CrashKind::Panic, "panic: too dear", (charge, "the panic")),
        ("error", CrashKind::Panic, "panic: out of change", (charge, "the error")),
        ("null", CrashKind::Panic, "nil pointer dereference", ("main.(*till).peek", "the first")),
        ("unlock", CrashKind::Abort, "unlock of unlocked mutex", (charge, "the fatal error")),
        ("overflow", CrashKind::StackOverflow, "stack overflow", ("main.recurse", "")),
    ] {
        let stack = assert_dies(&program, death, kind, words, place);
        let callers = [("main.visit", "visit calls"), ("main.main", "main calls")];
        let callers = callers.map(|(name, marker)| format!("{name}:{}", program.line_of(marker)));
        assert_eq!(stack[stack.len() - 2..], callers, "{death}");
    }
}

#[test]
fn gcore_tells_the_same_as_the_kernel() {
    let dump = build("crash.c", "gcc -g").dump(&["null"]);
    assert_eq!(dump.crash().kind, CrashKind::NullDereference);
    assert_eq!(dump.crash().signal.as_ref().unwrap().address, Some(Address(8)));
}
