//! Programs that crash, and the kernel's cores of them.

use std::fs;
use std::path::{Path, PathBuf};

use backspool_tests::{Scratch, compile_text, run};

/// How many copies of one unit make the large program's debug info.
const COPIES: usize = 96;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Case {
    /// A small Rust program.
    Small,
    /// The same, with 10 GiB mapped.
    Sparse,
    /// A C++ program with over 100 MB of debug info, which crashes in its last unit.
    Large,
    /// The same, with its debug info compressed.
    Compressed,
}

pub struct Core {
    pub title: String,
    pub program: PathBuf,
    pub path: PathBuf,
}

impl Core {
    pub fn make(case: Case, scratch: &Scratch) -> Self {
        let small = || {
            compile_text("small.rs", include_str!("programs/small.rs"), &["-g", "-Cpanic=abort"])
        };
        let (program, gibibytes) = match case {
            Case::Small => (small(), "0"),
            Case::Sparse => (small(), "10"),
            Case::Large | Case::Compressed => (link_large(scratch), "0"),
        };
        let debug_info = debug_info_size(scratch, &program) / 1_000_000;
        if matches!(case, Case::Compressed) {
            run(scratch.command("objcopy").arg("--compress-debug-sections=zlib").arg(&program))
                .assert_code(0);
        }
        let path = dump_core(scratch, &program, gibibytes);
        let size = path.metadata().expect("it was just listed").len();
        let title = match case {
            Case::Small => "Small Rust program".to_owned(),
            Case::Sparse => format!("The same, {} GiB sparse core", size >> 30),
            Case::Large => format!("C++, {debug_info} MB of `.debug_info`"),
            Case::Compressed => format!("C++, {debug_info} MB of `.debug_info`, compressed"),
        };
        Self { title, program, path }
    }
}

/// Runs a program that aborts, and gives the core that the kernel wrote.
pub fn dump_core(scratch: &Scratch, program: &Path, argument: &str) -> PathBuf {
    let folder = scratch.path("core");
    fs::create_dir(&folder).expect("the scratch folder is writable");
    let mut shell = scratch.command("sh");
    shell.args(["-c", "ulimit -c unlimited && exec \"$@\"", "sh"]).arg(program).arg(argument);
    run(shell.current_dir(&folder)).assert_code(134);
    let core = fs::read_dir(folder).expect("it was just made").flatten().next();
    core.expect("kernel.core_pattern must name a file in the working folder").path()
}

fn link_large(scratch: &Scratch) -> PathBuf {
    let bulk = compile_text("bulk.cpp", include_str!("programs/bulk.cpp"), &["-g", "-c"]);
    let main = compile_text("large.cpp", include_str!("programs/large.cpp"), &["-g", "-c"]);
    let program = scratch.path("large");
    let mut link = scratch.command("g++");
    link.args(["-fuse-ld=lld", "-Wl,--build-id", "-o"])
        .arg(&program)
        .args([&bulk; COPIES])
        .arg(main);
    run(&mut link).assert_code(0);
    program
}

fn debug_info_size(scratch: &Scratch, program: &Path) -> u64 {
    let listing = run(scratch.command("size").arg("-A").arg(program)).stdout_text();
    let size = listing
        .lines()
        .find_map(|line| line.strip_prefix(".debug_info")?.split_whitespace().next()?.parse().ok());
    size.expect("the program has debug info")
}
