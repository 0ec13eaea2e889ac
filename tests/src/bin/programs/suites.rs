//! The real programs, and the commands that exercise them.

use backspool_tests::{compile, tests_folder};

/// One row of the table.
pub struct Suite {
    pub name: &'static str,
    /// The Debian packages that it needs beyond those of `tests/setup`.
    pub packages: &'static [&'static str],
    /// Whether it takes seconds, and needs neither a download nor the network.
    pub is_quick: bool,
    /// How many times each command is recorded.
    pub recordings: u32,
    pub commands: fn() -> Vec<Run>,
}

/// One command, which gets a trace of its own.
pub struct Run {
    pub name: String,
    pub words: Vec<String>,
    /// What downloads and builds it.
    pub install: Option<Vec<String>>,
}

pub fn script(name: &str) -> String {
    tests_folder().join(format!("programs/{name}.sh")).display().to_string()
}

fn words(program: String, arguments: &str) -> Vec<String> {
    [program].into_iter().chain(arguments.split_whitespace().map(String::from)).collect()
}

fn plain(name: &str, program: String, arguments: &str) -> Run {
    Run { name: name.into(), words: words(program, arguments), install: None }
}

fn tool(name: &str) -> Vec<Run> {
    vec![plain(name, script("tools"), name)]
}

fn alone(name: &str) -> Vec<Run> {
    vec![plain(name, script(name), "")]
}

fn installed(name: &str, kind: &str, arguments: &str) -> Run {
    let install = Some(words(script(kind), &format!("install {arguments}")));
    Run { install, ..plain(name, script(kind), &format!("run {arguments}")) }
}

fn cargo(name: &str, version_and_options: &str) -> Run {
    installed(name, "crate", &format!("{name} {version_and_options}"))
}

/// All that `cargo test` runs. The examples in the documentation, which are mostly the compiler's
/// time, are a command of their own.
fn whole_crate(name: &str, version_and_options: &str) -> [Run; 2] {
    let tests = cargo(name, &format!("{version_and_options} --tests"));
    let words = cargo(name, &format!("{version_and_options} --doc")).words;
    let examples = Run { name: format!("{name}-doc"), words, install: tests.install.clone() };
    [tests, examples]
}

fn sanitizers() -> Vec<Run> {
    let guests = [
        ("address_sanitizer", "-fsanitize=address"),
        ("leak_sanitizer", "-fsanitize=address"),
        ("thread_sanitizer", "-fsanitize=thread"),
    ];
    let run = |(name, flag)| {
        let source = tests_folder().join(format!("guests/start/{name}.c"));
        plain(name, compile(&source, &[flag, "-w"]).display().to_string(), "")
    };
    guests.map(run).into()
}

const CROSSBEAM: [(&str, &str); 6] = [
    ("crossbeam", "0.8.4"),
    ("crossbeam-channel", "0.5.17"),
    ("crossbeam-deque", "0.8.8"),
    ("crossbeam-epoch", "0.9.21"),
    ("crossbeam-queue", "0.3.12"),
    ("crossbeam-utils", "0.8.23"),
];

const CPYTHON_TESTS: &str = "os signal threading subprocess socket asyncio mmap sqlite3
    multiprocessing_fork multiprocessing_forkserver multiprocessing_spawn
    multiprocessing_main_handling";

const ASSORTED: &str = "perl ruby php luajit erlang archives curl ninja cargo pytest";
const ASSORTED_PACKAGES: &[&str] = &[
    "perl",
    "ruby",
    "php-cli",
    "php-opcache",
    "luajit",
    "erlang-base",
    "rsync",
    "curl",
    "ninja-build",
    "python3-pytest-xdist",
];

/// Those that touch only their own files and processes.
const STRESSORS: &str =
    "access alarm brk chdir chmod clone context dentry dir dup epoll eventfd exec
    fallocate fault fcntl fifo flock fork futex getrandom inotify itimer lease link lockf lockofd
    longjmp madvise memfd mincore mmap mmapfixed mprotect mq mremap msg msync mutex nanosleep pidfd
    pipe poll prctl pthread rename rlimit seal seek sem sem-sysv sendfile shm-sysv sigabrt sigchld
    sigfd sigfpe sigio signal signest sigpending sigpipe sigq sigrt sigsegv sigsuspend sigtrap
    sock sockfd sockpair splice symlink tee timer timerfd udp utime vfork vm-splice wait xattr
    yield zombie";

fn cpython() -> Vec<Run> {
    // A network namespace does not confine VSOCK.
    let run = |name| {
        let arguments = format!("-m test --verbose --ignore *VSOCK* test_{name}");
        plain(name, "/usr/bin/python3".into(), &arguments)
    };
    CPYTHON_TESTS.split_whitespace().map(run).collect()
}

const fn suite(
    name: &'static str,
    packages: &'static [&'static str],
    commands: fn() -> Vec<Run>,
) -> Suite {
    Suite { name, packages, is_quick: false, recordings: 1, commands }
}

impl Suite {
    const fn quick(self) -> Self {
        Self { is_quick: true, ..self }
    }

    const fn repeated(self) -> Self {
        Self { recordings: 20, ..self }
    }
}

pub const ALL: &[Suite] = &[
    suite("gzip", &[], || tool("gzip")).quick().repeated(),
    suite("sqlite3", &[], || tool("sqlite3")).quick().repeated(),
    suite("python", &[], || tool("python")).quick().repeated(),
    suite("bash", &[], || tool("bash")).quick(),
    suite("git", &["git"], || tool("git")).quick(),
    suite("make", &["make"], || tool("make")).quick(),
    suite("sanitizers", &[], sanitizers).quick(),
    suite("crates", &[], || {
        vec![
            cargo("crossbeam-deque", "0.8.8 --test lifo"),
            cargo("rayon-core", "1.13.0 --test scoped_threadpool"),
        ]
    })
    .repeated(),
    suite("crossbeam", &[], || {
        CROSSBEAM.into_iter().flat_map(|(name, version)| whole_crate(name, version)).collect()
    }),
    suite("rayon", &[], || {
        whole_crate("rayon-core", "1.13.0")
            .into_iter()
            .chain(whole_crate("rayon", "1.12.0"))
            .collect()
    }),
    suite("tokio", &[], || whole_crate("tokio", "1.55.1 --features full,test-util").into()),
    suite("go", &[], || {
        ["sync", "os/exec", "net/http"].map(|name| installed(name, "go", name)).into()
    }),
    suite("cpython", &["libpython3.*-testsuite"], cpython),
    suite("node", &[], || alone("node")),
    suite("java", &["default-jdk-headless"], || alone("java")),
    suite("postgresql", &["postgresql"], || alone("postgresql")),
    suite("redis", &["redis-server"], || alone("redis")),
    suite("assorted", ASSORTED_PACKAGES, || {
        ASSORTED.split_whitespace().map(|name| plain(name, script("assorted"), name)).collect()
    }),
    suite("stress-ng", &["stress-ng"], || {
        STRESSORS.split_whitespace().map(|name| plain(name, script("stress"), name)).collect()
    }),
];
