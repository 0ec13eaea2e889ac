//! The programs that are recorded, and their generated inputs.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use backspool_tests::{compile, target_folder, tests_folder};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    /// Those that only start programs are left out of the mean.
    pub is_in_mean: bool,
    /// Writes the input of this scale to the working folder, and gives the command.
    pub prepare: fn(&Path, u64) -> Vec<String>,
}

const fn steady(
    name: &'static str,
    title: &'static str,
    prepare: fn(&Path, u64) -> Vec<String>,
) -> Workload {
    Workload { name, title, is_in_mean: true, prepare }
}

const fn start_up(
    name: &'static str,
    title: &'static str,
    prepare: fn(&Path, u64) -> Vec<String>,
) -> Workload {
    Workload { name, title, is_in_mean: false, prepare }
}

pub const ALL: [Workload; 10] = [
    steady("gzip", "`gzip -6`, 20 MB", gzip),
    steady("python", "CPython, calls and dicts", |_, scale| {
        words(["/usr/bin/python3", &source("calls_and_dicts.py"), &scale.to_string()])
    }),
    steady("rust", "Unoptimised Rust, HashMap and iterators", |_, scale| {
        words([&built("hash_map.rs", &["-g"]), &scale.to_string()])
    }),
    steady("node", "node, hot loop", |_, scale| {
        words(["/usr/bin/node", &source("hot_loop.js"), &scale.to_string()])
    }),
    steady("gcc", "`gcc -O1 -c`", gcc),
    steady("find", "`find`, 120,000 files", find),
    steady("dd", "`dd bs=64`, 1 million calls", |_, scale| {
        words([
            "/usr/bin/dd",
            "if=/dev/zero",
            "of=/dev/null",
            "bs=64",
            &format!("count={}", 500_000 * scale),
        ])
    }),
    steady("threads", "4 threads, 100,000 condvar hand-offs", |_, scale| {
        words([&built("hand_offs.c", &["-O2", "-pthread"]), &(100_000 * scale).to_string()])
    }),
    start_up("shell", "A shell running `/bin/true` 200 times", |_, scale| {
        let script =
            format!("i=0; while [ $i -lt {} ]; do /bin/true; i=$((i+1)); done", 200 * scale);
        words(["/bin/sh", "-c", &script])
    }),
    start_up("python-start", "`python3 -c pass`", |_, _| words(["/usr/bin/python3", "-c", "pass"])),
];

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).to_vec()
}

fn source(name: &str) -> String {
    tests_folder().join("src/bin/bench/workloads").join(name).display().to_string()
}

fn built(name: &str, flags: &[&str]) -> String {
    compile(source(name).as_ref(), flags).display().to_string()
}

/// Gives seeded numbers below its argument.
fn random() -> impl FnMut(usize) -> usize {
    let mut state = 1u64;
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    }
}

/// Words of a made-up language, some far more common than others.
fn gzip(folder: &Path, scale: u64) -> Vec<String> {
    let mut below = random();
    let mut word = |_| (0..2 + below(8)).map(|_| b'a' + below(26) as u8).chain(*b" ").collect();
    let vocabulary: Vec<Vec<u8>> = (0..1 << 14).map(&mut word).collect();
    let mut text: Vec<u8> = Vec::new();
    while (text.len() as u64) < 20_000_000 * scale {
        let commonest = 2 << below(14);
        text.extend(&vocabulary[below(commonest)]);
    }
    fs::write(folder.join("text"), text).expect("the folder is writable");
    words(["/usr/bin/gzip", "-6", "-c", "text"])
}

fn gcc(folder: &Path, scale: u64) -> Vec<String> {
    let mut below = random();
    let mut text = String::from("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n");
    for number in 0..150 * scale {
        let [a, b, c, d] = [(); 4].map(|()| 2 + below(97));
        writeln!(
            text,
            "long f{number}(long *values, int count, const char *name) {{
                long sum = {a}, seen[{b}];
                memset(seen, 0, sizeof seen);
                for (int i = 0; i < count; i++) {{
                    switch (values[i] % 5) {{
                    case 0: sum += values[i] * {c}; break;
                    case 1: sum ^= seen[i % {b}]++ << 3; break;
                    case 2: for (int j = 0; j < i; j++) sum -= values[j] / {d}; break;
                    default: if (strlen(name) > {a}) printf(\"%s %ld\\n\", name, sum);
                    }}
                }}
                return sum > {c} ? f{}(values, count - 1, name) : sum;
            }}",
            number / 2
        )
        .expect("a string grows");
    }
    fs::write(folder.join("input.c"), text).expect("the folder is writable");
    words(["/usr/bin/gcc", "-O1", "-c", "input.c"])
}

/// The tree is slow to make, so it is kept.
fn find(_: &Path, scale: u64) -> Vec<String> {
    let root = target_folder().join(format!("bench/tree-{scale}"));
    if !root.join("complete").exists() {
        for number in 0..12_000 * scale {
            let folder = root.join(format!("package-{}/module-{}", number / 100, number % 100));
            fs::create_dir_all(&folder).expect("the target folder is writable");
            for file in 0..10 {
                fs::write(folder.join(format!("file-{number}-{file}.txt")), "")
                    .expect("it is writable");
            }
        }
        fs::write(root.join("complete"), "").expect("the target folder is writable");
    }
    words(["/usr/bin/find", &root.display().to_string()])
}
