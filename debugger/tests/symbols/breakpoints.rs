//! From lines and names to addresses, and back.

use std::path::Path;

use backspool_debugger::symbols::{BreakpointSite, SymbolKind};
use backspool_debugger::target::Target;

use crate::build;
use crate::support::{open, user_frames};

fn described(sites: &[BreakpointSite]) -> Vec<(String, u32)> {
    let describe = |site: &BreakpointSite| {
        (site.function.as_ref().unwrap().name().to_string(), site.place.as_ref().unwrap().line)
    };
    let mut all: Vec<_> = sites.iter().map(describe).collect();
    all.sort();
    all
}

#[test]
fn a_line_binds_once_in_each_instance() {
    for compiler in
        ["gcc -g", "gcc -g -O2", "clang -g", "clang -g -O2", "gcc -g -fstack-protector-all"]
    {
        let program = build("crash.c", compiler);
        let dump = open(&program.kernel_core(&["null"]));
        let at = |marker: &str| {
            described(&dump.modules().resolve_line(&program.source, program.line_of(marker), None))
        };
        let once = |name: &str, marker: &str| (name.to_owned(), program.line_of(marker));
        assert_eq!(
            at("first statement of inner"),
            vec![once("inner", "first statement of inner"); 2],
            "{compiler}"
        );
        assert_eq!(at("the loop"), [once("again", "the loop")], "{compiler}");
        assert_eq!(at("outer calls"), [once("outer", "outer calls")], "{compiler}");
        assert_eq!(at("a line without code"), [once("outer", "outer calls")], "{compiler}");
        assert_eq!(dump.modules().resolve_function("inner").len(), 2, "{compiler}");
        assert!(dump.modules().resolve_line(&program.source, 100_000, None).is_empty());
        if !compiler.contains("-O2") {
            assert_eq!(at("opening of die"), [once("die", "first statement of die")], "{compiler}");
            assert_eq!(
                described(&dump.modules().resolve_function("die")),
                at("opening of die"),
                "{compiler}"
            );
        }
    }
}

#[test]
fn a_column_picks_a_statement_of_the_line() {
    let program = build("crash.c", "gcc -g");
    let dump = open(&program.kernel_core(&["null"]));
    let line = program.line_of("the loop");
    let places = dump.modules().breakpoint_places(&program.source, line..=line);
    assert!(places.len() >= 3, "{places:?}");
    for place in places {
        let sites = dump.modules().resolve_line(&program.source, line, Some(place.column + 1));
        assert_eq!(sites.iter().map(|site| site.place.clone()).collect::<Vec<_>>(), [Some(place)]);
    }
}

#[test]
fn a_checkout_elsewhere_binds_by_its_last_components() {
    let program = build("crash.c", "gcc");
    std::fs::create_dir(program.folder().join("src")).unwrap();
    std::fs::copy(&program.source, program.folder().join("src/abort.c")).unwrap();
    crate::support::run(&mut program.command("gcc -g -o program src/abort.c"));
    let dump = open(&program.kernel_core(&["null"]));
    let count = |path: &str| {
        dump.modules().resolve_line(Path::new(path), program.line_of("the bad store"), None).len()
    };
    assert_eq!(count("/home/user/checkout/src/abort.c"), 1);
    assert_eq!(count("abort.c"), 1);
    // The C library has an abort.c too.
    assert_eq!(count("/home/user/checkout/tools/abort.c"), 0);
}

#[test]
fn templates_and_generics_bind_in_every_instance() {
    let program = build("crash.cpp", "g++ -g");
    let dump = open(&program.kernel_core(&[]));
    let line = program.line_of("first statement of charge");
    let both = ["double", "int"].map(|price| (format!("shop::Till<{price}>::charge"), line));
    assert_eq!(described(&dump.modules().resolve_line(&program.source, line, None)), both);
    assert_eq!(described(&dump.modules().resolve_function("Till::charge")), both);
    assert_eq!(described(&dump.modules().resolve_function("Till<int>::charge")), both[1..]);

    let program = build("crash.rs", "rustc -g -Cpanic=abort");
    let dump = open(&program.kernel_core(&["literal"]));
    let both =
        vec![("crash::Cart::check".to_owned(), program.line_of("first statement of check")); 2];
    assert_eq!(described(&dump.modules().resolve_line(&program.source, both[0].1, None)), both);
    assert_eq!(described(&dump.modules().resolve_function("Cart::check")), both);
    assert_eq!(dump.modules().resolve_function("visit").len(), 1);
}

/// rustc lays out the clean-up for a closing brace ahead of the ordinary way there.
#[test]
fn a_breakpoint_is_where_a_run_passes_and_not_in_clean_up() {
    let program = build("crash.rs", "rustc -g");
    let dump = open(&program.gcore_after(&["break main", "run"], &[]).0);
    let sites = dump.modules().resolve_line(&program.source, program.line_of("end of check"), None);
    assert_eq!(sites.len(), 2);
    let main = dump.modules().address_of("main").unwrap();
    for site in sites {
        let offset = site.address.0 as i64 - main.0 as i64;
        let commands = [
            "set language c",
            "break *&main",
            "run",
            &format!("break *($pc + {offset})"),
            "continue",
        ];
        let (core, printed) = program.gcore_after(&commands, &[]);
        assert!(core.exists(), "the breakpoint was never hit: {printed}");
        assert_eq!(user_frames(&open(&core))[0].place, site.place);
    }
}

#[test]
fn statements_are_those_of_one_instance() {
    let program = build("crash.c", "gcc -g -O2");
    let dump = open(&program.kernel_core(&["null"]));
    let inner = user_frames(&dump)[1].function.clone().unwrap();
    let mut lines: Vec<u32> =
        inner.statements().iter().map(|statement| statement.place.line).collect();
    lines.retain(|&line| line != inner.declaration().unwrap().line);
    lines.dedup();
    let first = program.line_of("first statement of inner");
    assert_eq!(lines, [first, first + 1, first + 2]);
    let calls: Vec<_> = inner
        .parent()
        .unwrap()
        .statements()
        .into_iter()
        .filter_map(|statement| statement.inlined_call)
        .collect();
    assert_eq!(calls, [inner]);
}

#[test]
fn code_with_symbols_alone_has_names_and_stubs() {
    for compiler in [
        "gcc -O1",
        "gcc -O1 -fcf-protection -Wl,-z,now,-z,ibtplt",
        "clang -O1 -fuse-ld=lld",
        "gcc -fno-asynchronous-unwind-tables",
    ] {
        let program = build("crash.c", compiler);
        let dump = open(&program.kernel_core(&["null"]));
        assert_eq!(crate::user_stack(&dump), ["die:0", "main:0"], "{compiler}");
        let loaded = dump.modules().program().unwrap();
        let module = loaded.module().unwrap();
        let stub = module.symbol_named("usleep@plt").expect(compiler);
        assert!(stub.kind == SymbolKind::Trampoline && module.is_trampoline(stub.address));
        let listing = crate::support::run(&mut program.command("objdump -d program"));
        assert!(listing.contains(&format!("{:016x} <usleep@plt>:", stub.address.0)), "{compiler}");
        let counter = dump.modules().address_of("counter").unwrap();
        assert_eq!(dump.read_u64(counter).unwrap() as u32, 42);
        assert_eq!(
            dump.modules().resolve_function("die")[0].address,
            dump.modules().address_of("die").unwrap()
        );
    }
}
