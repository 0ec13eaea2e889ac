//! Compiles a fixture, lets it crash, and opens its core.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use backspool_debugger::dump::Dump;
use backspool_debugger::stack::{Frame, Stack};
use backspool_debugger::symbols::Locator;
use backspool_debugger::target::ThreadId;
use tempfile::TempDir;

/// A program built in a folder of its own, from a copy of its source there.
pub struct Program {
    folder: TempDir,
    pub source: PathBuf,
    pub path: PathBuf,
}

/// Runs a command that must succeed, and returns its stdout.
pub fn run(command: &mut Command) -> String {
    let output = command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()).output();
    let output = output
        .unwrap_or_else(|error| panic!("these tests need {:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// gdb or one of its builds, with no start-up files, scripts or servers.
pub fn gdb(name: &str) -> Command {
    let mut command = Command::new(name);
    command.args([
        "-nx",
        "-batch",
        "-iex",
        "set auto-load off",
        "-iex",
        "set debuginfod enabled off",
    ]);
    command
}

impl Program {
    /// `source` is relative to `tests/`. `compiler` is a command line such as `gcc -g -O2`, to which
    /// the output and the source are added.
    pub fn build(source: &str, compiler: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("fixture é ").tempdir().unwrap();
        let name = Path::new(source).file_name().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let program = Self { source: root.join(name), path: root.join("program"), folder };
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(source), &program.source)
            .unwrap();
        run(program.command(compiler).args(["-o", "program"]).arg(name));
        program
    }

    /// Runs another executable in this program's folder.
    pub fn with_executable(self, path: PathBuf) -> Self {
        Self { path, ..self }
    }

    pub fn folder(&self) -> &Path {
        self.source.parent().unwrap()
    }

    /// A command line, split at spaces, to run in the program's folder.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.folder());
        command
    }

    /// The number of the first line of the source that contains `marker`.
    pub fn line_of(&self, marker: &str) -> u32 {
        let text = fs::read_to_string(&self.source).unwrap();
        text.lines().position(|line| line.contains(marker)).expect(marker) as u32 + 1
    }

    /// Runs the program under gdb until it gets a signal, and writes its core. Returns the core's
    /// path, and what gdb and the program printed.
    pub fn gcore(&self, arguments: &[&str]) -> (PathBuf, String) {
        self.gcore_after(&["run"], arguments)
    }

    /// The same after any gdb commands, such as `break 12` and `run`.
    pub fn gcore_after(&self, commands: &[&str], arguments: &[&str]) -> (PathBuf, String) {
        let name = format!("gcore-{}", fs::read_dir(self.folder()).unwrap().count());
        let write = format!("gcore {name}");
        // Every further arena of glibc's would add 64 MiB to the core.
        let set_up = [
            "set environment MALLOC_ARENA_MAX=1",
            "set environment RUST_BACKTRACE=0",
            "set disable-randomization off",
        ];
        let mut command = gdb("gdb");
        // The program is started a moment sooner without the debug info of its libraries.
        command.args(["-iex", "set debug-file-directory"]);
        for line in set_up.iter().chain(commands).chain([&write.as_str()]) {
            command.args(["-ex", line]);
        }
        let output =
            run(command.arg("--args").arg(&self.path).args(arguments).current_dir(self.folder()));
        (self.folder().join(name), output)
    }

    /// The kernel's core of a run that crashes. On a machine that sends its cores elsewhere, or
    /// forbids them, it is gdb's at the same point.
    pub fn kernel_core(&self, arguments: &[&str]) -> PathBuf {
        let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
        let written = (!pattern.contains(['|', '/', '@']))
            .then(|| self.core_of([self.path.as_os_str()], arguments));
        written.flatten().unwrap_or_else(|| {
            self.gcore_after(
                &["handle all nostop", "handle SIGABRT SIGFPE SIGSEGV stop", "run"],
                arguments,
            )
            .0
        })
    }

    /// Runs a command line in a new folder with cores allowed, and returns the first file written there.
    pub fn core_of<'word>(
        &self,
        command: impl IntoIterator<Item = &'word OsStr>,
        arguments: &[&str],
    ) -> Option<PathBuf> {
        let folder = tempfile::tempdir_in(self.folder()).unwrap().keep();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "ulimit -c unlimited && exec \"$@\"", "sh"])
            .args(command)
            .args(arguments);
        shell
            .env("RUST_BACKTRACE", "0")
            .env("GOTRACEBACK", "crash")
            .current_dir(&folder)
            .output()
            .unwrap();
        // An emulator writes the guest's core, and the kernel then the emulator's.
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).max()
    }

    /// Lets it crash under gdb, and opens the core.
    pub fn dump(&self, arguments: &[&str]) -> Dump {
        open(&self.gcore(arguments).0)
    }
}

pub fn open(core: &Path) -> Dump {
    Dump::open(core, None, Locator::default()).unwrap()
}

/// Every frame of a thread.
pub fn frames(dump: &Dump, thread: ThreadId) -> Vec<Arc<Frame>> {
    Stack::new(dump, dump.modules(), thread).unwrap().frames(dump, usize::MAX).to_vec()
}

/// The frames of the thread that crashed, from the innermost of the user's.
pub fn user_frames(dump: &Dump) -> Vec<Arc<Frame>> {
    let mut stack = Stack::new(dump, dump.modules(), dump.crash().thread).unwrap();
    let first = stack.first_user_frame(dump).expect("a frame of the user's");
    stack.frames(dump, usize::MAX)[first..].to_vec()
}
