//! Each language's own types and standard library. A build serves several checks, since it is
//! what takes the time.

use crate::conditions::{check_compiled, check_partly_compiled};
use crate::console;
use crate::expectations::Crashed;
use crate::hostile::{damage_debug_info, scramble_memory};
use crate::support::{Program, run};

fn check_c(compiler: &str) {
    let crashed = Crashed::new("plain.c", compiler);
    crashed.check();
    let conditions = [
        "letter == 'a' && tiny < 0 && huge > 0",
        "flags.negative == -3 && flags.low - 6 < 0 && flags.mode == WRITE",
        "matrix[1][2] + points[1].y == 10",
        "ring.next->next == &ring && !null",
        "per_thread + aligned_per_thread + global == 65",
        "*(unsigned char *)binary == 255",
    ];
    check_compiled(&crashed, "main", &conditions);
    check_partly_compiled(&crashed);
    console::check(&crashed);
    scramble_memory(&crashed);
    damage_debug_info(crashed);
}

fn check_cpp(compiler: &str) -> Crashed {
    let crashed = Crashed::new("standard.cpp", compiler);
    crashed.check();
    check_compiled(&crashed, "bark", &["legs + times == 6", "this->diet == zoo::Diet::Meat"]);
    check_compiled(&crashed, "containers", &["vector.size() == 3 && vector[1] == -2"]);
    scramble_memory(&crashed);
    crashed
}

#[test]
fn c_from_gcc() {
    check_c("gcc -g");
}

#[test]
fn c_from_gcc_with_dwarf_4() {
    check_c("gcc -gdwarf-4");
}

#[test]
fn c_from_clang() {
    check_c("clang -gdwarf-5");
}

#[test]
fn libstdcxx_from_gcc() {
    damage_debug_info(check_cpp("g++ -g -std=c++20"));
}

#[test]
fn libstdcxx_from_clang() {
    check_cpp("clang++ -gdwarf-4 -std=c++20");
}

#[test]
fn libcxx_from_clang() {
    check_cpp("clang++ -g -std=c++20 -stdlib=libc++");
}

#[test]
fn optimized_values_are_right_or_unavailable() {
    Crashed::new("standard.cpp", "g++ -g -O2 -std=c++20").check_available();
    Crashed::new("standard.rs", "rustc -g -O --edition 2024").check_available();
}

#[test]
fn rust() {
    let crashed = Crashed::new("standard.rs", "rustc -g --edition 2024");
    crashed.check();
    let conditions = ["vector.len() == 3 && vector[1] < slice[1]", "grid[1][0] == 3"];
    check_compiled(&crashed, "collections", &conditions);
    check_compiled(&crashed, "enums", &["color == Color::Green && settings::LIMIT < 0"]);
    check_compiled(&crashed, "pointers", &["boxed.x + (*raw).y == 3"]);
    scramble_memory(&crashed);
    damage_debug_info(crashed);
}

#[test]
fn go() {
    Crashed::new("plain.go", "go build -gcflags=-N").check();
}

#[test]
fn thread_locals_of_libraries() {
    let program =
        Program::build("values/fixtures/library.c", "gcc -g -DLIBRARY -DNAME=linked -shared -fPIC");
    for line in [
        "mv program liblinked.so",
        "gcc -g -DLIBRARY -DNAME=opened -shared -fPIC -o opened.so library.c",
        "gcc -g -o program library.c -L. -llinked -Wl,-rpath,$ORIGIN",
    ] {
        run(&mut program.command(line));
    }
    Crashed::after(program, &["run"]).check();
}

/// Other ways to build C++, which take a minute: `cargo test --test values -- --ignored`.
#[test]
#[ignore = "slow"]
fn other_builds() {
    for compiler in [
        "g++ -g -std=c++20 -gsplit-dwarf",
        "g++ -gdwarf-4 -std=c++20 -fdebug-types-section -fno-rtti",
        "g++ -g -std=c++20 -flto",
        "g++ -g -std=c++20 -D_GLIBCXX_USE_CXX11_ABI=0",
        "g++ -g -std=c++20 -D_GLIBCXX_DEBUG",
    ] {
        println!("{compiler}");
        Crashed::new("standard.cpp", compiler).check();
    }
}
