//! Builds the `backspool` command and guest programs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The `tests` folder of the repository.
pub fn tests_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder of the profile that this program was built with, such as `target/debug`.
fn profile_folder() -> PathBuf {
    let program = env::current_exe().expect("this program has a path");
    let folder = program.ancestors().find(|folder| folder.join(".cargo-lock").exists());
    folder.expect("this program is in a target folder").to_owned()
}

/// Cargo's target folder, where anything built or installed for tests belongs.
pub fn target_folder() -> PathBuf {
    profile_folder().parent().expect("a profile is in a target folder").to_owned()
}

/// The command under test: `$BACKSPOOL`, or else the workspace's, built on first use.
pub fn backspool() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("BACKSPOOL") {
        Some(path) => fs::canonicalize(path).expect("BACKSPOOL names a file"),
        None => build_backspool(),
    });
    &PATH
}

fn build_backspool() -> PathBuf {
    let folder = profile_folder();
    let name = folder.file_name().expect("a profile folder has a name");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(tests_folder()).args(["build", "--quiet", "--package", "backspool"]);
    cargo.arg("--profile").arg(if name == "debug" { "dev".as_ref() } else { name });
    cargo.arg("--target-dir").arg(target_folder());
    // Build scripts watch what `cargo test` sets for this package, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    succeed(&mut cargo);
    folder.join("backspool")
}

pub(crate) fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

/// Compiles a `.c`, `.cpp` or `.rs` file with gcc, g++ or rustc. See [`compile_with`].
pub fn compile(source: &Path, flags: &[&str]) -> PathBuf {
    match source.extension().and_then(|extension| extension.to_str()) {
        Some("c" | "S") => compile_with("gcc", source, flags),
        Some("cpp" | "cc") => compile_with("g++", source, flags),
        Some("rs") => compile_with("rustc", source, &[&["--edition=2024"], flags].concat()),
        _ => panic!("no compiler for {}", source.display()),
    }
}

/// Compiles `text` as a file called `name`, which stays on disk for debug information to name.
pub fn compile_text(name: &str, text: &str, flags: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    compile(&cached(&hasher, name.as_ref(), |path| fs::write(path, text).unwrap()), flags)
}

/// Runs `compiler source flags -o OUTPUT`, and returns an output named after the source.
///
/// It is cached by the command, the source's text and the files that it includes in quotes. Tests
/// share it, so copy it before changing or deleting it.
pub fn compile_with(compiler: &str, source: &Path, flags: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (compiler, source, flags).hash(&mut hasher);
    hash_with_includes(source, &mut hasher);
    let name = source.file_stem().expect("a source has a name");
    cached(&hasher, name.as_ref(), |output| {
        succeed(Command::new(compiler).arg(source).args(flags).arg("-o").arg(output));
    })
}

/// Builds a `.go` file, cached as [`compile_with`] does.
pub(crate) fn compile_go(source: &Path, flags: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (source, flags).hash(&mut hasher);
    hash_with_includes(source, &mut hasher);
    cached(&hasher, source.file_stem().expect("a source has a name").as_ref(), |output| {
        succeed(Command::new("go").args(["build", "-o"]).arg(output).args(flags).arg(source));
    })
}

fn hash_with_includes(source: &Path, hasher: &mut DefaultHasher) {
    let text = fs::read(source).unwrap_or_else(|error| panic!("{}: {error}", source.display()));
    text.hash(hasher);
    for line in String::from_utf8_lossy(&text).lines() {
        let name = line.strip_prefix("#include \"").and_then(|rest| rest.split('"').next());
        if let Some(header) = name.map(|name| source.with_file_name(name))
            && header.exists()
        {
            hash_with_includes(&header, hasher);
        }
    }
}

/// Makes a file once. The lock covers threads and processes, and the marker a killed compiler.
fn cached(key: &DefaultHasher, name: &Path, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = target_folder().join(format!("guests/{:016x}", key.finish()));
    fs::create_dir_all(&folder).expect("the target folder is writable");
    let (path, marker) = (folder.join(name), folder.join(".complete"));
    let lock = fs::File::open(&folder).expect("the folder was just made");
    lock.lock().expect("the target folder supports locks");
    if !marker.exists() {
        make(&path);
        fs::write(marker, "").expect("the target folder is writable");
    }
    path
}
