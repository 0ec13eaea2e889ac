//! The programs that are recorded, and their generated inputs.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use backspool_tests::{compile, target_folder, tests_folder};

use self::Kind::{Project, StartUp, Steady, TestSuite};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It counts in the mean.
    Steady,
    /// It only starts programs.
    StartUp,
    /// It is a script, and takes the words of a tool as arguments, to put in front of one part.
    Project,
    /// A project whose tests are recorded one by one, and leave no trace if they pass.
    TestSuite,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    /// Writes the input of this scale to the working folder, and gives the command.
    pub prepare: Preparation,
}

type Preparation = fn(&Path, u64) -> Vec<String>;

impl Kind {
    const fn of(self, name: &'static str, title: &'static str, prepare: Preparation) -> Workload {
        Workload { name, title, kind: self, prepare }
    }
}

pub const PROGRAMS: &[Workload] = &[
    Steady.of("gzip", "`gzip -6`, 20 MB", gzip),
    Steady.of("python", "CPython, calls and dicts", |_, scale| {
        words(["/usr/bin/python3", &source("calls_and_dicts.py"), &scale.to_string()])
    }),
    Steady.of("rust", "Unoptimised Rust, HashMap and iterators", |_, scale| {
        words([&built("hash_map.rs", &["-g"]), &scale.to_string()])
    }),
    Steady.of("node", "node, hot loop", |_, scale| {
        words(["node", &source("hot_loop.js"), &scale.to_string()])
    }),
    Steady.of("gcc", "`gcc -O1 -c`", gcc),
    Steady.of("find", "`find`, 120,000 files", find),
    Steady.of("dd", "`dd bs=64`, 1 million calls", |_, scale| {
        words([
            "/usr/bin/dd",
            "if=/dev/zero",
            "of=/dev/null",
            "bs=64",
            &format!("count={}", 500_000 * scale),
        ])
    }),
    Steady.of("threads", "4 threads, 100,000 condvar hand-offs", |_, scale| {
        words([&built("hand_offs.c", &["-O2", "-pthread"]), &(100_000 * scale).to_string()])
    }),
    StartUp.of("shell", "A shell running `/bin/true` 200 times", |_, scale| {
        let script =
            format!("i=0; while [ $i -lt {} ]; do /bin/true; i=$((i+1)); done", 200 * scale);
        words(["/bin/sh", "-c", &script])
    }),
    StartUp
        .of("python-start", "`python3 -c pass`", |_, _| words(["/usr/bin/python3", "-c", "pass"])),
];

/// Work that others wrote. It has one size.
pub const PROJECTS: &[Workload] = &[
    TestSuite.of("regex-syntax", "nextest: regex-syntax", |folder, _| {
        project(folder, "regex-syntax@0.8.12")
    }),
    TestSuite.of("bytes", "nextest: bytes", |folder, _| project(folder, "bytes@1.12.2")),
    TestSuite.of("crossbeam", "nextest: crossbeam-deque", |folder, _| {
        project(folder, "crossbeam-deque@0.8.8")
    }),
    Project.of("make", "`make -j2` of bzip2", |folder, _| project(folder, "make")),
    Project.of("go", "Go: the tests of `encoding/json`", |folder, _| project(folder, "go")),
    Project
        .of("java", "JVM: Guava's tests of `java.util` lists", |folder, _| project(folder, "java")),
    Project.of("redis", "Redis under `redis-benchmark`", |folder, _| project(folder, "redis")),
];

fn project(folder: &Path, name: &str) -> Vec<String> {
    let (script, installed) = (source("projects.sh"), target_folder().join("bench/projects"));
    fs::create_dir_all(&installed).expect("the target folder is writable");
    let mut install = Command::new(&script);
    install.args(["install", name]).env("INSTALLED", &installed).current_dir(folder);
    let status = install.stdout(std::io::stderr()).status();
    assert!(status.is_ok_and(|status| status.success()), "{install:?} failed");
    let toolchain =
        std::env::vars().filter(|(name, _)| name == "CARGO_HOME" || name == "RUSTUP_HOME");
    let mut command = words(["env", &format!("INSTALLED={}", installed.display())]);
    command.extend(toolchain.map(|(name, value)| format!("{name}={value}")));
    command.extend(words([&script, "run", name]));
    command
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).to_vec()
}

pub fn source(name: &str) -> String {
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
