//! Each language's own types and standard library.

use crate::expectations::Crashed;

#[test]
fn c_from_gcc() {
    Crashed::new("plain.c", "gcc -g").check();
}

#[test]
fn c_from_gcc_with_dwarf_4() {
    Crashed::new("plain.c", "gcc -gdwarf-4").check();
}

#[test]
fn c_from_clang() {
    Crashed::new("plain.c", "clang -gdwarf-5").check();
}

#[test]
fn libstdcxx_from_gcc() {
    Crashed::new("standard.cpp", "g++ -g -std=c++20").check();
}

#[test]
fn libstdcxx_from_clang() {
    Crashed::new("standard.cpp", "clang++ -gdwarf-4 -std=c++20").check();
}

#[test]
fn libcxx_from_clang() {
    Crashed::new("standard.cpp", "clang++ -g -std=c++20 -stdlib=libc++").check();
}

#[test]
fn rust() {
    Crashed::new("standard.rs", "rustc -g --edition 2024").check();
}
