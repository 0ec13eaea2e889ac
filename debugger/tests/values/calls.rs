//! What functions return, and what they throw.

use std::fs;

use backspool_debugger::dump::Dump;
use backspool_debugger::target::{Registers, Target};
use backspool_debugger::values::{Cache, Format, Inspector};

use crate::support::{Program, open, run};

/// Stops once for each `//>` comment, by the `commands` for its line, and expects `read` to give its text.
fn check(
    (fixture, compiler): (&str, &str),
    commands: impl Fn(&Program, &str) -> Vec<String>,
    read: impl Fn(&str, &Dump, &Inspector, &Registers) -> Option<String>,
) {
    let program = Program::build(&format!("values/fixtures/{fixture}"), compiler);
    let source = fs::read_to_string(&program.source).unwrap();
    let cases: Vec<_> = source.lines().filter_map(|line| line.split_once(" //> ")).collect();
    let mut script = vec!["tbreak main".to_owned(), "run".into()];
    for (index, (code, _)) in cases.iter().enumerate() {
        script.extend(commands(&program, code));
        script.push(format!("gcore case-{index}"));
    }
    program.gcore_after(&script.iter().map(String::as_str).collect::<Vec<_>>(), &[]);
    let read = |(index, (code, _)): (usize, &(&str, &str))| {
        let (dump, cache) =
            (open(&program.folder().join(format!("case-{index}"))), Cache::default());
        let registers = dump.registers(dump.crash().thread).unwrap();
        read(code, &dump, &Inspector::new(&dump, dump.modules(), &cache), &registers)
            .unwrap_or("nothing".into())
    };
    let actual: Vec<_> = cases.iter().enumerate().map(read).collect();
    assert!(cases.len() > 4);
    assert_eq!(actual, cases.iter().map(|case| case.1).collect::<Vec<_>>());
}

fn check_results(fixture: &str, compiler: &str) {
    let name =
        |code: &str| code[code.find("give_").unwrap()..].split('(').next().unwrap().to_owned();
    let scope = fixture.strip_suffix(".rs").map_or_default(|name| format!("{name}::"));
    // gdb's own `finish` fails on results that it cannot read.
    let commands = |_: &Program, code: &str| {
        vec![
            format!("tbreak {scope}{}", name(code)),
            "continue".into(),
            "up".into(),
            "tbreak *$pc".into(),
            "continue".into(),
        ]
    };
    check((fixture, compiler), commands, |code, dump, inspector, registers| {
        let module = dump.modules().program().unwrap().module().unwrap();
        let function = module.function_at(module.symbols_matching(&name(code))[0].address).unwrap();
        Some(
            inspector
                .return_value(&function.physical(), registers)?
                .summary(inspector, Format::default()),
        )
    });
}

#[test]
fn results_from_gcc() {
    check_results("results.cpp", "g++ -g -std=gnu++17");
}

#[test]
fn results_from_clang() {
    check_results("results.cpp", "clang++ -g -std=gnu++17 -stdlib=libc++");
    check_results("optimized_results.c", "clang -g -O2");
}

#[test]
fn results_from_rustc() {
    check_results("results.rs", "rustc -g");
    check_results("optimized_results.rs", "rustc -g -O");
}

#[test]
fn exceptions_say_what_they_are() {
    for compiler in ["g++ -g", "clang++ -g -O2 -stdlib=libc++"] {
        let commands = |_: &Program, _: &str| vec!["tbreak *__cxa_throw".into(), "continue".into()];
        check(("throws.cpp", compiler), commands, |_, _, inspector, registers| {
            let exception = inspector.thrown_exception(registers)?;
            Some(format!("{}: {}", exception.type_name, exception.what?))
        });
    }
}

#[test]
fn panics_have_their_messages() {
    let commands = |program: &Program, _: &str| {
        let symbols = run(&mut program.command("nm -j program"));
        let symbol = symbols.lines().find(|name| name.ends_with("rust_panic")).unwrap();
        vec!["set language c".into(), format!("tbreak *'{symbol}'"), "continue".into()]
    };
    check(("panics.rs", "rustc --edition 2024"), commands, |_, _, inspector, registers| {
        inspector.panic_message(registers)
    });
}
